"""Running totals and extremes along an axis, differences, and integrals of samples."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import formerly_positional
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.formulas import is_infinite, is_nan
from yuloh.ops.math.reduction import summable
from yuloh.ops.math.sorting import index_dtype
from yuloh.ops.math.spellings import in_place_without_out

__all__ = [
    "cumsum", "cumsum_", "cumprod", "cumprod_", "cummax", "cummin", "logcumsumexp", "diff",
    "trapezoid", "cumulative_trapezoid",
]  # fmt: skip


def _logcumsumexp_type(x: Value, axis: int) -> E.Type:
    if E.is_complex(x.dtype):
        raise TypeError(f"logcumsumexp is not defined for {x.dtype}")
    return E.Type(x.shape, x.dtype)


_LOGCUMSUMEXP = E.Primitive("logcumsumexp", _logcumsumexp_type, np.logaddexp.accumulate)


@_LOGCUMSUMEXP.derivative
def _logcumsumexp_rule(g: Value, y: Value, x: Value, axis: int) -> Value:
    # The sum of g[j] * exp(x[i] - y[j]) over j >= i, taken in logarithms and so for each sign of g apart.
    def share(weights: Value) -> Value:
        counts = (weights > 0) & ~is_infinite(y)
        logs = E.where(counts, E.log(E.where(counts, weights, 1)) - y, -np.inf)
        return E.exp(x + E.from_end(_LOGCUMSUMEXP, logs, axis))

    return share(g) - share(-g)


def _along(x: Value, axis: int | None) -> tuple[Value, int]:
    """No axis means the flattened tensor."""
    return (E.reshape(x, [x.size]), 0) if axis is None else (x, E.normalize_axis(axis, x.ndim))


def _accumulate(running: E.Primitive, x: Value, axis: int | None) -> Value:
    x, axis = _along(x, axis)
    return running(x, axis=axis) if x.ndim else x


@method
@operator("cumsum")
def cumsum(
    x: Value, axis: int | None = None, dtype: DTypeLike = None, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """Running sums, of the flattened tensor if there is no axis. Integers are summed as int64 by default."""
    return _accumulate(E.cumulative_sum, summable(x, dtype), axis)


@method
@formerly_positional("dtype", "name")
@operator("cumprod")
def cumprod(
    x: Value, dim: int | None = None, *, dtype: DTypeLike = None, out: Tensor | None = None, name: str | None = None
) -> Value:
    """Running products, of the flattened tensor if there is no axis."""
    return _accumulate(E.cumulative_product, E.cast(x, numpy_dtype(dtype, x.dtype)), dim)


@method
@operator("logcumsumexp")
def logcumsumexp(x: Value, axis: int | None = None, dtype: DTypeLike = None, name: str | None = None) -> Value:
    """`log(cumsum(exp(x)))`, without overflow."""
    return _accumulate(_LOGCUMSUMEXP, E.inexact(E.cast(x, numpy_dtype(dtype, x.dtype))), axis)


@E.Composite
def _found_at(x: Value, elements: Value, positions: Value, axis: int) -> Value:
    """The elements of `x` at some positions, where they are known already."""
    return elements


@_found_at.derivative
def _found_at_rule(g: Value, y: Value, x: Value, elements: Value, positions: Value, axis: int) -> Value:
    return E.scatter(E.zeros_like(x), E.along_axis(positions, axis), g, combine="add") if x.ndim else g


def _records(running: E.Primitive, x: Value, axis: int | None, dtype: DTypeLike) -> tuple[Value, Value]:
    x, axis = _along(x, axis)
    records = _accumulate(running, E.stop_gradient(x), axis)
    places = E.iota(x.shape, axis) if x.ndim else 0
    positions = _accumulate(E.cumulative_max, E.where(E.equal(x, records) | is_nan(x), places, 0), axis)
    return _found_at(x, records, positions, axis=axis), E.cast(positions, index_dtype(dtype))


@method
@operator("cummax", outputs=["Out", "Indices"])
def cummax(
    x: Value, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Value, Value]:
    """The largest element so far, and the last position at which it was seen."""
    return _records(E.cumulative_max, x, axis, dtype)


@method
@operator("cummin", outputs=["Out", "Indices"])
def cummin(
    x: Value, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Value, Value]:
    """The smallest element so far, and the last position at which it was seen."""
    return _records(E.cumulative_min, x, axis, dtype)


def neighbours(x: Value, axis: int) -> tuple[Value, Value]:
    """Every element but the last along an axis, and the one after each."""
    if not x.ndim:
        raise ValueError("a 0-D tensor has no axis to step along")
    length = x.shape[E.normalize_axis(axis, x.ndim)]
    return (E.narrow(x, axis, 0, length - 1), E.narrow(x, axis, 1, length - 1)) if length else (x, x)


@method
@operator("diff")
def diff(
    x: Value,
    n: int = 1,
    axis: int = -1,
    prepend: Value | None = None,
    append: Value | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """The differences between neighbours, taken `n` times, after joining `prepend` and `append` to the ends."""
    if n < 0:
        raise ValueError(f"n must not be negative, got {n}")
    x = E.concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(min(n, x.shape[axis])):
        before, after = neighbours(x, axis)
        x = after ^ before if x.dtype == E.BOOL else after - before
    return x


def _strips(y: Value, x: Value | None, dx: Operand | None, axis: int) -> Value:
    """The area between each sample and the next."""
    left, right = neighbours(E.inexact(y), axis)
    if x is None:
        return (left + right) * (1 if dx is None else dx) / 2
    if dx is not None:
        raise ValueError("give the positions x or their spacing dx, not both")
    if x.ndim == 1:
        x = E.move_axis(E.reshape(x, x.shape + (1,) * (y.ndim - 1)), 0, axis)
    if x.ndim != y.ndim or x.shape[axis] != y.shape[axis]:
        raise ValueError(f"positions of shape {list(x.shape)} do not match samples of shape {list(y.shape)}")
    return (left + right) * diff(x, axis=axis) / 2


@method
@operator("trapezoid")
def trapezoid(
    y: Value, x: Value | None = None, dx: Operand | None = None, axis: int = -1, name: str | None = None
) -> Value:
    """The integral of samples `y`, taken at positions `x` or `dx` apart, joined by straight lines."""
    return E.reduce_sum(_strips(y, x, dx, axis), axis)


@method
@operator("cumulative_trapezoid")
def cumulative_trapezoid(
    y: Value, x: Value | None = None, dx: Operand | None = None, axis: int = -1, name: str | None = None
) -> Value:
    """`trapezoid` up to each sample after the first."""
    return cumsum(_strips(y, x, dx, axis), axis)


cumsum_, cumprod_ = in_place(cumsum), in_place_without_out(cumprod)
