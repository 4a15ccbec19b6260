"""Appending the gradient operators of a block."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.mode import using_mode
from yuloh.core.mutation import clone
from yuloh.core.tensor import Tensor
from yuloh.ops.array import ones, ones_like
from yuloh.program.definitions import Alias, Definition, Formula
from yuloh.program.gradient import Gradient
from yuloh.program.ir import EMPTY, Block, OpDesc, Role, Slots
from yuloh.program.recompute import Recomputation, Replayed
from yuloh.program.variable import Example, Kind, Variable


class _SumOfParts(Definition):
    """The sum of gradients that are not plain tensors: of selected rows, or of arrays, element by element."""

    on_host = takes_unset = True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Any) -> Slots:
        return {"Out": [functools.reduce(added, inputs["X"])]}


def added(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, list):
        return list(itertools.starmap(added, itertools.zip_longest(a, b)))
    return a.joined(b) if a.is_selected_rows() and b.is_selected_rows() else a + b


class _Sum(Definition):
    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        return {"Out": [functools.reduce(E.add, inputs["X"])]}


class _Backward:
    """Walks a block backwards. A name may be written many times, and each write begins a new gradient."""

    def __init__(self, block: Block, checkpoints: Collection[str]) -> None:
        self.block, self.recorder = block, block.program.recorder
        self.parts: dict[str, list[Variable]] = collections.defaultdict(list)  # of each name's gradient so far
        self.recomputation = Recomputation(block, checkpoints, self.snapshot)

    def new_part(self, name: str) -> str:
        var, block = self.block._var_recursive(name), self.block
        taken = block._find_var_recursive(var.grad_name) is not None
        part = var.twin(block, block.program.unused_name(f"{var.grad_name}@RENAME") if taken else var.grad_name)
        part.examples = tuple(Example(example.shape) for example in var.examples)
        part._tracked, part.blocks_gradient = True, False
        self.parts[name].append(block.declare(part))
        return part.name

    def total(self, name: str) -> Variable | None:
        """The gradient of the name's current value, complete once the operator that wrote it is reached."""
        parts = self.parts.pop(name, [])
        if len(parts) < 2:
            return parts[0] if parts else None
        if (first := parts[0]).name == f"{name}@GRAD":  # nothing reads it yet, and the sum should have that name
            old, first._name = first.name, self.block.program.unused_name(f"{first.name}@RENAME")
            self.block.vars[first.name] = self.block.vars.pop(old)
            assert first.op is not None
            first.op._rename_output(old, first.name)
        slots = {"X": [part.name for part in parts]}, {"Out": [self.new_part(name)]}
        (total,) = self.parts.pop(name)
        total.kind = min(part.kind for part in parts)
        may_be_unset = all(part.op and part.op.definition.on_host for part in parts)  # as in a branch that did not run
        definition = _Sum() if not may_be_unset and all(p.kind is Kind.DENSE_TENSOR for p in parts) else _SumOfParts()
        self.recorder.append(self.recorder.new_op("sum", definition, *slots, {}))
        return total

    def seed(self, target: Variable, given: Tensor | None) -> None:
        if given is None:
            result = ones_like(target) if -1 in target.sizes else ones(target.sizes, target.dtype)
        elif len(given._spec.shape) != target.ndim or any(
            a != b and min(a, b) >= 0 for a, b in zip(given._spec.shape, target.sizes)
        ):
            raise ValueError(
                f"(InvalidArgument) {target.name} is {target._spec.type}, but its gradient {given._spec.type}"
            )
        else:
            result = clone(given)
        name = self.new_part(target.name)
        result.op._rename_output(result.name, name)
        self.block.var(name).op = result.op
        self.block._remove_var(result.name)

    def snapshot(self, op: OpDesc, name: str) -> str:
        """A name that keeps the value which the operator read."""
        block = self.block
        twin = block.declare(block._var_recursive(name).twin(block, block.program.unused_name(f"{name}.tmp")))
        definition = Alias() if op.definition.on_host else Formula(clone.operator)  # type: ignore[attr-defined]
        copy = self.recorder.new_op("assign", definition, {"X": [name]}, {"Out": [twin.name]}, {})
        copy.role = op.role
        self.block.insert(copy, op.idx)
        return twin.name

    def differentiate(
        self, op: OpDesc, tracked: Collection[str], stale: Collection[str], totals: dict[str, Any]
    ) -> None:
        reader = self.recomputation.stand_in(op) or op
        definition = Gradient(reader if isinstance(reader.definition, Replayed) else op)
        kept = {name: self.snapshot(op, name) for name in sorted(stale) if reader is op}
        gradient = self.recorder.new_op(f"{op.type}_grad", definition, dict(reader.inputs), {}, dict(reader.attrs))
        for name, twin in kept.items():
            gradient._rename_input(name, twin)
        for slot, names in op.outputs.items():
            if any(totals.get(name) is not None for name in names):
                arriving = [EMPTY if totals.get(name) is None else totals[name].name for name in names]
                gradient.inputs[definition.arriving[slot]] = arriving
        for slot, names in op.inputs.items():
            if any(name in tracked for name in names):
                gradient.outputs[f"{slot}@GRAD"] = [self.new_part(name) if name in tracked else EMPTY for name in names]
        gradient.origin = op.origin
        self.recorder.append(gradient)


def append_gradients(
    targets: Sequence[Variable],
    sources: Sequence[Variable],
    seeds: Sequence[Tensor | None] | None = None,
    barriers: Collection[str] = (),
    checkpoints: Collection[str] = (),
    callbacks: Sequence[Callable[..., None]] = (),
) -> list[Variable | None]:
    """Append what computes the gradient of the targets' sum for each source, or give None where there is none.

    No gradient passes through the variables named in `barriers`. A seed of None means ones. For
    `checkpoints` see `Recomputation`. The callbacks hear of each gradient operator as it is added.
    """
    program = targets[0].block.program
    block = program.current_block()

    def passes(name: str) -> bool:
        var = block._var_recursive(name)
        return E.is_inexact(var._spec.dtype) and not var.blocks_gradient and name not in barriers

    origins = {source.name for source in sources if passes(source.name)}
    live, visits = set(origins), []
    for op in block.ops:
        tracked = live.intersection(op.input_arg_names) if op.differentiable else set()
        visits.append((op, tracked))
        for name in op.output_arg_names:
            (live.add if name in origins or (tracked and passes(name)) else live.discard)(name)

    walk, rewritten = _Backward(block, checkpoints), set[str]()
    found: dict[str, Variable | None] = {}
    with program.in_role(Role.Backward), using_mode(recorder=program.recorder, grad=True, casting=None):
        for target, seed in zip(targets, seeds or [None] * len(targets), strict=True):
            if target.name in live:
                walk.seed(target, seed)
        for op, tracked in reversed(visits):
            totals = {name: walk.total(name) for name in dict.fromkeys(op.output_arg_names)}
            found = {name: total for name, total in totals.items() if name in origins and total is not None} | found
            state = {name for name in totals if block._var_recursive(name).is_stored} - rewritten
            rewritten.update(totals)
            if tracked and any(total is not None for total in totals.values()):
                walk.differentiate(op, tracked, rewritten.intersection(op.reads) - state, totals)
                for callback in callbacks:
                    callback(block=block, context={"__current_op_desc__": block.ops[-1]})
        # A source that the block overwrites, like a loop's variable, is taken as it entered.
        found |= {name: total for name in sorted(origins) if (total := walk.total(name)) is not None}
    return [found.get(source.name) for source in sources]
