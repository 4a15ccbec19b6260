"""Sampling the edges of a graph that is stored by compressed columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.sparse.positions import SOME, check_vectors, runs


def _subsets(rng: np.random.Generator, sizes: np.ndarray, count: int) -> np.ndarray:
    """For each size, `count` distinct numbers below it. Floyd's algorithm costs the same however large that is."""
    chosen = np.empty((count, len(sizes)), np.int64)
    for turn in range(count):
        last = sizes - count + turn
        drawn = rng.integers(last + 1)
        chosen[turn] = np.where((chosen[:turn] == drawn).any(0), last, drawn)
    return chosen.T


def _sample(
    seed: np.ndarray, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray | None = None, *, limit: int
) -> list[np.ndarray]:
    if ((degrees := ends - starts) < 0).any():
        raise ValueError("colptr must not decrease")
    counts = degrees if limit < 0 else np.minimum(degrees, limit)
    (owners, edges), crowded = runs(starts, counts), counts < degrees
    if crowded.any():
        rng, starts, degrees = np.random.default_rng(int(seed)), starts[crowded], degrees[crowded]
        if weights is None and limit**2 < 64 * degrees.mean():  # Floyd's compares all pairs; the race sorts all edges
            chosen = starts[:, None] + _subsets(rng, degrees, limit)
        else:  # each edge waits an exponential time at the rate of its weight, and the first to arrive are taken
            nodes, candidates = runs(starts, degrees)
            rates = np.ones(1) if weights is None else weights[candidates]
            if not (rates >= 0).all():
                raise ValueError(f"edge weights must not be negative, got {rates.min()}")
            arrivals = candidates[np.lexsort([rng.standard_exponential(len(nodes)) / rates, nodes])]
            chosen = arrivals[(np.cumsum(degrees) - degrees)[:, None] + np.arange(limit)]
        edges[crowded[owners]] = chosen.ravel()
    return [edges, counts.astype(np.int32)]


def _infer(seed: Value, starts: Value, *_: Value, limit: Any) -> list[E.Type]:
    return [SOME, E.Type(starts.shape, E.INT32)]


_SAMPLE = E.Primitive("sample_edges", _infer, _sample, multiple=True)


@operator("sample_edges", outputs=["Edges", "Counts"])
def sample_edges(
    seed: Value, row: Value, colptr: Value, nodes: Value, weights: Value | None, limit: int
) -> list[Value]:
    """The positions in `row` of at most `limit` edges into each node (all if it is negative), and how many each has."""
    check_vectors(colptr=colptr)
    check_vectors(input_nodes=nodes)
    if weights is not None and (weights.ndim != 1 or weights.size < row.size):
        raise ValueError(f"there are {row.size} edges, but the weights have shape {list(weights.shape)}")
    nodes = E.in_range(nodes, 0, colptr.size - 1, "node")
    bounds = [
        E.in_range(E.cast(E.gather(colptr, [at]), E.INT64), 0, row.size + 1, "colptr") for at in (nodes, nodes + 1)
    ]
    return _SAMPLE.results(seed, *bounds, *([] if weights is None else [E.stop_gradient(weights)]), limit=limit)
