"""Primitives that only this back end's graphs hold. They let indexing and checks fuse like any arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from yuloh import engine as E
from yuloh.engine.graph import Operand, Primitive, Shape, Type, Value


def _only_in_kernels(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError("only a CUDA kernel can compute this")


def _first(x: Any, axes: tuple[int, ...], shape: Shape) -> Any:
    return x[(*(slice(1) if axis in axes else slice(None) for axis in range(x.ndim)), ...)].reshape(shape, copy=False)


def _like_first(first: Value, *others: Value, **_: Any) -> Type:
    return Type(E.broadcast_shapes(first.shape, *(other.shape for other in others)), first.dtype)


# What lies at position 0 of some axes. A lookup starts there, and steps along those axes by its indices.
ORIGIN = Primitive("origin", lambda x, axes, shape: Type(shape, x.dtype), _first, view=True, exact=True)
LOOKUP = E.Elementwise("lookup", _only_in_kernels, infer=_like_first, exact=True)
CHECKED = E.Elementwise("checked", _only_in_kernels, infer=_like_first, exact=True)


def lookup(x: Value, index: Value, axis: int) -> Value:
    """`x` with its position along an axis given by `index`, which must be in range. The other axes broadcast."""
    return LOOKUP(ORIGIN(x, axes=(axis,), shape=(*x.shape[:axis], 1, *x.shape[axis + 1 :])), index)


def aligned(shape: Shape, indices: Sequence[Value], axis: int) -> tuple[dict[str, Any], list[Value]]:
    """The parameters of an origin, and indices, that broadcast to what `gather` would select."""
    rank, after = max(index.ndim for index in indices), shape[axis + len(indices) :]
    origin = {"axes": tuple(range(axis, axis + len(indices))), "shape": (*shape[:axis], *(1,) * rank, *after)}
    return origin, [E.reshape(index, index.shape + (1,) * len(after)) if index.shape else index for index in indices]


def checked(x: Value, bad: Value, explain: Callable[[Any], Any], harmless: Operand = 0) -> Value:
    """`x`, unless an element is `bad`. The run then ends in `explain(that element)`, which must raise."""
    return CHECKED(x, bad, E.cast(harmless, x.dtype), explain=explain)
