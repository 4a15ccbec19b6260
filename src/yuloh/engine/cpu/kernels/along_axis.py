"""Kernels that walk one axis of an array seen as [outer, axis, inner]: indexing, and running totals."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.arithmetic import OPERATIONS, has_vector_type
from yuloh.engine.cpu.language import Expr, Kernel, Pointer, Variable, unravel
from yuloh.engine.cpu.rules import Builder, on_floats, rule
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.deferring import in_one_step
from yuloh.engine.dtypes import BOOL, INT32, INT64, DType, as_bits
from yuloh.engine.graph import Node, Value
from yuloh.engine.layout import Order, View, merge_axes
from yuloh.engine.primitives.cumulative import (
    Running,
    cumulative_max,
    cumulative_min,
    cumulative_product,
    cumulative_sum,
)
from yuloh.engine.primitives.elementwise import broadcast_shapes
from yuloh.engine.primitives.indexing import GATHER, IN_RANGE, SCATTER, SEGMENT_IDS
from yuloh.engine.primitives.reduction import MAX, MIN, Reduction
from yuloh.engine.varying import maximum, minimum

LOOKAHEAD = 16  # rows; a large table misses the cache on each
TASK_SIZE = 4096
_UNSIGNED = np.dtype(np.uint64)
_CACHE_LINE, _PREFETCHED = 64, 512  # bytes; further along a row, the hardware has caught on


@kernel
def _check_range(k: Kernel, dtype: DType, result_type: DType) -> None:
    """Copies the indices too, adding `wrap` to negative ones. Later kernels can trust that copy, as it is private."""
    lanes, indices, result = current_target().lanes(INT64), k.pointer("indices", dtype), k.pointer("copy", result_type)
    stray = Variable(k.iota(lanes) < 0)
    for at, mask in k.vectors(0, k.integer("count"), lanes):
        index = (indices + at).load(lanes, mask).to(INT64)
        outside = ((index < k.integer("low")) | (index >= k.integer("high"))) & (index != k.integer("spare"))
        stray.value |= outside if mask is None else outside & mask
        (result + at).store((index < 0).select(index + k.integer("wrap"), index).to(result_type), mask)
    k.leave(stray.value.fold(lambda a, b: a | b).to(INT64))


def _check(builder: Builder, index: View, copy: View, explain: Callable[[Any], Any], **limits: int) -> View:
    """If an index is out of range the run stops there, and `explain` raises."""
    pointers: dict[Hashable, View] = {"indices": builder.dense(index), "copy": copy}
    integers: dict[Hashable, int] = {"count": index.size, **limits}  # type: ignore[dict-item]
    compiled = _check_range(index.dtype, copy.dtype)
    builder.emit(Launch(compiled, 1, pointers, integers, "check range", explain=lambda index, _: explain(index)))
    return copy


@rule(IN_RANGE, lambda node: node.inputs[0].dtype in (INT32, INT64) and node.params["low"] < node.params["high"])
def _in_range(builder: Builder, index: View, low: int, high: int, spare: int | None, **wording: Any) -> View:
    explain = functools.partial(IN_RANGE.compute, low=low, high=high, spare=spare, **wording)
    spare = low if spare is None else spare  # the first is in range anyway
    return _check(builder, index, builder.result(exactly=True), explain, low=low, high=high, spare=spare, wrap=0)


def checked_rows(builder: Builder, index: View, height: int) -> View:
    """The indices as contiguous int64 in [0, height)."""
    if index.is_known and (known := index.of_constant()).min() >= 0 and int(known.max()) < height:
        return View.constant(np.array(known, INT64, order="C"))

    def explain(index: np.ndarray) -> None:
        np.broadcast_to(0, (height,))[index]

    rows = View.new(index.shape, INT64)
    return _check(builder, index, rows, explain, low=-height, high=height, spare=0, wrap=height)


def prefetch_row(k: Kernel, row: Pointer, width: Expr) -> None:
    for at in k.loop(0, width.at_most(_PREFETCHED // row.dtype.itemsize), _CACHE_LINE // row.dtype.itemsize):
        (row + at).prefetch()


@kernel
def _segment_ids(k: Kernel) -> None:
    offsets, ids, rows = k.pointer("offsets", INT64), k.pointer("ids", INT64), k.integer("rows")
    start, lanes = k.variable(0), current_target().lanes(INT64)
    with k.when((offsets[0] != 0) | (offsets[count := k.integer("count")] < k.integer("least"))):
        k.leave(1)
    for segment in k.loop(0, count + 1):
        stop = (segment < count).select(offsets[(segment + 1).at_most(count)], rows)
        with k.when((stop < start.value) | (stop > rows)):
            k.leave(1)
        for at, mask in k.vectors(start.value, stop, lanes):
            (ids + at).store(segment.splat(lanes), mask)
        start.value = stop


@rule(SEGMENT_IDS, lambda node: node.inputs[0].size == node.params["count"] + 1)
def _lower_segment_ids(builder: Builder, offsets: View, rows: int, count: int, spare: bool) -> View:
    def explain(offsets: np.ndarray, _: np.ndarray) -> None:
        SEGMENT_IDS.compute(offsets, rows, count, spare)

    pointers: dict[Hashable, View] = {"offsets": builder.dense(offsets), "ids": builder.result(exactly=True)}
    integers: dict[Hashable, int] = {"rows": rows, "count": count, "least": 0 if spare else rows}
    builder.emit(Launch(_segment_ids(), 1, pointers, integers, "segment ids", explain=explain))
    return pointers["ids"]


def _elements(k: Kernel, dtype: DType, single: bool) -> Iterator[tuple[Expr | int, int, Expr | None]]:
    """The position, the lanes and the mask of each vector of a row."""
    if single:
        yield 0, 1, None
        return
    lanes = current_target().lanes(dtype)
    for at, mask in k.vectors(0, k.integer("inner"), lanes):
        yield at, lanes, mask


def _planes(k: Kernel) -> tuple[Iterator[Expr], Expr]:
    """A task's positions on the outer axis, and the start of its share of the middle one."""
    block, part = unravel(k.task, [k.task, k.integer("parts")])
    first = block * k.integer("planes")
    return k.loop(first, (first + k.integer("planes")).at_most(k.integer("outer"))), part * k.integer("share")


@kernel
def _move_rows(k: Kernel, how: str, dtype: DType, single: bool, is_uniform: bool) -> None:
    """Between the rows of a table and a list. In writing, each task owns some table rows and keeps the list's order."""
    rows, (planes, first) = k.pointer("rows", INT64), _planes(k)
    count, share, inner = k.integer("count"), k.integer("share"), 1 if single else k.integer("inner")
    start, stop = (first, (first + share).at_most(count)) if how == "read" else (k.constant(0), count)
    list_stride = 0 if is_uniform else inner

    def mine(row: Expr) -> Expr:
        return k.constant(True, BOOL) if how == "read" else (row - first).view(_UNSIGNED) < share.view(_UNSIGNED)

    for plane in planes:
        table = k.pointer("table", dtype) + plane * k.integer("plane_stride")
        for position in k.loop(start, stop):
            if not single:
                coming = rows[(position + LOOKAHEAD).at_most(stop - 1)]
                prefetch_row(k, table + mine(coming).select(coming, 0) * k.integer("row_stride"), k.as_expr(inner))
            with k.when(mine(row := rows[position])):
                line, item = (
                    table + row * k.integer("row_stride"),
                    k.pointer("list", dtype) + (plane * count + position) * list_stride,
                )
                source, target = (line, item) if how == "read" else (item, line)
                for at, lanes, mask in _elements(k, dtype, single):
                    value = (source + at).load(lanes, mask)
                    if how in OPERATIONS:
                        value = OPERATIONS[how]((target + at).load(lanes, mask), value)
                    (target + at).store(value, mask)


def _around(view: View, axis: int) -> tuple[tuple[int, ...], int] | None:
    """The size and stride of what lies outside an axis in memory, and the size of the run inside it, if so simple."""
    order = view.order
    outer, inner = (
        merge_axes((view.shape[a], view.strides[a]) for a in axes) or [(1, 1)]
        for axes in (order[: order.index(axis)], order[order.index(axis) + 1 :])
    )
    return (outer[0], inner[0][0]) if len(outer) == len(inner) == inner[0][1] == 1 else None


@in_one_step
def _common_unit(*moves: int) -> tuple[int]:
    return (math.gcd(*moves) or 1,)


def _joined(view: View, axis: int, count: int) -> tuple[View, list[int]]:
    """The view with one axis that runs over all the memory of several, and how far along it each of those steps."""
    if count == 1:
        return view, [1]
    shape, strides, stop = view.shape, view.strides, axis + count
    moves = [stride * (size > 1) for size, stride in zip(shape[axis:stop], strides[axis:stop])]
    (unit,) = _common_unit(*moves)
    steps = [move // unit for move in moves]
    span = 1 + sum((size - 1) * abs(step) for size, step in zip(shape[axis:stop], steps))
    return view.restrided((*shape[:axis], span, *shape[stop:]), (*strides[:axis], unit, *strides[stop:])), steps


def _indexable(builder: Builder, view: View, axis: int, count: int) -> View:
    """The view, or a copy if these kernels cannot walk it. The copy keeps the layout where that will do."""
    for twin in view, View.new(view.shape, view.dtype, view.order), View.new(view.shape, view.dtype):
        joined, steps = _joined(twin, axis, count)
        if min(steps) >= 0 and _around(joined, axis):
            break
    builder.copy(twin, view)
    return twin


def _split(outer: int, size: int, most_parts: int) -> tuple[dict[Hashable, int], int]:
    """How tasks share the planes, and failing that one plane; and how many tasks there are."""
    wanted = maximum(1, minimum(size // TASK_SIZE, 64))
    planes, parts = -(-outer // wanted), minimum(-(-wanted // outer), most_parts)
    return {"outer": outer, "planes": planes, "parts": parts}, -(-outer // planes) * parts


def _list_order(table: View, axis: int, rank: int) -> Order:
    """The table's order, with the axes of the indices in place of the one that they index."""
    return tuple(
        new for a in table.order for new in (range(a, a + rank) if a == axis else [a + (rank - 1) * (a > axis)])
    )


def _as_one_axis(builder: Builder, table: View, indices: Sequence[View], axis: int) -> tuple[View, View]:
    """The table with its indexed axes joined, and the checked positions along that one."""
    joined, steps = _joined(table, axis, len(indices))
    rows = [checked_rows(builder, index, size) for index, size in zip(indices, table.shape[axis:])]
    if len(rows) == 1:
        return joined, rows[0]

    def position(*terms: Value) -> Value:
        scaled = (row if step == 1 else row * factor for row, step, factor in zip(terms, steps, terms[len(rows) :]))
        return functools.reduce(operator.add, scaled)

    positions = View.new(broadcast_shapes(*(row.shape for row in rows)), INT64)
    builder.compute(position, [*rows, *(View.made((), INT64, np.array, step, INT64) for step in steps)], positions)
    return joined, positions


def _emit_rows(builder: Builder, how: str, table: View, listed: View, rows: View, axis: int) -> None:
    around = _around(table, axis)
    assert around is not None
    (outer, plane_stride), inner = around
    size = outer * rows.size * inner
    integers, tasks = _split(outer, size, 64 if how == "read" else 1 if inner == 1 else thread_count())
    integers |= {"count": rows.size, "inner": inner, "plane_stride": plane_stride, "row_stride": table.strides[axis]}
    integers["share"] = -(-(rows.size if how == "read" else table.shape[axis]) // integers["parts"])
    if is_uniform := how != "read" and not any(listed.strides):  # one number for all, so one row of it will do
        listed = builder.dense(listed.restrided([inner], [0]))
    else:
        listed = builder.dense(listed, _list_order(table, axis, len(rows.shape)))
    pointers: dict[Hashable, View] = {"table": table, "list": listed, "rows": rows}
    dtype = table.dtype if how in OPERATIONS else as_bits(table.dtype)
    builder.emit(Launch(_move_rows(how, dtype, inner == 1, is_uniform), tasks, pointers, integers, f"{how} rows"))


def _is_indexable(node: Node, first: int) -> bool:
    return all(index.dtype in (INT32, INT64) for index in node.inputs[first:]) and has_vector_type(
        node.outputs[0].dtype
    )


@rule(GATHER, lambda node: _is_indexable(node, 1))
def _gather(builder: Builder, table: View, *indices: View, axis: int) -> View:
    table, rows = _as_one_axis(builder, _indexable(builder, table, axis, len(indices)), indices, axis)
    listed = builder.result(_list_order(table, axis, len(rows.shape)), exactly=True)
    _emit_rows(builder, "read", table, listed, rows, axis)
    return listed


def _is_summable(node: Node) -> bool:
    return on_floats(node) or node.outputs[0].dtype in (INT32, INT64)


@rule(SCATTER, lambda node: _is_indexable(node, 2) and (node.params["combine"] == "set" or _is_summable(node)))
def _scatter(builder: Builder, table: View, updates: View, *indices: View, axis: int, combine: str) -> View:
    twin = _indexable(builder, table, axis, len(indices))
    merged, rows = _as_one_axis(builder, twin, indices, axis)
    _emit_rows(builder, combine, merged, updates, rows, axis)
    builder.copy(table, twin)
    return table


def _ends(k: Kernel, dtype: DType, plane: Expr) -> tuple[Pointer, Pointer]:
    source = k.pointer("source", dtype) + plane * k.integer("plane_stride")
    return source, k.pointer("target", dtype) + plane * k.integer("length") * k.integer("inner")


@kernel
def _running_along_rows(k: Kernel, reduction: Reduction, dtype: DType, abreast: int) -> None:
    """Each total waits for the one before, so several rows go abreast. The last one stands in for any that lack."""
    combine, first = OPERATIONS[reduction.combine.name], k.task * k.integer("planes")
    stop = (first + k.integer("planes")).at_most(k.integer("outer"))
    for plane in k.loop(first, stop, abreast):
        rows = [_ends(k, dtype, (plane + ahead).at_most(stop - 1)) for ahead in range(abreast)]
        totals = [k.variable(k.constant(reduction.identity(dtype), dtype)) for _ in rows]
        for at in k.loop(0, k.integer("length")):
            for (source, target), total in zip(rows, totals):
                total.value = combine(total.value, source[at * k.integer("row_stride")])
                target[at] = total.value


@kernel
def _running_in_vectors(k: Kernel, reduction: Reduction, dtype: DType) -> None:
    """Along contiguous rows, where the order of combining does not matter. Each round doubles a lane's reach."""
    combine, lanes = OPERATIONS[reduction.combine.name], current_target().lanes(dtype)
    identity = k.constant(reduction.identity(dtype), dtype, lanes)
    for plane in _planes(k)[0]:
        (source, target), total = _ends(k, dtype, plane), Variable(identity)
        for at, mask in k.vectors(0, k.integer("length"), lanes):
            part = (source + at).load(lanes, mask)
            for reach in (1 << turn for turn in range(lanes.bit_length() - 1)):
                part = combine(identity.shuffle(part, range(lanes - reach, 2 * lanes - reach)), part)
            (target + at).store(combine(total.value, part), mask)
            total.value = combine(total.value, part.shuffle(part, [lanes - 1] * lanes))


@kernel
def _running_down_few_columns(k: Kernel, reduction: Reduction, dtype: DType, lanes: int) -> None:
    """The totals stay in a register, since reading back what was just stored under a mask stalls."""
    combine, mask = OPERATIONS[reduction.combine.name], k.first(k.integer("inner"), lanes)
    for plane in _planes(k)[0]:
        (source, target), total = _ends(k, dtype, plane), Variable(k.constant(reduction.identity(dtype), dtype, lanes))
        for row in k.loop(0, k.integer("length")):
            total.value = combine(total.value, (source + row * k.integer("row_stride")).load(lanes, mask))
            (target + row * k.integer("inner")).store(total.value, mask)


@kernel
def _running_down_columns(k: Kernel, reduction: Reduction, dtype: DType) -> None:
    combine, identity = OPERATIONS[reduction.combine.name], k.constant(reduction.identity(dtype), dtype)
    inner = k.integer("inner")
    for plane in _planes(k)[0]:
        source, target = _ends(k, dtype, plane)
        for row in k.loop(0, k.integer("length")):
            line, result = source + row * k.integer("row_stride"), target + row * inner
            for at, lanes, mask in _elements(k, dtype, single=False):
                earlier = (row > 0).splat(lanes)
                before = (result + (at - inner)).load(lanes, earlier if mask is None else earlier & mask)
                (result + at).store(combine(earlier.select(before, identity), (line + at).load(lanes, mask)), mask)


def _lower_running(running: Running, builder: Builder, x: View, axis: int) -> View:
    x = _indexable(builder, x, axis, 1)
    y, around = builder.result(x.order, exactly=True), _around(x, axis)
    assert around is not None
    (outer, plane_stride), inner = around
    integers, tasks = _split(outer, x.size, 1)
    integers |= {"length": x.shape[axis], "inner": inner, "share": 0}
    integers |= {"plane_stride": plane_stride, "row_stride": x.strides[axis]}
    is_exact, lanes = running.reduction in (MAX, MIN) or x.dtype.kind == "i", current_target().lanes(x.dtype)
    if inner == 1 == x.strides[axis] and is_exact and x.shape[axis] >= lanes:
        compiled = _running_in_vectors(running.reduction, x.dtype)
    elif inner == 1:
        compiled = _running_along_rows(running.reduction, x.dtype, 4 if integers["planes"] > 2 else 1)
    elif inner <= lanes:
        compiled = _running_down_few_columns(running.reduction, x.dtype, lanes)
    else:
        compiled = _running_down_columns(running.reduction, x.dtype)
    builder.emit(Launch(compiled, tasks, {"source": x, "target": y}, integers, running.name))
    return y


for _primitive in cumulative_sum, cumulative_product, cumulative_max, cumulative_min:
    rule(_primitive, _is_summable)(functools.partial(_lower_running, _primitive))
