"""Choosing elements by a mask or by their values. The size of a result may depend on the data."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mutation import in_place, overwrite
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.engine.dtypes import NARROW
from yuloh.ops.array.arguments import Scalar, delivered
from yuloh.ops.array.indexing import index_select
from yuloh.ops.array.joining import extent
from yuloh.ops.array.shaping import flatten

__all__ = [
    "where", "where_", "masked_fill", "masked_fill_", "masked_select", "masked_scatter", "masked_scatter_",
    "nonzero", "argwhere", "unique", "unique_consecutive", "repeat_interleave",
]  # fmt: skip

_POSITIONS = E.Type((E.DATA_DEPENDENT,), E.INT64)


def _flat_nonzero(x: np.ndarray) -> np.ndarray:
    return x.astype(bool, copy=False).ravel().nonzero()[0]  # only booleans are searched quickly


def _coordinates(x: np.ndarray) -> np.ndarray:
    """As `np.argwhere`, which is slower."""
    if x.size < 256 and x.ndim:
        return np.array(x.nonzero(), np.int64).T.copy()
    flat = _flat_nonzero(x)
    found = np.empty((len(flat), x.ndim), np.int64)
    for axis in range(x.ndim - 1, 0, -1):
        outer = flat // max(x.shape[axis], 1)
        found[:, axis], flat = flat - outer * x.shape[axis], outer
    found[:, :1] = flat[:, None]
    return found


ARGWHERE = E.Primitive("argwhere", lambda x: E.Type((E.DATA_DEPENDENT, x.ndim), E.INT64), _coordinates)
FLAT_NONZERO = E.Primitive("flat_nonzero", lambda x: _POSITIONS, _flat_nonzero)


@method
@operator("where_index", names={"input": "Condition"})
def argwhere(input: Value) -> Value:
    """A row of coordinates for each element that is not zero."""
    return ARGWHERE(input)


@method
@aliased
def nonzero(x: Tensor, as_tuple: bool = False, *, out: Tensor | None = None) -> Any:
    """`argwhere`, or with `as_tuple` its columns, which can index `x`."""
    found = delivered(argwhere(x), out, None, False)
    return tuple(found[:, axis] for axis in range(x.ndim)) if as_tuple else found


def _check_mask(mask: Value) -> None:
    if mask.dtype != E.BOOL:
        raise ValueError(f"the condition must be boolean, got {mask.dtype}")


@operator("where")
def _where(condition: Value, x: Operand, y: Operand, out: Tensor | None = None) -> Value:
    # Paddle 2.6 takes any mask that it has to broadcast, and PaddleNLP relies on that.
    if condition.dtype != E.BOOL and condition.shape == E.as_value(x).shape == E.as_value(y).shape:
        _check_mask(condition)
    return E.where(E.cast(condition, E.BOOL), x, y)


@method
@aliased
def where(
    condition: Tensor,
    x: Scalar | None = None,
    y: Scalar | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """`x` where the condition holds and `y` elsewhere. With neither, `nonzero(condition, as_tuple=True)`."""
    if (x is None) != (y is None):
        raise ValueError("(InvalidArgument) where: give both x and y, or neither")
    return nonzero(condition, True) if x is None else _where(condition, x, y, out)


@method
def where_(condition: Tensor, x: Tensor | None = None, y: Scalar | None = None, name: str | None = None) -> Tensor:
    """`where`, written into `x`."""
    if not isinstance(x, Tensor):
        raise ValueError(f"(InvalidArgument) where_: x is written into, so it must be a tensor, got {x!r}")
    return overwrite(x, where(condition, x, y))


@method
@operator("masked_fill")
def masked_fill(x: Value, mask: Value, value: Operand, name: str | None = None) -> Value:
    """`value` where the mask holds and `x` elsewhere, in the dtype of `x`."""
    return E.where(mask, E.cast(value, x.dtype), x)


@operator("masked_positions")
def _masked_positions(x: Value, mask: Value) -> Value:
    _check_mask(mask)
    return FLAT_NONZERO(E.broadcast_to(mask, E.broadcast_shapes(x.shape, mask.shape)))


@operator("masked_select", outputs=["Y"])
def _masked_select(x: Value, mask: Value, positions: Value, out: Tensor | None = None) -> Value:
    x = E.broadcast_to(x, E.broadcast_shapes(x.shape, mask.shape))
    return E.gather(E.reshape(x, [x.size]), [positions])


@method
@aliased
def masked_select(x: Tensor, mask: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements at which the mask holds. The two broadcast together."""
    return _masked_select(x, mask, _masked_positions(x, mask), out)


@operator("masked_scatter")
def _masked_scatter(x: Value, mask: Value, positions: Value, value: Value) -> Value:
    x = E.broadcast_to(x, E.broadcast_shapes(x.shape, mask.shape))
    # Checked as it runs, since a program that is being built does not know how many elements the mask selects.
    order = E.in_range(E.iota(positions.shape, 0), 0, value.size, "too few values: position")
    used = E.gather(E.reshape(value, [value.size]), [order])
    return E.reshape(E.scatter(E.reshape(x, [x.size]), [positions], used), x.shape)


@method
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """A copy of `x` that takes the next element of `value` wherever the mask holds."""
    return _masked_scatter(x, mask, _masked_positions(x, mask), value)


masked_fill_, masked_scatter_ = in_place(masked_fill), in_place(masked_scatter)


def _groups(x: np.ndarray, consecutive: bool, dtype: E.DType) -> list[np.ndarray]:
    """Group the equal rows of a matrix: each group's first row, each row's group, and each group's size."""
    order = None
    if x.size and not consecutive:
        order = E.sorted_positions(x[:, 0]) if x.shape[1] == 1 else np.lexsort(x.T[::-1])
        x = x.take(order, 0)
    opens = np.ones(len(x) + 1, bool)
    opens[1:-1] = x[1:, 0] != x[:-1, 0] if x.shape[1] == 1 else (x[1:] != x[:-1]).any(1)
    edges = opens.nonzero()[0]
    firsts, inverse = edges[:-1], opens[:-1].astype(dtype).cumsum(dtype=dtype) - 1
    if order is not None:
        firsts, inverse[order] = order[firsts], inverse.copy()
    return [firsts.astype(dtype, copy=False), inverse, (edges[1:] - edges[:-1]).astype(dtype, copy=False)]


GROUPS = E.Primitive(
    "groups",
    lambda x, consecutive, dtype: [E.Type((size,), dtype) for size in (E.DATA_DEPENDENT, x.shape[0], E.DATA_DEPENDENT)],
    _groups,
    multiple=True,
)


@operator("unique", outputs=["Indices", "Index", "Counts"])
def _unique(x: Value, axis: int, consecutive: bool, dtype: DTypeLike) -> list[Value]:
    if not E.is_integer(dtype := numpy_dtype(dtype)):
        raise TypeError(f"indices and counts must be integers, got {dtype}")
    count, rows = extent(x, axis), E.move_axis(x, axis, 0)
    return GROUPS.results(E.reshape(rows, (count, math.prod(rows.shape[1:]))), consecutive=consecutive, dtype=dtype)


def _without_repeats(x: np.ndarray, consecutive: bool) -> np.ndarray:
    if x.dtype in NARROW:
        return _without_repeats(x.astype(E.FLOAT32), consecutive).astype(x.dtype)
    x = x.ravel() if consecutive else np.sort(x, None)
    opens = np.empty(x.size, bool)
    opens[:1] = True
    np.not_equal(x[1:], x[:-1], opens[1:])
    # A mask copies each run of elements whole, so it is the quicker only where runs are long.
    return x[opens] if np.count_nonzero(opens) * 16 > x.size * 15 else x.compress(opens)


_WITHOUT_REPEATS = E.Primitive(
    "without_repeats", lambda x, **_: E.Type((E.DATA_DEPENDENT,), x.dtype), _without_repeats, exact=True
)


@operator("unique_values")
def _unique_values(x: Value, consecutive: bool) -> Value:
    return _WITHOUT_REPEATS(E.stop_gradient(x), consecutive=consecutive)


def _distinct(x: Tensor, axis: int | None, consecutive: bool, dtype: DTypeLike, wanted: list[bool]) -> Any:
    if axis is None and not any(wanted) and dtype == "int64":  # no positions needed
        return _unique_values(x, consecutive)
    x, axis = (flatten(x), 0) if axis is None else (x, axis)
    extras = _unique(x, axis, consecutive, dtype)
    values = index_select(x.detach(), extras[0], axis)
    return (values, *itertools.compress(extras, wanted)) if any(wanted) else values


@method
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements, or slices along an axis, always in ascending order.

    On request they are followed by where each first occurs, which of them each original is, and their counts.
    """
    return _distinct(x, axis, False, dtype, [return_index, return_inverse, return_counts])


@method
@aliased
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """Like `unique`, but merges only neighbours, and keeps the order."""
    return _distinct(x, axis, True, dtype, [False, return_inverse, return_counts])


def _sources(counts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(counts)), counts)


REPEATED_POSITIONS = E.Primitive("repeated_positions", lambda counts: _POSITIONS, _sources)


@operator("repeated_positions")
def _repeated_positions(x: Value, repeats: Value, axis: int) -> Value:
    if not E.is_integer(repeats.dtype) or repeats.shape not in ((), (1,), (size := extent(x, axis),)):
        raise ValueError(f"axis {axis} of shape {list(x.shape)} needs an integer count each, got {repeats.type}")
    return REPEATED_POSITIONS(E.broadcast_to(E.in_range(repeats, 0, 2**31, "count"), (size,)))


@operator("repeat_interleave", names={"repeats": "Repeats", "axis": "dim"})
def _repeat_interleave(x: Value, repeats: int, axis: int) -> Value:
    size, axis = extent(x, axis), E.normalize_axis(axis, x.ndim)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    copies = E.broadcast_to(E.expand_dims(x, axis + 1), (*before, size, repeats, *after))
    return E.reshape(copies, (*before, size * repeats, *after))


@method
@aliased
def repeat_interleave(
    x: Tensor,
    repeats: int | Tensor,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each position of an axis, or each element if none is given, repeated in place as often as `repeats` says."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis)
    if isinstance(repeats, int):
        result = _repeat_interleave(x, repeats, axis)
    else:
        result = index_select(x, _repeated_positions(x, repeats, axis), axis)
    if output_size is not None and result.shape[axis] not in (-1, output_size):
        raise ValueError(f"(InvalidArgument) repeat_interleave: the size is {result.shape[axis]}, not {output_size}")
    return result
