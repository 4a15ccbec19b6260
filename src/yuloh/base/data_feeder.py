"""Checking the arguments of layer functions, and turning samples into a feed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from yuloh.core.conversion import as_array
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.place import Place
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine.dtypes import BFLOAT16
from yuloh.framework.execution import in_dynamic_mode
from yuloh.program.defaults import default_main_program
from yuloh.program.ir import Program
from yuloh.program.variable import Variable


def convert_dtype(dtype: DTypeLike) -> str:
    """The name of a dtype in NumPy, where Paddle keeps bfloat16 as uint16."""
    return "uint16" if (found := numpy_dtype(dtype)) == BFLOAT16 else found.name


def check_type(input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = "") -> None:
    """Like the other checks, this applies only while a program is being built, where any tensor is a Variable."""
    if in_dynamic_mode() or (isinstance(input, Tensor) and issubclass(Variable, expected_type)):
        return
    if not isinstance(input, expected_type):
        raise TypeError(f"{op_name}: {input_name} must be {expected_type}, got {type(input)}. {extra_message}".strip())


def check_dtype(
    input_dtype: DTypeLike, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    if not in_dynamic_mode() and (name := convert_dtype(input_dtype)) not in expected_dtype:
        raise TypeError(f"{op_name}: {input_name} must be of {expected_dtype}, got {name}. {extra_message}".strip())


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    check_type(input, input_name, Variable, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Variable),
    expected_element_type: Any = (int, Variable),
    expected_tensor_dtype: Collection[str] | None = ("int32", "int64"),
) -> None:
    """Raise unless an operator's shape argument, and its items, are of the expected types."""
    check_type(shape, "shape", expected_shape_type, op_name)
    for size in shape if isinstance(shape, list | tuple) else [shape]:
        if expected_element_type and size is not shape:
            check_type(size, "each size", expected_element_type, op_name)
        if expected_tensor_dtype and isinstance(size, Tensor):
            check_dtype(size.dtype, "shape", expected_tensor_dtype, op_name)


def _sequences(var: Variable, items: Sequence[Any]) -> DenseTensor:
    lengths = []
    for _ in range(var.lod_level):
        lengths.append(list(map(len, items)))
        items = list(itertools.chain.from_iterable(items))
    batch = DenseTensor(wrap(_batch(var, items)))
    batch.set_recursive_sequence_lengths(lengths)
    return batch


def _batch(var: Variable, samples: Sequence[Any]) -> np.ndarray:
    array = as_array(list(samples), var.dtype)
    sizes = (len(samples), *var.sizes[1:])
    if -1 in sizes or not var.sizes:
        return array
    if array.size != math.prod(sizes):
        raise ValueError(f"(InvalidArgument) {var.name} is {var._spec.type}, but its batch has shape {array.shape}")
    return array.reshape(sizes)


class DataFeeder:
    """Makes a feed from a batch of samples, each of which has one entry for each variable of `feed_list`."""

    def __init__(self, feed_list: Iterable[Variable | str], place: Place, program: Program | None = None) -> None:
        block = (program or default_main_program()).global_block()
        self._variables = [block.var(item) if isinstance(item, str) else item for item in feed_list]
        if not all(isinstance(var, Variable) for var in self._variables):
            raise TypeError("feed_list takes variables and their names")
        self.feed_names, self.place = [var.name for var in self._variables], place

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, np.ndarray | DenseTensor]:
        samples = list(iterable)
        if wrong := [len(sample) for sample in samples if len(sample) != len(self._variables)]:
            raise ValueError(f"(InvalidArgument) a sample has {wrong[0]} entries for the variables {self.feed_names}")
        return {
            var.name: (_sequences if var.lod_level else _batch)(var, [sample[i] for sample in samples])
            for i, var in enumerate(self._variables)
        }
