"""Sharing the lines of a channels-last image among tasks, and finding the sources of their windows.

For each axis a table lists the positions that each output position reads, so padding, strides, dilation and
transposition never reach the code.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from yuloh.engine.cpu.language import Expr, Kernel, Pointer, unravel
from yuloh.engine.cpu.schedule import Blocks
from yuloh.engine.deferring import in_one_step
from yuloh.engine.dtypes import INT64
from yuloh.engine.graph import Shape
from yuloh.engine.layout import View, dense_strides
from yuloh.engine.primitives.windows import Window
from yuloh.engine.varying import maximum, minimum

_TASK_SIZE = 4096  # elements


class Line(NamedTuple):
    """A line of the target, in a kernel."""

    number: Expr
    image: Expr
    positions: list[Expr]  # along the outer axes of space


def lines_of_task(k: Kernel, outer_axes: int) -> Iterator[Line]:
    first, sizes = k.task * k.integer("lines_per_task"), [k.integer("size", axis) for axis in range(outer_axes + 1)]
    for number in k.loop(first, (first + k.integer("lines_per_task")).at_most(k.integer("lines"))):
        image, *positions = unravel(number, sizes)
        yield Line(number, image, positions)


def sources(k: Kernel, image: Expr, positions: Sequence[Expr]) -> Iterator[tuple[Expr, Expr]]:
    """The offset and the label of each source in a window along the first axes."""

    def walk(entries: Sequence[Pointer], offset: Expr, label: Expr) -> Iterator[tuple[Expr, Expr]]:
        if not entries:
            yield offset, label
            return
        for tap in k.loop(1, entries[0][0], 2):
            yield from walk(entries[1:], offset + entries[0][tap], label + entries[0][tap + 1])

    entries = [k.pointer(("table", a), INT64) + at * k.integer("entry_size", a) for a, at in enumerate(positions)]
    return walk(entries, image * k.integer("image_size"), k.constant(0))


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


@in_one_step
def _shape_of_table(*recipe: Any) -> Shape:
    return _table(*recipe).shape


class Lines:
    """The lines of a target of some shape, in at most so many tasks."""

    def __init__(self, target: Shape, most: int = 128) -> None:
        self.target, self.count = target, target[0] * math.prod(target[2:-1])
        self.per_task = -(-self.count // maximum(1, minimum(self.count, math.prod(target) // _TASK_SIZE, most)))
        self.tasks = -(-self.count // self.per_task)

    def arguments(
        self, source: Shape, windows: Sequence[Window], transposed: bool, tap_units: Sequence[int] | None = None
    ) -> tuple[dict[Hashable, View], dict[Hashable, int]]:
        """For windows along the first axes. A label is the source's flat position, or with `tap_units` its tap's.

        If `transposed`, the windows slide over the target, and each of its pixels visits those that contain it.
        """
        images, channels, *space = self.target
        pointers: dict[Hashable, View] = {}
        integers: dict[Hashable, int] = {"lines": self.count, "lines_per_task": self.per_task, "width": space[-1]}
        integers |= {"channels": channels, "image_size": math.prod(source[1:])}
        integers |= {("size", axis): size for axis, size in enumerate((images, *space))}
        for axis, (window, unit) in enumerate(zip(windows, dense_strides(source[2:]))):
            extent = (self.target if transposed else source)[2 + axis]
            units = (tap_units[axis], 0) if tap_units else (0, unit)
            shape = _shape_of_table(*(recipe := (window, extent, transposed, unit * channels, *units)))
            pointers["table", axis], integers["entry_size", axis] = View.made(shape, INT64, _table, *recipe), shape[1]
        return pointers, integers

    def blocks(self, target: View) -> Blocks:
        channels, width = self.target[1], self.target[-1]
        return Blocks(target, (self.count * width, channels), (self.per_task * width, channels))
