"""The one kernel behind matrix products and all three directions of convolution.

It computes `c[batch, row, n] = addend + sum over k of a[batch, row, k] * b[batch, k, n]`, where batch, row and k
each stand for several strided axes. A task lists the offsets of its rows and of a block of k in small tables,
packs a panel of `b`, and sweeps a register tile down the rows. `a` is read in place, one broadcast at a time, so
it may be any view: a transpose, or the overlapping windows of an image.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yuloh.engine.constants import Same, derived
from yuloh.engine.cpu.jit import kernel, routine
from yuloh.engine.cpu.kernels.transposition import transposed
from yuloh.engine.cpu.language import Expr, Function, Kernel, Pointer, Variable, unravel
from yuloh.engine.cpu.layout import View, dense_strides, merge_axes
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.dtypes import INT64, DType
from yuloh.engine.graph import Value
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import expand_dims
from yuloh.engine.primitives.reduction import reduce_sum

_RANK = 4  # the axes that batch, row and k may each have
_DEPTH = 256  # of a packed panel
_ROWS = 528  # of a task
_TASK_WORK = 1 << 18  # multiply-adds; fewer are not worth another core's attention
_BURST_STEPS = 16
_CACHED = 1 << 16  # elements
_SMALL_WORK = 4096
_TABLE_LANES = 8


class Axis(NamedTuple):
    """A size, and the stride of each operand along it."""

    size: int
    a: int = 0
    b: int = 0
    c: int = 0
    addend: int = 0


@routine(5)
def _list_offsets(f: Function) -> None:
    """Fill a table with the offsets of `count` positions from `start` on, given the sizes and strides of the axes."""
    table, sizes, strides = (f.arguments[index].as_pointer(INT64) for index in range(3))
    start, count = f.arguments[3:]
    extents, steps = [sizes[axis] for axis in range(_RANK)], [strides[axis] for axis in range(_RANK)]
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
def _pack(f: Function, dtype: DType, how: str) -> None:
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

    def __init__(self, k: Kernel, start: Pointer, rows: Expr, height: int, panel_row: int) -> None:
        self.k, self.run, self.offset = k, Variable(start.address()), k.variable(0)
        self.burst = (
            (_BURST_STEPS * panel_row // 64 * height + rows - 1) // rows * (k.integer("fetch_pitch") != 0).to(INT64)
        )

    def steps(self, depth: Expr) -> Iterator[Expr]:
        """Those of a tile, with lines fetched between stretches of them. A prefetch inside a step makes LLVM spill."""
        k, run, offset = self.k, self.run, self.offset
        stretch = (self.burst > 0).select(_BURST_STEPS, depth)
        for start in k.loop(0, depth, stretch):
            for _ in k.loop(0, self.burst):
                (run.value + offset.value).as_pointer(INT64).prefetch()
                ends = offset.value + 64 >= k.integer("fetch_run")
                run.value += ends.select(k.integer("fetch_pitch"), 0)
                offset.value = ends.select(0, offset.value + 64)
            yield from k.loop(start, (start + stretch).at_most(depth))


@kernel
def _contraction(k: Kernel, dtype: DType, height: int, vectors: int, constant: bool) -> None:
    lanes = current_target().lanes(dtype)
    width = vectors * lanes
    counts = [k.integer("batch", axis, "size") for axis in range(_RANK)]
    *batch, part, row_block, column_block = unravel(k.task, [*counts, *map(k.integer, ("parts", "downs", "acrosses"))])
    a, b, c, addend = (
        functools.reduce(
            Pointer.__add__,
            (i * k.integer("batch", axis, name) for axis, i in enumerate(batch)),
            k.pointer(name, dtype),
        )
        for name in ("a", "b", "c", "addend")
    )
    c += part * k.integer("part_stride")

    def share(block: Expr, name: str) -> tuple[Expr, Expr]:
        start = block * k.integer(name, "block")
        return start, (start + k.integer(name, "block")).at_most(k.integer(name, "total"))

    def offsets(group: str, name: str, start: Expr, count: Expr, capacity: int) -> Pointer:
        table, axes = k.scratch(INT64, capacity + _TABLE_LANES), k.scratch(INT64, 2 * _RANK)
        for index, (field, axis) in enumerate(itertools.product(("size", name), range(_RANK))):
            axes[index] = k.integer(group, axis, field)
        k.call(k.integer("list_offsets"), table, axes, axes + _RANK, start, count)
        return table

    (top, bottom), (left, right), (first, last) = share(row_block, "row"), share(column_block, "n"), share(part, "k")
    rows = bottom - top
    a_rows, c_rows, addend_rows = (offsets("row", name, top, rows, _ROWS) for name in ("a", "c", "addend"))
    for start in k.loop(first, last, k.integer("depth")):
        depth, opening = (last - start).at_most(k.integer("depth")), start == first
        a_steps = offsets("k", "a", start, depth, _DEPTH)
        b_steps = a_steps if constant else offsets("k", "b", start, depth + 1, _DEPTH + 1)
        # What the sums are added to: first the addend, if there is one, and then the blocks before.
        adds = ~opening | ((k.integer("adds") != 0) & (part == 0))
        base = opening.select(addend.address(), c.address()).as_pointer(dtype)
        base_rows = opening.select(addend_rows.address(), c_rows.address()).as_pointer(INT64)
        for column in k.loop(left, right, width):
            stride, columns, extent = k.integer("n_stride"), (right - column).at_most(width), k.integer("k", "total")
            if constant:
                panel, beside = b + column * extent + start * width, (column + width) * extent
                below = (start + depth < last).select(left * extent + (start + depth) * width, beside + first * width)
                beside += start * width
            else:
                panel, beside = k.scratch(dtype, _DEPTH * width), (column + width) * stride + b_steps[0]
                below = (start + depth < last).select(left * stride + b_steps[depth], right * stride)
                k.call(k.integer("pack"), panel, b + column * stride, b_steps, depth, columns, width, stride)
            fetcher = _Fetcher(
                k, b + (column + width < right).select(beside, below), rows, height, width * dtype.itemsize
            )
            masks = [k.first(columns - v * lanes, lanes) for v in range(vectors)]
            for row in k.loop(0, rows, height):
                tile = [(row + i).at_most(rows - 1) for i in range(height)]  # a short tile repeats its last row
                lines = [a + a_rows[i] for i in tile]
                sums = [[Variable(k.constant(0, dtype, lanes)) for _ in masks] for _ in tile]
                for step in fetcher.steps(depth):
                    offset, weights = (
                        a_steps[step],
                        [(panel + step * width + v * lanes).load(lanes) for v in range(vectors)],
                    )
                    for line, line_sums in zip(lines, sums):
                        factor = line[offset].splat(lanes)
                        for total, weight in zip(line_sums, weights):
                            total.value = factor.fma(weight, total.value)
                with k.when(adds):
                    for i, line_sums in zip(tile, sums):
                        earlier = base + base_rows[i] + column
                        for v, total in enumerate(line_sums):
                            total.value += (earlier + v * lanes).load(lanes, masks[v])
                for i, line_sums in zip(tile, sums):
                    target = c + c_rows[i] + column
                    for v, total in enumerate(line_sums):
                        (target + v * lanes).store(total.value, masks[v])


def _ceil(size: int, unit: int) -> int:
    return -(-size // unit)


def _block(size: int, count: int, multiple: int) -> int:
    """The length of each of about `count` equal blocks."""
    return _ceil(_ceil(size, multiple), max(count, 1)) * multiple


def _best_tile(rows: int, columns: int, lanes: int) -> tuple[int, int]:
    def cycles(tile: tuple[int, int]) -> float:
        height, vectors = tile
        per_step = max(height * vectors, height + vectors + 1) + 0.2 * (height + vectors)
        return _ceil(rows, height) * _ceil(columns, vectors * lanes) * per_step

    return min(current_target().tiles, key=cycles)


def _packed(b: View, batch: Sequence[Axis], ks: Sequence[Axis], n: Axis, width: int) -> View:
    """A constant operand as [batch, panel, k, column within the panel]."""
    b = b.restrided((axis.size for axis in (*batch, *ks, n)), (axis.b for axis in (*batch, *ks, n)))
    layout = (math.prod(b.shape[: len(batch)]), _ceil(n.size, width), math.prod(axis.size for axis in ks), width)

    def pack() -> np.ndarray:
        matrices = b.of_constant().reshape(layout[0], layout[2], n.size)
        panels = ALLOCATOR.allocate(math.prod(layout) * b.dtype.itemsize).view(b.dtype).reshape(layout)
        for index, column in enumerate(range(0, n.size, width)):
            panels[:, index, :, : n.size - column] = matrices[..., column : column + width]
        panels[:, -1, :, n.size - column :] = 0
        return panels

    source = Same(b.buffer.constant) if b.buffer.constant is not None else b.buffer.recipe and b.buffer.recipe[0]
    return View.constant(derived(("panels", source, b.offset, b.shape, b.strides, layout), pack))


def _label(batches: int, height: int, depth: int, width: int) -> str:
    return f"product {batches}x[{height}, {depth}]x[{depth}, {width}]"


def contract(
    builder: Builder,
    views: tuple[View, View, View, View | None],
    batch: Sequence[Axis],
    rows: Sequence[Axis],
    ks: Sequence[Axis],
    n: Axis,
) -> None:
    """Emit a contraction of the views (a, b, c, addend). Along `n`, c and the addend must be contiguous."""
    a, b, c, addend = views
    ks = sorted(ks, key=lambda axis: -abs(axis.b))
    groups = {
        name: [Axis(*axis) for axis in merge_axes(axes)] for name, axes in (("batch", batch), ("row", rows), ("k", ks))
    }
    if len(groups["batch"]) > _RANK:
        outer, *inner = groups["batch"]
        for index in range(outer.size):
            moved = [view and view.restrided(view.shape, view.strides, index * s) for view, s in zip(views, outer[1:])]
            contract(builder, tuple(moved), inner, rows, ks, n)  # type: ignore[arg-type]
        return
    batches, height, depth = (math.prod(axis.size for axis in axes) for axes in groups.values())
    lanes = current_target().lanes(c.dtype)
    tile = _best_tile(height, n.size, lanes)
    width = tile[1] * lanes

    # Cutting rows makes each task pack the same panels again, so columns are cut first. How k is cut decides
    # the rounding, and so must not depend on the number of threads.
    work, panels, downs = batches * height * depth * n.size, _ceil(n.size, width), _ceil(height, _ROWS)
    whole = c.size == batches * height * n.size and c.is_dense(c.order)
    parts = min(_ceil(16, batches * downs * panels), depth // (4 * _DEPTH)) if whole else 1
    wanted = _ceil(min(6 * thread_count(), _ceil(work, _TASK_WORK)), batches * max(parts, 1))
    acrosses = min(panels, _ceil(wanted, downs))
    downs = max(downs, min(_ceil(wanted, acrosses), max(height // 96, _ceil(min(wanted, thread_count()), acrosses))))
    blocks = {
        "row": _block(height, downs, tile[0]),
        "n": _block(n.size, acrosses, width),
        "k": _block(depth, parts, lanes),
    }
    totals = {"row": height, "n": n.size, "k": depth}
    downs, acrosses, parts = (_ceil(totals[name], block) for name, block in blocks.items())

    runs = groups["k"][-1:] and groups["k"][-1].b == 1 and (len(groups["k"]) == 1 or groups["k"][-1].size % lanes == 0)
    packing = "copying" if n.b == 1 or n.size == 1 else "transposing" if runs else "gathering"
    if constant := (b.buffer.constant is not None or b.buffer.recipe is not None) and all(
        axis.b for axis in groups["batch"]
    ):
        b = _packed(b, groups["batch"], groups["k"], n, width)
        strides = dense_strides((*(axis.size for axis in groups["batch"]), b.size // batches))
        groups["batch"] = [axis._replace(b=stride) for axis, stride in zip(groups["batch"], strides)]
    integers: dict[Hashable, int] = {
        "parts": parts,
        "downs": downs,
        "acrosses": acrosses,
        "part_stride": c.size,
        "depth": _block(blocks["k"], _ceil(blocks["k"], _DEPTH), lanes),
        "adds": addend is not None,
        "n_stride": n.b,
        "pack": 0 if constant else _pack(c.dtype, packing),
        "list_offsets": _list_offsets(),
    }
    # A `b` that fits in the cache is there already.
    run, pitch = (width, groups["k"][-1].b if groups["k"] else 0) if packing == "copying" else (integers["depth"], n.b)
    far = constant or (packing != "gathering" and batches * depth * n.size >= _CACHED)
    integers |= {"fetch_run": (width if constant else run) * c.dtype.itemsize}
    integers |= {"fetch_pitch": (width if constant else pitch) * c.dtype.itemsize * far}
    for name in blocks:
        integers |= {(name, "block"): blocks[name], (name, "total"): totals[name]}
    for name, axes in groups.items():
        for index, axis in enumerate([Axis(1)] * (_RANK - len(axes)) + axes):
            integers |= {(name, index, field): number for field, number in axis._asdict().items()}
    target = View.new((parts, *c.shape), c.dtype, (0, *(1 + axis for axis in c.order))) if parts > 1 else c
    pointers: dict[Hashable, View] = {"a": a, "b": b, "c": target, "addend": addend or target}
    label = _label(batches, height, depth, n.size)
    launch = Launch(
        _contraction(c.dtype, *tile, constant), batches * parts * downs * acrosses, pointers, integers, label
    )

    def as_matrix(field: str, columns: int) -> bool:
        """Whether an operand's batches and rows follow one another in memory, and each task's share is whole rows."""
        merged = merge_axes((axis.size, getattr(axis, field)) for axis in (*batch, *rows))
        return (
            merged == [(batches * height, columns)]
            and parts == 1
            and (batches == 1 or height % min(blocks["row"], height) == 0)
        )

    row_block = min(blocks["row"], height)
    if whole and as_matrix("c", n.size):
        launch.blocks = Blocks(c, (batches * height, n.size), (row_block, blocks["n"]))
    if acrosses == 1 and as_matrix("a", depth) and merge_axes((axis.size, axis.a) for axis in ks) == [(depth, 1)]:
        launch.needs = Blocks(a, (batches * height, depth), (row_block, depth))
    builder.emit(launch)
    if parts > 1:
        builder.compute(
            functools.partial(reduce_sum, axes=0, keepdims=True), [target], c.restrided((1, *c.shape), (0, *c.strides))
        )


def contiguous_addend(builder: Builder, addend: View | None, like: View, axis: int) -> View | None:
    if addend is None:
        return None
    spread = addend.broadcast(like.shape)
    return spread if spread.strides[axis] == 1 or like.shape[axis] == 1 else builder.dense(spread, like.order)


@kernel
def _small_product(k: Kernel, dtype: DType, strided: bool) -> None:
    """For matrices so small that tables and packing would take longer than the arithmetic."""
    a, b, c, addend = (k.pointer(name, dtype) for name in ("a", "b", "c", "addend"))
    lanes, height, width = current_target().lanes(dtype), k.integer("row", "size"), k.integer("n", "size")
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


def _by_reduction(a: Value, b: Value, addend: Value | None = None) -> Value:
    """With a vector, each element of the matrix is used once, so packing it would be all of the work."""
    total = reduce_sum(expand_dims(a, -1) * expand_dims(b, -3), -2)
    return total if addend is None else total + addend


@rule(MATMUL)
def _matmul(builder: Builder, a: View, b: View, addend: View | None = None) -> View:
    c = builder.result()
    if 1 in c.shape[-2:] and b.buffer.constant is None and a.shape[-1] * c.size > _SMALL_WORK:
        builder.compute(_by_reduction, [a, b, addend] if addend else [a, b], c)
        return c
    addend = contiguous_addend(builder, addend, c, -1)
    a, b = (view.broadcast(c.shape[:-2] + view.shape[-2:]) for view in (a, b))
    extra = addend.strides if addend else (0,) * len(c.shape)
    batch = [Axis(*axis) for axis in zip(c.shape[:-2], a.strides, b.strides, c.strides, extra)]
    rows = Axis(c.shape[-2], a=a.strides[-2], c=c.strides[-2], addend=extra[-2])
    k, n = Axis(a.shape[-1], a=a.strides[-1], b=b.strides[-2]), Axis(c.shape[-1], b=b.strides[-1])
    if batch or c.size * k.size > _SMALL_WORK or k.size > _DEPTH:
        contract(builder, (a, b, c, addend), batch, [rows], [k], n)
        return c
    integers: dict[Hashable, int] = {"adds": addend is not None}
    for name, axis in (("row", rows), ("k", k), ("n", n)):
        integers |= {(name, field): number for field, number in axis._asdict().items()}
    pointers: dict[Hashable, View] = {"a": a, "b": b, "c": c, "addend": addend or c}
    builder.emit(Launch(_small_product(c.dtype, n.b != 1), 1, pointers, integers, _label(1, rows.size, k.size, n.size)))
    return c
