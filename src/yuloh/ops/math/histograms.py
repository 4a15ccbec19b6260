"""The edges of bins, and histograms of points with several coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.sorting import searchsorted
from yuloh.ops.requirements import provided

__all__ = ["histogram_bin_edges", "histogramdd"]


def _edges(low: Value, high: Value, bins: int) -> Value:
    """Equally wide bins. A range of no width is widened to one."""
    if bins < 1:
        raise ValueError(f"there must be at least one bin, got {bins}")
    margin = E.cast(E.equal(low, high), low.dtype) * 0.5
    low, high = provided(low, low <= high, "the range of the bins runs backward") - margin, high + margin
    steps = E.iota((bins + 1,))
    return E.stop_gradient(E.where(steps < bins, low + E.cast(steps, low.dtype) * ((high - low) / bins), high))


@method
@operator("histogram_bin_edges")
def histogram_bin_edges(
    input: Value, bins: int = 100, min: Operand = 0.0, max: Operand = 0.0, name: str | None = None
) -> Value:
    """The edges of equally wide bins from `min` to `max`, or over the range of the elements if both are zero."""
    x, low, high = (E.cast(item, E.FLOAT32) for item in (input, min, max))
    unset = E.equal(low, 0) & E.equal(high, 0)
    return _edges(E.where(unset, E.reduce_min(x), low), E.where(unset, E.reduce_max(x), high), bins)


@operator("histogramdd")
def _histogramdd(
    x: Value,
    given: Sequence[Value],
    weights: Value | None,
    counts: int | Sequence[int] | None,
    ranges: Sequence[float] | None,
    density: bool,
) -> list[Value]:
    if x.ndim < 2 or (weights is not None and weights.size * x.shape[-1] != x.size):
        raise ValueError(f"expected points of shape [..., coordinates] and a weight for each, got {list(x.shape)}")
    x, rank = E.stop_gradient(E.inexact(x)), int(x.shape[-1])
    columns = [E.reshape(column, [column.size]) for column in E.split(x, [1] * rank, -1)]
    counts = [counts] * rank if isinstance(counts, int) else counts
    if len(counts or given) != rank or (ranges is not None and len(ranges) != 2 * rank):
        raise Unmet(f"expected bins, and if any then two bounds, for each of {rank} coordinates")
    bounds = [E.cast(bound, x.dtype) for bound in ranges or ()]
    bounds = bounds or [find(column) for column in columns for find in (E.reduce_min, E.reduce_max)]
    edges = list(map(_edges, bounds[::2], bounds[1::2], counts)) if counts else [E.cast(e, x.dtype) for e in given]

    shape, cells = tuple(edge.size - 1 for edge in edges), []
    mass = E.full(columns[0].shape, 1, x.dtype) if weights is None else E.reshape(weights, columns[0].shape)
    for column, edge, count in zip(columns, edges, shape):
        inside = (E.narrow(edge, 0, 0, 1) <= column) & (column <= E.narrow(edge, 0, count, 1))
        mass = E.where(inside, mass, 0)
        cells.append(searchsorted(E.narrow(edge, 0, 1, count - 1), column, right=True))
    totals = E.scatter(E.full(shape, 0, x.dtype), cells, mass, combine="add")
    if density:
        widths = (E.narrow(edge, 0, 1, count) - E.narrow(edge, 0, 0, count) for edge, count in zip(edges, shape))
        volumes = math.prod(E.reshape(width, E.iota(shape, axis).shape) for axis, width in enumerate(widths))
        totals = totals / E.reduce_sum(totals) / volumes
    return [totals, *edges]


@method
def histogramdd(
    x: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor] = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """How many points lie in each cell of a grid, and the grid's edges along each coordinate.

    `bins` gives those edges, or else counts of equal bins between the bounds in `ranges`, by default the points' own.
    """
    edges = list(bins) if isinstance(bins, Sequence) and bins and isinstance(bins[0], Tensor) else []
    totals, *grid = _histogramdd(x, edges, weights, None if edges else bins, ranges, density)
    return totals, grid
