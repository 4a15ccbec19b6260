"""Medians, quantiles, modes and histograms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.cumulative import neighbours
from yuloh.ops.math.formulas import Axis, is_nan, take_along
from yuloh.ops.math.reduction import count_nonzero, mean, occupied_axes
from yuloh.ops.math.sorting import ranking

__all__ = ["median", "nanmedian", "quantile", "nanquantile", "mode", "bincount", "histogram"]


class _Ranked:
    """The elements over some axes as rows, to be looked up by their rank in sorted order."""

    def __init__(self, x: Value, axis: Axis, keepdim: bool, skip_nan: bool) -> None:
        axes = occupied_axes(x, axis)
        kept = [a for a in range(x.ndim) if a not in axes]
        length = math.prod(x.shape[a] for a in axes)
        self.rows = E.reshape(E.transpose(x, [*kept, *axes]), [*(x.shape[a] for a in kept), length])
        self.shape = [1 if a in axes else size for a, size in enumerate(x.shape) if keepdim or a in kept]
        self.order = ranking(self.rows)
        self._numbers = count_nonzero(~is_nan(self.rows), -1, True)
        self._spoiled = None if skip_nan else self._numbers < length
        self.last = E.maximum(self._numbers - 1, 0)  # the rank of the largest number in each row

    def position(self, rank: Value) -> Value:
        """Unless NaN is skipped, the first one in a row stands for every rank."""
        return take_along(self.order, rank if self._spoiled is None else E.where(self._spoiled, self._numbers, rank))

    def element(self, rank: Value) -> Value:
        return take_along(self.rows, self.position(rank))


@E.Composite
def _one_of_equals(rows: Value, element: Value) -> Value:
    """An element of each row, whose gradient all that equal it share."""
    return element


@_one_of_equals.derivative
def _shared_rule(g: Value, y: Value, rows: Value, element: Value) -> Value:
    equals = E.equal(rows, element)
    return E.where(equals, g / E.maximum(E.reduce_sum(E.cast(equals, g.dtype), -1, True), 1), 0)


def _median(x: Value, axis: Axis, keepdim: bool, mode: str, skip_nan: bool) -> Any:
    if mode not in ("avg", "min"):
        raise ValueError(f"mode must be 'avg' or 'min', got {mode!r}")
    if mode == "avg" and x.size == 0:
        return mean(x, axis, keepdim)
    ranked = _Ranked(x, axis, keepdim, skip_nan)
    if mode == "avg":
        lower, higher = E.split(ranked.element((ranked.last + E.iota((2,))) // 2), [1, 1], -1)
        middle = lower / 2 + higher / 2
    else:
        middle = lower = higher = ranked.element(ranked.last // 2)
        if isinstance(axis, int):
            return E.reshape(lower, ranked.shape), E.reshape(ranked.position(ranked.last // 2), ranked.shape)
    return E.reshape(E.where(E.equal(lower, higher), _one_of_equals(ranked.rows, lower), middle), ranked.shape)


def _lower_given_dim(function: Callable[..., Any]) -> Callable[..., Any]:
    """`dim=` asks for PyTorch's median: the lower of two middle elements, with its position."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "dim" in kwargs:
            return function(*args, axis=kwargs.pop("dim"), **{"mode": "min"} | kwargs)
        return function(*args, **kwargs)

    return call


@method
@_lower_given_dim
@operator("median", outputs=["Out", "MedianIndex"])
def median(
    x: Value,
    axis: Axis = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """The middle element. Of two, "avg" gives their mean; "min" gives the lower, and along one axis its position."""
    return _median(x, axis, keepdim, mode, skip_nan=False)


@method
@operator("nanmedian", outputs=["Out", "MedianIndex"])
def nanmedian(x: Value, axis: Axis = None, keepdim: bool = False, mode: str = "avg", name: str | None = None) -> Any:
    """The `median` of the elements that are not NaN."""
    return _median(x, axis, keepdim, mode, skip_nan=True)


# From a fractional rank, the weight of the higher of the two elements around it.
_INTERPOLATIONS: dict[str, Callable[[Value], Operand]] = {
    "linear": lambda rank: rank - E.floor(rank),
    "lower": lambda rank: 0,
    "higher": lambda rank: 1,
    "midpoint": lambda rank: 0.5,
    "nearest": lambda rank: E.rint(rank) - E.floor(rank),
}


def _quantile(ranked: _Ranked, q: float | Sequence[float], interpolation: str) -> Value:
    levels = np.array(q, np.float64, ndmin=1)
    if levels.ndim != 1 or not levels.size or not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError(f"q must be one or more numbers in [0, 1], got {q}")
    if interpolation not in _INTERPOLATIONS:
        raise ValueError(f"interpolation must be one of {list(_INTERPOLATIONS)}, got {interpolation!r}")
    rank = ranked.last * E.constant(levels)
    lower, higher = (E.inexact(ranked.element(E.cast(whole(rank), E.INT64))) for whole in (E.floor, E.ceil))
    weight = E.cast(_INTERPOLATIONS[interpolation](rank), lower.dtype)
    # An element with no weight must have no say, even if it is infinite.
    blend = E.where(weight < 1, lower, 0) * (1 - weight) + E.where(weight > 0, higher, 0) * weight
    return E.reshape(E.move_axis(blend, -1, 0), ranked.shape if levels.size == 1 else [levels.size, *ranked.shape])


@method
@operator("quantile")
def quantile(
    x: Value,
    q: float | Sequence[float],
    axis: Axis = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """The value below which a share `q` of the elements lies. Several shares give a new first axis."""
    return _quantile(_Ranked(x, axis, keepdim, skip_nan=False), q, interpolation)


@method
@operator("nanquantile")
def nanquantile(
    x: Value, q: float | Sequence[float], axis: Axis = None, keepdim: bool = False, interpolation: str = "linear"
) -> Value:
    """The `quantile` of the elements that are not NaN."""
    return _quantile(_Ranked(x, axis, keepdim, skip_nan=True), q, interpolation)


@method
@operator("mode", outputs=["Out", "Indices"])
def mode(x: Value, axis: int = -1, keepdim: bool = False, name: str | None = None) -> tuple[Value, Value]:
    """The smallest of the most frequent elements along an axis, and its last position."""
    ranked = _Ranked(x, axis, keepdim, skip_nan=True)
    ranks = E.iota(ranked.rows.shape, -1)
    changes = E.not_equal(*neighbours(take_along(ranked.rows, ranked.order), -1))
    starts_run = E.pad(changes, [(0, 0)] * (changes.ndim - 1) + [(1, 0)], True)
    end_of_longest = E.ARGMAX(ranks - E.cumulative_max(E.where(starts_run, ranks, 0), axis=ranks.ndim - 1))
    element, position = ranked.element(end_of_longest), ranked.position(end_of_longest)
    return E.reshape(element, ranked.shape), E.reshape(position, ranked.shape)


def _bincount(x: np.ndarray, weights: np.ndarray | None = None, *, least: int, dtype: E.DType) -> np.ndarray:
    if x.size and x.min() < 0:
        raise ValueError(f"the elements must not be negative, got {x.min()}")
    return np.bincount(x.astype(np.int64, copy=False), weights, least).astype(dtype, copy=False)


_BINCOUNT = E.Primitive("bincount", lambda *_, least, dtype: E.Type((E.DATA_DEPENDENT,), dtype), _bincount)


@method
@operator("bincount")
def bincount(x: Value, weights: Value | None = None, minlength: int = 0, name: str | None = None) -> Value:
    """How often each of 0, 1, 2 ... occurs in a vector, or the sum of its weights."""
    if not E.is_integer(x.dtype):
        raise TypeError(f"expected integers, got {x.dtype}")
    if x.ndim != 1 or minlength < 0:
        raise ValueError(f"expected a vector and minlength >= 0, got shape {list(x.shape)} and {minlength}")
    if weights is None:
        return _BINCOUNT(x, least=minlength, dtype=E.INT64)
    if weights.shape != x.shape:
        raise ValueError(f"the weights have shape {list(weights.shape)} and the elements {list(x.shape)}")
    return _BINCOUNT(x, weights, least=minlength, dtype=E.FLOAT32 if weights.dtype == E.FLOAT32 else E.FLOAT64)


def _histogram(
    x: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    bins: int,
    density: bool,
    dtype: E.DType,
) -> np.ndarray:
    if low > high:
        raise ValueError(f"min {low} is greater than max {high}")
    if low == high and x.size:
        low, high = x.min(), x.max()
    margin = float(low == high)
    span = float(low) - margin, float(high) + margin
    # Given edges, NumPy counts by sorting, which is quicker. It would add weights up less accurately.
    edges = np.histogram_bin_edges(x, bins, span) if weights is None and x.size > bins else bins
    return np.histogram(x, edges, span, density, weights)[0].astype(dtype)


_HISTOGRAM = E.Primitive("histogram", lambda *_, bins, density, dtype: E.Type((bins,), dtype), _histogram)


@method
@operator("histogram", names={"input": "X"})
def histogram(
    input: Value,
    bins: int = 100,
    min: Operand = 0.0,
    max: Operand = 0.0,
    weight: Value | None = None,
    density: bool = False,
    name: str | None = None,
) -> Value:
    """Counts in equally wide bins from `min` to `max`, or over the range of the elements if those are equal."""
    if bins < 1:
        raise ValueError(f"there must be at least one bin, got {bins}")
    if weight is not None and weight.shape != input.shape:
        raise ValueError(f"the weights have shape {list(weight.shape)} and the elements {list(input.shape)}")
    weights = [] if weight is None else [weight]
    dtype = E.FLOAT32 if weights or density else E.INT64
    limits = (E.reshape(E.as_value(limit), ()) for limit in (min, max))
    return _HISTOGRAM(input, *limits, *weights, bins=bins, density=density, dtype=dtype)
