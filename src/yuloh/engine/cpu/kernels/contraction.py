"""The one kernel behind matrix products and all three directions of convolution.

It computes `c[batch, row, n] = addend + sum over k of a[batch, row, k] * b[batch, k, n]`, where batch, row and k
each stand for several strided axes. A task lists the offsets of its rows and of a block of k in small tables,
packs a panel of `b`, and sweeps a register tile down the rows. `a` is read in place, one broadcast at a time, so
it may be any view: a transpose, or the overlapping windows of an image.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

from yuloh.engine.cpu.jit import kernel, routine
from yuloh.engine.cpu.kernels.finish import Finish
from yuloh.engine.cpu.kernels.transposition import transposed
from yuloh.engine.cpu.language import Expr, Function, Kernel, Pointer, Variable, unravel
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import INT64, DType

RANK = 4  # the axes that batch, row and k may each have
DEPTH = 256  # of a packed panel
ROWS = 528  # of a task
_BURST_STEPS = 16
_TABLE_LANES = 8

Sums = list[list[Variable]]  # a register tile


@routine(5)
def list_offsets(f: Function) -> None:
    """Fill a table with the offsets of `count` positions from `start` on, given the sizes and strides of the axes."""
    table, sizes, strides = (f.arguments[index].as_pointer(INT64) for index in range(3))
    start, count = f.arguments[3:]
    extents, steps = [sizes[axis] for axis in range(RANK)], [strides[axis] for axis in range(RANK)]
    at, done = [Variable(index) for index in unravel(start, extents)], f.variable(0)
    with f.as_long_as(lambda: done.value < count):
        base = functools.reduce(Expr.__add__, (index.value * step for index, step in zip(at, steps)))
        run = (extents[-1] - at[-1].value).at_most(count - done.value)
        for along in f.loop(0, run, _TABLE_LANES):
            (table + done.value + along).store((f.iota(_TABLE_LANES) + along) * steps[-1] + base)
        done.value += run
        at[-1].value, carry = 0, f.constant(1)
        for index, extent in zip(at[-2::-1], extents[-2::-1]):
            moved = index.value + carry
            index.value, carry = (moved == extent).select(0, moved), (moved == extent).to(INT64)


@routine(7)
def pack(f: Function, dtype: DType, how: str) -> None:
    """Copy `depth` rows of `columns` elements into a panel whose rows are `width` apart."""
    panel, source, offsets = (f.arguments[i].as_pointer(kind) for i, kind in enumerate((dtype, dtype, INT64)))
    depth, columns, width, stride = f.arguments[3:]
    lanes = current_target().lanes(dtype)
    if how == "transposing":
        for column in f.loop(0, width, lanes):
            for k in f.loop(0, depth, lanes):
                start, mask = source + offsets[k], f.first(depth - k, lanes)
                lines = [(start + (column + i).at_most(columns - 1) * stride).load(lanes, mask) for i in range(lanes)]
                for i, vector in enumerate(transposed(lines)):
                    (panel + (k + i) * width + column).store(vector)
        return
    for k in f.loop(0, depth):
        for column in f.loop(0, width, lanes):
            start, mask = source + offsets[k] + column * stride, f.first(columns - column, lanes)
            (panel + k * width + column).store(start.load(lanes, mask, stride if how == "gathering" else None))


class _Fetcher:
    """Fetches the source of the next panel while the tiles work on this one: runs of cache lines, a pitch apart."""

    def __init__(self, k: Kernel, start: Pointer, rows: Expr, height: int, step_bytes: int) -> None:
        self.k, self.run, self.offset = k, Variable(start.address()), k.variable(0)
        self.burst = (
            (_BURST_STEPS * step_bytes // 64 * height + rows - 1) // rows * (k.integer("fetch_pitch") != 0).to(INT64)
        )

    def steps(self, depth: Expr, stride: int) -> Iterator[Expr]:
        """Those of a tile, with lines fetched between stretches of them. A prefetch inside a step makes LLVM spill."""
        k, run, offset = self.k, self.run, self.offset
        stretch = (self.burst > 0).select(_BURST_STEPS, depth)
        for start in k.loop(0, depth, stretch):
            for _ in k.loop(0, self.burst):
                (run.value + offset.value).as_pointer(INT64).prefetch()
                ends = offset.value + 64 >= k.integer("fetch_run")
                run.value += ends.select(k.integer("fetch_pitch"), 0)
                offset.value = ends.select(0, offset.value + 64)
            yield from k.loop(start, (start + stretch).at_most(depth), stride)


def _in_batch(k: Kernel, dtype: DType, at: Sequence[Expr]) -> tuple[Pointer, Pointer, Pointer, Pointer]:
    """Where a, b, c and the addend start for one member of the batch."""

    def start(name: str) -> Pointer:
        skips = (index * k.integer("batch", axis, name) for axis, index in enumerate(at))
        return functools.reduce(Pointer.__add__, skips, k.pointer(name, dtype))

    return start("a"), start("b"), start("c"), start("addend")


class Task:
    """One task's share: some rows, the columns from `left` to `right`, and k from `first` to `last`."""

    def __init__(self, k: Kernel, dtype: DType, finish: Finish | None) -> None:
        self.k, self.lanes, self._finish = k, current_target().lanes(dtype), finish
        counts = [k.integer("batch", axis, "size") for axis in range(RANK)]
        counts += map(k.integer, ("parts", "downs", "acrosses"))
        *batch, self.part, down, across = unravel(k.task, counts)
        self.a, self.b, self.c, self.addend = _in_batch(k, dtype, batch)
        self.c += self.part * k.integer("part_stride")
        self._offset = self.c - k.pointer("c", dtype)
        top, bottom = self._share(down, "row")
        (self.left, self.right), (self.first, self.last) = self._share(across, "n"), self._share(self.part, "k")
        self.rows = bottom - top
        self.a_rows, self._c_rows, self._addend_rows = (
            self.offsets("row", name, top, self.rows, ROWS) for name in ("a", "c", "addend")
        )

    def _share(self, block: Expr, name: str) -> tuple[Expr, Expr]:
        start = block * self.k.integer(name, "block")
        return start, (start + self.k.integer(name, "block")).at_most(self.k.integer(name, "total"))

    def offsets(self, group: str, operand: str, start: Expr, count: Expr, capacity: int) -> Pointer:
        """A table of where an operand has `count` rows, or steps of k."""
        k = self.k
        table, axes = k.scratch(INT64, capacity + _TABLE_LANES), k.scratch(INT64, 2 * RANK)
        for index, (field, axis) in enumerate(itertools.product(("size", operand), range(RANK))):
            axes[index] = k.integer(group, axis, field)
        k.call(k.integer("list_offsets"), table, axes, axes + RANK, start, count)
        return table

    def blocks_of_k(self) -> Iterator[tuple[Expr, Expr]]:
        """The start and the depth of each."""
        for start in self.k.loop(self.first, self.last, self.k.integer("depth")):
            yield start, (self.last - start).at_most(self.k.integer("depth"))

    def tile(self, row: Expr, height: int) -> list[Expr]:
        """A short tile repeats its last row."""
        return [(row + i).at_most(self.rows - 1) for i in range(height)]

    def fetch(self, like_c: Pointer, tile: list[Expr], column: Expr, width: int) -> None:
        for i, at in itertools.product(tile, range(0, width, 64 // self.c.dtype.itemsize)):
            (like_c + self._c_rows[i] + column + at).prefetch()

    def fetch_for_finish(self, tile: list[Expr], column: Expr, width: int) -> None:
        """A residual arrives while the tile is summed."""
        for operand in self._finish.streams(self.k, self.c.dtype) if self._finish else ():
            self.fetch(operand + self._offset, tile, column, width)

    def store(self, sums: Sums, tile: list[Expr], column: Expr, width: int, start: Expr) -> None:
        """Write a tile's sums over one block of k, added to those of the blocks before, or else to the addend."""
        k, lanes, opening = self.k, self.lanes, start == self.first
        masks = [k.first((self.right - column).at_most(width) - at, lanes) for at in range(0, width, lanes)]
        base = opening.select(self.addend.address(), self.c.address()).as_pointer(self.c.dtype)
        base_rows = opening.select(self._addend_rows.address(), self._c_rows.address()).as_pointer(INT64)
        with k.when(~opening | ((k.integer("adds") != 0) & (self.part == 0))):
            for i, line_sums in zip(tile, sums):
                earlier = base + base_rows[i] + column
                for v, total in enumerate(line_sums):
                    total.value += (earlier + v * lanes).load(lanes, masks[v])
        places = [self._c_rows[i] + column for i in tile]
        if self._finish:
            with k.when(start + k.integer("depth") >= self.last):
                for place, line_sums in zip(places, sums):
                    for v, total in enumerate(line_sums):
                        offset = self._offset + place + v * lanes
                        total.value = self._finish.of(k, total.value, offset, column + v * lanes, masks[v])
        for place, line_sums in zip(places, sums):
            for v, total in enumerate(line_sums):
                (self.c + place + v * lanes).store(total.value, masks[v])


def _folded(line: list[Variable], abreast: int) -> list[Variable]:
    """Add up each run of `abreast` lanes."""
    if abreast == 1:
        return line
    sums, lanes = [total.value for total in line], line[0].value.lanes
    pairs = zip(sums[::2], [*sums[1::2], sums[-1]])
    halves = [a.shuffle(b, range(0, 2 * lanes, 2)) + a.shuffle(b, range(1, 2 * lanes, 2)) for a, b in pairs]
    return _folded(list(map(Variable, halves)), abreast // 2)


@kernel
def contraction(
    k: Kernel, dtype: DType, height: int, vectors: int, packed: bool, abreast: int, finish: Finish | None = None
) -> None:
    """Where columns are too few to fill the vectors, each may have `abreast` lanes, for as many steps of k."""
    task = Task(k, dtype, finish)
    b, lanes, left, right = task.b, task.lanes, task.left, task.right
    width = vectors * lanes // abreast
    for start, depth in task.blocks_of_k():
        a_steps, continues = task.offsets("k", "a", start, depth, DEPTH), start + depth < task.last
        b_steps = a_steps if packed else task.offsets("k", "b", start, depth + 1, DEPTH + 1)
        for column in k.loop(left, right, width):
            stride, columns, extent = k.integer("n_stride"), (right - column).at_most(width), k.integer("k", "total")
            if packed:
                panel, beside = b + column * extent + start * width, (column + width) * extent
                below = continues.select(left * extent + (start + depth) * width, beside + task.first * width)
                beside += start * width
            else:
                panel, beside = k.scratch(dtype, DEPTH * width), (column + width) * stride + b_steps[0]
                below = continues.select(left * stride + b_steps[depth], right * stride)
                k.call(k.integer("pack"), panel, b + column * stride, b_steps, depth, columns, width, stride)
            following = b + (column + width < right).select(beside, below)
            fetcher = _Fetcher(k, following, task.rows, height, width * dtype.itemsize)
            for row in k.loop(0, task.rows, height):
                tile = task.tile(row, height)
                task.fetch_for_finish(tile, column, width)
                lines = [task.a + task.a_rows[i] for i in tile]
                with k.when((column == left) & (k.integer("a_ahead") != 0)):
                    for step in k.loop(0, depth, 64 // dtype.itemsize):
                        for line in lines:
                            (line + a_steps[step] + k.integer("a_ahead")).prefetch()
                with k.when((start == task.first) & (k.integer("c_ahead") != 0)):
                    task.fetch(task.c + k.integer("c_ahead"), tile, column, width)
                sums = [[Variable(k.constant(0, dtype, lanes)) for _ in range(vectors)] for _ in tile]
                for step in fetcher.steps(depth, abreast):
                    offset = a_steps[step]
                    weights = [(panel + step * width + v * lanes).load(lanes) for v in range(vectors)]
                    for line, line_sums in zip(lines, sums):
                        factor = (line + offset).load(abreast).splat(lanes)
                        for total, weight in zip(line_sums, weights):
                            total.value = factor.fma(weight, total.value)
                task.store([_folded(line, abreast) for line in sums], tile, column, width, start)


@kernel
def small_product(k: Kernel, dtype: DType, strided: bool) -> None:
    """For matrices so small that tables and packing would take longer than the arithmetic.

    A task takes a share of the last axis of the batch.
    """
    *outer_sizes, last_size = (k.integer("batch", axis, "size") for axis in range(RANK))
    *outer, part = unravel(k.task, [*outer_sizes, k.integer("parts")])
    first = part * k.integer("share")
    for last in k.loop(first, (first + k.integer("share")).at_most(last_size)):
        _small_product(k, *_in_batch(k, dtype, [*outer, last]), strided)


def _small_product(k: Kernel, a: Pointer, b: Pointer, c: Pointer, addend: Pointer, strided: bool) -> None:
    lanes, height, width = current_target().lanes(c.dtype), k.integer("row", "size"), k.integer("n", "size")
    for column in k.loop(0, width, lanes):
        mask, stride = k.first(width - column, lanes), k.integer("n", "b")
        for top in k.loop(0, height, 4):
            rows = [(top + i).at_most(height - 1) for i in range(4)]
            extra = mask & (k.integer("adds") != 0)
            sums = [Variable((addend + row * k.integer("row", "addend") + column).load(lanes, extra)) for row in rows]
            for step in k.loop(0, k.integer("k", "size")):
                weights = (b + step * k.integer("k", "b") + column * stride).load(
                    lanes, mask, stride if strided else None
                )
                for row, total in zip(rows, sums):
                    total.value = a[row * k.integer("row", "a") + step * k.integer("k", "a")].fma(weights, total.value)
            for row, total in zip(rows, sums):
                (c + row * k.integer("row", "c") + column).store(total.value, mask)
