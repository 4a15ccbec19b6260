"""Finding the positions of the few largest or smallest elements of each row."""

from __future__ import annotations

import functools
from collections.abc import Hashable

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.along_axis import TASK_SIZE
from yuloh.engine.cpu.language import Expr, Kernel, Pointer
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from yuloh.engine.graph import Node, Value
from yuloh.engine.layout import View
from yuloh.engine.primitives.elementwise import cast, constant, equal, not_equal, where
from yuloh.engine.primitives.movement import TRANSPOSE
from yuloh.engine.primitives.ranking import ARGMAX, ARGMIN, RANKING
from yuloh.engine.primitives.reduction import MAX, MIN, Reduction, reduce_min
from yuloh.engine.varying import maximum

_MOST = 64  # leaders; each newcomer may shift them all
FEW_TERMS = 7  # rows this short would leave vectors nearly empty, so vectors go across them
_NUMBERS = FLOAT32, FLOAT64, INT32, INT64


@kernel
def _leaders(k: Kernel, dtype: DType, descending: bool) -> None:
    """Keeps a row's leaders in order. Soon most vectors hold nothing that beats the last of them, and are skipped."""
    length, count, share = map(k.integer, ("length", "count", "share"))
    values, lanes = k.scratch(dtype, _MOST), current_target().lanes(dtype)

    def beats(a: Expr, b: Expr) -> Expr:
        high, low = (a, b) if descending else (b, a)
        return ~(high <= low) & (low == low)

    def insert(line: Pointer, positions: Pointer, at: Expr, vacant: Expr) -> None:
        value, slot = line[at], k.variable(vacant)
        with k.as_long_as(lambda: (slot.value > 0) & beats(value, values[(slot.value - 1).at_least(0)])):
            values[slot.value], positions[slot.value] = values[slot.value - 1], positions[slot.value - 1]
            slot.value -= 1
        values[slot.value], positions[slot.value] = value, at

    for row in k.loop(k.task * share, (k.task * share + share).at_most(k.integer("rows"))):
        line, positions = k.pointer("source", dtype) + row * length, k.pointer("positions", INT64) + row * count
        for at in k.loop(0, count):
            insert(line, positions, at, at)
        for start, mask in k.vectors(count, length, lanes):
            hopeful = beats((line + start).load(lanes, mask), values[count - 1])
            for lane in k.true_lanes(hopeful if mask is None else hopeful & mask):
                with k.when(beats(line[start + lane], values[count - 1])):
                    insert(line, positions, start + lane, count - 1)


@rule(RANKING, lambda node: node.inputs[0].dtype in _NUMBERS and node.params["count"] <= _MOST)
def _ranking(builder: Builder, rows: View, count: int, descending: bool) -> View:
    pointers: dict[Hashable, View] = {"source": builder.dense(rows), "positions": builder.result(exactly=True)}
    length = rows.shape[-1]
    height, share = rows.size // length, maximum(TASK_SIZE, rows.size // 64) // length + 1
    integers: dict[Hashable, int] = {"rows": height, "length": length, "count": count, "share": share}
    builder.emit(Launch(_leaders(rows.dtype, descending), -(-height // share), pointers, integers, "leaders"))
    return pointers["positions"]


def _is_awkward(node: Node) -> bool:
    """NumPy is quickest on long rows, but would first copy columns into rows."""
    (rows,) = node.inputs
    is_slow = rows.shape[-1] <= FEW_TERMS or rows.made_by(TRANSPOSE) is not None
    return is_slow and rows.dtype in _NUMBERS and rows.shape[-1] < 2**31


def _first_extreme(reduction: Reduction, builder: Builder, rows: View) -> View:
    length = rows.shape[-1]

    def along_rows(x: Value, places: Value) -> Value:
        is_extreme = equal(x, reduction.over(x, -1, True)) | not_equal(x, x)
        return cast(reduce_min(where(is_extreme, places, 2**31 - 1), -1, True), INT64)

    def across_rows(*columns: Value) -> Value:
        extreme, place = functools.reduce(reduction.combine, columns), constant(length - 1, INT32)
        for at, column in reversed(list(enumerate(columns[:-1]))):
            place = where(equal(column, extreme) | not_equal(column, column), at, place)
        return cast(place, INT64)

    result = builder.place()
    if 1 < length <= FEW_TERMS:
        builder.compute(across_rows, [rows[..., at : at + 1] for at in range(length)], result)
    else:
        builder.compute(along_rows, [rows, View.made((length,), INT32, np.arange, 0, length, 1, INT32)], result)
    return result


rule(ARGMAX, _is_awkward)(functools.partial(_first_extreme, MAX))
rule(ARGMIN, _is_awkward)(functools.partial(_first_extreme, MIN))
