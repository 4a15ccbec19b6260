"""Moving the rows of sequences, where the shapes alone say how large the result is."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.neural.lookup import checked_ids
from yuloh.ops.sequences.rows import (
    as_matrix,
    bounds,
    height,
    own_bounds,
    owners,
    per_row,
    rows_or,
    sequence_count,
    windows,
)

__all__ = [
    "sequence_reverse", "sequence_enumerate", "sequence_expand_as", "sequence_pad", "sequence_concat",
    "sequence_reshape", "sequence_scatter", "lod_reset",
]  # fmt: skip


@operator("sequence_reverse", outputs=("Y",))
def sequence_reverse(x: Value, offsets: Value) -> Value:
    start, stop = own_bounds(x, offsets)
    return E.gather(x, [start + stop - 1 - E.iota(x.shape[:1])])


@operator("lod_reset", outputs=("Out", "OutOffsets"))
def lod_reset(x: Value, offsets: Value) -> tuple[Value, Value]:
    """`x`, and as int64 some offsets that divide up its rows. Those that do not are refused when the graph runs."""
    if not E.is_integer(offsets.dtype):
        raise TypeError(f"offsets must be integers, got {offsets.dtype}")
    owner = owners(x, offsets := E.cast(E.reshape(offsets, [offsets.size]), E.INT64))
    return E.where(per_row(owner >= 0, x), x, E.zeros_like(x)), offsets  # every row, but only after the check


@operator("sequence_enumerate")
def sequence_enumerate(x: Value, offsets: Value, win_size: int, pad_value: int = 0) -> Value:
    """For each id in a column, a row of `win_size` ids that starts with it."""
    return windows(E.reshape(x, [height(x)]), offsets, 0, win_size, pad_value)


@operator("sequence_expand_as")
def sequence_expand_as(x: Value, y: Value, offsets: Value) -> Value:
    """Each row of `x`, once for every row in that sequence of `y`."""
    return E.gather(x, [owners(y, offsets, height(x))])


@operator("sequence_pad", names={"maxlen": "padded_length"}, outputs=("Out", "Length"))
def sequence_pad(x: Value, offsets: Value, pad_value: Value, maxlen: int) -> tuple[Value, Value]:
    """The sequences as [count, maxlen, ...], filled up with an element or a whole row, and their lengths."""
    if pad_value.size != 1 and pad_value.shape != x.shape[1:]:
        raise ValueError(f"pad_value must be one element or a row of {list(x.shape)}, got {list(pad_value.shape)}")
    start, stop = bounds(offsets)
    lengths, steps = E.in_range(stop - start, 0, maxlen + 1, "length"), E.iota((1, maxlen), 1)
    filler = E.reshape(pad_value, ()) if pad_value.size == 1 else pad_value
    return rows_or(x, E.expand_dims(start, 1) + steps, steps < E.expand_dims(lengths, 1), filler), lengths


@operator("sequence_concat", outputs=("Out", "OutOffsets"))
def sequence_concat(x: Sequence[Value], offsets: Sequence[Value]) -> tuple[Value, Value]:
    """The first sequences of all the inputs as one, then the second, and so on."""
    counts = list(map(sequence_count, offsets))
    if not x or len(x) != len(offsets) or any(count != counts[0] for count in counts):
        raise ValueError(f"the {len(x)} inputs must have one number of sequences, got {counts}")
    joined, targets = functools.reduce(E.add, offsets), []
    free = bounds(joined)[0]
    for part, own in zip(x, offsets):
        start, stop = bounds(own)
        targets.append(E.gather(free - start, [owners(part, own)]) + E.iota(part.shape[:1]))
        free = free + stop - start
    rows = E.concat(list(x), 0)
    order = E.iota(rows.shape[:1])
    return E.gather(rows, [E.scatter(order, [E.concat(targets, 0)], order)]), joined


@operator("sequence_reshape", outputs=("Out", "OutOffsets"))
def sequence_reshape(x: Value, offsets: Value, new_dim: int) -> tuple[Value, Value]:
    """The elements of each sequence, in rows of `new_dim`."""
    if new_dim < 1:
        raise ValueError(f"new_dim must be positive, got {new_dim}")
    edges, rows = offsets * as_matrix(x).shape[1], x.size // new_dim
    # The result depends on the check, which would otherwise run only when the offsets are wanted.
    left = E.reduce_sum(E.in_range(edges % new_dim, 0, 1, f"a sequence does not fill rows of {new_dim}: remainder"))
    reshaped = E.reshape(E.narrow(E.reshape(x, [x.size]), 0, 0, rows * new_dim), (rows, new_dim))
    return E.where(E.equal(left, 0), reshaped, 0), edges // new_dim


@operator("sequence_scatter", names={"index": "Ids"})
def sequence_scatter(x: Value, index: Value, updates: Value, offsets: Value) -> Value:
    """`x` with each sequence of `updates` added to its row, at the columns that `index` gives."""
    if index.size != updates.size:
        raise ValueError(f"each update needs an index, got shapes {list(updates.shape)} and {list(index.shape)}")
    matrix, amounts = as_matrix(x), E.reshape(updates, [updates.size])
    columns = checked_ids(E.reshape(index, [index.size]), matrix.shape[1], "index")
    return E.reshape(E.scatter(matrix, [owners(amounts, offsets, x.shape[0]), columns], amounts, 0, "add"), x.shape)
