"""A predictor's inputs and outputs, which each thread sees for itself."""

from __future__ import annotations

import enum
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yuloh.core import tensor as core
from yuloh.core.conversion import as_array
from yuloh.core.dtype import BY_NAME
from yuloh.core.lod import as_levels
from yuloh.program.variable import Variable


class DataType(enum.IntEnum):
    """The dtypes of a predictor's inputs and outputs."""

    FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 = range(9)


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The size of one element."""
    return BY_NAME[DataType(dtype).name.lower()].itemsize


class PerThread:
    """Tensors by name. A thread gets what it put there itself, or failing that what any thread put there last."""

    def __init__(self) -> None:
        self._local = threading.local()
        self._latest: dict[str, core.Tensor | None] = {}

    def update(self, tensors: Mapping[str, core.Tensor | None]) -> None:
        vars(self._local).setdefault("own", {}).update(tensors)
        self._latest.update(tensors)

    def get(self, name: str) -> core.Tensor | None:
        return vars(self._local).get("own", {}).get(name, self._latest.get(name))


def as_input(var: Variable, data: Any, copy: bool = True) -> core.Tensor:
    """Data for an input. As in Paddle, its sizes need not be those that the model was exported with."""
    if not isinstance(data, np.ndarray | core.Tensor):
        raise TypeError(f"(InvalidType) input {var.name} takes a NumPy array or a tensor, got {type(data).__name__}")
    tensor = data if isinstance(data, core.Tensor) and not copy else core.wrap(as_array(data))
    given, declared = tensor._spec.dtype, var._spec.dtype
    widens = given.kind == declared.kind == "i" and given.itemsize < declared.itemsize
    if tensor.ndim != var.ndim or not (given == declared or widens):
        raise ValueError(
            f"(InvalidArgument) input {var.name} is declared as {var._spec.type} but was given {tensor._spec.type}"
        )
    return core.wrap(as_array(tensor, declared)) if widens else tensor


class Tensor:
    """A handle on one input or output. It may be taken before the first run, and stays good for all of them."""

    def __init__(self, var: Variable, store: PerThread, is_input: bool) -> None:
        self._var, self._store, self._is_input = var, store, is_input
        self._announced = threading.local()

    def _check_is_input(self) -> None:
        if not self._is_input:
            raise ValueError(f"(PermissionDenied) {self._var.name} is an output, which only a run can write")

    def _hold(self, data: Any, copy: bool) -> None:
        self._check_is_input()
        self._announced.shape = None
        self._store.update({self._var.name: None})  # if the data is refused, no run may go on with the last
        self._store.update({self._var.name: as_input(self._var, data, copy)})

    def copy_from_cpu(self, data: np.ndarray) -> None:
        self._hold(data, copy=True)

    def share_external_data(self, data: core.Tensor) -> None:
        """Use a tensor without copying it."""
        self._hold(data, copy=False)

    def copy_to_cpu(self) -> np.ndarray:
        if (tensor := self._store.get(self._var.name)) is None:
            cure = "call copy_from_cpu" if self._is_input else "run the predictor"
            raise RuntimeError(f"(PreconditionNotMet) {self._var.name} holds nothing yet; {cure} first")
        return tensor.numpy()

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Give the sequence offsets of the next runs."""
        self._check_is_input()
        if len(levels := as_levels(lod)) != self._var.lod_level:
            raise ValueError(f"(InvalidArgument) {self._var.name} has {self._var.lod_level} levels, not {len(levels)}")
        self._store.update(dict(zip(self._var.offsets, map(core.wrap, levels))))

    def lod(self) -> list[list[int]]:
        return [level.tolist() for level in map(self._store.get, self._var.offsets) if level is not None]

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce the shape of the next data. It is optional, since the data's own shape counts."""
        self._check_is_input()
        self._announced.shape = [int(size) for size in shape]

    def shape(self) -> list[int]:
        if announced := getattr(self._announced, "shape", None):
            return list(announced)
        tensor = self._store.get(self._var.name)
        return list(self._var.sizes if tensor is None else tensor.shape)

    def type(self) -> DataType:
        tensor = self._store.get(self._var.name)
        return DataType[(self._var if tensor is None else tensor).dtype.name]
