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
from yuloh.engine.cpu.language import Expr, Kernel, Variable, unravel
from yuloh.engine.cpu.layout import View, dense_strides
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import INT32, INT64, DType
from yuloh.engine.graph import Shape
from yuloh.engine.primitives.windows import Window

# "sum" and "weighted" add up the window, the second times `weights`. "maximum" also stores in `winners` where
# the maximum is, and "routed" adds up the sources whose winner is this pixel. "correlated" adds the window times
# this pixel of `target` into each task's own copy of `weights`.
Visit = Literal["sum", "weighted", "maximum", "routed", "correlated"]


@kernel
def _stencil(k: Kernel, visit: Visit, dtype: DType, rank: int, vectors: int) -> None:
    lanes, channels = current_target().lanes(dtype), k.integer("channels")
    source, target = k.pointer("source", dtype), k.pointer("target", dtype)
    sizes = [k.integer("size", axis) for axis in range(rank + 1)]
    if visit in ("weighted", "correlated"):
        weights = k.pointer("weights", dtype)
    if visit == "correlated":
        weights += k.task * k.integer("filter_size")
        for index, mask in k.vectors(0, k.integer("filter_size"), lanes):
            (weights + index).store(k.constant(0, dtype, lanes), mask)

    def taps(coordinates: Sequence[Expr], offset: Expr, label: Expr) -> Iterator[tuple[Expr, Expr]]:
        if not coordinates:
            yield offset, label
            return
        axis = rank - len(coordinates)
        entry = k.pointer(("table", axis), INT64) + coordinates[0] * k.integer("entry_size", axis)
        for tap in k.loop(1, entry[0], 2):
            yield from taps(coordinates[1:], offset + entry[tap], label + entry[tap + 1])

    first = k.task * k.integer("lines_per_task")
    for line in k.loop(first, (first + k.integer("lines_per_task")).at_most(k.integer("lines"))):
        image, *outer = unravel(line, sizes[:-1])
        for channel in k.loop(0, channels, vectors * lanes):
            masks = [k.first(channels - channel - v * lanes, lanes) for v in range(vectors)]
            for x in k.loop(0, sizes[-1]):
                pixel = line * sizes[-1] + x
                here = [pixel * channels + channel + v * lanes for v in range(vectors)]
                start = -math.inf if visit == "maximum" else 0
                totals = [Variable(k.constant(start, dtype, lanes)) for _ in masks]
                if visit == "maximum":
                    winners = [Variable(k.constant(-1, INT32, lanes)) for _ in masks]
                if visit == "routed":
                    position = (pixel - image * k.integer("pixels")).to(INT32)
                if visit == "correlated":
                    factors = [(target + at).load(lanes, mask) for at, mask in zip(here, masks)]
                for offset, label in taps([*outer, x], image * k.integer("image_size") + channel, k.constant(0)):
                    for v, (total, mask) in enumerate(zip(totals, masks)):
                        value = (source + offset + v * lanes).load(lanes, mask)
                        if visit == "sum":
                            total.value += value
                        elif visit == "weighted":
                            total.value = value.fma(
                                (weights + label + channel + v * lanes).load(lanes, mask), total.value
                            )
                        elif visit == "correlated":
                            weight = weights + label + channel + v * lanes
                            weight.store(value.fma(factors[v], weight.load(lanes, mask)), mask)
                        elif visit == "routed":
                            winner = (k.pointer("winners", INT32) + offset + v * lanes).load(lanes, mask)
                            total.value += (winner == position).select(value, 0)
                        else:
                            best = total.value
                            wins = (winners[v].value < 0) | (~(value <= best) & (best == best))  # the first NaN wins
                            total.value, winners[v].value = (
                                wins.select(value, best),
                                wins.select(label.to(INT32), winners[v].value),
                            )
                for v, (at, mask) in enumerate(zip(here, masks)):
                    if visit != "correlated":
                        (target + at).store(totals[v].value, mask)
                    if visit == "maximum":
                        (k.pointer("winners", INT32) + at).store(winners[v].value, mask)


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
    vectors = min((4, 3, 2, 1), key=lambda count: -(-needed // count) * (count + 1.5))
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
    label = f"{visit} windows {list(source.shape)} to {list(target.shape)}"
    launch = Launch(_stencil(visit, source.dtype, len(windows), vectors), tasks, pointers, integers, label)
    if visit not in ("correlated", "maximum"):  # which write more than the target
        launch.blocks = Blocks(target, (target.size // channels, channels), (each * space[-1], channels))
    return launch
