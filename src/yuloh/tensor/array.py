"""Tensor arrays: lists in eager mode, and variables that a loop can fill in a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import current_mode
from yuloh.core.mutation import clone
from yuloh.core.tensor import Tensor
from yuloh.program import arrays
from yuloh.program.arrays import Array

__all__ = ["create_array", "array_write", "array_read", "array_length", "tensor_array_to_tensor"]


def _checked(array: Any) -> Any:
    if not (isinstance(array, list) or (isinstance(array, Tensor) and array.is_dense_tensor_array_type())):
        raise TypeError(f"(InvalidType) expected a tensor array, got {type(array).__name__}")
    return array


def _recorded(array: Any) -> Any:
    return create_array(None, array) if isinstance(_checked(array), list) else array


def create_array(dtype: DTypeLike, initialized_list: Sequence[Tensor] | None = None) -> Any:
    """An array, empty or holding these tensors. It takes the dtype of the first that is written to it."""
    items = [] if initialized_list is None else initialized_list
    if not isinstance(items, list | tuple) or not all(isinstance(item, Tensor) for item in items):
        raise TypeError(f"(InvalidType) create_array: expected a list of tensors, got {items!r}")
    recorder: Any = current_mode().recorder
    return Array.of(recorder, items, numpy_dtype(dtype)) if recorder else list(items)


def array_write(x: Tensor, i: Tensor | int, array: Any = None) -> Any:
    """Put a copy of `x` at position `i`, which may be just past the end, and return the array: a new one by default."""
    array = create_array(x.dtype) if array is None else _checked(array)
    if isinstance(array, list):
        return arrays.written(array, i, clone(x))
    Array.__setitem__(array, i, x)
    return array


def array_read(array: Any, i: Tensor | int) -> Tensor:
    return Array.__getitem__(_recorded(array), i) if current_mode().recorder else arrays.element(_checked(array), i)


def array_length(array: Any) -> Any:
    """An int for a list, and in a program an int64 variable of shape [1]."""
    return len(array) if isinstance(_checked(array), list) else Array.length(array)


def tensor_array_to_tensor(
    input: Any, axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The elements concatenated or stacked, and the size of each along `axis`."""
    if current_mode().recorder:
        return Array.joined(_recorded(input), axis, use_stack)
    return arrays.joined(_checked(input), axis, use_stack)
