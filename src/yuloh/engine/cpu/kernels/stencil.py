"""The kernel that visits a window around each pixel, with vectors across the channels of channels-last images.

Pooling and depthwise convolution, forward and backward, are this one loop nest. For each axis a table lists the
positions that each output position reads, so padding, strides, dilation and transposition never reach the code.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.language import Expr, Kernel, Pointer, Variable, unravel
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import INT32, INT64, DType
from yuloh.engine.graph import Shape
from yuloh.engine.layout import View, dense_strides
from yuloh.engine.primitives.windows import Window

# "sum" and "weighted" add up the window, the second times `weights`. "maximum" also stores in `winners` where
# the maximum is, and "routed" adds up the sources whose winner is this pixel. "correlated" adds the window times
# this pixel of `target` into each task's own copy of `weights`.
Visit = Literal["sum", "weighted", "maximum", "routed", "correlated"]
_WITH_WEIGHTS = ("weighted", "correlated")
_RUN = 4


@kernel
def _stencil(k: Kernel, visit: Visit, dtype: DType, rank: int, vectors: int) -> None:
    lanes, channels = current_target().lanes(dtype), k.integer("channels")
    source, target = k.pointer("source", dtype), k.pointer("target", dtype)
    sizes = [k.integer("size", axis) for axis in range(rank + 1)]
    if visit in _WITH_WEIGHTS:
        weights = k.pointer("weights", dtype)
    if visit == "correlated":
        weights += k.task * k.integer("filter_size")
        for index, mask in k.vectors(0, k.integer("filter_size"), lanes):
            (weights + index).store(k.constant(0, dtype, lanes), mask)

    def taps(entries: Sequence[Pointer], offset: Expr, label: Expr) -> Iterator[tuple[Expr, Expr]]:
        if not entries:
            yield offset, label
            return
        for tap in k.loop(1, entries[0][0], 2):
            yield from taps(entries[1:], offset + entries[0][tap], label + entries[0][tap + 1])

    def visit_run(pixel: Expr, image: Expr, entries: list[Pointer], channel: Expr, count: int) -> None:
        """Some pixels of a line that have the same taps, so that each weight is loaded once for all of them."""
        masks = [k.first(channels - channel - v * lanes, lanes) for v in range(vectors)]
        cells = [(i, v) for i in range(count) for v in range(vectors)]
        here = {(i, v): (pixel + i * k.integer("pixel_step")) * channels + channel + v * lanes for i, v in cells}
        totals = {cell: Variable(k.constant(-math.inf if visit == "maximum" else 0, dtype, lanes)) for cell in cells}
        if visit == "maximum":
            winners = [Variable(k.constant(-1, INT32, lanes)) for _ in masks]
        if visit == "correlated":
            factors = {cell: (target + here[cell]).load(lanes, masks[cell[1]]) for cell in cells}
        for offset, label in taps(entries, image * k.integer("image_size") + channel, k.constant(0)):
            for v, mask in enumerate(masks):
                starts = [source + offset + i * k.integer("source_step") + v * lanes for i in range(count)]
                values, total = [start.load(lanes, mask) for start in starts], totals[0, v]
                if visit == "sum":
                    total.value += values[0]
                elif visit == "weighted":
                    weight = (weights + label + channel + v * lanes).load(lanes, mask)
                    for i, value in enumerate(values):
                        totals[i, v].value = value.fma(weight, totals[i, v].value)
                elif visit == "correlated":
                    running = weights + label + channel + v * lanes
                    terms = [running.load(lanes, mask), *(value * factors[i, v] for i, value in enumerate(values))]
                    running.store(terms[0] + functools.reduce(Expr.__add__, terms[1:]), mask)
                elif visit == "routed":
                    winner = (k.pointer("winners", INT32) + offset + v * lanes).load(lanes, mask)
                    total.value += (winner == (pixel - image * k.integer("pixels")).to(INT32)).select(values[0], 0)
                else:
                    best = total.value
                    wins = (winners[v].value < 0) | (~(values[0] <= best) & (best == best))  # the first NaN wins
                    total.value = wins.select(values[0], best)
                    winners[v].value = wins.select(label.to(INT32), winners[v].value)
        for (_, v), at, total in zip(cells, here.values(), totals.values()):
            if visit != "correlated":
                (target + at).store(total.value, masks[v])
            if visit == "maximum":
                (k.pointer("winners", INT32) + at).store(winners[v].value, masks[v])

    def entry(axis: int, position: Expr) -> Pointer:
        return k.pointer(("table", axis), INT64) + position * k.integer("entry_size", axis)

    first, runs = k.task * k.integer("lines_per_task"), k.pointer("runs", INT64)
    for line in k.loop(first, (first + k.integer("lines_per_task")).at_most(k.integer("lines"))):
        image, *outer = unravel(line, sizes[:-1])
        for channel in k.loop(0, channels, vectors * lanes):
            for count, start, stop in [(_RUN, 0, k.integer("long_runs"))] * (visit in _WITH_WEIGHTS) + [
                (1, k.integer("long_runs"), k.integer("runs"))
            ]:
                for run in k.loop(start, stop):
                    entries = [entry(axis, position) for axis, position in enumerate([*outer, runs[run]])]
                    visit_run(line * sizes[-1] + runs[run], image, entries, channel, count)


@functools.lru_cache(1024)
def _table(window: Window, extent: int, transposed: bool, stride: int, tap_unit: int, position_unit: int) -> np.ndarray:
    """For each position along one axis: the length of its entry, then the offset and the label of each source."""
    taps = window.taps(extent)
    outputs, tap = np.nonzero(taps >= 0)
    owners, sources = (taps[outputs, tap], outputs) if transposed else (outputs, taps[outputs, tap])
    order = np.argsort(owners, kind="stable")
    owners, sources, tap = owners[order], sources[order], tap[order]
    counts = np.bincount(owners, minlength=extent if transposed else len(taps))
    places = 1 + 2 * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    table = np.zeros((len(counts), 1 + 2 * counts.max()), np.int64)
    table[:, 0] = 1 + 2 * counts
    table[owners, places], table[owners, places + 1] = sources * stride, tap * tap_unit + sources * position_unit
    return table


def _runs(table: np.ndarray, pixel_step: int, source_step: int, length: int) -> tuple[np.ndarray, int]:
    """The first pixel of each run whose windows differ only by a shift, then the other pixels; and how many runs."""
    moved = table[pixel_step:] - table[:-pixel_step]
    used = np.arange(1, table.shape[1], 2) < table[:-pixel_step, :1]
    follows = (moved[:, ::2] == 0).all(1) & (moved[:, 1::2] == source_step * used).all(1)
    starts, alone = [], set(range(len(table)))
    for x in range(len(table) - (length - 1) * pixel_step) if length > 1 else ():
        if x in alone and follows[x : x + (length - 1) * pixel_step : pixel_step].all():
            starts.append(x)
            alone.difference_update(range(x, x + length * pixel_step, pixel_step))
    return np.array([*starts, *sorted(alone)], np.int64), len(starts)


def task_count(image: Shape, visit: Visit) -> tuple[int, int]:
    """How many tasks share the lines of an image of this shape, and how many lines each takes."""
    lines, size = image[0] * math.prod(image[2:-1]), math.prod(image)
    each = -(-lines // max(1, min(lines, size // 4096, 32 if visit == "correlated" else 128)))
    return -(-lines // each), each


def visit_windows(
    visit: Visit, windows: Sequence[Window], source: View, target: View, transposed: bool = False, **others: View
) -> Launch:
    """Images are dense and channels-last, and `weights` dense with its channels innermost.

    If `transposed`, the windows slide over the target, and each of its pixels visits those that contain it.
    """
    channels, space, lanes = source.shape[1], target.shape[2:], current_target().lanes(source.dtype)
    needed = -(-channels // lanes)
    most = 4 if current_target().vector_bytes == 64 or visit not in _WITH_WEIGHTS else 2  # that the registers hold
    vectors = min(range(most, 0, -1), key=lambda count: -(-needed // count) * (count + 1.5))
    tasks, each = task_count(target.shape, visit)
    integers: dict[Hashable, int] = {
        "channels": channels,
        "lines": target.shape[0] * math.prod(space[:-1]),
        "lines_per_task": each,
        "pixels": math.prod(space),
        "image_size": math.prod(source.shape[1:]),
        **{("size", axis): size for axis, size in enumerate((target.shape[0], *space))},
    }
    tap_units = [0] * len(windows)
    if weights := others.get("weights"):
        taps = weights.shape[-len(windows) :]
        tap_units = [unit * channels for unit in dense_strides(taps)]
        integers["filter_size"] = math.prod(taps) * channels
    pointers: dict[Hashable, View] = {"source": source, "target": target, **others}  # type: ignore[dict-item]
    for axis, (window, unit) in enumerate(zip(windows, dense_strides(source.shape[2:]))):
        extent = (target if transposed else source).shape[2 + axis]
        table = _table(window, extent, transposed, unit * channels, tap_units[axis], unit * (visit == "maximum"))
        pointers["table", axis], integers["entry_size", axis] = View.constant(table), table.shape[1]
    stride = getattr(windows[-1], "stride", 1)
    pixel_step, source_step = (stride, channels) if transposed else (1, stride * channels)
    runs, long_runs = _runs(table, pixel_step, source_step, _RUN if visit in _WITH_WEIGHTS else 1)
    integers |= {"pixel_step": pixel_step, "source_step": source_step, "runs": len(runs), "long_runs": long_runs}
    pointers["runs"] = View.constant(runs)
    label = f"{visit} windows {list(source.shape)} to {list(target.shape)}"
    launch = Launch(_stencil(visit, source.dtype, len(windows), vectors), tasks, pointers, integers, label)
    if visit not in ("correlated", "maximum"):  # which write more than the target
        launch.blocks = Blocks(target, (target.size // channels, channels), (each * space[-1], channels))
    return launch
