"""Sums, means and extremes over axes."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value

__all__ = ["sum", "mean"]

_SLOTS = {"axis": "dim", "keepdim": "keep_dim"}


def reduced_axes(axis: int | Sequence[int] | None) -> E.Axes:
    """To Paddle an empty list means every axis."""
    return None if isinstance(axis, Sequence) and not axis else axis


@method
@operator("reduce_sum", names=_SLOTS)
def sum(
    x: Value,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """Booleans and integers are summed as int64 unless `dtype` says otherwise."""
    x = E.cast(x, numpy_dtype(dtype, x.dtype if E.is_inexact(x.dtype) else E.INT64))
    return E.reduce_sum(x, reduced_axes(axis), keepdim)


@method
@operator("reduce_mean", names=_SLOTS)
def mean(x: Value, axis: int | Sequence[int] | None = None, keepdim: bool = False, name: str | None = None) -> Value:
    return E.mean(x, reduced_axes(axis), keepdim)
