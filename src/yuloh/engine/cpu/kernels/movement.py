"""Joining, overwriting, and reading and writing rows by index."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.arithmetic import has_vector_type
from yuloh.engine.cpu.language import Kernel, Variable
from yuloh.engine.cpu.layout import View, merge_axes
from yuloh.engine.cpu.rules import Builder, on_floats, rule
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.dtypes import INT32, INT64, DType
from yuloh.engine.graph import Node
from yuloh.engine.primitives.indexing import GATHER, IN_RANGE, SCATTER
from yuloh.engine.primitives.movement import CONCAT, SLICE, UPDATE_SLICE, Span

_LOOKAHEAD = 16  # rows; a large table misses the cache on each


def _copyable(node: Node) -> bool:
    return has_vector_type(node.outputs[0].dtype)


@rule(CONCAT, lambda node: _copyable(node) and len(node.inputs) <= 64)  # planning more parts takes longer than NumPy
def _concat(builder: Builder, *parts: View, axis: int) -> View:
    whole, start = builder.place(max(parts, key=lambda part: part.size).order), 0
    for part in parts:
        builder.copy(whole.narrow(axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return whole


@rule(UPDATE_SLICE, _copyable)
def _update_slice(builder: Builder, x: View, part: View, spans: tuple[Span, ...]) -> View:
    builder.copy(x.through(functools.partial(SLICE.compute, spans=spans)), part)
    return x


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
    spare = np.iinfo(np.int64).min + 1 if spare is None else spare
    integers: dict[Hashable, int] = {"count": index.size, "low": low, "high": high, "spare": spare}
    builder.emit(Launch(_check_range(index.dtype), 1, {"indices": index}, integers, "check range", explain=explain))
    return index


@rule(IN_RANGE, lambda node: node.inputs[0].dtype in (INT32, INT64))
def _in_range(builder: Builder, index: View, low: int, high: int, spare: int | None, **wording: Any) -> View:
    explain = functools.partial(IN_RANGE.compute, low=low, high=high, spare=spare, **wording)
    builder.copy(result := builder.place(), _checked(builder, index, low, high, spare, explain))
    return result


@kernel
def _move_rows(k: Kernel, how: str, dtype: DType, index_type: DType) -> None:
    """Between the rows of a table and a list. In writing, each task owns some table rows and keeps the list's order."""
    table, listed, indices = k.pointer("table", dtype), k.pointer("list", dtype), k.pointer("indices", index_type)
    count, height, width, share = map(k.integer, ("count", "height", "width", "share"))
    lanes, first = current_target().lanes(dtype), k.task * share
    start, stop = (first, (first + share).at_most(count)) if how == "read" else (k.constant(0), count)

    def row_at(position: Any) -> Any:
        index = indices[position].to(INT64)
        # Clamped, although checked, since another thread could be writing to the indices.
        return (index < 0).select(index + height, index).at_least(0).at_most(height - 1)

    def mine(row: Any) -> Any:
        return row == row if how == "read" else (row >= first) & (row < first + share)

    for position in k.loop(start, stop):
        coming, row = row_at((position + _LOOKAHEAD).at_most(stop - 1)), row_at(position)
        (table + mine(coming).select(coming, first.at_most(0)) * k.integer("table_stride")).prefetch()
        with k.when(mine(row)):
            line, item = table + row * k.integer("table_stride"), listed + position * k.integer("list_stride")
            source, target = (line, item) if how == "read" else (item, line)
            for at, mask in k.vectors(0, width, lanes):
                value = (source + at).load(lanes, mask)
                (target + at).store(value + (target + at).load(lanes, mask) if how == "add" else value, mask)


def _by_rows(node: Node, indices: int) -> bool:
    index = node.inputs[indices:]
    return node.params["axis"] == 0 and len(index) == 1 and index[0].dtype in (INT32, INT64) and _copyable(node)


def _has_contiguous_rows(table: View) -> bool:
    return [stride for _, stride in merge_axes(zip(table.shape[1:], table.strides[1:]))] in ([], [1])


def _rows_launch(builder: Builder, how: str, table: View, listed: View, index: View) -> None:
    height, width = table.shape[0], math.prod(table.shape[1:])

    def explain(indices: np.ndarray) -> None:
        np.broadcast_to(0, (height,))[indices]

    index = _checked(builder, index, -height, height, None, explain)
    tasks = max(1, min(listed.size // 4096, 64 if how == "read" else thread_count()))
    integers: dict[Hashable, int] = {
        "count": index.size,
        "height": height,
        "width": width,
        "share": -(-(index.size if how == "read" else height) // tasks),
        "table_stride": table.strides[0],
        "list_stride": width,
    }
    pointers: dict[Hashable, View] = {"table": table, "list": listed, "indices": index}
    builder.emit(Launch(_move_rows(how, table.dtype, index.dtype), tasks, pointers, integers, f"{how} rows"))


@rule(GATHER, lambda node: _by_rows(node, 1))
def _gather(builder: Builder, table: View, index: View, axis: int) -> View:
    listed = builder.result(exactly=True)
    _rows_launch(builder, "read", table if _has_contiguous_rows(table) else builder.dense(table), listed, index)
    return listed


@rule(SCATTER, lambda node: _by_rows(node, 2) and node.params["combine"] in ("set", "add")[: 1 + on_floats(node)])
def _scatter(builder: Builder, table: View, updates: View, index: View, axis: int, combine: str) -> View:
    rows = table if _has_contiguous_rows(table) else builder.dense(table)
    _rows_launch(builder, combine, rows, builder.dense(updates), index)
    builder.copy(table, rows)
    return table
