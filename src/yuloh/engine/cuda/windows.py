"""Convolution and pooling as lookups through tables of positions, with products or reductions over the taps.

Images are handled as [batch, positions, channels], so that threads side by side read channels side by side.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from yuloh import engine as E
from yuloh.engine.cuda.primitives import lookup
from yuloh.engine.graph import Operand, Shape, Value
from yuloh.engine.primitives.convolution import CONVOLUTION, FILTER_GRADIENT, INPUT_GRADIENT
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.pooling import MAX_POOL, MAX_UNPOOL, SUM_POOL, SUM_UNPOOL, Windows
from yuloh.engine.primitives.windows import Sliding, patch_indices, positions


def _table(entries: np.ndarray) -> np.ndarray:
    """[positions, entries] as [positions, 1, entries, 1], to go with `_grouped`. It is shared, and so read-only."""
    table = entries.astype(bool if entries.dtype == bool else np.int32)[:, None, :, None]
    table.flags.writeable = False
    return table


@functools.lru_cache(32)
def _sources(windows: Windows, extents: Shape) -> tuple[np.ndarray, ...]:
    """For each output position and tap: whether it lies in the image and not in the padding, and where."""
    sources = patch_indices(windows, extents)
    return _table(sources >= 0), _table(sources.clip(0))


@functools.lru_cache(32)
def _readers(windows: Windows, extents: Shape) -> tuple[np.ndarray, ...]:
    """For each input position, a row of what reads it: which entries are real, their output positions, their taps."""
    sources = patch_indices(windows, extents)
    pairs = np.argsort(sources, None, kind="stable")[np.count_nonzero(sources < 0) :]
    counts = np.bincount(sources.flat[pairs], minlength=math.prod(extents))
    real = np.arange(counts.max(initial=1)) < counts[:, None]
    (table := np.zeros(real.shape, np.int64))[real] = pairs
    return tuple(map(_table, (real, *np.divmod(table, sources.shape[1]))))


def _grouped(image: Value, groups: int) -> Value:
    """[batch, channels, *space] as [batch, positions, groups, 1, channels in a group]."""
    batch, channels, *space = image.shape
    return E.reshape(E.move_axis(image, 1, -1), (batch, math.prod(space), groups, 1, channels // groups))


def _image(rows: Value, like: Shape) -> Value:
    """The reverse of `_grouped`."""
    return E.move_axis(E.reshape(rows, (like[0], *like[2:], like[1])), -1, 1)


def _is_pointwise(windows: Windows) -> bool:
    return all(window == Sliding(1, 1, getattr(window, "dilation", 0)) for window in windows)


def _patches(x: Value, windows: Windows, groups: int, padding: Operand = 0) -> Value:
    """[batch, output positions, groups, taps, channels in a group]."""
    rows = _grouped(x, groups)
    if _is_pointwise(windows):
        return rows
    real, source = map(E.constant, _sources(windows, x.shape[2:]))
    return E.where(real, lookup(rows, source, 1), padding)


def _wide(x: Value) -> Value:
    return E.cast(x, E.FLOAT32) if x.dtype in E.HALVES else x


def _total(terms: Value, axes: E.Axes, dtype: E.DType) -> Value:
    return E.cast(E.reduce_sum(_wide(terms), axes, True), dtype)


def _matrices(rows: Value) -> Value:
    """[batch, positions, groups, taps, channels] as a matrix for each group, with a row for each position."""
    batch, count, groups, taps, channels = rows.shape
    return E.swap_axes(E.reshape(rows, (batch * count, groups, taps * channels)), 0, 1)


def _filters(w: Value, groups: int) -> Value:
    """As [groups, output channels in a group, taps * channels in a group]."""
    return E.reshape(E.move_axis(w, 1, -1), (groups, w.shape[0] // groups, math.prod(w.shape[1:])))


def _convolution(x: Value, w: Value, windows: Windows, groups: int) -> Value:
    patches, shape = _patches(x, windows, groups), (x.shape[0], w.shape[0], *positions(windows, x.shape[2:]))
    if w.shape[:2] == (groups, 1):  # depthwise: the products would be too thin for cuBLAS
        return _image(_total(_wide(patches) * _wide(E.reshape(w, patches.shape[2:])), 3, x.dtype), shape)
    return _image(E.swap_axes(MATMUL(_matrices(patches), E.swap_axes(_filters(w, groups))), 0, 1), shape)


def _filter_gradient(x: Value, g: Value, windows: tuple[Sliding, ...], groups: int) -> Value:
    patches, rows = _patches(x, windows, groups), _grouped(g, groups)
    shape = (g.shape[1], x.shape[1] // groups, *(window.size for window in windows))
    if shape[:2] == (groups, 1):
        return E.reshape(_total(_wide(patches) * _wide(rows), (0, 1), x.dtype), shape)
    return _image(MATMUL(E.swap_axes(_matrices(rows)), _matrices(patches)), shape)


def _input_gradient(g: Value, w: Value, windows: Windows, groups: int, extents: Shape) -> Value:
    rows, taps = _grouped(g, groups), math.prod(w.shape[2:])
    real, window, tap = map(E.constant, _readers(windows, extents))
    shape = (g.shape[0], w.shape[1] * groups, *extents)
    if w.shape[:2] == (groups, 1):
        weights = lookup(E.reshape(w, (groups, taps, 1)), tap, 1)
        terms = _wide(lookup(rows, window, 1)) * _wide(weights)
    else:
        products = E.swap_axes(MATMUL(_matrices(rows), _filters(w, groups)), 0, 1)
        if _is_pointwise(windows):
            return _image(products, shape)
        by_tap = E.swap_axes(E.reshape(products, (*rows.shape[:3], taps, w.shape[1])), 2, 3)
        terms = lookup(
            E.reshape(by_tap, (g.shape[0], rows.shape[1] * taps, groups, 1, w.shape[1])), window * taps + tap, 1
        )
    return _image(_total(E.where(real, terms, 0), 3, g.dtype), shape)


def _pooled(x: Value, windows: Windows) -> Shape:
    return x.shape[:2] + positions(windows, x.shape[2:])


def _sum_pool(x: Value, windows: Windows) -> Value:
    return _image(_total(_patches(x, windows, 1), 3, x.dtype), _pooled(x, windows))


def _max_pool(x: Value, windows: Windows) -> list[Value]:
    patches = _patches(x, windows, 1, E.extremes(x.dtype)[0])
    real, source = map(E.constant, _sources(windows, x.shape[2:]))
    best, nowhere = E.reduce_max(patches, 3, True), math.prod(x.shape[2:])
    wins = (E.equal(patches, best) | E.not_equal(patches, patches)) & real
    first = E.reduce_min(E.where(wins, source, nowhere), 3, True)
    return [_image(part, _pooled(x, windows)) for part in (best, E.where(E.equal(first, nowhere), -1, first))]


def _unpool(g: Value, winners: Value | None = None, *, windows: Windows, extents: Shape) -> Value:
    counts, window, _ = map(E.constant, _readers(windows, extents))
    if winners is not None:
        counts &= E.equal(lookup(_grouped(winners, 1), window, 1), E.iota(window.shape, 0, E.INT32))
    return _image(_total(E.where(counts, lookup(_grouped(g, 1), window, 1), 0), 3, g.dtype), g.shape[:2] + extents)


FORMULAS = {
    CONVOLUTION: _convolution,
    FILTER_GRADIENT: _filter_gradient,
    INPUT_GRADIENT: _input_gradient,
    SUM_POOL: _sum_pool,
    MAX_POOL: _max_pool,
    SUM_UNPOOL: _unpool,
    MAX_UNPOOL: _unpool,
}
