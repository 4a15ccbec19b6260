"""Tensor arrays as tensors with one more axis in front, so their elements must all have one shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh import engine as E
from yuloh.engine import Value

NOTHING = E.full([0], 0, E.FLOAT32)  # an array whose elements have no type yet


def emptied(like: Value) -> Value:
    return E.full((0, *like.shape[1:]), 0, like.dtype)


def _filled(array: Value) -> Value:
    if array is NOTHING:
        raise ValueError("nothing has been written to the array")
    return array


def _write(X: Value, I: Any, Array: Value = NOTHING) -> list[Value]:  # noqa: E741 - the names of the slots
    if Array is NOTHING:
        return [E.expand_dims(X, 0)]
    length = Array.shape[0]
    at = E.from_start(I, length)
    if at == length and Array.shape[1:] != X.shape:  # only a run tells the elements' sizes, and an empty array has none
        flat = E.concat([E.reshape(part, [part.size]) for part in (Array, X)])
        return [E.reshape(flat, (length + 1, *X.shape))]
    before, after = E.Span.of(slice(at), length), E.Span.of(slice(at + 1, None), length)
    parts = [E.narrow(Array, 0, *before), E.expand_dims(X, 0), E.narrow(Array, 0, *after)]
    return [E.concat([part for part in parts if part.shape[0] != 0], 0)]


def _join(X: Value, axis: int, use_stack: bool) -> list[Value]:
    axis = E.normalize_axis(axis, _filled(X).ndim - (not use_stack))
    whole, (count, *shape) = E.move_axis(X, 0, axis), X.shape
    sizes = E.full([count], shape[axis] if axis < len(shape) else 1, E.INT64)
    return [whole if use_stack else E.reshape(whole, [*shape[:axis], count * shape[axis], *shape[axis + 1 :]]), sizes]


# Each takes the operator's slots and attributes, with the index `I` as a size, and gives `Out` and any `OutIndex`.
FORMULAS: dict[str, Callable[..., list[Value]]] = {
    "create_array": lambda **_: [NOTHING],
    "copy_array": lambda X: [X],
    "write_to_array": _write,
    "read_from_array": lambda X, I: [E.gather(_filled(X), [E.constant(I, E.INT64)])],  # noqa: E741
    "lod_array_length": lambda X: [E.full([1], X.shape[0], E.INT64)],
    "tensor_array_to_tensor": _join,
}
