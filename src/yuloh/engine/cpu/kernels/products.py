"""Cutting a contraction into tasks, and matrix multiplication as one."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from yuloh.engine.constants import Same, derived
from yuloh.engine.cpu.kernels.contraction import DEPTH, RANK, ROWS, contraction, list_offsets, pack, small_product
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.graph import Value
from yuloh.engine.layout import View, dense_strides, merge_axes
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import expand_dims
from yuloh.engine.primitives.reduction import reduce_sum

_SMALL_WORK = 4096  # multiply-adds
_TASK_WORK = 1 << 18  # fewer are not worth another core's attention
_CACHED = 1 << 16  # the elements of a `b` that is in the cache already


class Axis(NamedTuple):
    """A size, and the stride of each operand along it."""

    size: int
    a: int = 0
    b: int = 0
    c: int = 0
    addend: int = 0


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

    def make() -> np.ndarray:
        matrices = b.of_constant().reshape(layout[0], layout[2], n.size)
        panels = ALLOCATOR.allocate(math.prod(layout) * b.dtype.itemsize).view(b.dtype).reshape(layout)
        for index, column in enumerate(range(0, n.size, width)):
            panels[:, index, :, : n.size - column] = matrices[..., column : column + width]
        panels[:, -1, :, n.size - column :] = 0
        return panels

    source = Same(b.buffer.constant) if b.buffer.constant is not None else b.buffer.recipe and b.buffer.recipe[0]
    return View.constant(derived(("panels", source, b.offset, b.shape, b.strides, layout), make))


class _Sizes(NamedTuple):
    batches: int
    height: int
    depth: int
    width: int

    @property
    def label(self) -> str:
        return f"product {self.batches}x[{self.height}, {self.depth}]x[{self.depth}, {self.width}]"


def _task_blocks(sizes: _Sizes, tile: tuple[int, int], lanes: int, may_split: bool) -> dict[str, int]:
    """How much of k, of the rows and of the columns each task takes.

    Cutting rows makes each task pack the same panels again, so columns are cut first. Only that cut follows the
    number of threads, since the others decide how sums round, here or in an epilogue.
    """
    batches, height, depth, width = sizes
    work, panels, downs = math.prod(sizes), _ceil(width, tile[1] * lanes), _ceil(height, ROWS)
    parts = max(1, min(_ceil(16, batches * downs * panels), depth // (4 * DEPTH))) if may_split else 1
    most, uncut = _ceil(work, _TASK_WORK), batches * parts * panels
    wanted = _ceil(min(most, max(12, work >> 25)), uncut)
    downs = max(downs, min(wanted, max(height // 96, _ceil(2, uncut))))
    acrosses = min(panels, _ceil(min(most, 6 * thread_count()), batches * parts * downs))
    return {
        "k": _block(depth, parts, lanes),
        "row": _block(height, downs, tile[0]),
        "n": _block(width, acrosses, tile[1] * lanes),
    }


def _packing(ks: Sequence[Axis], n: Axis, lanes: int) -> str:
    if n.b == 1 or n.size == 1:
        return "copying"
    return "transposing" if ks and ks[-1].b == 1 and (len(ks) == 1 or ks[-1].size % lanes == 0) else "gathering"


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    return [Axis(*axis) for axis in merge_axes(axes)]


def _is_matrix(axes: Sequence[Axis], operand: str, pitch: int) -> bool:
    """Whether an operand steps through all these axes evenly."""
    return [stride for _, stride in merge_axes((axis.size, getattr(axis, operand)) for axis in axes)] == [pitch]


def contract(
    builder: Builder,
    views: tuple[View, View, View, View | None],
    batch: Sequence[Axis],
    rows: Sequence[Axis],
    ks: Sequence[Axis],
    n: Axis,
) -> None:
    """Emit a contraction of the views (a, b, c, addend). Along `n`, c and the addend must be contiguous."""
    batch, rows, ks = _merged(batch), _merged(rows), _merged(sorted(ks, key=lambda axis: -abs(axis.b)))
    if len(batch) > RANK:
        for index in range(batch[0].size):
            moved = [
                view and view.restrided(view.shape, view.strides, index * s) for view, s in zip(views, batch[0][1:])
            ]
            contract(builder, tuple(moved), batch[1:], rows, ks, n)  # type: ignore[arg-type]
        return
    (a, b, c, addend), sizes = (
        views,
        _Sizes(*(math.prod(axis.size for axis in axes) for axes in (batch, rows, ks, [n]))),
    )
    lanes, whole = current_target().lanes(c.dtype), c.size * sizes.depth == math.prod(sizes) and c.is_dense(c.order)
    tile = _best_tile(sizes.height, n.size, lanes)
    blocks, totals = _task_blocks(sizes, tile, lanes, whole), {"k": sizes.depth, "row": sizes.height, "n": n.size}
    parts, downs, acrosses = (_ceil(totals[name], block) for name, block in blocks.items())
    width, depth = tile[1] * lanes, _block(blocks["k"], _ceil(blocks["k"], DEPTH), lanes)

    # The source of a panel is fetched ahead in runs, a pitch apart.
    constant = (b.buffer.constant is not None or b.buffer.recipe is not None) and all(axis.b for axis in batch)
    packing, run, pitch = _packing(ks, n, lanes), width, 0
    if constant:
        b, pitch = _packed(b, batch, ks, n, width), width
        strides = dense_strides((*(axis.size for axis in batch), b.size // sizes.batches))
        batch = [axis._replace(b=stride) for axis, stride in zip(batch, strides)]
    elif ks and packing != "gathering" and sizes.batches * sizes.depth * n.size >= _CACHED:
        run, pitch = (width, ks[-1].b) if packing == "copying" else (depth, n.b)

    integers: dict[Hashable, int] = {"parts": parts, "downs": downs, "acrosses": acrosses, "depth": depth}
    integers |= {"part_stride": c.size, "n_stride": n.b, "adds": addend is not None}
    integers |= {"fetch_run": run * c.dtype.itemsize, "fetch_pitch": pitch * c.dtype.itemsize}
    integers |= {"pack": 0 if constant else pack(c.dtype, packing), "list_offsets": list_offsets()}
    for name, block in blocks.items():
        integers |= {(name, "block"): block, (name, "total"): totals[name]}
    for name, axes in (("batch", batch), ("row", rows), ("k", ks)):
        for index, axis in enumerate([*[Axis(1)] * (RANK - len(axes)), *axes]):
            integers |= {(name, index, field): number for field, number in zip(Axis._fields, axis)}
    target = View.new((parts, *c.shape), c.dtype, (0, *(1 + axis for axis in c.order))) if parts > 1 else c
    pointers: dict[Hashable, View] = {"a": a, "b": b, "c": target, "addend": addend or target}
    tasks = sizes.batches * parts * downs * acrosses
    builder.emit(launch := Launch(contraction(c.dtype, *tile, constant), tasks, pointers, integers, sizes.label))

    lines, share = sizes.batches * sizes.height, min(blocks["row"], sizes.height)
    if parts > 1:
        total = c.restrided((1, *c.shape), (0, *c.strides))
        builder.compute(functools.partial(reduce_sum, axes=0, keepdims=True), [target], total)
    elif sizes.batches == 1 or sizes.height % share == 0:  # then all batches together are one matrix of blocks
        if whole and _is_matrix([*batch, *rows], "c", n.size):
            launch.blocks = Blocks(c, (lines, n.size), (share, blocks["n"]))
        if acrosses == 1 and _is_matrix([*batch, *rows], "a", sizes.depth) and _is_matrix(ks, "a", 1):
            launch.needs = Blocks(a, (lines, sizes.depth), (share, sizes.depth))


def contiguous_addend(builder: Builder, addend: View | None, like: View, axis: int) -> View | None:
    if addend is None:
        return None
    spread = addend.broadcast(like.shape)
    return spread if spread.strides[axis] == 1 or like.shape[axis] == 1 else builder.dense(spread, like.order)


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
    if batch or c.size * k.size > _SMALL_WORK or k.size > DEPTH:
        contract(builder, (a, b, c, addend), batch, [rows], [k], n)
        return c
    integers: dict[Hashable, int] = {"adds": addend is not None}
    for name, axis in (("row", rows), ("k", k), ("n", n)):
        integers |= {(name, field): number for field, number in axis._asdict().items()}
    pointers: dict[Hashable, View] = {"a": a, "b": b, "c": c, "addend": addend or c}
    builder.emit(
        Launch(small_product(c.dtype, n.b != 1), 1, pointers, integers, _Sizes(1, rows.size, k.size, n.size).label)
    )
    return c
