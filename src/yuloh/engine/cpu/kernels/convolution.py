"""Convolution and its gradients, as contractions over the windows of an image, unless depthwise.

Results are channels-last. Filters are best laid out taps first, with the output channels innermost.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yuloh.engine.constants import derived
from yuloh.engine.cpu.kernels import depthwise, folding, winograd
from yuloh.engine.cpu.kernels.products import Axis, contiguous_addend, contract
from yuloh.engine.cpu.rules import Builder, on_floats, rule
from yuloh.engine.cpu.target import current_target
from yuloh.engine.graph import Node, Shape
from yuloh.engine.layout import Order, View, channels_last
from yuloh.engine.primitives.convolution import CONVOLUTION, FILTER_GRADIENT, INPUT_GRADIENT, Windows
from yuloh.engine.primitives.reduction import reduce_sum
from yuloh.engine.primitives.windows import Sliding
from yuloh.engine.varying import maximum

_LONG_LINE = 64  # pixels
_MANY_CHANNELS = 16


def _supported(node: Node) -> bool:
    return on_floats(node) and 1 <= len(node.params["windows"]) <= 3


def _filter_order(rank: int) -> Order:
    return (*range(2, rank), 1, 0)


def is_depthwise(filter_shape: Shape, groups: int) -> bool:
    return groups > 1 and filter_shape[:2] == (groups, 1)


def is_abutting(windows: Windows, groups: int, extents: Shape) -> bool:
    """Whether each pixel lies under exactly one window, as where a transposed convolution doubles an image."""
    tiled = all(
        window == Sliding(window.size, window.size) and not n % window.size for window, n in zip(windows, extents)
    )
    return groups == 1 and tiled and windows[-1].size > 1


def _is_narrowing(x: View, y: View, windows: Windows, groups: int) -> bool:
    """Whether there are far fewer outputs than inputs or lanes, on images of about the same size."""
    few = groups == 1 and 2 * y.shape[1] <= min(x.shape[1], current_target().lanes(x.dtype))
    return few and all(w.stride == 1 for w in windows) and 2 * math.prod(x.shape[2:]) <= 3 * math.prod(y.shape[2:])


def _aligned_filter(builder: Builder, w: View, order: Order | None = None) -> View:
    """A copy. A small array is aligned to less than a vector, which would split every load of it."""
    twin = View.new(w.shape, w.dtype, order or _filter_order(len(w.shape)))
    if not w.is_constant:
        builder.copy(twin, w)
        return twin

    def make() -> np.ndarray:
        memory = np.empty(w.size * w.dtype.itemsize + 64, np.uint8)
        aligned = np.ndarray(w.shape, w.dtype, memory, -memory.ctypes.data % 64, twin.byte_strides)
        aligned[...] = w.of_constant()
        return aligned

    return View.constant(derived(("aligned", w.key, order), make))


def _padded(builder: Builder, x: View, ranges: Sequence[tuple[int, int]]) -> View:
    """An image that may be read, as zeros, from each range's start to its stop. Its origin stays where it was."""
    margins = [(0, 0), (0, 0)] + [
        (max(-start, 0), maximum(stop - size, 0)) for (start, stop), size in zip(ranges, x.shape[2:])
    ]
    if not any(before or after for before, after in margins):
        return x
    inner = View.new(tuple(size + sum(margin) for size, margin in zip(x.shape, margins)), x.dtype, x.order)
    for axis, (before, after) in enumerate(margins):
        for start, length in ((0, before), (before + x.shape[axis], after)):
            if length:
                builder.clear(inner.narrow(axis, start, length))
        inner = inner.narrow(axis, before, x.shape[axis])
    builder.copy(inner, x)
    return inner


def _under_windows(builder: Builder, x: View, windows: Windows, positions: Shape) -> View:
    """The image, padded, with its origin at the first tap of the first window."""
    x = _padded(
        builder, x, [(-w.before, (count - 1) * w.stride + w.reach - w.before) for w, count in zip(windows, positions)]
    )
    return x.restrided(x.shape, x.strides, -sum(w.before * stride for w, stride in zip(windows, x.strides[2:])))


@rule(CONVOLUTION, _supported)
def _convolution(
    builder: Builder, x: View, w: View, addend: View | None = None, *, windows: Windows, groups: int
) -> View:
    order = channels_last(len(x.shape))
    if is_depthwise(w.shape, groups):
        x, w = builder.dense(x, order), _aligned_filter(builder, w)
        y = builder.result(order, exactly=True)
        builder.emit(depthwise.convolve(windows, x, y, w))
        return y
    y = builder.result(order)
    addend = contiguous_addend(builder, addend, y, 1)
    if tiling := winograd.best_tiling(windows, groups, y, x.shape[1], w.is_constant):
        winograd.convolve(builder, tiling, x, w, tuple(window.before for window in windows), y, addend)
        return y
    outputs, inputs, extra = w.shape[0] // groups, w.shape[1], addend.strides if addend else (0,) * len(y.shape)
    repays_copy = inputs >= _MANY_CHANNELS and math.prod(w.shape[2:]) > 1
    if repays_copy and _is_narrowing(x, y, windows, groups) and x.strides[1] != 1:
        x = builder.dense(x, order)  # so that channels can go abreast
    x = _under_windows(builder, x, windows, y.shape[2:])
    rows, ks = [Axis(y.shape[0], a=x.strides[0], c=y.strides[0], addend=extra[0])], []
    for axis, window in enumerate(windows, 2):
        rows.append(Axis(y.shape[axis], a=x.strides[axis] * window.stride, c=y.strides[axis], addend=extra[axis]))
        ks.append(Axis(window.size, a=x.strides[axis] * window.dilation, b=w.strides[axis]))
    ks.append(Axis(inputs, a=x.strides[1], b=w.strides[1]))
    batch = Axis(groups, inputs * x.strides[1], outputs * w.strides[0], outputs * y.strides[1], outputs * extra[1])
    contract(builder, (x, w, y, addend), [batch], rows, ks, Axis(outputs, b=w.strides[0]))
    return y


@rule(FILTER_GRADIENT, _supported)
def _filter_gradient(builder: Builder, x: View, g: View, windows: Windows, groups: int) -> View:
    rank = len(x.shape)
    w = builder.result(_filter_order(rank), exactly=True)
    if is_depthwise(w.shape, groups):
        x, g = builder.dense(x, channels_last(rank)), builder.dense(g, channels_last(rank))
        launch, partials = depthwise.correlate(windows, x, g, w)
        builder.emit(launch)
        builder.compute(functools.partial(reduce_sum, axes=0, keepdims=True), [partials], w[None])
        return w
    if tiling := winograd.best_tiling(windows, groups, g, x.shape[1]):
        winograd.filter_gradient(builder, tiling, x, g, tuple(window.before for window in windows), w)
    elif _is_narrowing(x, g, windows, groups):
        # The gradient slides over the image instead, backwards, so that the many channels fill the vectors.
        mirrored = tuple(each._replace(before=each.reach - 1 - each.before) for each in windows)
        turned = View.new((w.shape[1], w.shape[0], *w.shape[2:]), w.dtype, _filter_order(rank))
        _correlate(builder, g, x, turned, mirrored, groups)
        flipped = turned[(..., *[slice(None, None, -1)] * len(windows))]
        builder.copy(w, flipped.restrided(w.shape, (flipped.strides[1], flipped.strides[0], *flipped.strides[2:])))
    else:
        _correlate(builder, x, g, w, windows, groups)
    return w


def _correlate(builder: Builder, x: View, g: View, w: View, windows: Windows, groups: int) -> None:
    x, outputs, inputs = _under_windows(builder, x, windows, g.shape[2:]), w.shape[0] // groups, w.shape[1]
    rows, ks = [], [Axis(g.shape[0], a=x.strides[0], b=g.strides[0])]
    for axis, window in enumerate(windows, 2):
        rows.append(Axis(window.size, a=x.strides[axis] * window.dilation, c=w.strides[axis]))
        ks.append(Axis(g.shape[axis], a=x.strides[axis] * window.stride, b=g.strides[axis]))
    rows.append(Axis(inputs, a=x.strides[1], c=w.strides[1]))
    batch = Axis(groups, inputs * x.strides[1], outputs * g.strides[1], outputs * w.strides[0])
    contract(builder, (x, g, w, None), [batch], rows, ks, Axis(outputs, b=g.strides[1]))


class _Phase(NamedTuple):
    """The input positions that lie a stride apart, from `start` on. The same taps reach all of them."""

    start: int
    length: int
    taps: range
    source: int  # the output position that the first tap connects with `start`
    retreat: int  # and how much earlier it is for each further tap


def _phases(window: Sliding, extent: int) -> list[_Phase]:
    phases, common = [], math.gcd(window.stride, window.dilation)
    period = window.stride // common  # taps this far apart reach the same positions
    for first in range(min(period, window.size)):
        ahead, start = divmod(first * window.dilation - window.before, window.stride)
        if start < extent:
            length, taps = -((start - extent) // window.stride), range(first, window.size, period)
            phases.append(_Phase(start, length, taps, -ahead, window.dilation // common))
    return phases


@rule(INPUT_GRADIENT, _supported)
def _input_gradient(
    builder: Builder, g: View, w: View, bias: View | None = None, *, windows: Windows, groups: int, extents: Shape
) -> View:
    """Only abutting windows take a bias."""
    order = channels_last(len(g.shape))
    if is_abutting(windows, groups, extents):
        _spread(builder, g, w, x := builder.result(order, exactly=True), bias)
        return x
    if is_depthwise(w.shape, groups):
        g, w = builder.dense(g, order), _aligned_filter(builder, w)
        x = builder.result(order, exactly=True)
        builder.emit(depthwise.convolve(windows, g, x, w, transposed=True))
        return x
    x = builder.result(order)
    if folding.suits(g, x, windows, groups):
        folding.fold(builder, g, _aligned_filter(builder, w, order), x, windows, groups)
    elif tiling := winograd.best_tiling(windows, groups, x, g.shape[1], w.is_constant):
        before = tuple(2 - window.before for window in windows)
        winograd.convolve(builder, tiling, g, w[:, :, ::-1, ::-1], before, x, None, transposed=True)
    else:
        _by_phases(builder, g, w, x, windows, groups)
    return x


def _spread(builder: Builder, g: View, w: View, x: View, bias: View | None) -> None:
    """Each pixel of `g` makes a block of `x`. The pixels in one line of that block count as one with more channels."""
    w, (outputs, channels, *taps) = _aligned_filter(builder, w, channels_last(len(w.shape))), w.shape
    if bias:
        repeated = View.new((taps[-1], channels), x.dtype)
        builder.copy(repeated, bias.restrided([channels], [bias.broadcast(x.shape).strides[1]]))
        bias = repeated
    *pixels, line = [Axis(g.shape[0], a=g.strides[0], c=x.strides[0])] + [
        Axis(g.shape[axis], a=g.strides[axis], c=x.strides[axis] * size) for axis, size in enumerate(taps, 2)
    ]
    phases = [Axis(size, b=w.strides[axis], c=x.strides[axis]) for axis, size in enumerate(taps[:-1], 2)]
    batch, rows = phases, [*pixels, line]
    if line.size >= _LONG_LINE and w.is_constant:  # then `x` is written in order, which allows an epilogue
        batch, rows = [pixels[0], *itertools.chain(*zip(pixels[1:], phases))], [line]
    k, n = Axis(outputs, a=g.strides[1], b=w.strides[0]), Axis(taps[-1] * channels, b=1)
    contract(builder, (g, w, x, bias), batch, rows, [k], n)


def _by_phases(builder: Builder, g: View, w: View, x: View, windows: Windows, groups: int) -> None:
    extents = x.shape[2:]
    phases = [_phases(window, extent) for window, extent in zip(windows, extents)]
    if any(sum(phase.length for phase in along) < extent for along, extent in zip(phases, extents)):
        builder.clear(x)
    if not all(phases):
        return
    reads = [
        (min(p.source - (len(p.taps) - 1) * p.retreat for p in along), max(p.source + p.length for p in along))
        for along in phases
    ]
    g, outputs, inputs = _padded(builder, g, reads), w.shape[0] // groups, w.shape[1]
    batch = Axis(groups, outputs * g.strides[1], outputs * w.strides[0], inputs * x.strides[1])
    for chosen in itertools.product(*phases):
        rows, ks, skips = [Axis(x.shape[0], a=g.strides[0], c=x.strides[0])], [], [0, 0, 0]
        for axis, (window, phase) in enumerate(zip(windows, chosen), 2):
            rows.append(Axis(phase.length, a=g.strides[axis], c=x.strides[axis] * window.stride))
            ks.append(Axis(len(phase.taps), a=-g.strides[axis] * phase.retreat, b=w.strides[axis] * phase.taps.step))
            starts = (phase.source, phase.taps.start, phase.start)
            skips = [skip + start * view.strides[axis] for skip, start, view in zip(skips, starts, (g, w, x))]
        ks.append(Axis(outputs, a=g.strides[1], b=w.strides[0]))
        a, b, c = (view.restrided(view.shape, view.strides, skip) for view, skip in zip((g, w, x), skips))
        contract(builder, (a, b, c, None), [batch], rows, ks, Axis(inputs, b=w.strides[1]))
