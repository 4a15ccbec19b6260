"""Depthwise convolution and its gradients, with vectors across the channels of channels-last images.

A run of pixels along the last axis is computed together, unrolled, so that each source and each weight is loaded once
for all the windows that hold it. A run at an edge has code of its own, without the taps in the padding. The other axes
go by tables, as in pooling.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.blocking import ceil
from yuloh.engine.cpu.kernels.finish import Finish
from yuloh.engine.cpu.kernels.lines import Line, Lines, lines_of_task, sources
from yuloh.engine.cpu.language import Expr, Kernel, Pointer, Variable
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.deferring import in_one_step
from yuloh.engine.dtypes import INT64, DType
from yuloh.engine.layout import View, dense_strides
from yuloh.engine.primitives.windows import Sliding
from yuloh.engine.varying import maximum, minimum

_RUN, _CHUNK, _LINES = 8, 64, 6  # the pixels, channels and lines that are taken together
_MOST_UNROLLED = 400  # multiply-adds
_PARTIAL_SUMS = 32  # at most, of the gradient of the weights


class _Pattern(NamedTuple):
    """Which source meets which tap in which pixel of a run, in the order of the sources."""

    pixels: int
    links: tuple[tuple[int, int, int], ...]

    @property
    def ahead(self) -> range:
        """About the sources that the next run will add."""
        end = self.links[-1][0] + 1 if self.links else 0
        return range(end, 2 * end - max((tap for _, tap, _ in self.links), default=0))


@functools.lru_cache(1024)
def _runs(window: Sliding, sources: int, pixels: int, transposed: bool) -> dict[_Pattern, np.ndarray]:
    """The runs of a line by their patterns: the first pixel, the first source, and the pixels that are done already.

    The last run overlaps the one before rather than being short, so that nearly all widths share one kernel.
    """
    taps = window.taps(pixels if transposed else sources)
    positions, tap = np.nonzero(taps >= 0)
    owner, source = (taps[positions, tap], positions) if transposed else (positions, taps[positions, tap])
    length = _RUN if pixels > 2 * _RUN else ceil(pixels, ceil(pixels, _RUN))  # a short line is cut evenly
    runs = collections.defaultdict(list)
    for start in range(0, pixels, length):
        first = min(start, pixels - length)
        own = (owner >= first) & (owner < first + length)
        origin = source[own].min(initial=sources)
        links = zip((source[own] - origin).tolist(), tap[own].tolist(), (owner[own] - first).tolist())
        runs[_Pattern(length, tuple(sorted(links)))].append((first, origin, start - first))
    return {pattern: np.ravel(rows) for pattern, rows in runs.items()}


def _listed_runs(*line: Any) -> np.ndarray:
    """Where the runs of each pattern start and where the last ones end, and then all the runs."""
    runs = list(_runs(*line).values())
    return np.concatenate([np.cumsum([len(runs) + 1, *map(len, runs)]), *runs], dtype=INT64)


class _Form(NamedTuple):
    dtype: DType
    outer_axes: int
    patterns: tuple[_Pattern, ...]
    channels: int  # as a constant, it spares a register for each source's address


@in_one_step
def _form(dtype: DType, outer_axes: int, channels: int, *line: Any) -> tuple[_Form, int]:
    """And how many multiply-adds it unrolls."""
    patterns = tuple(_runs(*line))
    return _Form(dtype, outer_axes, patterns, channels), sum(len(pattern.links) for pattern in patterns)


class _Visit(NamedTuple):
    k: Kernel
    line: Line
    source: Pointer
    places: list[Expr]  # the offset of each pixel in the target
    done: Expr
    channel: Expr
    channels: int
    mask: Expr | None

    def load(self, address: Pointer) -> Expr:
        return address.load(current_target().lanes(address.dtype), self.mask)

    def rows(self, pattern: _Pattern, weights: Pointer) -> Iterator[tuple[dict[int, Pointer], Callable[[int], Expr]]]:
        """For each line under the windows: where its taps' weights are, and what loads a source, once."""
        channels = self.channels
        for offset, label in sources(self.k, self.line.image, self.line.positions):
            row, taps = self.source + offset, weights + label + self.channel
            for index in pattern.ahead:  # the hardware does not foresee this order
                (row + index * channels).prefetch()
            source = functools.cache(lambda index, row=row: self.load(row + index * channels))
            yield {tap: taps + tap * channels for _, tap, _ in pattern.links}, source


def _visits(k: Kernel, form: _Form) -> Iterator[tuple[_Pattern, _Visit]]:
    """Each run, for each vector of channels. Going down the lines first finds most sources in the nearest cache."""
    lanes, channels, table = current_target().lanes(form.dtype), form.channels, k.pointer("runs", INT64)
    for index, pattern in enumerate(form.patterns):
        for run in k.loop(table[index], table[index + 1], 3):
            first, origin, done = (table[run + field] for field in range(3))
            for chunk in k.loop(0, channels, _CHUNK):
                for line in lines_of_task(k, form.outer_axes):
                    for channel in k.loop(chunk, (chunk + _CHUNK).at_most(channels), lanes):
                        start = (line.number * k.integer("width") + first) * channels + channel
                        places = [start + pixel * channels for pixel in range(pattern.pixels)]
                        mask = k.first(channels - channel, lanes) if channels % lanes else None
                        source = k.pointer("source", form.dtype) + origin * channels + channel
                        yield pattern, _Visit(k, line, source, places, done, channel, channels, mask)


@kernel
def _weighted(k: Kernel, form: _Form, finish: Finish | None = None) -> None:
    target, zero = k.pointer("target", form.dtype), k.constant(0, form.dtype, current_target().lanes(form.dtype))
    for pattern, visit in _visits(k, form):
        sums = [Variable(zero) for _ in visit.places]
        for taps, source in visit.rows(pattern, k.pointer("weights", form.dtype)):
            weights = {tap: visit.load(address) for tap, address in taps.items()}
            for index, tap, pixel in pattern.links:
                sums[pixel].value = source(index).fma(weights[tap], sums[pixel].value)
        for total, at in zip(sums, visit.places) if finish else ():
            total.value = finish.of(k, total.value, at, visit.channel, visit.mask)  # type: ignore[union-attr]
        for total, at in zip(sums, visit.places):
            (target + at).store(total.value, visit.mask)


@kernel
def _correlated(k: Kernel, form: _Form) -> None:
    """Adds the products of the sources with `target` into this task's own copy of `weights`."""
    lanes, target = current_target().lanes(form.dtype), k.pointer("target", form.dtype)
    weights = k.pointer("weights", form.dtype) + k.task * k.integer("filter_size")
    for offset, mask in k.vectors(0, k.integer("filter_size"), lanes):
        (weights + offset).store(k.constant(0, form.dtype, lanes), mask)
    for pattern, visit in _visits(k, form):
        factors = [(visit.done > pixel).select(0, visit.load(target + at)) for pixel, at in enumerate(visit.places)]
        for taps, source in visit.rows(pattern, weights):
            sums = {tap: visit.load(address) for tap, address in taps.items()}
            for index, tap, pixel in pattern.links:
                sums[tap] = source(index).fma(factors[pixel], sums[tap])
            for tap, address in taps.items():
                address.store(sums[tap], visit.mask)


def _planned(
    windows: Sequence[Sliding], source: View, target: View, transposed: bool, most_tasks: int
) -> tuple[_Form, Lines, dict[Hashable, View], dict[Hashable, int]]:
    channels, shapes = source.shape[1], [source.shape, target.shape]
    line = windows[-1], shapes[0][-1], shapes[1][-1], transposed
    form, unrolled = _form(source.dtype, len(windows) - 1, channels, *line) if line[0].size < 4 * _RUN else (None, 0)
    if form is None or unrolled > _MOST_UNROLLED:  # then it goes by a table too
        windows, shapes, line = [*windows, Sliding(1)], [(*shape, 1) for shape in shapes], (Sliding(1), 1, 1, False)
        form, _ = _form(source.dtype, len(windows) - 1, channels, *line)
    count, taps = Lines(shapes[1]).count, [window.size for window in windows]
    lines = Lines(shapes[1], minimum(most_tasks, 2 * maximum(count // (2 * _LINES), 2)))
    pointers, integers = lines.arguments(shapes[0], windows[:-1], transposed, dense_strides((*taps, channels)))
    pointers |= {"runs": View.made((), INT64, _listed_runs, *line), "source": source, "target": target}
    return form, lines, pointers, integers | {"filter_size": math.prod(taps) * channels}


def convolve(windows: Sequence[Sliding], source: View, target: View, weights: View, transposed: bool = False) -> Launch:
    """Images are dense and channels-last, and `weights` dense with its channels innermost."""
    form, lines, pointers, integers = _planned(windows, source, target, transposed, 128)
    label, code = f"depthwise {list(source.shape)} to {list(target.shape)}", functools.partial(_weighted, form)
    pointers["weights"] = weights
    return Launch(code, lines.tasks, pointers, integers, label, blocks=lines.blocks(target))


def correlate(windows: Sequence[Sliding], source: View, gradient: View, like: View) -> tuple[Launch, View]:
    """The launch, and each task's part of the gradient of weights that lie `like` these."""
    form, lines, pointers, integers = _planned(windows, source, gradient, False, _PARTIAL_SUMS)
    pointers["weights"] = View.new((lines.tasks, *like.shape), like.dtype, (0, *(1 + axis for axis in like.order)))
    label = f"depthwise gradient {list(source.shape)} to {list(gradient.shape)}"
    return Launch(_correlated(form), lines.tasks, pointers, integers, label), pointers["weights"]
