"""The greedy choice among overlapping boxes. Each depends on all before it, so no formula over arrays is quick."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from yuloh.engine.cpu.jit import routine
from yuloh.engine.cpu.kernels.arithmetic import OPERATIONS
from yuloh.engine.cpu.language import Function
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import BOOL, INT64, DType

_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA, _LIMIT = range(6)


@routine(5)
def _suppress(f: Function, dtype: DType, keep_empty: bool) -> None:
    """The survivors move to the front of the table, where later boxes meet them a vector at a time."""
    table, settings = (argument.as_pointer(dtype) for argument in f.arguments[:2])
    labels, count, most = f.arguments[2].as_pointer(INT64), *f.arguments[3:]
    rows, positions, pixel, eta = [table + count * row for row in range(6)], labels + count, settings[0], settings[1]
    kept, lanes, limits = f.variable(0), current_target().lanes(dtype), rows[_LIMIT]
    for at in f.loop(0, count):
        with f.when(kept.value >= most):
            f.leave(kept.value)
        box, label, is_beaten = [row[at] for row in rows], labels[at], f.variable(f.constant(0, BOOL, lanes))
        for start, mask in f.vectors(0, kept.value, lanes):
            rival = [(row + start).load(lanes, mask) for row in rows[:_LIMIT]]
            width, height = (
                OPERATIONS["minimum"](rival[high], box[high]) - OPERATIONS["maximum"](rival[low], box[low])
                for low, high in ((_LEFT, _RIGHT), (_TOP, _BOTTOM))
            )
            shared = (width + pixel) * (height + pixel)
            overlap = ((width < 0) | (height < 0)).select(0, shared / (rival[_AREA] + box[_AREA] - shared))
            beats = overlap > box[_LIMIT] if keep_empty else ~(overlap <= box[_LIMIT])
            beats &= (labels + start).load(lanes, mask) == label
            is_beaten.value |= beats if mask is None else beats & mask
        with f.when(~is_beaten.value.fold(OPERATIONS["bitwise_or"])):
            for row, number in zip([*rows, labels, positions], [*box, label, at]):
                row[kept.value] = number
            kept.value += 1
            with f.when((eta < 1) & (box[_LIMIT] > 0.5)):
                for later in f.loop(at + 1, count):
                    limits[later] = (labels[later] == label).select(box[_LIMIT] * eta, limits[later])
    f.leave(kept.value)


@functools.cache
def _compiled(dtype: DType, keep_empty: bool) -> Any:
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(_suppress(dtype, keep_empty))


def suppress(
    boxes: np.ndarray,
    areas: np.ndarray,
    labels: np.ndarray | int,
    threshold: float,
    pixel: int,
    eta: float,
    most: int,
    keep_empty: bool,
) -> np.ndarray:
    """The positions of the survivors. With `keep_empty`, an overlap that is NaN suppresses nothing."""
    dtype = np.promote_types(boxes.dtype, np.float32)
    table, integers = np.empty((6, len(boxes)), dtype), np.empty((2, len(boxes)), INT64)
    table[:_AREA], table[_AREA], table[_LIMIT], integers[0] = boxes.T, areas, threshold, labels
    arrays = table, np.array([pixel, eta], dtype), integers
    return integers[1, : _compiled(dtype, keep_empty)(*(array.ctypes.data for array in arrays), len(boxes), most)]
