"""The launch for a contraction, and matrix multiplication as one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from yuloh.engine.constants import derived
from yuloh.engine.cpu.jit import Compiled
from yuloh.engine.cpu.kernels import paired
from yuloh.engine.cpu.kernels.blocking import (
    MANY_ROWS,
    Cut,
    Sizes,
    best_abreast,
    ceil,
    paired_cut,
    plain_cut,
    tile_for_any_rows,
)
from yuloh.engine.cpu.kernels.contraction import DEPTH, RANK, contraction, list_offsets, pack, small_product
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import FLOAT32
from yuloh.engine.fusion import reuses
from yuloh.engine.graph import Value
from yuloh.engine.layout import View, dense_strides, merge_axes
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import expand_dims
from yuloh.engine.primitives.reduction import reduce_sum
from yuloh.engine.varying import minimum, pinned, reaches

_SMALL_WORK = 4096  # multiply-adds
# Steps of `small_product`: the most for one matrix of a batch, those of a task, and those that a gather is worth.
_SMALL_STEPS, _TASK_STEPS, _GATHER = 256, 8192, 16
_TALL = 512  # rows, which repay packing a narrow `b` apart
_CACHED = 1 << 16  # the elements of a `b` that is in the cache already
_UNCACHED, _AHEAD = 1 << 18, 32  # an `a` or a `c` of so many elements is fetched so many rows ahead


class Axis(NamedTuple):
    """A size, and the stride of each operand along it."""

    size: int
    a: int = 0
    b: int = 0
    c: int = 0
    addend: int = 0


Views = tuple[View, View, View, View | None]  # a, b, c and the addend


class _Method(NamedTuple):
    """A kernel, with the `b` and the integers that are particular to it."""

    code: Callable[..., Compiled]
    cut: Cut
    b: View
    integers: dict[Hashable, int]


def _panels(matrices: np.ndarray, width: int, abreast: int) -> np.ndarray:
    """[batch, k, n] as [batch, panel, k // abreast, column within the panel, k % abreast]."""
    batches, depth, columns = matrices.shape
    layout = (batches, ceil(columns, width), depth // abreast, width, abreast)
    panels = ALLOCATOR.allocate(math.prod(layout) * matrices.itemsize).view(matrices.dtype).reshape(layout)
    steps = matrices.reshape(batches, -1, abreast, columns).swapaxes(2, 3)
    for index, column in enumerate(range(0, columns, width)):
        panels[:, index, :, : columns - column] = steps[:, :, column : column + width]
    panels[:, -1, :, columns - column :] = 0
    return panels


def _is_in_vectors(ks: Sequence[Axis], operand: str, lanes: int) -> bool:
    """Whether an operand is contiguous along k for each whole vector."""
    return bool(ks) and getattr(ks[-1], operand) == 1 and (len(ks) == 1 or ks[-1].size % lanes == 0)


def _fetching(run: int, pitch: int, b: View) -> dict[Hashable, int]:
    """The source of a panel is fetched ahead in runs of elements, a pitch apart."""
    return {"fetch_run": run * b.dtype.itemsize, "fetch_pitch": pitch * b.dtype.itemsize}


def _packing_as_it_goes(b: View, ks: Sequence[Axis], n: Axis, sizes: Sizes, cut: Cut) -> _Method:
    if n.b == 1 or n.size == 1:
        how, run, pitch = "copying", cut.panel_width, ks[-1].b if ks else 0
    elif _is_in_vectors(ks, "b", cut.lanes):
        how, run, pitch = "transposing", cut.panel_depth, n.b
    else:
        how, run, pitch = "gathering", 0, 0
    pitch *= reaches(sizes.batches * sizes.depth * sizes.width, _CACHED)
    integers = _fetching(run, pitch, b) | {"pack": pack(b.dtype, how)}
    return _Method(functools.partial(contraction, b.dtype, *cut.tile, False, 1), cut, b, integers)


def _in_panels(panels: View, cut: Cut) -> _Method:
    abreast = current_target().lanes(panels.dtype) // cut.lanes
    code = functools.partial(contraction, panels.dtype, *cut.tile, True, abreast)
    return _Method(code, cut, panels, _fetching(cut.panel_width, cut.panel_width, panels))


def _packed_once(builder: Builder, b: View, batch: Sequence[Axis], ks: Sequence[Axis], n: Axis, cut: Cut) -> _Method:
    """For a `b` that is worth a launch of its own: all turns of a loop share it, or steps of k go abreast."""
    abreast, width = current_target().lanes(b.dtype) // cut.lanes, cut.panel_width
    (whole, rest), (*outer, last) = divmod(n.size, width), ks or [Axis(1)]
    axes = [Axis(ceil(n.size, width), b=width * n.b), *outer, Axis(last.size // abreast, b=last.b * abreast)]
    axes = [*batch, *axes, Axis(width, b=n.b), Axis(abreast, b=last.b)]
    panels = View.new(tuple(axis.size for axis in axes), b.dtype)
    b = b.restrided(panels.shape, (axis.b for axis in axes))
    if whole:
        builder.copy(*(view.narrow(len(batch), 0, whole) for view in (panels, b)))
    if rest:
        builder.clear(panels.narrow(len(batch), whole, 1))
        builder.copy(*(view.narrow(len(batch), whole, 1).narrow(len(axes) - 2, 0, rest) for view in (panels, b)))
    return _in_panels(panels, cut)


def _abreast(sizes: Sizes, ks: Sequence[Axis], lanes: int) -> int:
    return best_abreast(sizes, current_target().tiles, lanes, ks[-1].size) if ks and ks[-1].a == 1 else 1


def _among_panels(batch: Sequence[Axis], panels: View) -> list[Axis]:
    """The batch, now that `b` is packed. It has a set of panels for each matrix that differs."""
    counts = [axis.size if axis.b else 1 for axis in batch]
    strides = dense_strides((*counts, panels.size // math.prod(counts)))
    return [axis._replace(b=axis.b and stride) for axis, stride in zip(batch, strides)]


def _packed_ahead(b: View, batch: Sequence[Axis], ks: Sequence[Axis], n: Axis, sizes: Sizes, whole: bool) -> _Method:
    """For a constant `b`. Shapes share its panels, so their layout depends on the rows only if those are few."""
    b = b.restrided((axis.size for axis in (*batch, *ks, n)), (axis.b for axis in (*batch, *ks, n)))
    tiles, lanes = current_target().tiles, current_target().lanes(b.dtype)
    pairs = b.dtype == FLOAT32 and _is_in_vectors(ks, "a", lanes) and paired.pays(sizes.depth, sizes.width)
    abreast = 1 if pairs else _abreast(sizes, ks, lanes)
    if sizes.height >= MANY_ROWS:
        tiles = (tile_for_any_rows(sizes, tiles, lanes // abreast),)
    cut = paired_cut(sizes, lanes) if pairs else plain_cut(sizes, tiles, lanes // abreast, whole, packed=True)
    cut = cut._replace(tile=(cut.tile[0], pinned(cut.tile[1])))

    def make() -> np.ndarray:
        matrices = b.of_constant().reshape(-1, sizes.depth, sizes.width)
        if pairs and paired.suits(matrices):
            return paired.balanced_panels(matrices, cut.panel_depth, cut.panel_width)
        return _panels(matrices, cut.panel_width, abreast)

    panels = View.constant(derived(("panels", b.key, len(batch), cut.panel_width, pairs, abreast), make))
    if len(panels.shape) == 3:  # only balanced ones
        integers: dict[Hashable, int] = {"balance": paired.balance(), "block_size": panels.shape[-1]}
        fetches = 2 - reaches(ceil(cut.row, cut.tile[0]), 3 * cut.tile[1])  # few tiles leave few steps to fetch in
        return _Method(functools.partial(paired.contraction, *cut.tile, fetches), cut, panels, integers)
    return _in_panels(panels, cut)


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    return [Axis(*axis) for axis in merge_axes(axes)]


def _is_matrix(axes: Sequence[Axis], operand: str, pitch: int) -> bool:
    """Whether an operand steps through all these axes evenly."""
    return [stride for _, stride in merge_axes((axis.size, getattr(axis, operand)) for axis in axes)] == [pitch]


def _described(name: str, axes: Sequence[Axis]) -> dict[Hashable, int]:
    filled = enumerate([*[Axis(1)] * (RANK - len(axes)), *axes])
    return {(name, index, field): number for index, axis in filled for field, number in zip(Axis._fields, axis)}


def contract(
    builder: Builder, views: Views, batch: Sequence[Axis], rows: Sequence[Axis], ks: Sequence[Axis], n: Axis
) -> None:
    """Emit a contraction. Along `n`, c and the addend must be contiguous."""
    batch, c = _merged(batch), views[2]
    if len(batch) > RANK:
        for index in range(batch[0].size):
            moved = [
                view and view.restrided(view.shape, view.strides, index * s) for view, s in zip(views, batch[0][1:])
            ]
            contract(builder, tuple(moved), batch[1:], rows, ks, n)  # type: ignore[arg-type]
        return
    builder.emit(launch := launch_for(builder, views, batch, rows, ks, n))
    if (parts := launch.pointers["c"]) is not c:
        summed = c.restrided((1, *c.shape), (0, *c.strides))
        builder.compute(functools.partial(reduce_sum, axes=0, keepdims=True), [parts], summed)


def launch_for(
    builder: Builder, views: Views, batch: Sequence[Axis], rows: Sequence[Axis], ks: Sequence[Axis], n: Axis
) -> Launch:
    """Its tasks go batch by batch. If it fills all of `c`, it may write partial sums elsewhere instead."""
    (a, b, c, addend), rows = views, _merged(rows)
    sizes = Sizes(*(math.prod(axis.size for axis in axes) for axes in (batch, rows, ks, [n])))
    along_a, ks = _merged(sorted(ks, key=lambda k: -abs(k.a))), _merged(sorted(ks, key=lambda k: -abs(k.b)))
    whole = c.size * sizes.depth == math.prod(sizes) and c.is_dense(c.order)
    tiles, lanes, own = current_target().tiles, current_target().lanes(c.dtype), [axis for axis in batch if axis.b]
    plain = functools.partial(plain_cut, sizes, tiles, lanes, whole)
    if b.is_constant:
        method = _packed_ahead(b, own, ks := along_a, n, sizes, whole)
        batch = _among_panels(batch, method.b)
    elif 2 * n.size <= lanes and sizes.height >= _TALL and (abreast := _abreast(sizes, along_a, lanes)) > 1:
        cut = plain_cut(sizes, tiles, lanes // abreast, whole, packed=True)
        method = _packed_once(builder.before_loop(b) or builder, b, own, ks := along_a, n, cut)
        batch = _among_panels(batch, method.b)
    elif not batch and (outside := builder.before_loop(b)):
        method = _packed_once(outside, b, [], ks, n, plain(packed=True))
    elif n.b == 1 and n.size == plain(packed=True).panel_width and _is_matrix(ks, "b", n.size):
        method = _in_panels(b, plain(packed=True))
    else:
        method = _packing_as_it_goes(b, ks, n, sizes, plain(packed=False))
    code, cut, b, integers = method

    parts, downs, acrosses = cut.counts(sizes)
    integers |= {"parts": parts, "downs": downs, "acrosses": acrosses, "depth": cut.panel_depth}
    integers |= {"part_stride": c.size, "n_stride": n.b, "adds": addend is not None, "list_offsets": list_offsets()}
    for name, view in ("a", a), ("c", c):
        streams = rows and (name == "c" or _is_matrix(ks[-1:], "a", 1))
        integers[f"{name}_ahead"] = getattr(rows[-1], name) * _AHEAD * reaches(view.size, _UNCACHED) if streams else 0
    for name, block, total in (("k", cut.k, sizes.depth), ("row", cut.row, sizes.height), ("n", cut.n, sizes.width)):
        integers |= {(name, "block"): block, (name, "total"): total}
    for name, axes in (("batch", batch), ("row", rows), ("k", ks)):
        integers |= _described(name, axes)
    target = View.new((parts, *c.shape), c.dtype, (0, *(1 + axis for axis in c.order))) if parts > 1 else c
    pointers: dict[Hashable, View] = {"a": a, "b": b, "c": target, "addend": addend or target}
    launch = Launch(code, sizes.batches * parts * downs * acrosses, pointers, integers, sizes.label)
    if addend and whole and addend.buffer not in (a.buffer, b.buffer):  # a tile is read whole before it is written
        launch.reuses = reuses([target], [addend])

    lines, share = sizes.batches * sizes.height, minimum(cut.row, sizes.height)
    if parts == 1 and (sizes.batches == 1 or sizes.height % share == 0):  # then all batches make one matrix
        if whole and _is_matrix([*batch, *rows], "c", n.size):
            launch.blocks = Blocks(c, (lines, n.size), (share, cut.n))
        if acrosses == 1 and _is_matrix([*batch, *rows], "a", sizes.depth) and _is_matrix(ks, "a", 1):
            launch.needs = Blocks(a, (lines, sizes.depth), (share, sizes.depth))
    return launch


def contiguous_addend(builder: Builder, addend: View | None, like: View, axis: int) -> View | None:
    if addend is None:
        return None
    spread = addend.broadcast(like.shape)
    return spread if spread.strides[axis] == 1 or like.shape[axis] == 1 else builder.dense(spread, like.order)


def _by_reduction(a: Value, b: Value, addend: Value | None = None) -> Value:
    """With a vector, each element of the matrix is used once, so packing it would be all of the work."""
    total = a * b if a.shape[-1] == 1 else reduce_sum(expand_dims(a, -1) * expand_dims(b, -3), -2)
    return total if addend is None else total + addend


def _small_steps(rows: Axis, k: Axis, n: Axis, c: View) -> int:
    """What one product takes `small_product`, in steps of its tile."""
    tiles = ceil(rows.size, 4) * ceil(n.size, current_target().lanes(c.dtype))
    return tiles * (k.size * (1 if n.b == 1 else _GATHER) + 2)


def _is_small(batch: Sequence[Axis], rows: Axis, k: Axis, n: Axis, c: View) -> bool:
    if batch:
        return _small_steps(rows, k, n, c) <= _SMALL_STEPS
    return c.size * k.size <= _SMALL_WORK and k.size <= DEPTH


def _small_products(views: Views, batch: Sequence[Axis], rows: Axis, k: Axis, n: Axis) -> Launch:
    (a, b, c, addend), (*outer, last) = views, sorted(batch, key=lambda axis: axis.size) or [Axis(1)]
    share = ceil(_TASK_STEPS, _small_steps(rows, k, n, c))
    parts, others = ceil(last.size, share), math.prod(axis.size for axis in outer)
    integers = _described("batch", [*outer, last]) | {"adds": addend is not None, "share": share, "parts": parts}
    for name, axis in (("row", rows), ("k", k), ("n", n)):
        integers |= {(name, field): number for field, number in axis._asdict().items()}
    pointers: dict[Hashable, View] = {"a": a, "b": b, "c": c, "addend": addend or c}
    label = Sizes(others * last.size, rows.size, k.size, n.size).label
    return Launch(small_product(c.dtype, n.b != 1), others * parts, pointers, integers, label)


@rule(MATMUL)
def _matmul(builder: Builder, a: View, b: View, addend: View | None = None) -> View:
    c = builder.result()
    if 1 in (*c.shape[-2:], a.shape[-1]) and not b.is_constant and a.shape[-1] * c.size > _SMALL_WORK:
        builder.compute(_by_reduction, [a, b, addend] if addend else [a, b], c)
        return c
    addend = contiguous_addend(builder, addend, c, -1)
    a, b = (view.broadcast(c.shape[:-2] + view.shape[-2:]) for view in (a, b))
    extra = addend.strides if addend else (0,) * len(c.shape)
    batch = [Axis(*axis) for axis in zip(c.shape[:-2], a.strides, b.strides, c.strides, extra)]
    rows = Axis(c.shape[-2], a=a.strides[-2], c=c.strides[-2], addend=extra[-2])
    k, n = Axis(a.shape[-1], a=a.strides[-1], b=b.strides[-2]), Axis(c.shape[-1], b=b.strides[-1])
    batch = _merged(batch)
    if len(batch) <= RANK and _is_small(batch, rows, k, n, c):
        builder.emit(_small_products((a, b, c, addend), batch, rows, k, n))
    else:
        contract(builder, (a, b, c, addend), batch, [rows], [k], n)
    return c
