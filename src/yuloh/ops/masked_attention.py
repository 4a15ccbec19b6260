"""Attention whose mask is described rather than given: by sequence boundaries, by ranges of rows or by a window."""

from __future__ import annotations

import math
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value
from yuloh.ops.attention import attend


def _within_ranges(bounds: Value, query: Value, causal: bool) -> Value:
    """Which scores are hidden, when each key lists ranges of the queries that may not see it."""
    if bounds.ndim != 4 or bounds.shape[-1] not in ((1, 2) if causal else (2, 4)):
        raise ValueError(f"with causal={causal}, startend_row_indices cannot have shape {list(bounds.shape)}")
    before = [query < E.swap_axes(bound) for bound in E.split(bounds, [1] * bounds.shape[-1], -1)]
    if len(before) == 4:
        return (~before[0] & before[1]) | (~before[2] & before[3])
    return ~before[0] if len(before) == 1 else ~before[0] & before[1] if causal else ~before[0] | before[1]


def _attend_visible(
    query: Value,
    key: Value,
    value: Value,
    visible: Value,
    seed: Value | None,
    rate: Operand | None,
    scale: float | None,
) -> tuple[Value, Value]:
    """For [batch, length, heads, size]. A query that sees no key gives zeros."""
    sees = E.reduce_max(visible, -1, True)
    query, key, value = (E.swap_axes(x, 1, 2) for x in (query, key, value))
    result, weights = attend(query, key, value, visible | ~sees, seed, rate, scale)
    return E.swap_axes(E.where(sees, result, 0), 1, 2), E.where(sees, weights, 0)


@operator("flashmask_attention", outputs=["Out", "Softmax"])
def banded_attention(
    query: Value,
    key: Value,
    value: Value,
    bounds: Value | None,
    seed: Value | None,
    rate: Operand | None,
    scale: float | None,
    causal: bool,
    window: Sequence[int] | None,
    need_weights: bool,
) -> tuple[Value, Value | None]:
    if not query.ndim == key.ndim == value.ndim == 4:
        raise ValueError(f"expected [batch, length, heads, size], got {query.type}, {key.type} and {value.type}")
    grid = (query.shape[1], key.shape[1])
    row = E.iota(grid, 0)
    ahead = E.iota(grid, 1) - row - (grid[1] - grid[0])  # the last query is level with the last key
    visible = ahead <= 0 if causal else E.full((1, 1), True, E.BOOL)
    if window is not None:
        visible &= (ahead >= -window[0]) & (ahead <= window[1])
    if bounds is not None:
        hidden = _within_ranges(bounds, row, causal)
        if 1 < (masks := hidden.shape[1]) < query.shape[2]:  # consecutive heads share one
            hidden = E.gather(hidden, [E.iota(query.shape[2:3]) * masks // query.shape[2]], 1)
        visible &= ~hidden
    result, weights = _attend_visible(query, key, value, visible, seed, rate, scale)
    return result, weights if need_weights else None


def _places(starts: Value, count: int) -> tuple[Value, Value]:
    """For each of the packed positions, its sequence and how far it lies before that one's end."""
    if starts.ndim != 1:
        raise ValueError(f"expected a vector of cumulative lengths, got shape {list(starts.shape)}")
    sequence = E.reduce_sum(E.cast(E.iota((count, 1)) >= starts, E.INT64), 1)
    return sequence, E.gather(starts, [sequence]) - E.iota((count,))


def _within_sequences(query: Value, key: Value, query_starts: Value, key_starts: Value, causal: bool) -> Value:
    if not query.ndim == key.ndim == 3:
        raise ValueError(f"expected [positions, heads, size], got {query.type} and {key.type}")
    asking, asking_left = (E.expand_dims(part, 1) for part in _places(query_starts, query.shape[0]))
    asked, asked_left = _places(key_starts, key.shape[0])
    return E.equal(asking, asked) & (asked_left >= asking_left) if causal else E.equal(asking, asked)


@operator("packed_logsumexp")
def packed_logsumexp(
    query: Value, key: Value, query_starts: Value, key_starts: Value, scale: float, causal: bool
) -> Value:
    """The logarithm of what divides each query's weights in `packed_attention`, as [heads, positions]."""
    visible = _within_sequences(query, key, query_starts, key_starts, causal)
    keys = E.gather(key, [E.iota(query.shape[1:2]) * key.shape[1] // query.shape[1]], 1)  # consecutive heads share one
    scores = E.matmul(E.swap_axes(query, 0, 1), E.transpose(keys, (1, 2, 0))) * scale
    return E.squeeze(E.logsumexp(E.where(visible, scores, -math.inf), 2), 2)


@operator("flash_attn_unpadded", outputs=["Out", "Softmax"])
def packed_attention(
    query: Value,
    key: Value,
    value: Value,
    query_starts: Value,
    key_starts: Value,
    seed: Value | None,
    rate: Operand | None,
    scale: float | None,
    causal: bool,
    need_weights: bool,
) -> tuple[Value, Value | None]:
    visible = _within_sequences(query, key, query_starts, key_starts, causal)
    query, key, value = (E.expand_dims(x, 0) for x in (query, key, value))
    result, weights = _attend_visible(query, key, value, visible, seed, rate, scale)
    return E.squeeze(result, 0), weights if need_weights else None
