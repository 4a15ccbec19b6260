"""The one pattern matcher: it finds a few connected operators, and records a function's operators in their place."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS
from yuloh.core.mode import using_mode
from yuloh.core.mutation import clone
from yuloh.engine.passes import lower
from yuloh.program.inference import try_examples
from yuloh.program.ir import EMPTY, Block, OpDesc, Slots
from yuloh.program.passes.dataflow import Dataflow, Version, is_pure
from yuloh.program.passes.graph import Graph
from yuloh.program.passes.registry import Pass, register_pass
from yuloh.program.scope import Scope
from yuloh.program.variable import Kind, Variable

Labels: TypeAlias = Mapping[str, str]  # for each slot, a label per variable, with spaces between
Bindings: TypeAlias = dict[str, Version]


@dataclass(frozen=True)
class Op:
    """One operator of a pattern. Equal labels stand for the same value, and an input ending in `?` may be absent."""

    types: str  # the alternatives, with spaces between
    inputs: Labels
    outputs: Labels
    attrs: Mapping[str, Any] = field(default_factory=dict)  # that it must have
    # A formula, from slots of engine values to the same, that it must compute whatever its attributes are called.
    means: Callable[[Slots], Slots] | None = None
    commutes: bool = False  # its two inputs may be swapped
    optional: bool = False  # without it, its output's label stands for its first input
    idle: Sequence[str] = ()  # output slots that `replace` vouches are left as they were


@dataclass
class Match:
    """Where a pattern was found. Index it by label for a variable, which is None if absent."""

    graph: Graph
    flow: Dataflow
    ops: list[OpDesc | None]  # one for each in the pattern, None for an optional one that is absent
    bindings: Bindings

    def __getitem__(self, label: str) -> Any:
        return self.flow.block._var_recursive(self.bindings[label].name) if label in self.bindings else None

    def writer(self, label: str) -> OpDesc:
        writer = self.bindings[label].writer
        assert writer is not None
        return writer


@dataclass
class Pattern:
    """Operators in order, and a tensor function that gives what stands for their results by label, or None to decline.

    A match is left alone if anything else reads, fetches or stores a value that the function does not give.
    """

    ops: Sequence[Op]
    replace: Callable[[Match], Mapping[str, Variable] | None]

    def variants(self) -> Iterator[tuple[list[Op | None], dict[str, str]]]:
        """The pattern with each choice of its optional operators, fullest first, and the labels that then coincide."""
        for present in itertools.product(*([True, False] if op.optional else [True] for op in self.ops)):
            aliases: dict[str, str] = {}
            ops: list[Op | None] = []
            for op, kept in zip(self.ops, present):
                inputs = {
                    slot: " ".join(aliases.get(label, label) for label in labels.split())
                    for slot, labels in op.inputs.items()
                }
                ops.append(replace(op, inputs=inputs) if kept else None)
                if not kept:
                    aliases[next(iter(op.outputs.values()))] = next(iter(inputs.values()))
            yield ops, aliases


def _bound(labels: Labels, slots: Slots, versions: Mapping[str, Version], bindings: Bindings) -> Bindings | None:
    bindings = dict(bindings)
    for slot, text in labels.items():
        if not (names := slots.get(slot, ())) and text.endswith("?"):
            continue
        if len(names) != len(text.split()) or EMPTY in names:
            return None
        for label, name in zip(text.split(), names):
            if bindings.setdefault(label.rstrip("?"), versions[name]) is not versions[name]:
                return None
    return bindings


def _computes(op: OpDesc, formula: Callable[[Slots], Slots]) -> bool:
    """Whether the operator and the formula trace to the very same primitives."""

    def same(inputs: Slots, attrs: dict[str, Any], tracer: Any) -> bool:
        actual, expected = op.definition.trace(op, inputs, attrs, tracer), formula(inputs)
        results = [[value for slot in expected for value in slots[slot]] for slots in (actual, expected)]
        leaves = dict.fromkeys([*itertools.chain(*inputs.values()), *tracer.lives.values()])
        merged = lower(E.Graph(list(leaves), results[0] + results[1])).outputs
        return merged[: len(results[0])] == merged[len(results[0]) :]

    try:
        return all(try_examples(op, same).results)
    except USER_ERRORS:
        return False


def _suits(wanted: Op, op: OpDesc) -> bool:
    if op.type not in wanted.types.split() or op.references or op.casting or not is_pure(op):
        return False
    results = [name for slot in wanted.outputs for name in op.output(slot) if name != EMPTY]
    variables = map(op.block._var_recursive, op.reads + results)
    return (
        all(slot in wanted.inputs for slot, names in op.inputs.items() if names)
        and all(var.examples and var.kind is Kind.DENSE_TENSOR and not var.lod_level for var in variables)
        and all(op.has_attr(key) and op.attr(key) == value for key, value in wanted.attrs.items())
    )


def _candidates(wanted: Op, flow: Dataflow, bindings: Bindings) -> Sequence[OpDesc | None]:
    for label in " ".join(wanted.outputs.values()).split():
        if label in bindings:
            return [bindings[label].writer]
    for label in " ".join(wanted.inputs.values()).split():
        if label in bindings:
            return bindings[label].readers
    return flow.block.ops


def _search(
    pattern: Sequence[Op], candidates: Sequence[OpDesc | None], flow: Dataflow, found: list[OpDesc], bindings: Bindings
) -> Iterator[tuple[list[OpDesc], Bindings]]:
    """Match a pattern from its last operator backwards."""
    *earlier, wanted = pattern
    swapped = [dict(zip(wanted.inputs, reversed(list(wanted.inputs.values()))))] if wanted.commutes else []
    for op in candidates:
        if op is None or op in found or not _suits(wanted, op):
            continue
        for labels in (wanted.inputs, *swapped):
            more = _bound(wanted.outputs, op.outputs, flow.written[op], bindings)
            if more is None or (more := _bound(labels, op.inputs, flow.read[op], more)) is None:
                continue
            if earlier:
                yield from _search(earlier, _candidates(earlier[-1], flow, more), flow, [op, *found], more)
            else:
                yield [op, *found], more


def _place(flow: Dataflow, ops: list[OpDesc], idle: set[Version], results: Sequence[Version]) -> OpDesc | None:
    """Which of the matched operators the replacement can stand in for, if the others can go at all."""
    written = [version for op in ops for version in flow.written[op].values()]
    outside = {version: [op for op in version.readers if op not in ops] for version in written}
    for version in written:
        if version not in results and version not in idle and (outside[version] or flow.is_observed(version)):
            return None
    inner = [version for version in written if version not in idle and len(outside[version]) < len(version.readers)]
    if any(flow.block._var_recursive(version.name).blocks_gradient for version in inner):
        return None
    inputs = {version for op in ops for version in flow.read[op].values()}.difference(written)

    def fits(place: OpDesc) -> bool:
        def moves(result: Version) -> bool:
            return flow.is_only(result) and all(flow.position[op] > flow.position[place] for op in outside[result])

        def survives(version: Version) -> bool:
            while not flow.holds_at(version, place) and version.overwriter in ops:  # which is about to go
                version = flow.written[version.overwriter][version.name]
            return flow.holds_at(version, place)

        return all(map(survives, inputs)) and all(result.writer is place or moves(result) for result in results)

    return next(filter(fits, sorted(ops, key=flow.position.__getitem__, reverse=True)), None)


def _recorded(match: Match, pattern: Pattern, like: OpDesc) -> tuple[dict[Version, Variable], list[OpDesc]]:
    """The results of the replacement and its operators, which are not in the block."""
    block, program = match.flow.block, match.graph.program
    count, current, program.current_block_idx = len(block.ops), program.current_block_idx, block.idx
    try:
        with using_mode(recorder=program.recorder, grad=like.differentiable), program.in_role(like.role):
            results: dict[Version, Variable] = {}
            for label, var in (pattern.replace(match) or {}).items():
                is_new = var.op in block.ops[count:] and not var.is_stored and var not in set(results.values())
                results[match.bindings[label]] = var if is_new else clone(var)
        return results, block.ops[count:]
    finally:
        program.current_block_idx = current
        del block.ops[count:]


def _rewrite(match: Match, pattern: Pattern) -> bool:
    flow, block = match.flow, match.flow.block
    pairs = [(wanted, op) for wanted, op in zip(pattern.ops, match.ops) if op]
    ops = [op for _, op in pairs]
    if len({(op.role, op.differentiable) for op in ops}) > 1:
        return False
    if not all(_computes(op, wanted.means) for wanted, op in pairs if wanted.means):
        return False
    undo = _undoer(match.graph)
    results, new_ops = _recorded(match, pattern, ops[-1])
    idle = {flow.written[op][name] for wanted, op in pairs for slot in wanted.idle for name in op.output(slot)}
    olds = {version: block._var_recursive(version.name) for version in results}
    same_types = all((var.sizes, var.dtype) == (olds[v].sizes, olds[v].dtype) for v, var in results.items())
    if not (results and same_types and (place := _place(flow, ops, idle, list(results)))):
        undo()
        return False
    for version, var in results.items():
        new_ops = _delivering(new_ops, var, olds[version])
    for op in new_ops:
        op.origin = place.origin
    block.ops[:] = [each for op in block.ops for each in (new_ops if op is place else [] if op in ops else [op])]
    block.program.changed()
    return True


def _undoer(graph: Graph) -> Callable[[], None]:
    """What removes the variables that the program and its scope gain from now on."""
    program, scope = graph.program, graph.scope or Scope()
    declared, stored = {var.name for var in program.list_vars()}, set(scope.local_var_names())

    def undo() -> None:
        for var in (var for var in program.list_vars() if var.name not in declared):
            var.block._remove_var(var.name)
        scope.erase([name for name in scope.local_var_names() if name not in stored])
        vars(program).pop("recorder", None)  # it remembers the tensors that it has bound

    return undo


def _delivering(ops: list[OpDesc], result: Variable, target: Variable) -> list[OpDesc]:
    """The operators, with their result given the name of the variable that it replaces."""
    block, writer = result.block, result.op
    assert writer is not None
    if any(target.name in op.reads for op in ops[ops.index(writer) + 1 :]):  # they need its old value
        target.op = block.append_op("assign", {"X": result}, {"Out": target})
        return [*ops, block.ops.pop()]
    for op in ops:
        op._rename_input(result.name, target.name)
        op._rename_output(result.name, target.name)
    block._remove_var(result.name)
    target.op = writer
    return ops


def rewrite_all(graph: Graph, patterns: Sequence[Pattern]) -> None:
    """Replace every match in every block. What a replacement adds is not matched again by the same pattern."""
    for pattern, block in itertools.product(patterns, graph.blocks):
        originals = list(block.ops)
        for (variant, aliases), last in itertools.product(pattern.variants(), originals):
            flow, present = graph.dataflow(block), [op for op in variant if op]
            for found, bindings in _search(present, [last] if last in flow.position else [], flow, [], {}):
                remaining = iter(found)
                bindings |= {alias: bindings[label] for alias, label in aliases.items()}
                if _rewrite(Match(graph, flow, [next(remaining) if op else None for op in variant], bindings), pattern):
                    break


def register_patterns(name: str, patterns: Sequence[Pattern], doc: str | None = None) -> None:
    """Register a pass that replaces the patterns, one after the other."""

    def rewrite(graph: Graph, settings: Pass) -> None:
        rewrite_all(graph, patterns)

    rewrite.__name__, rewrite.__doc__ = name, doc
    register_pass(rewrite)


def rerecorded(op: OpDesc, **inputs: Variable | None) -> Variable:
    """For a replacement: a matched operator of one result again, with some of its input slots changed."""
    block: Block = op.block
    ((slot, (name,)),) = op.outputs.items()
    old, twin = block._var_recursive(name), copy.copy(op)
    result = block.program.recorder.temporary(op.type, old._spec.dtype, old.examples)
    result.varies, result.is_faithful, result._tracked = old.varies, old.is_faithful, old._tracked
    changed = op.inputs | {key: [] if var is None else [var.name] for key, var in inputs.items()}
    twin.inputs = {key: list(names) for key, names in changed.items() if names}
    twin.outputs, twin.attrs = {slot: [result.name]}, dict(op.attrs)
    block.insert(twin)
    return result
