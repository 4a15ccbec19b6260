"""Copying between layouts whose innermost axes differ, a square of vectors at a time."""

from __future__ import annotations

import math
from collections.abc import Hashable

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.language import Expr, Kernel, unravel
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import DType
from yuloh.engine.layout import View, merge_axes

_BLOCK = 128  # each side of a task


def transposed(vectors: list[Expr]) -> list[Expr]:
    """A square of vectors mirrored, by rounds of interleaving."""
    half = len(vectors) // 2
    zips = [[lane + side for lane in range(start, start + half) for side in (0, 2 * half)] for start in (0, half)]
    for _ in range(half.bit_length()):
        vectors = [a.shuffle(b, picks) for a, b in zip(vectors[:half], vectors[half:]) for picks in zips]
    return vectors


@kernel
def _transposition(k: Kernel, dtype: DType, outer: int, lanes: int) -> None:
    source, target = k.pointer("source", dtype), k.pointer("target", dtype)
    *indices, down, across = unravel(k.task, [k.integer("count", axis) for axis in range(outer + 2)])
    for axis, index in enumerate(indices):
        source, target = source + index * k.integer("source", axis), target + index * k.integer("target", axis)
    height, width = k.integer("height"), k.integer("width")
    for row in k.loop(down * _BLOCK, (down * _BLOCK + _BLOCK).at_most(height), lanes):
        for column in k.loop(across * _BLOCK, (across * _BLOCK + _BLOCK).at_most(width), lanes):
            starts = [source + (column + i).at_most(width - 1) * k.integer("column_stride") + row for i in range(lanes)]
            rows, columns = k.first(height - row, lanes), k.first(width - column, lanes)
            for i, vector in enumerate(transposed([start.load(lanes, rows) for start in starts])):
                with k.when(row + i < height):
                    (target + (row + i) * k.integer("row_stride") + column).store(vector, columns)


def transposition(target: View, source: View) -> Launch | None:
    """The launch for a copy, if the two are contiguous along different axes, both long enough to fill vectors."""
    axes = merge_axes((target.shape[axis], target.strides[axis], source.strides[axis]) for axis in target.order)
    rows = [axis for axis in axes[:-1] if axis[2] == 1]
    if not rows or axes[-1][1] != 1 or not axes[-1][2]:  # a broadcast is quicker as a plain copy
        return None
    machine, side = current_target(), min(rows[0][0], axes[-1][0])
    short = machine.short_lanes(target.dtype, side, target.size // side)
    if side < (4 if short else 6) or target.dtype.itemsize < 4:
        return None
    (height, row_stride, _), (width, _, column_stride) = rows[0], axes.pop()
    axes.remove(rows[0])
    counts = [*(axis[0] for axis in axes), -(-height // _BLOCK), -(-width // _BLOCK)]
    integers: dict[Hashable, int] = {"height": height, "width": width}
    integers |= {"row_stride": row_stride, "column_stride": column_stride}
    integers |= {("count", axis): count for axis, count in enumerate(counts)}
    for index, axis in enumerate(axes):
        integers |= {("target", index): axis[1], ("source", index): axis[2]}
    pointers: dict[Hashable, View] = {"source": source, "target": target}
    label = f"transposing copy {list(target.shape)}"
    compiled = _transposition(target.dtype, len(axes), short or machine.lanes(target.dtype))
    return Launch(compiled, math.prod(counts), pointers, integers, label)
