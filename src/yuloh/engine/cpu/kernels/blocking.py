"""Cutting a contraction into register tiles, blocks of k and tasks.

Only the cut across the columns follows the number of threads, since the others decide how sums round, in the
product or in its epilogue.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from yuloh.engine.cpu.kernels import contraction, paired
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.deferring import in_one_step
from yuloh.engine.varying import maximum, minimum, reaches

_TASK_WORK = 1 << 18  # multiply-adds; fewer are not worth another core's attention
_CACHED = 1 << 16  # elements of one operand that stay in the cache while the others pass through it
MANY_ROWS = 48  # every tile's height divides it
_LATENCY = 8  # the multiply-adds that could start before the sum of the first is ready
_FOLDING = 2  # the steps of k that adding up neighbouring lanes is worth
_LEAST_PART = 4 * contraction.DEPTH  # of a sum that tasks share

Tile = tuple[int, int]  # rows and vectors


class Sizes(NamedTuple):
    batches: int
    height: int
    depth: int
    width: int

    @property
    def label(self) -> str:
        return f"product {self.batches}x[{self.height}, {self.depth}]x[{self.depth}, {self.width}]"


class Cut(NamedTuple):
    """A register tile, and how much of k, of the rows and of the columns each task takes."""

    tile: Tile
    k: int
    row: int
    n: int
    lanes: int  # the columns in one vector
    deepest: int = contraction.DEPTH  # panel

    @property
    def panel_width(self) -> int:
        return self.tile[1] * self.lanes

    @property
    def panel_depth(self) -> int:
        return _block(self.k, ceil(self.k, self.deepest), self.lanes)

    def counts(self, sizes: Sizes) -> tuple[int, int, int]:
        return ceil(sizes.depth, self.k), ceil(sizes.height, self.row), ceil(sizes.width, self.n)


def ceil(size: int, unit: int) -> int:
    return -(-size // unit)


def _block(size: int, count: int, multiple: int) -> int:
    """The length of each of about `count` equal blocks."""
    return ceil(ceil(size, multiple), maximum(count, 1)) * multiple


def _step_cost(tile: Tile, sizes: Sizes, lanes: int) -> float:
    """Of one step of k over all tiles, in multiply-adds of equal time."""
    height, vectors = tile
    each = max(height * vectors, height + vectors + 1, _LATENCY) + 0.2 * (height + vectors)
    return ceil(sizes.height, height) * ceil(sizes.width, vectors * lanes) * each


@in_one_step
def _best_tile(tiles: Sequence[Tile], sizes: Sizes, lanes: int) -> Tile:
    return min(tiles, key=lambda tile: _step_cost(tile, sizes, lanes))


def tile_for_any_rows(sizes: Sizes, tiles: Sequence[Tile], lanes: int) -> Tile:
    return _best_tile(tiles, Sizes(1, MANY_ROWS, sizes.depth, sizes.width), lanes)


def best_abreast(sizes: Sizes, tiles: Sequence[Tile], lanes: int, run: int) -> int:
    """How many steps of k should share a vector, given the length of its contiguous runs. The rows have no say."""

    def cost(abreast: int) -> float:
        steps = sizes.depth / abreast + _FOLDING * (abreast > 1)
        tile = tile_for_any_rows(sizes, tiles, lanes // abreast)
        return steps * _step_cost(tile, sizes._replace(height=MANY_ROWS), lanes // abreast)

    return min((count for count in (1, 2, 4) if run % count == 0 and count * count <= lanes), key=cost)


def _even(downs: int, batches: int) -> int:
    return downs + minimum(downs - 1, downs * batches % 2)


def _cut(sizes: Sizes, tile: Tile, lanes: int, parts: int, downs: int, acrosses: int) -> Cut:
    _, height, depth, width = sizes
    blocks = _block(depth, parts, lanes), _block(height, downs, tile[0]), _block(width, acrosses, tile[1] * lanes)
    return Cut(tile, *blocks, lanes)


def plain_cut(sizes: Sizes, tiles: Sequence[Tile], lanes: int, may_split: bool, packed: bool) -> Cut:
    """Cutting rows makes each task pack or fetch the same panels again, so columns are cut first.

    But small panels that are `packed` already stay in each core's cache, and then so can the rows, for the next kernel.
    """
    if sizes.height <= 4:
        tiles = tuple((min(rows, 2 if sizes.height <= 2 else 4), vectors) for rows, vectors in tiles)
    (batches, height, depth, width), tile = sizes, _best_tile(tiles, sizes, lanes)
    work, panels, downs = math.prod(sizes), ceil(width, tile[1] * lanes), ceil(height, contraction.ROWS)
    parts = minimum(ceil(16, batches * downs * panels), maximum(depth // _LEAST_PART, 1)) if may_split else 1
    most, uncut = ceil(work, _TASK_WORK), batches * parts * panels
    if packed and depth * width <= _CACHED and parts == 1:
        shares = maximum(height // 48, minimum(height // 12, 2 - reaches(height, 48)))
        downs = _even(maximum(downs, minimum(ceil(minimum(most, 12), batches), shares)), batches)
        acrosses = minimum(panels, ceil(minimum(most, thread_count()), batches * downs))
        return _cut(
            sizes, _best_tile(tiles, sizes._replace(height=ceil(height, downs)), lanes), lanes, 1, downs, acrosses
        )
    wanted = ceil(minimum(most, maximum(12, work >> 25)), uncut)
    downs = maximum(downs, minimum(wanted, maximum(height // 96, ceil(2, uncut))))
    acrosses = minimum(panels, ceil(minimum(most, 6 * thread_count()), batches * parts * downs))
    return _cut(sizes, tile, lanes, parts, downs, acrosses)


def paired_cut(sizes: Sizes, lanes: int) -> Cut:
    """Cutting columns makes each task balance the same rows again, and sends them to every core.

    So rows are cut first, as long as each half has enough of them to hide the weights' journey from memory.
    """
    (batches, height, depth, width), most = sizes, ceil(math.prod(sizes), _TASK_WORK)
    shares = maximum(height // 96, 1 + reaches(height, 80 if depth * width > 3 * _CACHED else 28))
    downs = _even(maximum(ceil(height, paired.ROWS), minimum(ceil(minimum(most, 12), batches), shares)), batches)
    acrosses = ceil(minimum(most, thread_count()), batches * downs)
    acrosses *= ceil(height * width, downs * acrosses * 2 * _CACHED)
    vectors = min(paired.HEIGHTS, key=lambda count: ceil(width, count * lanes) * count)
    tiles = [(rows, vectors) for rows in paired.HEIGHTS[vectors]]
    cut = _cut(sizes, _best_tile(tiles, sizes._replace(height=ceil(height, downs)), lanes), lanes, 1, downs, acrosses)
    return cut._replace(deepest=paired.PANEL_DEPTH) if depth > contraction.DEPTH else cut
