"""Combining the rows of each sequence."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.sequences.rows import as_matrix, bounds, owners, per_row, rows_or, sequence_count, windows

__all__ = ["sequence_pool", "sequence_softmax", "sequence_conv"]

POOL_TYPES = ("SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST")


def _sums(x: Value, owner: Value, count: int) -> Value:
    """Spare rows add up in a row of their own, which is dropped."""
    return E.narrow(E.scatter(E.full((count + 1, *x.shape[1:]), 0, x.dtype), [owner], x, combine="add"), 0, 0, count)


@E.Composite
def _peaks(x: Value, owner: Value, count: int) -> Value:
    return E.scatter(E.full((count, *x.shape[1:]), E.extremes(x.dtype)[0], x.dtype), [owner], x, combine="maximum")


@_peaks.derivative
def _to_first_peak(g: Value, y: Value, x: Value, owner: Value, count: int) -> Value:
    # As in Paddle, of rows that tie only the first gets a gradient.
    rows, never = E.iota(x.shape, 0, E.INT32), 2**31 - 1
    is_peak = E.equal(x, E.gather(y, [owner])) | E.not_equal(x, x)
    first = E.scatter(E.full(y.shape, never, E.INT32), [owner], E.where(is_peak, rows, never), combine="minimum")
    return E.where(E.equal(rows, E.gather(first, [owner])), E.gather(g, [owner]), 0)


def _maxima(x: Value, owner: Value, count: int) -> Value:
    return E.narrow(_peaks(x, owner, count=count + 1), 0, 0, count)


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
