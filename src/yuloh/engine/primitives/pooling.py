"""Sums and maxima over windows of [batch, channels, *space]."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from yuloh.engine import dtypes
from yuloh.engine.graph import Primitive, Shape, Type, Value
from yuloh.engine.primitives.elementwise import where
from yuloh.engine.primitives.indexing import along_axis, gather
from yuloh.engine.primitives.movement import reshape
from yuloh.engine.primitives.windows import Window, fold, patch_indices, positions, unfold

__all__ = ["sum_pool", "max_pool"]

Windows = tuple[Window, ...]


def _pooled(x: Value | np.ndarray, windows: Windows) -> Shape:
    if x.ndim != len(windows) + 2:
        raise ValueError(f"expected a tensor of rank {len(windows) + 2}, got shape {list(x.shape)}")
    return x.shape[:2] + positions(windows, x.shape[2:])


def _flat(shape: Shape) -> Shape:
    return (*shape[:2], math.prod(shape[2:]))


def _infer_spread(g: Value, *_: Value, windows: Windows, extents: Shape) -> Type:
    return Type(g.shape[:2] + extents, g.dtype)


SUM_POOL = Primitive(
    "sum_pool",
    lambda x, windows: Type(_pooled(x, windows), x.dtype),
    lambda x, windows: unfold(x, windows).sum(-1, x.dtype).reshape(_pooled(x, windows)),
)
SUM_UNPOOL = Primitive(
    "sum_unpool", _infer_spread, lambda g, windows, extents: fold(g.reshape(*_flat(g.shape), 1), windows, extents)
)
SUM_POOL.derivative(lambda g, y, x, windows: SUM_UNPOOL(g, windows=windows, extents=x.shape[2:]))
SUM_UNPOOL.derivative(lambda h, y, g, windows, extents: SUM_POOL(h, windows=windows))


def _max_pool(x: np.ndarray, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    patches, sources = unfold(x, windows, dtypes.extremes(x.dtype)[0]), patch_indices(windows, x.shape[2:])
    best = patches.max(-1, keepdims=True)
    winner = (((patches == best) | (patches != patches)) & (sources >= 0)).argmax(-1)
    shape = _pooled(x, windows)
    return best.reshape(shape), sources[np.arange(len(sources)), winner].astype(np.int32).reshape(shape)


def _max_unpool(g: np.ndarray, winners: np.ndarray, windows: Windows, extents: Shape) -> np.ndarray:
    shape = (*_flat(g.shape), 1)
    return fold(
        np.where(winners.reshape(shape) == patch_indices(windows, extents), g.reshape(shape), 0), windows, extents
    )


MAX_POOL = Primitive(
    "max_pool",
    lambda x, windows: [Type(_pooled(x, windows), dtype) for dtype in (x.dtype, dtypes.INT32)],
    _max_pool,
    multiple=True,
)
MAX_UNPOOL = Primitive("max_unpool", _infer_spread, _max_unpool)
MAX_POOL.derivative(lambda gs, ys, x, windows: MAX_UNPOOL(gs[0], ys[1], windows=windows, extents=x.shape[2:]))


@MAX_UNPOOL.derivative
def _max_unpool_rule(h: Value, y: Value, g: Value, winners: Value, windows: Windows, extents: Shape) -> Value:
    chosen = gather(reshape(h, _flat(h.shape)), along_axis(reshape(winners, _flat(g.shape)), 2))
    return where(winners < 0, 0, reshape(chosen, g.shape))


def sum_pool(x: Value, windows: Sequence[Window]) -> Value:
    return SUM_POOL(x, windows=tuple(windows))


def max_pool(x: Value, windows: Sequence[Window]) -> list[Value]:
    """Each window's maximum, and where in the flattened image it first occurs (-1 if the window is all padding)."""
    return MAX_POOL.results(x, windows=tuple(windows))
