"""3x3 convolutions in fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2016).

Tiles of the image and the filter are taken to a domain in which convolving is multiplying, element by element. Each
element is then an independent matrix product over channels. Every change of domain, for the result and for both
gradients, multiplies a small square by one matrix from both sides, so one kernel does them all.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.blocking import ceil
from yuloh.engine.cpu.kernels.chaining import chained
from yuloh.engine.cpu.kernels.products import Axis, contract, launch_for
from yuloh.engine.cpu.language import Expr, Kernel, Pointer, unravel
from yuloh.engine.cpu.rules import Builder
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import MOST_THREADS, thread_count
from yuloh.engine.deferring import in_one_step
from yuloh.engine.dtypes import FLOAT32
from yuloh.engine.graph import Shape
from yuloh.engine.layout import Buffer, View
from yuloh.engine.primitives.windows import Sliding
from yuloh.engine.varying import maximum, minimum, pinned

Matrix = tuple[tuple[float, ...], ...]

# Where the polynomials are evaluated, by the side of an output tile. Near 1 and its reciprocals, rounding stays
# within a few times that of the direct sum.
_POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 0.5), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_MOST_CHANNELS = 4096
_LEAST_SHARE = 64  # tiles
_AHEAD = 2  # tiles
_BAND = 1 << 20  # elements in the planes at one time, for the filter's gradient


class _Matrices(NamedTuple):
    image: Matrix
    filter: Matrix
    result: Matrix  # from the result's domain to the products'; its transpose goes back


@functools.cache
def _matrices(side: int) -> _Matrices:
    """Toom-Cook multiplication of polynomials, transposed."""
    points = list(map(Fraction, _POINTS[side]))

    def evaluation(terms: int) -> np.ndarray:  # at each point, and at infinity
        return np.array([[p**n for n in range(terms)] for p in points] + [[0] * (terms - 1) + [1]], object)

    others = [[q for q in points if q != p] for p in points]
    scales = np.array([math.prod(p - q for q in rest) for p, rest in zip(points, others)] + [1], object)
    image = [[*np.poly(np.array(rest, object))[::-1], 0] for rest in others] + [np.poly(np.array(points, object))[::-1]]
    return _Matrices(*(_rows(matrix) for matrix in (image, evaluation(3) / scales[:, None], evaluation(side))))


def _rows(matrix: Any) -> Matrix:
    return tuple(tuple(map(float, row)) for row in matrix)


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


def _times(matrix: Matrix, column: Sequence[Expr]) -> list[Expr]:
    def combination(row: Sequence[float]) -> Expr:
        (factor, first), *rest = sorted(((c, x) for c, x in zip(row, column) if c), key=lambda term: term[0] != 1)
        return functools.reduce(lambda total, term: term[1].fma(term[0], total), rest, first * factor)

    return [combination(row) for row in matrix]


@kernel
def _sandwich(k: Kernel, matrix: Matrix, adds: bool) -> None:
    """`target = matrix @ source @ matrix.T` for each tile and channel. What lies outside an image is zero."""
    lanes, spare = current_target().lanes(FLOAT32), k.scratch(FLOAT32, _MOST_CHANNELS)

    def square(name: str, side: int, tile: Sequence[Expr], outside: Pointer) -> list[list[Pointer]]:
        start = k.pointer(name, FLOAT32) + k.seat * k.integer(name, "moves", 0) + k.task * k.integer(name, "moves", 1)
        inside = []
        for axis, index in enumerate(tile):
            start += index * k.integer(name, "tile", axis)
        for axis, index in enumerate(tile[1:]):
            first = index * k.integer("side") + k.integer(name, "first", axis)
            inside.append([(first + i >= 0) & (first + i < k.integer(name, "extent", axis)) for i in range(side)])

        def element(i: int, j: int) -> Pointer:
            address = (start + i * k.integer(name, "element", 0) + j * k.integer(name, "element", 1)).address()
            return (inside[0][i] & inside[1][j]).select(address, outside.address()).as_pointer(FLOAT32)

        return [[element(i, j) for j in range(side)] for i in range(side)]

    first, zeros = k.task * k.integer("lines_per_task"), k.pointer("zeros", FLOAT32)
    for line in k.loop(first, (first + k.integer("lines_per_task")).at_most(k.integer("lines"))):
        for x in k.loop(0, k.integer("across")):
            tile = [*unravel(line, [line, k.integer("down")]), x]
            sources, targets = square("source", len(matrix[0]), tile, zeros), square("target", len(matrix), tile, spare)
            addends = square("addend", len(matrix), tile, zeros) if adds else []
            squares = {"source": sources, "target": targets, "addend": addends}
            for channel in k.loop(0, k.integer("channels"), lanes):
                mask = k.first(k.integer("channels") - channel, lanes)
                for name, items in squares.items():  # the hardware does not foresee so many short runs
                    for item in itertools.chain(*items) if name == "source" or len(matrix) < len(matrix[0]) else ():
                        (item + channel + k.integer(name, "tile", 2) * _AHEAD).prefetch()
                half = [_times(matrix, [(item + channel).load(lanes, mask) for item in row]) for row in sources]
                for j, column in enumerate(zip(*half)):
                    for i, value in enumerate(_times(matrix, column)):
                        extra = (addends[i][j] + channel).load(lanes, mask) if adds else None
                        (targets[i][j] + channel).store(value if extra is None else value + extra, mask)


class _Squares(NamedTuple):
    """A view as a square of elements for each tile."""

    view: View
    tile: Shape  # the strides from image to image, and from tile to tile down and across
    element: Shape
    first: Shape = (0, 0)  # where the first square starts, and where the image ends
    extent: Shape = (1 << 60, 1 << 60)
    moves: Shape = (0, 0)  # with the thread's seat, and with the task


class Tiling(NamedTuple):
    """Results of [images, height, width] as squares of a side."""

    side: int
    images: int
    down: int
    across: int

    @property
    def tiles(self) -> int:
        return self.images * self.down * self.across

    @property
    def span(self) -> int:
        return self.side + 2

    def bands(self, channels: int) -> Iterator[tuple[Tiling, slice, int]]:
        """Parts whose planes stay in the cache: each with its images, and its first row."""
        count = maximum(1, minimum(-(-self.tiles * self.span**2 * channels // _BAND), self.tiles // 128))
        images = -(-self.images // count)
        down = -(-self.down // -(-count // self.images))
        for part, row in np.ndindex(pinned(-(-self.images // images)), pinned(-(-self.down // down))):
            first, top = part * images, row * down
            band = self._replace(images=minimum(images, self.images - first), down=minimum(down, self.down - top))
            yield band, slice(first, first + images), top * self.side

    def over(self, image: View, before: Shape = (0, 0)) -> _Squares:
        steps = image.strides[2:]
        origin = image.restrided(image.shape, image.strides, -sum(pad * step for pad, step in zip(before, steps)))
        tile = (image.strides[0], *(self.side * step for step in steps))
        return _Squares(origin, tile, steps, tuple(-pad for pad in before), image.shape[2:])

    @property
    def lines(self) -> int:
        return self.images * self.down

    def planes(self, channels: int, lines: int = 0) -> _Squares:
        """New memory for [seat, element, tile, channel], with a seat for each thread if it holds only a task's `lines`.

        The planes are padded so as not to collide in the cache.
        """
        line, seats = self.across * channels, minimum(ceil(self.lines, lines), MOST_THREADS) if lines else 1
        pitch = ceil((lines or self.lines) * line, 1024) * 1024 + 48
        view = View.new((seats, self.span**2, pitch), FLOAT32)
        moves = (view.strides[0], -lines * line) if lines else (0, 0)
        return _Squares(view, (self.down * line, line, channels), (self.span * pitch, pitch), moves=moves)

    def transform(
        self,
        matrix: Matrix,
        channels: int,
        source: _Squares,
        target: _Squares,
        addend: _Squares | None = None,
        each: int = 0,
    ) -> Launch:
        """Each task takes `each` lines of tiles."""
        lines = self.lines
        each = each or ceil(lines, maximum(1, minimum(lines, 32, self.tiles * channels // 256)))
        integers: dict[Hashable, int] = {"side": self.side, "down": self.down, "across": self.across}
        integers |= {"lines": lines, "lines_per_task": each, "channels": channels}
        pointers: dict[Hashable, View] = {"zeros": _zeros()}
        for name, squares in (("source", source), ("target", target), ("addend", addend or source)):
            pointers[name] = squares.view
            for field in ("tile", "element", "first", "extent", "moves"):
                integers |= {(name, field, axis): number for axis, number in enumerate(getattr(squares, field))}
        label = f"winograd {len(matrix[0])} to {len(matrix)} [{self.tiles}, {channels}]"
        return Launch(_sandwich(matrix, addend is not None), ceil(lines, each), pointers, integers, label)


@functools.cache
def _zeros() -> View:
    return View.constant(np.zeros(_MOST_CHANNELS, FLOAT32))


def best_tiling(
    windows: Sequence[Sliding], groups: int, result: View, inputs: int, constant: bool = False
) -> Tiling | None:
    """The tiling that should be quickest, unless the direct sum should be."""
    images, outputs, *space = result.shape
    plain = len(windows) == 2 and all(window[:3] == (3, 1, 1) for window in windows)
    if not (
        plain
        and groups == 1
        and result.dtype == FLOAT32
        and 16 <= min(inputs, outputs) <= max(inputs, outputs) <= _MOST_CHANNELS
    ):
        return None
    side = pinned(*_best_side(images, tuple(space), inputs, outputs, constant))
    return _tiling(side, images, space) if side else None


def _tiling(side: int, images: int, space: Sequence[int]) -> Tiling:
    return Tiling(side, images, *(-(-size // side) for size in space))


@in_one_step
def _best_side(images: int, space: Shape, inputs: int, outputs: int, constant: bool) -> tuple[int]:
    """Or 0 for the direct sum. Costs are multiply-adds of equal time."""

    def cost(side: int) -> float:
        tiling = _tiling(side, images, space)
        rows = max(-(-tiling.tiles // 2) * 2, 30 * constant)  # at least the weights' journey
        products = rows * inputs * outputs * 1.1
        return tiling.span**2 * (
            products + 20 * tiling.tiles * (inputs + outputs) + 30 * inputs * outputs * (not constant)
        )

    best = min(_POINTS, key=cost)
    return (best if cost(best) < 0.9 * 9 * inputs * (images * outputs * math.prod(space)) else 0,)


def _filter_squares(w: View) -> tuple[Tiling, _Squares]:
    """A taps-first filter as a square for each input channel, with the output channels as the channels."""
    return Tiling(0, w.shape[1], 1, 1), _Squares(w, (w.strides[1], 0, 0), w.strides[2:])


def _transformed_filter(builder: Builder, w: View, side: int) -> _Squares:
    """As [element, input channel, output channel]."""
    matrix, (outputs, inputs) = _matrices(side).filter, w.shape[:2]
    if w.is_constant:

        def make() -> np.ndarray:
            taps = w.of_constant().astype(np.float64).transpose(2, 3, 1, 0)
            return np.ascontiguousarray(np.einsum("ia,jb,abco->ijco", matrix, matrix, taps, optimize=True), FLOAT32)

        recipe = (w.key, side), make
        view = replace(View.new((1, len(matrix) ** 2, inputs * outputs), FLOAT32), buffer=Buffer(recipe=recipe))
        return _Squares(view, (), ())
    w = w if w.strides[0] == 1 else builder.dense(w, (2, 3, 1, 0))
    tiling, squares = _filter_squares(w)
    planes = tiling._replace(side=side).planes(outputs)
    builder.emit(tiling.transform(matrix, outputs, squares, planes))
    return planes


def _into_planes(builder: Builder, tiling: Tiling, matrix: Matrix, image: View, before: Shape) -> View:
    planes = tiling.planes(image.shape[1])
    builder.emit(tiling.transform(matrix, image.shape[1], tiling.over(image, before), planes))
    return planes.view


def _channels_last(builder: Builder, image: View) -> View:
    return image if image.strides[1] == 1 else builder.dense(image, (0, 2, 3, 1))


def convolve(
    builder: Builder,
    tiling: Tiling,
    x: View,
    w: View,
    before: Shape,
    y: View,
    addend: View | None,
    transposed: bool = False,
) -> None:
    """With `transposed`, `w` is applied from its output channels to its input channels."""
    matrices, inputs, outputs = _matrices(tiling.side), x.shape[1], y.shape[1]
    x, weights = _channels_last(builder, x), _transformed_filter(builder, w, tiling.side).view
    k, n = Axis(inputs, 1, 1 if transposed else outputs), Axis(outputs, b=inputs if transposed else 1)
    (share,) = _lines_per_share(tiling.lines, tiling.across, inputs, outputs)
    # With too few shares for the threads, the stages run in turn. The last keeps its tasks, so that sums round alike.
    own = share if share and ceil(tiling.lines, share) >= thread_count() else 0
    tiles, products = tiling.planes(inputs, own), tiling.planes(outputs, own)
    seats = Axis(tiles.view.shape[0], a=tiles.moves[0], c=products.moves[0])
    elements = Axis(tiling.span**2, tiles.view.strides[1], weights.strides[1], products.view.strides[1])
    rows = Axis((own or tiling.lines) * tiling.across, a=inputs, c=outputs)
    extra = tiling.over(addend) if addend else None
    stages = [
        tiling.transform(matrices.image, inputs, tiling.over(x, before), tiles, each=own),
        launch_for(builder, (tiles.view, weights, products.view, None), [seats, elements], [rows], [k], n),
        tiling.transform(_transposed(matrices.result), outputs, products, tiling.over(y), extra, share),
    ]
    for launch in [chained(stages, [0, stages[1].tasks // seats.size, 0])] if own else stages:
        builder.emit(launch)
    if y.is_dense((0, 2, 3, 1)) and (tiling.images == 1 or y.shape[2] % tiling.side == 0):
        height = stages[-1].integers["lines_per_task"] * tiling.side * y.shape[3]
        launch.blocks = Blocks(y, (y.size // outputs, outputs), (height, outputs))


@in_one_step
def _lines_per_share(lines: int, across: int, inputs: int, outputs: int) -> tuple[int]:
    """How many a task should take through all three stages, so that the planes never leave its core.

    Or 0, if the weights, which each such task would read in full, are the heavier traffic.
    """
    least = ceil(max(_LEAST_SHARE, inputs * outputs // (inputs + outputs)), across)
    if lines < 2 * least:
        return (0,)
    return (min(range(least, min(2 * least, ceil(lines, 2)) + 1), key=lambda each: ceil(lines, 2 * each) * each),)


def filter_gradient(builder: Builder, tiling: Tiling, x: View, g: View, before: Shape, w: View) -> None:
    matrices, (outputs, inputs) = _matrices(tiling.side), w.shape[:2]
    x, g, (channels, squares) = _channels_last(builder, x), _channels_last(builder, g), _filter_squares(w)
    sums = channels._replace(side=tiling.side).planes(outputs)
    for index, (band, images, top) in enumerate(tiling.bands(inputs + outputs)):
        tiles = _into_planes(builder, band, matrices.image, x[images], (before[0] - top, before[1]))
        errors = _into_planes(builder, band, matrices.result, g[images], (-top, 0))
        batch = Axis(band.span**2, tiles.strides[1], errors.strides[1], *[sums.view.strides[1]] * 2)
        rows, ks = Axis(inputs, a=1, c=outputs, addend=outputs), Axis(band.tiles, inputs, outputs)
        contract(
            builder, (tiles, errors, sums.view, sums.view if index else None), [batch], [rows], [ks], Axis(outputs, b=1)
        )
    builder.emit(channels.transform(_transposed(matrices.filter), outputs, sums, squares))
