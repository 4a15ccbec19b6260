"""Pooling and its gradients: one loop nest, with vectors across the channels of channels-last images."""

from __future__ import annotations

import math
from typing import Literal

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.arithmetic import OPERATIONS
from yuloh.engine.cpu.kernels.lines import Lines, lines_of_task, sources
from yuloh.engine.cpu.language import Kernel, Variable
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import INT32, DType
from yuloh.engine.graph import Shape
from yuloh.engine.layout import View, channels_last
from yuloh.engine.primitives.pooling import MAX_POOL, MAX_UNPOOL, SUM_POOL, SUM_UNPOOL, Windows
from yuloh.engine.primitives.windows import Sliding

# "winner" also stores in `winners` where the maximum is, and "routed" adds up the sources whose winner is this pixel.
Visit = Literal["sum", "maximum", "winner", "routed"]


@kernel
def _pool(k: Kernel, visit: Visit, dtype: DType, rank: int, vectors: int, lanes: int) -> None:
    channels, width, start = k.integer("channels"), k.integer("width"), 0 if visit in ("sum", "routed") else -math.inf
    source, target = k.pointer("source", dtype), k.pointer("target", dtype)
    for line in lines_of_task(k, rank - 1):
        for channel in k.loop(0, channels, vectors * lanes):
            columns = [channel + v * lanes for v in range(vectors)]
            masks = [k.first(channels - column, lanes) for column in columns]
            for x in k.loop(0, width):
                pixel = line.number * width + x
                totals = [Variable(k.constant(start, dtype, lanes)) for _ in masks]
                winners = [Variable(k.constant(-1, INT32, lanes)) for _ in masks]
                for offset, label in sources(k, line.image, [*line.positions, x]):
                    for column, mask, total, winner in zip(columns, masks, totals, winners):
                        value, best = (source + offset + column).load(lanes, mask), total.value
                        if visit == "sum":
                            total.value += value
                        elif visit == "maximum":
                            total.value = OPERATIONS["maximum"](best, value)
                        elif visit == "routed":
                            chosen = (k.pointer("winners", INT32) + offset + column).load(lanes, mask)
                            here = pixel - line.image * k.integer("pixels")
                            total.value += (chosen == here.to(INT32)).select(value, 0)
                        else:
                            wins = (winner.value < 0) | (~(value <= best) & (best == best))  # the first NaN wins
                            total.value = wins.select(value, best)
                            winner.value = wins.select(label.to(INT32), winner.value)
                for column, mask, total, winner in zip(columns, masks, totals, winners):
                    (target + pixel * channels + column).store(total.value, mask)
                    if visit == "winner":
                        (k.pointer("winners", INT32) + pixel * channels + column).store(winner.value, mask)


def _visit_windows(
    visit: Visit, windows: Windows, source: View, target: View, transposed: bool = False, winners: View | None = None
) -> Launch:
    lines, machine, channels = Lines(target.shape), current_target(), source.shape[1]
    lanes = machine.short_lanes(source.dtype, channels, source.size // channels) or machine.lanes(source.dtype)
    needed = -(-channels // lanes)
    vectors = min((4, 3, 2, 1), key=lambda count: -(-needed // count) * (count + 1.5))
    pointers, integers = lines.arguments(source.shape, windows, transposed)
    pointers |= {"source": source, "target": target, "winners": winners or target}
    integers["pixels"] = math.prod(target.shape[2:])
    label = f"{visit} windows {list(source.shape)} to {list(target.shape)}"
    launch = Launch(_pool(visit, source.dtype, len(windows), vectors, lanes), lines.tasks, pointers, integers, label)
    if visit != "winner":  # which writes more than the target
        launch.blocks = lines.blocks(target)
    return launch


def _reduce_windows(
    builder: Builder, visit: Visit, windows: Windows, x: View, y: View, transposed: bool = False
) -> None:
    """Windows that overlap much are taken an axis at a time, which reads each pixel far fewer times."""
    overlaps = [window.size // window.stride if isinstance(window, Sliding) else 1 for window in windows]
    if math.prod(overlaps) >= 2 * (sum(overlaps) + 2):
        for axis, window in enumerate(windows[:-1]):
            shape = (*y.shape[: 3 + axis], *x.shape[3 + axis :])
            alone = tuple(window if other == axis else Sliding(1) for other in range(len(windows)))
            x, before = View.new(shape, x.dtype, channels_last(len(shape))), x
            builder.emit(_visit_windows(visit, alone, before, x, transposed))
        windows = (*[Sliding(1)] * (len(windows) - 1), windows[-1])
    builder.emit(_visit_windows(visit, windows, x, y, transposed))


@rule(SUM_POOL)
@rule(SUM_UNPOOL)
def _sum_pool(builder: Builder, x: View, windows: Windows, extents: Shape | None = None) -> View:
    order = channels_last(len(x.shape))
    x, y = builder.dense(x, order), builder.result(order, exactly=True)
    _reduce_windows(builder, "sum", windows, x, y, transposed=extents is not None)
    return y


@rule(MAX_POOL)
def _max_pool(builder: Builder, x: View, windows: Windows) -> list[View]:
    order = channels_last(len(x.shape))
    x, y, winners = builder.dense(x, order), builder.result(order, 0, True), builder.result(order, 1, True)
    if builder.is_needed(1):
        builder.emit(_visit_windows("winner", windows, x, y, winners=winners))
    else:
        _reduce_windows(builder, "maximum", windows, x, y)
    return [y, winners]


@rule(MAX_UNPOOL)
def _max_unpool(builder: Builder, g: View, winners: View, windows: Windows, extents: Shape) -> View:
    order = channels_last(len(g.shape))
    g, winners, y = builder.dense(g, order), builder.dense(winners, order), builder.result(order, exactly=True)
    builder.emit(_visit_windows("routed", windows, g, y, transposed=True, winners=winners))
    return y
