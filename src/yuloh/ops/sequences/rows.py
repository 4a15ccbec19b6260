"""From offsets to rows, which is all that the sequence operators add to gathering and scattering."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.engine import Operand, Value


def sequence_count(offsets: Value) -> int:
    if offsets.ndim != 1 or not offsets.shape[0] or offsets.dtype != E.INT64:
        raise ValueError(f"offsets must be an int64 vector that is not empty, got {offsets.type}")
    return offsets.shape[0] - 1


def height(x: Value) -> int:
    if not x.ndim:
        raise ValueError("sequences are made of rows, but the tensor is 0-D")
    return x.shape[0]


def owners(x: Value, offsets: Value, count: int | None = None, spare: bool = False) -> Value:
    """The sequence that each row belongs to. See `E.segment_ids`."""
    own = sequence_count(offsets)
    return E.segment_ids(offsets, height(x), own if count is None else count, spare)


def bounds(offsets: Value) -> tuple[Value, Value]:
    """Where each sequence starts, and where it stops."""
    count = sequence_count(offsets)
    return E.narrow(offsets, 0, 0, count), E.narrow(offsets, 0, 1, count)


def own_bounds(x: Value, offsets: Value) -> tuple[Value, Value]:
    """`bounds`, for the sequence of each row."""
    owner = owners(x, offsets)
    return E.gather(offsets, [owner]), E.gather(offsets, [owner + 1])


def as_matrix(x: Value) -> Value:
    return E.reshape(x, (height(x), math.prod(x.shape[1:])))


def per_row(item: Value, x: Value) -> Value:
    """With room for the axes of one row of `x`."""
    return E.reshape(item, (*item.shape, *[1] * (x.ndim - 1)))


def rows_or(x: Value, positions: Value, exists: Value, filler: Operand) -> Value:
    """The rows at some positions, and `filler` where there is none."""
    table = x if height(x) else E.full((1, *x.shape[1:]), 0, x.dtype)
    return E.where(per_row(exists, x), E.gather(table, [E.where(exists, positions, 0)]), E.cast(filler, x.dtype))


def windows(x: Value, offsets: Value, first: int, width: int, filler: Operand) -> Value:
    """For each row, the `width` rows from `first` on, counted from itself. None comes from another sequence."""
    if width < 1:
        raise ValueError(f"a window must span at least one row, got {width}")
    start, stop = (E.expand_dims(edge, 1) for edge in own_bounds(x, offsets))
    positions = E.iota((x.shape[0], width), 0) + E.iota((x.shape[0], width), 1) + first
    return rows_or(x, positions, (positions >= start) & (positions < stop), filler)
