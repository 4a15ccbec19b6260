"""One loop nest for any formula of elementwise operations and reductions over a common shape.

It comes in two forms. Where the innermost axis in memory is reduced, or nothing is, the nest goes row by row, and
may pass over a row again to use its reductions, as softmax does. Otherwise vectors lie across the kept axis and
run down the columns, as for the statistics of a channels-last batch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.arithmetic import LONG, OPERATIONS, apply
from yuloh.engine.cpu.language import Expr, Kernel, Pointer, Variable, unravel
from yuloh.engine.cpu.schedule import Blocks, Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import FLOAT32, HALVES, DType, as_bits
from yuloh.engine.fusion import Domain, Step
from yuloh.engine.layout import View, merge_axes
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.varying import maximum, minimum

_TASK_SIZE = 8192  # elements; fewer are not worth another core's attention
_UNCACHED = 1 << 19  # elements
_SUM_BLOCK = 2048  # elements added in sequence before their sum joins the total, which bounds the rounding error
_COLUMN_BLOCK = 8  # the same for rows, few enough that the prefetcher follows them all
_AHEAD = 2 * _COLUMN_BLOCK  # the rows by which fetching leads

_STILL, _UNIT, _STRIDED, _BACKWARD = range(4)  # how an operand moves along an axis


class Formula(NamedTuple):
    """What a kernel is compiled for. Sizes and strides are its arguments."""

    steps: tuple[Step, ...]
    stores: tuple[tuple[int, int], ...]  # a step, and the operand that receives it
    operands: tuple[tuple[DType, tuple[int, ...]], ...]  # each one's type, and its movement along each axis
    kept: int  # the outer axes, which are not reduced
    columns: bool  # the last axis is kept too
    short: int = 0  # the lanes of one short vector that holds all of the last axis, if any


@dataclass
class _Scope:
    """The loops entered so far, and the steps computed inside them."""

    indices: dict[int, Expr] = field(default_factory=dict)
    values: dict[int, Expr] = field(default_factory=dict)
    mask: Expr | None = None
    lanes: int = 1

    @property
    def backward_mask(self) -> Expr | None:
        return None if self.mask is None else self.mask.reversed()


class _Nest:
    def __init__(self, k: Kernel, formula: Formula) -> None:
        self.k, self.formula, self.steps = k, formula, formula.steps
        self.rank, self.lanes = len(formula.operands[0][1]), formula.short or current_target().lanes(FLOAT32)
        widest = max(4 if step.dtype in HALVES else step.dtype.itemsize for step in self.steps)
        if self.rank == 1 and widest < 4:  # such as logic on masks
            self.lanes = current_target().vector_bytes // widest
        self.last = self.rank - 1
        self.reductions = [index for index, step in enumerate(self.steps) if isinstance(step.operation, Reduction)]
        # Each task takes one tile of the nest.
        self.tile = unravel(k.task, [k.integer("tiles", axis) for axis in range(self.rank)])
        self.starts = [index * k.integer("tile", axis) for axis, index in enumerate(self.tile)]
        self.stops = [(s + k.integer("tile", a)).at_most(k.integer("size", a)) for a, s in enumerate(self.starts)]
        self.varies: list[set[int]] = []  # for each step, the axes along which it changes
        self.stage: list[int] = []  # and how many passes over a row must precede it
        for step in self.steps:
            if step.operation == "load":
                self.varies.append({axis for axis, moves in enumerate(formula.operands[step.inputs[0]][1]) if moves})
                self.stage.append(0)
                continue
            varies = set().union(*(self.varies[index] for index in step.inputs))
            self.varies.append(set(range(formula.kept)) if isinstance(step.operation, Reduction) else varies)
            self.stage.append(max(self.stage[index] + (index in self.reductions) for index in step.inputs))
        self.kept: dict[int, int] = {}  # steps that an earlier pass over the row has left in an operand
        # A long chain of dependent operations leaves the core idle, unless several vectors go through it abreast.
        chains = sum(step.operation in LONG for step in self.steps)
        self.abreast = max(current_target().registers // 8 // max(chains, 1), 1) if chains or self.reductions else 1

    def vectors(self, start: Expr, stop: Expr) -> Iterable[tuple[Expr, Expr | None]]:
        if self.formula.short:
            return [(self.k.constant(0), self.k.first(self.k.integer("size", self.last), self.lanes))]
        return self.k.vectors(start, stop, self.lanes)

    def address(self, operand: int, scope: _Scope, partial: bool = False) -> tuple[Pointer, Expr | None]:
        """Where an operand is, and its stride between lanes unless that is 1. A partial result goes by tile."""
        dtype, moves = self.formula.operands[operand]
        pointer = self.k.pointer(operand, dtype)
        for axis, move in enumerate(moves):
            if move:
                reduced = self.formula.kept <= axis < self.rank - self.formula.columns
                index = self.tile[axis] if partial and reduced else scope.indices[axis]
                pointer += index if move == _UNIT else index * self.k.integer("stride", operand, axis)
        return pointer, self.k.integer("stride", operand, self.last) if moves[-1] == _STRIDED else None

    def load(self, operand: int, scope: _Scope) -> Expr:
        (pointer, stride), move = self.address(operand, scope), self.formula.operands[operand][1][-1]
        if move == _BACKWARD:
            return (pointer + (1 - scope.lanes)).load(scope.lanes, scope.backward_mask).reversed()
        return pointer.load(scope.lanes, scope.mask, stride) if move else pointer.load()

    def value(self, index: int, scope: _Scope) -> Expr:
        if index not in scope.values:
            operation, dtype, inputs = self.steps[index]
            if operation == "load" or index in self.kept:
                scope.values[index] = self.load(self.kept.get(index, inputs[0]), scope)
            else:
                scope.values[index] = apply(str(operation), dtype, [self.value(item, scope) for item in inputs])
        return scope.values[index]

    def enter(self, scope: _Scope, goals: Sequence[int], indices: dict[int, Expr], mask: Expr | None = None) -> _Scope:
        """A scope inside more loops, with all of the goals' work that no further loop affects done at once."""
        inner = _Scope(scope.indices | indices, dict(scope.values), scope.mask if mask is None else mask, self.lanes)
        pending, seen = list(goals), set()
        while pending:
            if (index := pending.pop()) in seen or index in inner.values:
                continue
            seen.add(index)
            if self.varies[index] <= inner.indices.keys() and self.is_ready(index, inner):
                self.value(index, inner)
            elif self.steps[index].operation != "load":
                pending += self.steps[index].inputs
        return inner

    def is_ready(self, index: int, scope: _Scope) -> bool:
        done = all(other in scope.values for other in self.reductions if self.stage[other] < self.stage[index])
        return done and index not in self.reductions

    def loops(self, scope: _Scope, goals: Sequence[int], axes: Sequence[int]) -> Iterator[_Scope]:
        if not axes:
            yield scope
            return
        for index in self.k.loop(self.starts[axes[0]], self.stops[axes[0]]):
            yield from self.loops(self.enter(scope, goals, {axes[0]: index}), goals, axes[1:])

    def store(self, step: int, operand: int, scope: _Scope) -> None:
        (pointer, stride), value = self.address(operand, scope), self.value(step, scope).splat(scope.lanes)
        if self.formula.operands[operand][1][-1] == _BACKWARD:
            (pointer + (1 - scope.lanes)).store(value.reversed(), scope.backward_mask)
        else:
            pointer.store(value, scope.mask, stride)

    def reduction(self, index: int) -> Reduction:
        operation = self.steps[index].operation
        assert isinstance(operation, Reduction)
        return operation

    def identity(self, index: int, abreast: int = 1) -> Expr:
        dtype = self.steps[index].dtype
        return self.k.constant(self.reduction(index).identity(dtype), dtype, self.lanes * abreast)

    def combine(self, index: int, a: Expr, b: Expr) -> Expr:
        return OPERATIONS[self.reduction(index).combine.name](a, b)

    def accumulators(self, reductions: Sequence[int], abreast: int = 1) -> dict[int, Variable]:
        return {index: Variable(self.identity(index, abreast)) for index in reductions}

    def work(self, scope: _Scope, sums: dict[int, Variable], stores: Sequence[tuple[int, int]]) -> None:
        """One vector's worth. Every load precedes every store, so that a result may overwrite an operand."""
        for index, total in sums.items():
            term = self.value(self.steps[index].inputs[0], scope)
            if scope.mask is not None and not self.formula.columns:
                term = scope.mask.select(term, self.identity(index))
            total.value = self.combine(index, total.value, term)
        for step, _ in stores:
            self.value(step, scope)
        for step, operand in stores:
            self.store(step, operand, scope)

    def by_rows(self) -> None:
        formula, everything = self.formula, [step for step, _ in self.formula.stores] + self.reductions
        per_element = [
            (s, operand)
            for s, operand in formula.stores
            if s not in self.reductions and formula.operands[operand][1][-1]
        ]
        for row in self.loops(self.enter(_Scope(), everything, {}), everything, range(formula.kept)):
            for stage in range(max(self.stage) + 1):
                reductions = [index for index in self.reductions if self.stage[index] == stage]
                stores = [(step, operand) for step, operand in per_element if self.stage[step] == stage]
                keeping = {} if formula.short else self.worth_keeping(stage, per_element)
                if reductions or stores:
                    self.one_pass(row, reductions, [*stores, *keeping.items()])
                    self.kept |= keeping
            for step, operand in formula.stores:
                if (step, operand) not in per_element:
                    self.address(operand, row, partial=True)[0].store(self.value(step, row))

    def worth_keeping(self, stage: int, results: Sequence[tuple[int, int]]) -> dict[int, int]:
        """Long steps of this pass, such as softmax's exponential, each with a result of the last pass to wait in."""
        keeping: dict[int, int] = {}
        spare = [operand for step, operand in results if stage < self.stage[step] == max(self.stage)]
        for index, step in enumerate(self.steps):
            if step.operation in LONG and self.stage[index] == stage and self.last in self.varies[index]:
                taken = (*self.kept.values(), *keeping.values())
                fitting = [o for o in spare if self.formula.operands[o][0] == step.dtype and o not in taken]
                if fitting and any(self.uses(result, index) for result, _ in results if self.stage[result] > stage):
                    keeping[index] = fitting[0]
        return keeping

    def uses(self, step: int, other: int) -> bool:
        """Whether computing a step takes another, short of what a reduction has summed up."""
        needed = {step}
        for index in range(step, other, -1):
            if index in needed and index not in self.reductions and self.steps[index].operation != "load":
                needed.update(self.steps[index].inputs)
        return other in needed

    def one_pass(self, row: _Scope, reductions: Sequence[int], stores: Sequence[tuple[int, int]]) -> None:
        goals, totals = [*reductions, *(step for step, _ in stores)], self.accumulators(reductions)
        start, stop = self.starts[-1], self.stops[-1]
        for line in self.loops(self.enter(row, goals, {}), goals, range(self.formula.kept, self.last)):
            if self.formula.short:
                for at, mask in self.vectors(start, stop):
                    self.work(self.enter(line, (), {self.last: at}, mask), totals, stores)
                continue
            for begin in self.k.loop(start, stop, _SUM_BLOCK) if reductions else [start]:
                end = (begin + _SUM_BLOCK).at_most(stop) if reductions else stop
                for index, total in self.stretch(line, begin, end, reductions, stores).items():
                    totals[index].value = self.combine(index, totals[index].value, total.value)
        for index, total in totals.items():
            row.values[index] = total.value.fold(functools.partial(self.combine, index))

    def stretch(
        self, line: _Scope, begin: Expr, end: Expr, reductions: Sequence[int], stores: Sequence[tuple[int, int]]
    ) -> dict[int, Variable]:
        """Whole groups of vectors, and then single ones. Gives a vector of sums for each reduction."""
        k, width, sums = self.k, self.lanes * self.abreast, self.accumulators(reductions)
        rest = end - ((end - begin) & (width - 1)) if self.abreast > 1 else begin
        if self.abreast > 1:
            with k.when(begin < rest):
                wide = self.accumulators(reductions, self.abreast)
                for at in k.loop(begin, rest, width):
                    self.work(replace(self.enter(line, (), {self.last: at}), lanes=width), wide, stores)
                for index, total in wide.items():
                    sums[index].value = total.value.fold(functools.partial(self.combine, index), self.lanes)
        for at, mask in k.vectors(rest, end, self.lanes):
            self.work(self.enter(line, (), {self.last: at}, mask), sums, stores)
        return sums

    def by_columns(self) -> None:
        k, formula, down = self.k, self.formula, self.last - 1
        results = {step: operand for step, operand in formula.stores if step in self.reductions}
        stores = [(step, operand) for step, operand in formula.stores if step not in results]
        goals = [step for step, _ in formula.stores]
        whole = [index for index, (_, moves) in enumerate(formula.operands) if moves[down] and moves[-1] == _UNIT]
        streams = [operand for operand in whole if operand not in results.values()]

        def across(scope: _Scope, goals: Sequence[int]) -> Iterator[_Scope]:
            for index, mask in self.vectors(self.starts[-1], self.stops[-1]):
                yield self.enter(scope, goals, {self.last: index}, mask)

        for plane in self.loops(self.enter(_Scope(), goals, {}), goals, range(formula.kept)):
            for column in across(plane, ()):
                for index, operand in results.items():
                    pointer, stride = self.address(operand, column, partial=True)
                    pointer.store(self.identity(index), column.mask, stride)
            for line in self.loops(plane, goals, range(formula.kept, down)):
                for top in k.loop(self.starts[down], self.stops[down], _COLUMN_BLOCK):
                    for column in across(line, goals):
                        sums = self.accumulators(list(results))
                        for row in k.loop(top, (top + _COLUMN_BLOCK).at_most(self.stops[down])):
                            for operand in streams if len(streams) > 1 else ():  # the hardware follows one
                                self.address(operand, _Scope(column.indices | {down: row + _AHEAD}))[0].prefetch()
                            self.work(self.enter(column, (), {down: row}), sums, stores)
                        for index, operand in results.items():
                            pointer, stride = self.address(operand, column, partial=True)
                            total = self.combine(
                                index, pointer.load(self.lanes, column.mask, stride), sums[index].value
                            )
                            pointer.store(total, column.mask, stride)


@kernel
def _fused(k: Kernel, formula: Formula) -> None:
    nest = _Nest(k, formula)
    nest.by_columns() if formula.columns else nest.by_rows()


def _unconverted(formula: Formula) -> Formula:
    """A mere copy moves bits, so half precision need not pass through float32, and types of one size share a kernel."""
    converts = len({dtype for dtype, _ in formula.operands}) > 1
    if converts or any(step.operation not in ("load", "copy") for step in formula.steps):
        return formula
    return formula._replace(
        steps=tuple(step._replace(dtype=as_bits(step.dtype)) for step in formula.steps),
        operands=tuple((as_bits(dtype), moves) for dtype, moves in formula.operands),
    )


def _tiles(sizes: Sequence[int], budget: int, whole: int) -> list[int]:
    """Tile sizes that cover about `budget` elements, from the innermost axis out. The last `whole` are not cut."""
    tiles: list[int] = []
    for size in reversed(sizes):
        count = 1 if len(tiles) < whole else -(-size // maximum(budget, 1))
        tile = -(-size // count)
        tiles.insert(0, tile if tiles else minimum(-(-tile // 16) * 16, size))
        budget //= tiles[0]
    return tiles


def _with_long_rows(nest: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Full vectors of scattered elements beat vectors with two or three, as of an image's colours."""
    longer = [axis for axis in nest[:-1] if axis[0] >= 16]
    if not longer or nest[-1][0] > 3:
        return nest
    nest.remove(best := min(reversed(longer), key=lambda axis: sum(abs(stride) > 1 for stride in axis[1:])))
    return [*nest, best]


def _reads_in_step(blocks: Blocks, nest: Sequence[tuple[int, ...]], views: Sequence[View]) -> bool:
    """Whether each tile of the nest reads nothing of the matrix but its own block."""
    return tuple(axis[0] for axis in nest) == blocks.shape and all(
        (view.offset, nest[0][operand], nest[1][operand]) == (blocks.result.offset, blocks.shape[1], 1)
        for operand, view in enumerate(views, 1)
        if view.buffer is blocks.result.buffer
    )


def plan(
    domain: Domain,
    steps: Sequence[Step],
    stores: Sequence[tuple[int, int]],
    views: Sequence[View],
    blocks: Blocks | None,
) -> tuple[Launch, list[tuple[Reduction, View, View]]]:
    """The launch, and for each reduction that tasks share: the partial results along a new first axis, and its view.

    If it can, the launch is cut into the same tasks as `blocks`, and then says so.
    """
    views, columns = list(views), domain.columns
    spread = [view.broadcast(domain.shape) for view in views]

    def axes(reduced: bool) -> list[tuple[int, ...]]:
        chosen = [axis for axis in domain.order if (axis in domain.reduced) == reduced]
        return merge_axes((domain.shape[axis], *(view.strides[axis] for view in spread)) for axis in chosen)

    kept, folded = axes(False), axes(True)
    total = math.prod(domain.shape)
    least = _TASK_SIZE // min(1 + sum(step.operation in LONG for step in steps), 4)
    if columns:
        nest, outer = [*kept[:-1], *folded, kept[-1]], len(kept) - 1
        (width,) = _tiles([kept[-1][0]], 1024, 0)
        rows = minimum(maximum(total // 32, 2 * _TASK_SIZE) // width + 32, 4096)
        tiles = [*_tiles([axis[0] for axis in nest[:-1]], rows, 0), width]
    else:
        nest = ([*kept, *folded] if folded or blocks else _with_long_rows(kept)) or [(1, *[1] * len(views))]
        outer = len(kept) if folded else len(nest) - 1
        tiles = _tiles([axis[0] for axis in nest], maximum(total // 128, least), len(folded) * domain.whole_rows)
    # The rows of the product, which had merged, unless they would leave the vectors nearly empty.
    if blocks and not folded and len(nest) == 1 and blocks.shape[1] >= 8:
        nest, outer = (
            [(blocks.shape[0], *(stride * blocks.shape[1] for stride in nest[0][1:])), (blocks.shape[1], *nest[0][1:])],
            1,
        )
        tiles = _tiles(blocks.shape, maximum(total // 128, least), 0)
    sums_rows = bool(folded) and not columns
    # A block holds whole rows of the product, but not all of a reduction that runs on through several of them.
    fits = not sums_rows or (len(folded) == 1 and domain.whole_rows)
    blocks = blocks if blocks and fits and _reads_in_step(blocks, nest, views) else None
    # Narrow strips of other large operands would defeat the prefetcher.
    is_strip = blocks and blocks.block[1] < blocks.shape[1]
    if blocks and is_strip and (sums_rows or (total > _UNCACHED and sum(view.size == total for view in views) > 1)):
        # The width of a block follows the number of threads, which must not change how sums of columns round.
        tiles, blocks = [blocks.block[0] if columns else tiles[0], tiles[1]], None
    elif blocks:
        tiles = list(blocks.block)
    counts = [-(-axis[0] // tile) for axis, tile in zip(nest, tiles)]
    strides = [[axis[1 + operand] for axis in nest] for operand in range(len(views))]
    stored = {operand for _, operand in stores}
    if total == 1:
        strides = [[int(operand in stored)] * len(nest) for operand in range(len(views))]

    unfinished, cut = [], range(outer, outer + len(folded))
    if (parts := math.prod(counts[axis] for axis in cut)) > 1:
        for step, operand in stores:
            if isinstance(reduction := steps[step].operation, Reduction):
                final = views[operand]
                views[operand] = View.new((parts, *final.shape), final.dtype, (0, *(1 + a for a in final.order)))
                unfinished.append((reduction, views[operand], final))
                for axis in cut:
                    strides[operand][axis] = final.size * math.prod(counts[axis + 1 : cut.stop])

    integers: dict[Hashable, int] = {}
    for axis, (size, *_) in enumerate(nest):
        integers |= {("size", axis): size, ("tile", axis): tiles[axis], ("tiles", axis): counts[axis]}
        integers |= {("stride", operand, axis): row[axis] for operand, row in enumerate(strides)}
    partials = {operand for step, operand in stores if isinstance(steps[step].operation, Reduction)}

    def movement(operand: int, axis: int) -> int:
        if operand in partials and axis in cut:  # the same code, whether or not the reduction is cut up
            return _STRIDED
        stride = strides[operand][axis]
        if axis < len(nest) - 1 or (stride == -1 and operand in partials):
            return _STRIDED if stride else _STILL
        return _STILL if not stride else _UNIT if stride == 1 else _BACKWARD if stride == -1 else _STRIDED

    operands = tuple(
        (view.dtype, tuple(movement(i, axis) for axis in range(len(nest)))) for i, view in enumerate(views)
    )
    # Short vectors would add up the lines of a reduction over several axes in sequence, without blocks.
    is_line = counts[-1] == 1 and (columns or len(folded) < 2)
    short = current_target().short_lanes(FLOAT32, nest[-1][0], total // nest[-1][0]) if is_line else 0
    formula = Formula(tuple(steps), tuple(stores), operands, outer, columns, short)
    names = dict.fromkeys(str(step.operation) for step in steps if step.operation != "load")
    label = f"{' '.join(names) or 'copy'} {list(domain.shape)}"
    return Launch(
        _fused(_unconverted(formula)),
        math.prod(counts),
        dict(enumerate(views)),
        integers,
        label,
        blocks=blocks,
        formula=formula,
    ), unfinished
