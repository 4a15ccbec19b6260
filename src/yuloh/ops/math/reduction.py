"""Sums, means, extremes and spreads over axes."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.math.formulas import Axis, is_nan, length_from_square, reduced_axes, squared_modulus, truth
from yuloh.ops.math.spellings import synonym

__all__ = [
    "sum", "nansum", "mean", "nanmean", "prod", "max", "min", "amax", "amin", "all", "any", "count_nonzero",
    "logsumexp", "var", "std", "reduce_as",
]  # fmt: skip

_SLOTS = {"axis": "dim", "keepdim": "keep_dim"}


def summable(x: Value, dtype: DTypeLike) -> Value:
    """`x` in the type of its sum: booleans and integers as int64, unless `dtype` says otherwise."""
    return E.cast(x, numpy_dtype(dtype, x.dtype if E.is_inexact(x.dtype) else E.INT64))


def occupied_axes(x: Value, axis: Axis) -> tuple[int, ...]:
    """The axes to reduce, for a reduction that has no answer over no elements."""
    axes = E.normalize_axes(reduced_axes(axis), x.ndim)
    if math.prod(x.shape[a] for a in axes) == 0:
        raise ValueError(f"axes {list(axes)} of shape {list(x.shape)} hold no elements to choose from")
    return axes


@method
@operator("reduce_sum", names=_SLOTS)
def sum(
    x: Value,
    axis: Axis = None,
    dtype: DTypeLike = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """The sum over some axes, by default all. That of booleans and integers is int64 unless `dtype` is given."""
    return E.reduce_sum(summable(x, dtype), reduced_axes(axis), keepdim)


@method
@operator("nansum")
def nansum(
    x: Value, axis: Axis = None, dtype: DTypeLike = None, keepdim: bool = False, name: str | None = None
) -> Value:
    """The sum of the elements that are not NaN."""
    return sum(E.where(is_nan(x), 0, x), axis, dtype, keepdim)


@method
@operator("reduce_mean", names=_SLOTS)
def mean(
    x: Value,
    axis: Axis = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike = None,
    out: Tensor | None = None,
) -> Value:
    """The average, in `dtype` if given. Otherwise that of integers is float32. That of nothing is NaN."""
    average = E.mean(E.cast(x, numpy_dtype(dtype, x.dtype)), reduced_axes(axis), keepdim)
    return E.cast(average, numpy_dtype(dtype, average.dtype))


@method
@operator("nanmean")
def nanmean(x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None) -> Value:
    """The average of the elements that are not NaN."""
    return nansum(x, axis, None, keepdim) / count_nonzero(~is_nan(x), axis, keepdim)


@method
@operator("reduce_prod", names=_SLOTS)
def prod(
    x: Value,
    axis: Axis = None,
    keepdim: bool = False,
    dtype: DTypeLike = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Value:
    """The product, in the dtype of `x` unless another is given."""
    return E.reduce_prod(E.cast(x, numpy_dtype(dtype, x.dtype)), reduced_axes(axis), keepdim)


@method
@operator("reduce_max", names=_SLOTS)
def max(
    x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """The largest element. Ties share the gradient."""
    return E.reduce_max(x, occupied_axes(x, axis), keepdim)


@method
@operator("reduce_min", names=_SLOTS)
def min(
    x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """The smallest element. Ties share the gradient."""
    return E.reduce_min(x, occupied_axes(x, axis), keepdim)


@method
@operator("reduce_all", names=_SLOTS)
def all(
    x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """Whether no element is zero."""
    return E.reduce_min(truth(x), reduced_axes(axis), keepdim)


@method
@operator("reduce_any", names=_SLOTS)
def any(
    x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """Whether some element is not zero."""
    return E.reduce_max(truth(x), reduced_axes(axis), keepdim)


@method
@operator("count_nonzero")
def count_nonzero(x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None) -> Value:
    """How many elements are not zero."""
    return sum(truth(x), axis, None, keepdim)


@method
@operator("logsumexp")
def logsumexp(
    x: Value, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """`log(sum(exp(x)))`, without overflow."""
    axes = E.normalize_axes(reduced_axes(axis), x.ndim)
    return E.logsumexp(x, axes) if keepdim else E.squeeze(E.logsumexp(x, axes), axes)


@method
@operator("var")
def var(
    x: Value,
    axis: Axis = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
    out: Tensor | None = None,
) -> Value:
    """The sum of squared deviations over the count less `correction`, which `unbiased` sets to 1 or 0."""
    if unbiased is not None and correction != 1:
        raise ValueError(f"give unbiased or correction, not both: got {unbiased} and {correction}")
    axes = E.normalize_axes(reduced_axes(axis), x.ndim)
    count = E.constant(math.prod(x.shape[a] for a in axes))
    freedom = E.maximum(count - (correction if unbiased is None else int(unbiased)), 0)
    return E.reduce_sum(squared_modulus(x - E.mean(x, axes, True)), axes, keepdim) / freedom


@method
@operator("std")
def std(x: Value, axis: Axis = None, unbiased: bool = True, keepdim: bool = False, name: str | None = None) -> Value:
    """The square root of `var`."""
    return length_from_square(var(x, axis, unbiased, keepdim))


@method
@operator("reduce_as")
def reduce_as(x: Value, target: Value, name: str | None = None) -> Value:
    """`x` summed down to the shape of `target`, which undoes a broadcast."""
    if E.broadcast_shapes(x.shape, target.shape) != x.shape:
        raise ValueError(f"shape {list(x.shape)} is not a broadcast of {list(target.shape)}")
    return E.sum_to(summable(x, None), target.shape)


amax, amin = synonym("amax", aliased(max, "amax")), synonym("amin", aliased(min, "amin"))
