"""Kernels that walk one axis of an array seen as [outer, axis, inner]: indexing, and running totals."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.arithmetic import has_vector_type
from yuloh.engine.cpu.language import Expr, Kernel, Pointer, Variable, unravel
from yuloh.engine.cpu.layout import Order, View, merge_axes
from yuloh.engine.cpu.rules import Builder, on_floats, rule
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.dtypes import BOOL, INT32, INT64, DType
from yuloh.engine.graph import Node
from yuloh.engine.primitives.cumulative import cumulative_sum
from yuloh.engine.primitives.indexing import GATHER, IN_RANGE, SCATTER, SEGMENT_IDS

LOOKAHEAD = 16  # rows; a large table misses the cache on each
TASK_SIZE = 4096
_CACHE_LINE, _PREFETCHED = 64, 512  # bytes; further along a row, the hardware has caught on


@kernel
def _check_range(k: Kernel, dtype: DType) -> None:
    lanes, indices = current_target().lanes(INT64), k.pointer("indices", dtype)
    stray = Variable(k.iota(lanes) < 0)
    for at, mask in k.vectors(0, k.integer("count"), lanes):
        index = (indices + at).load(lanes, mask).to(INT64)
        outside = ((index < k.integer("low")) | (index >= k.integer("high"))) & (index != k.integer("spare"))
        stray.value |= outside if mask is None else outside & mask
    k.leave(stray.value.fold(lambda a, b: a | b).to(INT64))


def _checked(
    builder: Builder, index: View, low: int, high: int, spare: int | None, explain: Callable[..., Any]
) -> View:
    """The indices, contiguous. If one is out of range the run stops there, and `explain` raises."""
    index = builder.dense(index)
    integers: dict[Hashable, int] = {"count": index.size, "low": low, "high": high}
    integers["spare"] = low if spare is None else spare  # the first is in range anyway
    builder.emit(Launch(_check_range(index.dtype), 1, {"indices": index}, integers, "check range", explain=explain))
    return index


@rule(IN_RANGE, lambda node: node.inputs[0].dtype in (INT32, INT64) and node.params["low"] < node.params["high"])
def _in_range(builder: Builder, index: View, low: int, high: int, spare: int | None, **wording: Any) -> View:
    explain = functools.partial(IN_RANGE.compute, low=low, high=high, spare=spare, **wording)
    builder.copy(result := builder.place(), _checked(builder, index, low, high, spare, explain))
    return result


def checked_rows(builder: Builder, index: View, height: int) -> View:
    return _checked(builder, index, -height, height, None, np.broadcast_to(0, (height,)).__getitem__)


def row_number(index: Expr, height: Expr) -> Expr:
    """Clamped, although checked, since another thread could be writing to the indices."""
    index = index.to(INT64)
    return (index < 0).select(index + height, index).at_least(0).at_most(height - 1)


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
def _move_rows(k: Kernel, how: str, dtype: DType, index_type: DType, single: bool) -> None:
    """Between the rows of a table and a list. In writing, each task owns some table rows and keeps the list's order."""
    indices, (planes, first) = k.pointer("indices", index_type), _planes(k)
    count, height, inner, share = map(k.integer, ("count", "height", "inner", "share"))
    start, stop = (first, (first + share).at_most(count)) if how == "read" else (k.constant(0), count)

    def mine(row: Expr) -> Expr:
        return k.constant(True, BOOL) if how == "read" else (row >= first) & (row < first + share)

    for plane in planes:
        table = k.pointer("table", dtype) + plane * k.integer("plane_stride")
        for position in k.loop(start, stop):
            if not single:
                coming = row_number(indices[(position + LOOKAHEAD).at_most(stop - 1)], height)
                prefetch_row(k, table + mine(coming).select(coming, 0) * k.integer("row_stride"), inner)
            with k.when(mine(row := row_number(indices[position], height))):
                line, item = (
                    table + row * k.integer("row_stride"),
                    k.pointer("list", dtype) + (plane * count + position) * inner,
                )
                source, target = (line, item) if how == "read" else (item, line)
                for at, lanes, mask in _elements(k, dtype, single):
                    value = (source + at).load(lanes, mask)
                    (target + at).store(value + (target + at).load(lanes, mask) if how == "add" else value, mask)


def _around(view: View, axis: int) -> tuple[tuple[int, ...], int] | None:
    """The size and stride of what lies outside an axis in memory, and the size of the run inside it, if so simple."""
    order = view.order
    outer, inner = (
        merge_axes((view.shape[a], view.strides[a]) for a in axes) or [(1, 1)]
        for axes in (order[: order.index(axis)], order[order.index(axis) + 1 :])
    )
    return (outer[0], inner[0][0]) if len(outer) == len(inner) == inner[0][1] == 1 else None


def _simple(builder: Builder, view: View, axis: int) -> View:
    if _around(view, axis):
        return view
    builder.copy(twin := View.new(view.shape, view.dtype, view.order), view)
    return twin


def _split(outer: int, size: int, most_parts: int) -> tuple[dict[Hashable, int], int]:
    """How tasks share the planes, and failing that one plane; and how many tasks there are."""
    wanted = max(1, min(size // TASK_SIZE, 64))
    planes, parts = -(-outer // wanted), min(-(-wanted // outer), most_parts)
    return {"outer": outer, "planes": planes, "parts": parts}, -(-outer // planes) * parts


def _list_order(table: View, axis: int, rank: int) -> Order:
    """The table's order, with the axes of the indices in place of the one that they index."""
    return tuple(
        new for a in table.order for new in (range(a, a + rank) if a == axis else [a + (rank - 1) * (a > axis)])
    )


def _emit_rows(builder: Builder, how: str, table: View, listed: View, index: View, axis: int) -> None:
    height, around = table.shape[axis], _around(table, axis)
    assert around is not None
    (outer, plane_stride), inner = around
    index = checked_rows(builder, index, height)
    integers, tasks = _split(outer, listed.size, 64 if how == "read" else thread_count())
    integers |= {"count": index.size, "height": height, "inner": inner}
    integers |= {"plane_stride": plane_stride, "row_stride": table.strides[axis]}
    integers["share"] = -(-(index.size if how == "read" else height) // integers["parts"])
    pointers: dict[Hashable, View] = {"table": table, "list": listed, "indices": index}
    builder.emit(
        Launch(_move_rows(how, table.dtype, index.dtype, inner == 1), tasks, pointers, integers, f"{how} rows")
    )


def _by_one_index(node: Node, first: int) -> bool:
    indices = node.inputs[first:]
    return len(indices) == 1 and indices[0].dtype in (INT32, INT64) and has_vector_type(node.outputs[0].dtype)


@rule(GATHER, lambda node: _by_one_index(node, 1))
def _gather(builder: Builder, table: View, index: View, axis: int) -> View:
    table = _simple(builder, table, axis)
    listed = builder.result(_list_order(table, axis, len(index.shape)), exactly=True)
    _emit_rows(builder, "read", table, listed, index, axis)
    return listed


def _is_summable(node: Node) -> bool:
    return on_floats(node) or node.outputs[0].dtype in (INT32, INT64)


def _has_kernel(scatter: Node) -> bool:
    combine = scatter.params["combine"]
    return _by_one_index(scatter, 2) and (combine == "set" or (combine == "add" and _is_summable(scatter)))


@rule(SCATTER, _has_kernel)
def _scatter(builder: Builder, table: View, updates: View, index: View, axis: int, combine: str) -> View:
    rows = _simple(builder, table, axis)
    _emit_rows(builder, combine, rows, builder.dense(updates, _list_order(rows, axis, len(index.shape))), index, axis)
    builder.copy(table, rows)
    return table


@kernel
def _running_sum(k: Kernel, dtype: DType, single: bool) -> None:
    length, inner = k.integer("length"), k.integer("inner")
    for plane in _planes(k)[0]:
        source, target = (
            k.pointer("source", dtype) + plane * k.integer("plane_stride"),
            k.pointer("target", dtype) + plane * length * inner,
        )
        total = k.variable(k.constant(0, dtype))
        for row in k.loop(0, length):
            line, result = source + row * k.integer("row_stride"), target + row * inner
            if single:
                total.value += line[0]
                result[0] = total.value
                continue
            for at, lanes, mask in _elements(k, dtype, single):
                earlier = (row > 0).splat(lanes)
                before = (result + (at - inner)).load(lanes, earlier if mask is None else earlier & mask)
                (result + at).store(before + (line + at).load(lanes, mask), mask)


@rule(cumulative_sum, _is_summable)
def _cumulative_sum(builder: Builder, x: View, axis: int) -> View:
    x = _simple(builder, x, axis)
    y, around = builder.result(x.order, exactly=True), _around(x, axis)
    assert around is not None
    (outer, plane_stride), inner = around
    integers, tasks = _split(outer, x.size, 1)
    integers |= {
        "length": x.shape[axis],
        "inner": inner,
        "plane_stride": plane_stride,
        "row_stride": x.strides[axis],
        "share": 0,
    }
    builder.emit(Launch(_running_sum(x.dtype, inner == 1), tasks, {"source": x, "target": y}, integers, "running sum"))
    return y
