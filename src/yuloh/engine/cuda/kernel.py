"""The one kernel: any formula of elementwise operations, indexed reads and writes, and reductions over a shape.

The axes that are not reduced make up rows. Some threads of a block, its lanes, share each row, and may pass over
it again to use its reductions, as softmax does. With nothing to reduce, a row is one element and has one lane.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from yuloh.engine import fusion
from yuloh.engine.cuda.arithmetic import THREADS, cast, in_register, literal, spellings
from yuloh.engine.dtypes import DType
from yuloh.engine.fusion import Step
from yuloh.engine.layout import Buffer, View, merge_axes
from yuloh.engine.primitives.reduction import Reduction

_WARP = 32
_ENOUGH_BLOCKS = 1024  # to fill the largest GPUs several times
_SHORT_ROW = 32  # elements that one thread had better reduce alone, if its neighbours read what lies beside them
_LONG_ROW = 1 << 16


class Domain(fusion.Domain):
    @property
    def whole_rows(self) -> bool:
        rows, length = math.prod(self.reduced_shape), math.prod(self.shape[axis] for axis in self.reduced)
        return length <= _SHORT_ROW if self.columns else length <= _LONG_ROW or rows >= 128


class Formula(NamedTuple):
    """What a kernel is compiled for. Sizes, strides and numbers are its arguments."""

    steps: tuple[Step, ...]
    stores: tuple[tuple[int, int], ...]  # a step, and the operand that receives it
    # Each operand's type and whether it moves along each axis, or None for a number that is passed by value.
    operands: tuple[tuple[DType, tuple[bool, ...] | None], ...]
    kept: int  # the first axes, which are not reduced
    folded: int  # and the others
    position: str  # the type that counts elements


class _Writer:
    def __init__(self, formula: Formula) -> None:
        self.formula, self.steps = formula, formula.steps
        self.lines: list[str] = []
        self.words: dict[Hashable, int] = {}
        self.reductions = [number for number, step in enumerate(self.steps) if isinstance(step.operation, Reduction)]
        self.stage: list[int] = []  # for each step, how many passes over a row must precede it
        for step in self.steps:
            inputs = () if step.operation == "load" else step.inputs
            self.stage.append(max((self.stage[n] + (n in self.reductions) for n in inputs), default=0))

    def word(self, *name: Hashable) -> str:
        return f"words.at[{self.words.setdefault(name, len(self.words))}]"

    def integer(self, *name: Hashable) -> str:
        return f"{self.formula.position}({self.word(*name)})"

    def unravel(self, flat: str, axes: range) -> None:
        """Unsigned, since that divides faster."""
        index = self.formula.position
        self.lines.append(f"u{index} rest = {flat};")
        for axis in reversed(axes[1:]):
            size = f"u{index}({self.word('size', axis)})"
            self.lines.append(f"{index} i{axis} = rest % {size}; rest /= {size};")
        self.lines += [f"{index} i{axis} = rest;" for axis in axes[:1]]

    def element(self, operand: int, extra: Iterable[str] = ()) -> str:
        dtype, moves = self.formula.operands[operand]
        if moves is None:
            return f"bits<{dtype.name}>({self.word('operand', operand)})"
        terms = [f"i{axis} * {self.integer('stride', operand, axis)}" for axis, moving in enumerate(moves) if moving]
        return f"(({dtype.name}*){self.word('operand', operand)})[{' + '.join([*terms, *extra]) or 0}]"

    def indexed(self, number: int, first: int, known: set[int]) -> str:
        """The element of a step's first input that its inputs from `first` on select."""
        origin, *others = self.steps[number].inputs
        indices = [self.value(index, known) for index in others[first - 1 :]]
        extra = [f"{index} * {self.word('reach', number, axis)}" for axis, index in enumerate(indices)]
        return self.element(self.steps[origin].inputs[0], extra)

    def value(self, number: int, known: set[int]) -> str:
        """The name of a step's value, which is computed here unless it is `known` in this scope."""
        if number not in known:
            operation, dtype, inputs = self.steps[number]
            if operation == "load":
                expression = self.element(inputs[0])
            elif operation == "lookup":
                expression = self.indexed(number, 1, known)
            else:
                operands, last = [self.value(item, known) for item in inputs], self.steps[inputs[-1]].dtype
                if operation == "cast":
                    expression = cast(operands[0], last, dtype)
                elif operation == "checked":
                    expression = f"checked({', '.join(operands)}, {self.word('fault')}, {self.word('check', number)})"
                else:
                    expression = spellings(last)[str(operation)].format(*operands)
            self.lines.append(f"{in_register(dtype)} v{number} = {expression};")
            known.add(number)
        return f"v{number}"

    def combiner(self, name: str, dtype: DType) -> str:
        kind = in_register(dtype)
        return f"[]({kind} a, {kind} b) -> {kind} {{ return {spellings(dtype)[name].format('a', 'b')}; }}"

    def store(self, stores: Sequence[tuple[int, int]], known: set[int], extra: Sequence[str] = ()) -> None:
        """Every load precedes every store, so that a result may overwrite an operand."""
        values = [self.value(number, known) for number, _ in stores]
        self.lines += [f"{self.element(operand, extra)} = {value};" for (_, operand), value in zip(stores, values)]

    def scatter(self, number: int, known: set[int]) -> None:
        operation, dtype, (_, update, wanted, *_) = self.steps[number]
        place, value = self.indexed(number, 3, known), self.value(update, known)
        combine = str(operation).removeprefix("scatter ")
        if combine == "set":
            write = f"{place} = {value}"
        elif combine == "add":
            write = f"accumulate(&{place}, {value})"
        else:
            write = f"atomically<uint{8 * dtype.itemsize}>(&{place}, {value}, {self.combiner(combine, dtype)})"
        self.lines.append(f"if ({self.value(wanted, known)}) {write};")

    def elementwise(self) -> None:
        index = self.formula.position
        self.lines += [
            f"{index} row = {index}(blockIdx.x) * {THREADS} + threadIdx.x;",
            f"if (row >= {self.integer('rows')}) return;",
        ]
        self.unravel("row", range(self.formula.kept))
        if self.formula.stores:
            self.store(self.formula.stores, set())
        else:
            self.scatter(len(self.steps) - 1, set())

    def reducing(self) -> None:
        """Threads beyond the last row skip the loops, but stay for the barriers."""
        formula, index = self.formula, self.formula.position
        self.lines += [
            f"int lanes = {self.word('lanes')}, apart = {self.word('apart')}, lane = threadIdx.x / apart % lanes;",
            f"{index} row = {index}(blockIdx.x) * ({THREADS} / lanes)"
            " + (apart > 1 ? threadIdx.x % apart : threadIdx.x / lanes);",
            f"bool live = row < {self.integer('rows')};",
            f"{index} start = blockIdx.y * {self.integer('share')}, stop = start + {self.integer('share')};",
            f"stop = !live ? 0 : stop < {self.integer('length')} ? stop : {self.integer('length')};",
        ]
        self.unravel("live ? row : 0", range(formula.kept))
        per_element = [store for store in formula.stores if any((formula.operands[store[1]][1] or ())[formula.kept :])]
        for stage in range(max(self.stage) + 1):
            reductions = [number for number in self.reductions if self.stage[number] == stage]
            stores = [store for store in per_element if self.stage[store[0]] == stage]
            if reductions or stores:
                self.one_pass(reductions, stores)
        self.lines.append("if (!live || lane) return;")
        per_row = [store for store in formula.stores if store not in per_element]
        self.store(per_row, set(self.reductions), [f"blockIdx.y * {self.integer('rows')}"])

    def one_pass(self, reductions: Sequence[int], stores: Sequence[tuple[int, int]]) -> None:
        formula, known = self.formula, set(self.reductions)
        folds: list[tuple[int, Any, DType]] = [(n, self.steps[n].operation, self.steps[n].dtype) for n in reductions]
        for number, reduction, dtype in folds:
            self.lines.append(f"{in_register(dtype)} v{number} = {literal(reduction.identity(dtype), dtype)};")
        self.lines.append(f"for ({formula.position} at = start + lane; at < stop; at += lanes) {{")
        self.unravel("at", range(formula.kept, formula.kept + formula.folded))
        for number, reduction, dtype in folds:
            term = self.value(self.steps[number].inputs[0], known)
            self.lines.append(f"v{number} = {spellings(dtype)[reduction.combine.name].format(f'v{number}', term)};")
        self.store(stores, known)
        self.lines.append("}")
        for number, reduction, dtype in folds:
            combine = self.combiner(reduction.combine.name, dtype)
            self.lines.append(f"v{number} = across(v{number}, lane, lanes, apart, {combine});")


@functools.lru_cache(4096)
def _written(formula: Formula) -> tuple[str, tuple[Any, ...]]:
    """The text of a kernel, and the names of its arguments in order."""
    writer = _Writer(formula)
    writer.lines.append(f"if (has_failed({writer.word('fault')}, {writer.word('first check')})) return;")
    writer.reducing() if formula.folded else writer.elementwise()
    head = f'extern "C" __global__ void __launch_bounds__({THREADS}) fused(const Words<{len(writer.words)}> words) {{'
    return "\n  ".join([head, *writer.lines]) + "\n}\n", tuple(writer.words)


@dataclass(eq=False)
class Launch:
    text: str
    grid: tuple[int, int]
    names: tuple[Any, ...]  # of its arguments. Those that are not in `integers` are the schedule's to fill in
    integers: Mapping[Hashable, int]
    operands: list[View]
    by_value: frozenset[int]  # the operands that are passed as numbers
    # By step, the type of the value that a check looks at, and what raises given one that fails.
    checks: Mapping[int, tuple[DType, Callable[[Any], Any]]] = field(default_factory=dict)
    reuses: Sequence[tuple[Buffer, Buffer]] = ()
    fault: View | None = None  # where checks report. After one has, later kernels do nothing

    @property
    def shows_arrays(self) -> bool:
        """A kernel that finds bad input must not be writing over a tensor."""
        return bool(self.checks)

    def views(self) -> list[View]:
        return self.operands if self.fault is None else [*self.operands, self.fault]


def _power_of_two(least: int, limit: int) -> int:
    return min(1 << (max(least, 1) - 1).bit_length(), limit)


def _lanes(domain: fusion.Domain, rows: int, length: int) -> tuple[int, int]:
    """How many threads share a row, and how far apart they are. Neighbouring threads read neighbouring memory."""
    if not domain.columns:
        return _power_of_two(length // 4, THREADS), 1
    if length <= _SHORT_ROW or rows >= _ENOUGH_BLOCKS * THREADS:
        return 1, 1
    width = _power_of_two(rows, _WARP)
    return THREADS // width, width


def plan(
    domain: fusion.Domain,
    steps: Sequence[Step],
    stores: Sequence[tuple[int, int]],
    operands: Sequence[View],
    by_value: frozenset[int],
    reaches: Mapping[int, Sequence[int]],
) -> tuple[Launch, list[tuple[Reduction, View, View]]]:
    """The launch, and for each reduction that blocks share: the partial results along a new first axis, and its view.

    `reaches` gives each step that has indices the strides of the axes that they index.
    """
    operands, unfinished = list(operands), []
    length = math.prod(domain.shape[axis] for axis in domain.reduced)
    rows = math.prod(domain.shape) // length
    lanes, apart = _lanes(domain, rows, length)
    blocks, parts = -(-rows // (THREADS // lanes)), 1
    reductions = {number: step.operation for number, step in enumerate(steps) if isinstance(step.operation, Reduction)}
    uses_reductions = any(step.operation != "load" and reductions.keys() & step.inputs for step in steps)
    if not uses_reductions and all(number in reductions or operands[at].size > rows for number, at in stores):
        parts = max(1, min(_ENOUGH_BLOCKS // blocks, length // (16 * lanes)))
    for number, at in stores if parts > 1 else ():
        if number in reductions:
            final = operands[at]
            partials = View.new((parts, *final.shape), final.dtype, (0, *(1 + axis for axis in final.order)))
            operands[at] = partials[0, ...]
            unfinished.append((reductions[number], partials, final))
    spread = [view.broadcast(domain.shape) for view in operands]

    def axes(reduced: bool) -> list[tuple[int, ...]]:
        chosen = [axis for axis in domain.order if (axis in domain.reduced) == reduced]
        return merge_axes((domain.shape[axis], *(view.strides[axis] for view in spread)) for axis in chosen)

    kept, folded = axes(False), axes(True)
    integers: dict[Hashable, int] = {("rows",): rows, ("length",): length, ("share",): -(-length // parts)}
    integers |= {("lanes",): lanes, ("apart",): apart}
    for axis, (size, *strides) in enumerate(nest := kept + folded):
        integers |= {("size", axis): size} | {("stride", at, axis): stride for at, stride in enumerate(strides)}
    integers |= {("reach", n, axis): stride for n, strides in reaches.items() for axis, stride in enumerate(strides)}
    extent = max(rows * length, *(sum(abs(axis[1 + at]) * axis[0] for axis in nest) for at in range(len(operands))))
    kinds = tuple(
        (view.dtype, None if at in by_value else tuple(axis[1 + at] != 0 for axis in nest))
        for at, view in enumerate(operands)
    )
    index = "int32" if extent < 1 << 30 else "int64"
    text, names = _written(Formula(tuple(steps), tuple(stores), kinds, len(kept), len(folded), index))
    return Launch(text, (blocks, parts), names, integers, operands, by_value), unfinished
