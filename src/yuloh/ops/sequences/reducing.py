"""Combining the rows of each sequence."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.sequences.rows import as_matrix, bounds, owners, per_row, rows_or, sequence_count, windows

__all__ = ["sequence_pool", "sequence_softmax", "sequence_conv"]

POOL_TYPES = ("SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST")


def _sums(x: Value, owner: Value, count: int) -> Value:
    """Spare rows add up in a row of their own, which is dropped."""
    return E.narrow(E.scatter(E.full((count + 1, *x.shape[1:]), 0, x.dtype), [owner], x, combine="add"), 0, 0, count)


def _peaks(x: np.ndarray, owner: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((count + 1, x.shape[1]), np.int64)
    if len(x):
        is_first = np.diff(owner, prepend=-1) > 0
        starts = np.flatnonzero(is_first)
        is_top = (x == np.maximum.reduceat(x, starts)[is_first.cumsum() - 1]) | (x != x)
        found[owner[starts]] = np.minimum.reduceat(np.where(is_top, np.arange(len(x))[:, None], len(x)), starts)
    return found[:count]


# In each sequence and column, the first row that has the largest element. Only that row gets a gradient.
_PEAKS = E.Primitive("sequence_argmax", lambda x, _, count: E.Type((count, x.shape[1]), E.INT64), _peaks)


def _maxima(x: Value, owner: Value, count: int) -> Value:
    if not x.shape[0]:
        return _sums(x, owner, count)
    peaks = _PEAKS(E.stop_gradient(matrix := as_matrix(x)), owner, count=count)
    return E.reshape(E.gather(matrix, E.along_axis(peaks, 0)), (count, *x.shape[1:]))


@operator("sequence_pool", names={"pool_type": "pooltype"})
def sequence_pool(x: Value, offsets: Value, pool_type: str, pad_value: float = 0.0) -> Value:
    """A row for each sequence, or `pad_value` for an empty one. Rows after the last sequence are left out."""
    if (kind := pool_type.upper()) not in POOL_TYPES:
        raise ValueError(f"the pooling type must be one of {POOL_TYPES}, got {pool_type!r}")
    count, (start, stop), owner = sequence_count(offsets), bounds(offsets), owners(x, offsets, spare=True)
    if kind in ("FIRST", "LAST"):
        return rows_or(x, start if kind == "FIRST" else stop - 1, start < stop, pad_value)
    pooled, lengths = (_maxima if kind == "MAX" else _sums)(x, owner, count), per_row(stop - start, x)
    if kind in ("AVERAGE", "SQRT"):
        divisor = E.cast(E.maximum(lengths, 1), E.FLOAT32 if x.dtype in E.HALVES else x.dtype)
        pooled = E.cast(pooled / (divisor if kind == "AVERAGE" else E.sqrt(divisor)), x.dtype)
    return pooled if kind == "SUM" and not pad_value else E.where(lengths > 0, pooled, E.cast(pad_value, x.dtype))


@operator("sequence_softmax")
def sequence_softmax(x: Value, offsets: Value) -> Value:
    """A softmax over the rows of each sequence."""
    count, owner = sequence_count(offsets), owners(x, offsets)
    weights = E.exp(x - E.gather(E.stop_gradient(_maxima(x, owner, count)), [owner]))
    return weights / E.gather(_sums(weights, owner, count), [owner])


@operator("sequence_conv", names={"start": "contextStart", "length": "contextLength"})
def sequence_conv(x: Value, offsets: Value, filter: Value, start: int, length: int) -> Value:
    """The `length` rows from `start` on, counted from each row and laid end to end, times `filter`."""
    if x.ndim != 2 or filter.ndim != 2 or filter.shape[0] != length * x.shape[1]:
        raise ValueError(f"a filter of shape {list(filter.shape)} does not fit {length} rows of {list(x.shape)}")
    return E.matmul(as_matrix(windows(x, offsets, start, length, 0)), filter)
