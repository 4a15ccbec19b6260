"""Sorting, and finding the positions of extremes. NaN sorts above everything, and ties keep their order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.math.formulas import take_along
from yuloh.ops.math.reduction import occupied_axes

__all__ = ["argmax", "argmin", "argsort", "sort", "msort", "topk", "kthvalue", "searchsorted", "bucketize"]


def ranking(x: Value, axis: int = -1, descending: bool = False, count: int | None = None) -> Value:
    """The positions that sort `x` along an axis, or the first `count` of them."""
    rows = E.move_axis(x, axis, -1)
    if not x.ndim:
        return E.constant(0, E.INT64)
    positions = E.RANKING(rows, count=rows.shape[-1] if count is None else count, descending=bool(descending))
    return E.move_axis(positions, -1, axis)


def index_dtype(dtype: DTypeLike) -> E.DType:
    if dtype is None or numpy_dtype(dtype) not in (E.INT32, E.INT64):
        raise ValueError(f"the dtype of positions must be int32 or int64, got {dtype}")
    return numpy_dtype(dtype)


def _position_of(extreme: E.Primitive, x: Value, axis: int | None, keepdim: bool, dtype: DTypeLike) -> Value:
    axes = occupied_axes(x, axis)
    rows = E.reshape(x, [x.size]) if axis is None or not x.ndim else E.move_axis(x, axis, -1)
    shape = [1 if a in axes else size for a, size in enumerate(x.shape) if keepdim or a not in axes]
    return E.cast(E.reshape(extreme(rows), shape), index_dtype(dtype))


@method
@operator("arg_max", names={"keepdim": "keepdims"})
def argmax(
    x: Value, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: str | None = None
) -> Value:
    """The first position of the largest element, along an axis or in the flattened tensor."""
    return _position_of(E.ARGMAX, x, axis, keepdim, dtype)


@method
@operator("arg_min", names={"keepdim": "keepdims"})
def argmin(
    x: Value, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: str | None = None
) -> Value:
    """The first position of the smallest element, along an axis or in the flattened tensor."""
    return _position_of(E.ARGMIN, x, axis, keepdim, dtype)


@method
@operator("argsort", outputs=["Indices"])
def argsort(x: Value, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Value:
    """The positions that sort `x`. The order is stable whether or not that is asked for."""
    return ranking(x, axis, descending)


@method
@operator("sort")
def sort(x: Value, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Value:
    """The elements in order along an axis, with NaN as the largest."""
    return take_along(x, ranking(x, axis, descending), axis)


@method
@operator("msort")
def msort(input: Value, *, out: Tensor | None = None) -> Value:
    """`sort` along the first axis."""
    return sort(input, 0)


def _check_rank(x: Value, k: int, axis: int, least: int) -> None:
    length = (x.shape or (1,))[E.normalize_axis(axis, x.ndim)]
    if k % 1 or not least <= k <= length:
        raise ValueError(f"k is {k}, but must be an integer in [{least}, {length}] for axis {axis} of {list(x.shape)}")


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@operator("top_k_v2", outputs=["Out", "Indices"])
def _topk(x: Value, k: int, axis: int, largest: bool, out: Any) -> tuple[Value, Value]:
    _check_rank(x, k, axis, least=0 if x.ndim else 1)
    positions = ranking(x, axis, largest, int(k) if isinstance(k, float) else k)
    return take_along(x, positions, axis), positions


@method
@aliased
def topk(
    x: Tensor,
    k: int | Tensor,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> TopK:
    """The `k` largest or smallest elements along an axis, by default the last, and their positions. Always sorted."""
    return TopK(*_topk(x, k, -1 if axis is None else axis, largest, out))


@method
@operator("kthvalue", outputs=["Out", "Indices"])
def kthvalue(
    x: Value, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> tuple[Value, ...]:
    """The `k`-th smallest element along an axis, by default the last, counting from 1, and its position."""
    axis = -1 if axis is None else axis
    _check_rank(x, k, axis, least=1)
    position = E.narrow(ranking(x, axis, count=int(k)), axis, int(k) - 1, 1)
    return tuple(part if keepdim else E.squeeze(part, axis) for part in (take_along(x, position, axis), position))


def _search(rows: np.ndarray, values: np.ndarray, side: Any) -> np.ndarray:
    if rows.ndim == 1:
        return rows.searchsorted(values, side)
    found = np.empty(values.shape, np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        found[row] = np.searchsorted(rows[row], values[row], side)
    return found


_SEARCH = E.Primitive("searchsorted", lambda rows, values, side: E.Type(values.shape, E.INT64), _search)


@operator("searchsorted")
def searchsorted(
    sorted_sequence: Value,
    values: Value,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    out: Tensor | None = None,
    sorter: Value | None = None,
) -> Value:
    """Where each value would go in its row of `sorted_sequence`: before its equals, or with `right`, after them."""
    rows = sorted_sequence
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(f"side must be 'left' or 'right' and agree with right={right}, got {side!r}")
    if rows.ndim != 1 and (not rows.ndim or rows.shape[:-1] != values.shape[:-1]):
        raise ValueError(f"values of shape {list(values.shape)} do not match a sequence of shape {list(rows.shape)}")
    if sorter is not None:
        if sorter.shape != rows.shape:
            raise ValueError(f"the sorter has shape {list(sorter.shape)} and the sequence {list(rows.shape)}")
        rows = take_along(rows, sorter)
    found = _SEARCH(*E.promote(rows, values), side=side or ("right" if right else "left"))
    return E.cast(found, E.INT32 if out_int32 else E.INT64)


@method
@operator("bucketize")
def bucketize(
    x: Value,
    sorted_sequence: Value,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """The bucket of each element, given a vector of the buckets' edges."""
    if sorted_sequence.ndim != 1:
        raise ValueError(f"the edges must be a vector, got shape {list(sorted_sequence.shape)}")
    return searchsorted(sorted_sequence, x, out_int32, right)
