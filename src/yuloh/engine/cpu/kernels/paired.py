"""Products with constant weights, faster than the multipliers alone allow, on cores whose adders are separate units.

Winograd (1968) trades a multiplication for two additions:

    x0 * y0 + x1 * y1 = (x0 + y1) * (x1 + y0) - x0 * x1 - y0 * y1

Summed over k, the last two terms belong to a row of `a` and to a column of `b`, so they cost next to nothing. One such
pair and one plain product keep two multipliers and two adders busy with three products a cycle, rather than two.

The sums `x + y` are accurate only if x and y are of a size (Brent, 1970). So the weights are scaled to a mean
magnitude of 1 along both axes, and each row of `a` is scaled to match. Rounding is then about 1.5 times that of the
plain sum. It is relative to the whole row, though, so sparse weights, which pick single inputs out of it, are refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.engine.cpu.jit import kernel, routine
from yuloh.engine.cpu.kernels.contraction import DEPTH, Sums, Task
from yuloh.engine.cpu.kernels.finish import Finish
from yuloh.engine.cpu.language import Expr, Function, Kernel, Number, Pointer, Variable
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import FLOAT32, INT64

ROWS = 224  # of a task
PANEL_DEPTH = 192  # where k takes several blocks; such a panel stays in the first cache
HEIGHTS = {2: (8, 7), 3: (6,)}  # of a tile, by its vectors
# A block of k is cut in three: the first and second of each pair, and the plain products.
_THIRD = 96
_OWN_PRODUCTS, _MAGNITUDE, _LINE = 3 * _THIRD, 3 * _THIRD + 1, 3 * _THIRD + 16  # the rest of a balanced row
_STAGED = 8  # rows; enough that their stores have finished before they are loaded at other alignments
_HEADER = 2  # the rows of a panel before its weights: each column's own products, and its magnitude
_TINY, _HUGE = float(np.finfo(FLOAT32).tiny), 1e30


def _third(depth: Any) -> Any:
    return (depth + 2) // 3


def _relative(weights: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    return weights / np.where(magnitudes == 0, 1, magnitudes)


def pays(depth: int, width: int) -> bool:
    """Balancing a row of `a`, and starting a tile, must each be spread over enough work."""
    return current_target().adds_apart and depth * width >= 48 * (depth + width)


def suits(weights: np.ndarray) -> bool:
    """Whether [batch, k, n] weights look trained: dense in most columns, and not whole numbers, which sum exactly."""
    sample = np.abs(weights[:, :: max(weights.shape[1] // 96, 1)])
    if not max(weights.max(), -weights.min()) < _HUGE or (sample == np.rint(sample)).all():
        return False
    sample = _relative(sample, sample.mean(1, keepdims=True))
    sample = _relative(sample, sample.mean(2, keepdims=True))
    substantial = (16 * sample > sample.mean(1, keepdims=True)).mean(1)
    return bool((substantial > 0.6).mean() > 0.85)


def balanced_panels(weights: np.ndarray, depth: int, width: int) -> np.ndarray:
    """[batch, k, n] weights as [batch, block of k, ...]: the factors for `a`, and then each panel."""
    (batches, total, columns), third = weights.shape, _third(depth)
    count, height = -(-columns // width), _HEADER + 3 * third
    shape = (batches, -(-total // depth), _LINE + count * height * width)
    packed = ALLOCATOR.allocate(int(np.prod(shape)) * FLOAT32.itemsize).view(FLOAT32).reshape(shape)
    # Signs alternate so that the products of pairs cancel as they are summed, also when all inputs are positive.
    signs = np.where(np.arange(3 * third) < third, (-1) ** np.arange(3 * third), 1).astype(FLOAT32)[:, None]
    for index, start in enumerate(range(0, total, depth)):
        given, block = weights[:, start : start + depth], np.zeros((batches, 3 * third, count * width), FLOAT32)
        block[:, : given.shape[1], :columns] = given
        across = np.abs(block).sum(1, keepdims=True) / given.shape[1]
        block = _relative(block, across)
        down = np.abs(block).sum(2, keepdims=True) / np.maximum(np.count_nonzero(across, 2, keepdims=True), 1) * signs
        parts = _relative(block, down.astype(FLOAT32)).reshape(batches, 3, third, count, width)
        panels = packed[:, index, _LINE:].reshape(batches, count, height, width)
        panels[:, :, 0] = -np.einsum("btpc,btpc->bpc", parts[:, 0], parts[:, 1])
        panels[:, :, 1] = across.reshape(batches, count, width) * given.shape[1]
        panels[:, :, _HEADER:].reshape(batches, count, third, 3, width)[...] = parts.transpose(0, 3, 2, 1, 4)
        packed[:, index, :_LINE] = 0
        packed[:, index, : 3 * third] = down[..., 0] / given.shape[1]  # so that a sum of magnitudes cannot overflow
    return packed


@routine(8)
def balance(f: Function) -> None:
    """Copy rows of `a`, times the weights' factors and scaled to a mean magnitude of 1, into thirds."""
    lines, a, factors = (argument.as_pointer(FLOAT32) for argument in f.arguments[:3])
    rows, steps = (argument.as_pointer(INT64) for argument in f.arguments[3:5])
    (count, depth, third), lanes = f.arguments[5:], current_target().lanes(FLOAT32)
    staged, zero = f.scratch(FLOAT32, _STAGED * _LINE), f.constant(0, FLOAT32, lanes)
    for top in f.loop(0, count, _STAGED):
        bottom = (top + _STAGED).at_most(count)
        for row in f.loop(top, bottom):
            source, stage, total = a + rows[row], staged + (row - top) * _LINE, Variable(zero)
            for step, mask in f.vectors(0, depth, lanes):
                value = (source + steps[step]).load(lanes, mask) * (factors + step).load(lanes)
                (stage + step).store(value)
                total.value += value.intrinsic("fabs")
            for step in f.loop((depth + lanes - 1) & -lanes, 3 * third, lanes):
                (stage + step).store(zero)
            lines[row * _LINE + _MAGNITUDE] = total.value.fold(Expr.__add__)
        for row in f.loop(top, bottom):
            line, stage, own = lines + row * _LINE, staged + (row - top) * _LINE, Variable(zero)
            magnitude = line[_MAGNITUDE].at_least(_TINY * DEPTH)
            scale = depth.to(FLOAT32) / magnitude
            for step, mask in f.vectors(0, third, lanes):
                values = [(stage + third * part + step).load(lanes, mask) * scale for part in range(3)]
                for part, value in enumerate(values):
                    (line + part * _THIRD + step).store(value)
                own.value = values[0].fma(values[1], own.value)
            line[_OWN_PRODUCTS] = own.value.fold(Expr.__add__)
            line[_MAGNITUDE] = (line[_MAGNITUDE] == 0).select(0, magnitude / depth.to(FLOAT32))


def _tile_sums(k: Kernel, lines: list[Pointer], panel: Pointer, vectors: int, fetch: Callable[[], None]) -> Sums:
    lanes = current_target().lanes(FLOAT32)

    def across(row: Number) -> list[Expr]:
        return [(panel + (row * vectors + v) * lanes).load(lanes) for v in range(vectors)]

    sums = [[Variable(own - line[_OWN_PRODUCTS]) for own in across(0)] for line in lines]
    for step in k.loop(0, _third(k.integer("depth"))):
        fetch()
        weights = [across(step * 3 + _HEADER + part) for part in range(3)]
        for line, line_sums in zip(lines, sums):
            x0, x1, x2 = ((line + part * _THIRD)[step].splat(lanes) for part in range(3))
            for total, y0, y1, y2 in zip(line_sums, *weights):
                total.value = (x0 + y1).fma_onto(x1 + y0, x2.fma_onto(y2, total.value))
    for line, line_sums in zip(lines, sums):
        for total, magnitude in zip(line_sums, across(1)):
            total.value = total.value * line[_MAGNITUDE] * magnitude
    return sums


@kernel
def contraction(k: Kernel, height: int, vectors: int, fetches: int, finish: Finish | None = None) -> None:
    task, lines = Task(k, FLOAT32, finish), k.scratch(FLOAT32, (ROWS + height) * _LINE)
    third, width, block_size = _third(k.integer("depth")), vectors * task.lanes, k.integer("block_size")
    panel_height, fetched = 3 * third + _HEADER, k.variable(0)
    pace = k.constant(3 * width * FLOAT32.itemsize) // ((task.rows + height - 1) // height * fetches) + 1

    def fetch() -> None:
        """A little of the next panel with each step, so that all of it has come when this one is done."""
        for _ in range(fetches):
            fetched.value.as_pointer(FLOAT32).prefetch()
            fetched.value += pace

    for start, depth in task.blocks_of_k():
        factors = task.b + start // k.integer("depth") * block_size
        panels, steps = factors + _LINE, task.offsets("k", "a", start, depth, DEPTH)
        k.call(k.integer("balance"), lines, task.a, factors, task.a_rows, steps, task.rows, depth, third)
        for column in k.loop(task.left, task.right, width):
            beside, below = (column + width) * panel_height, task.left * panel_height + block_size
            fetched.value = (panels + (column + width < task.right).select(beside, below)).address()
            for row in k.loop(0, task.rows, height):
                tile = task.tile(row, height)
                task.fetch_for_finish(tile, column, width)
                sums = _tile_sums(k, [lines + i * _LINE for i in tile], panels + column * panel_height, vectors, fetch)
                task.store(sums, tile, column, width, start)
