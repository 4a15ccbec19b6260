"""What a back end offers to the layers above."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from yuloh.engine.deferring import Settled
from yuloh.engine.dtypes import DType
from yuloh.engine.graph import Graph, Primitive, Shape
from yuloh.engine.interpreter import Executable


class HostFallbackWarning(UserWarning):
    """Work that was asked of a GPU runs on the CPU, with its data copied there and back."""


def warn_of_host(what: str) -> None:
    warnings.warn(f"{what} runs on the CPU, on a copy of the GPU's data", HostFallbackWarning, stacklevel=2)


class DeviceArray:
    """An array in an accelerator's memory. It has NumPy's attributes and views, and can be assigned to."""

    __slots__ = ()
    device: Any

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


ARRAYS: tuple[Any, ...] = (np.ndarray, DeviceArray)


def on_host(array: Any) -> np.ndarray:
    """The elements for Python to read: the array itself, or a copy once its device has computed them."""
    return array.download() if isinstance(array, DeviceArray) else array


class Device(abc.ABC, Settled):
    name: str
    half_primitives: Collection[Primitive] = ()  # those that take half precision as it is, and sum in float32

    @abc.abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> Any:
        """An uninitialised row-major array, placed as the kernels like it."""

    def uniform(self, number: int, shape: Shape, dtype: DType) -> Any:
        """A read-only array that holds one number everywhere, in the memory of one element."""
        return np.broadcast_to(np.array(number, dtype), shape)

    def adopt(self, array: Any) -> Any:
        """The array itself if it is on this device, and otherwise a copy there with the same order of axes."""
        return on_host(array)

    def __deepcopy__(self, memo: Any) -> Device:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy stays on its device, but a pickle names none, so that it opens on any machine."""
        return type(None), ()

    def synchronize(self) -> None:
        """Wait for all work that is under way."""

    @abc.abstractmethod
    def compile(self, graph: Graph, updates: dict[int, int] | None = None) -> Executable:
        """A function that runs a lowered graph with concrete sizes on this device's arrays, whatever their strides.

        `updates` maps outputs to the inputs that they overwrite. Those outputs are not returned.
        """
