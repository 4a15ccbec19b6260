"""Rewriting operators as the engine's primitives, one operator of the program for each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS
from yuloh.core.tensor import wrap
from yuloh.engine.graph import Node
from yuloh.engine.passes import merge_duplicates
from yuloh.engine.primitives.elementwise import CONSTANT
from yuloh.program.definitions import Definition, gather_slots, named_results
from yuloh.program.ir import Block, OpDesc, Role, Slots
from yuloh.program.passes.dataflow import Dataflow, Version
from yuloh.program.passes.graph import Graph
from yuloh.program.passes.registry import Pass, register_pass
from yuloh.program.tracing import Tracer
from yuloh.program.variable import Example, Kind

PREFIX = "prim."


@dataclass(frozen=True)
class PrimitiveCall(Definition):
    """Its attributes are the primitive's parameters, and any operand that is a number, as `x0`, `x1` and so on."""

    primitive: E.Primitive
    operands: tuple[E.Type, ...]
    results: tuple[E.Type, ...]

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        params, variables, operands = dict(attrs), iter(inputs.get("X", ())), []
        for index, type in enumerate(self.operands):
            item = params.pop(f"x{index}") if f"x{index}" in params else next(variables)
            if not isinstance(item, E.Value):
                item = CONSTANT(value=item, dtype=type.dtype, weak=type.weak)
            elif (item.shape, item.dtype) != type[:2]:
                raise ValueError(f"it was decomposed for an operand of type {type}, but got {item.type}")
            operands.append(E.cast(item, type.dtype, type.weak))  # a variable is never weakly typed
        results = Node(self.primitive, operands, params, self.results).outputs
        return {"Out": [E.cast(value, value.dtype) for value in results]}


def _simplified(graph: E.Graph, keep_composites: bool) -> E.Graph:
    def rewrite(node: Node, inputs: list[E.Value]) -> Sequence[E.Value]:
        if node.primitive is E.alias:
            return inputs
        if isinstance(node.primitive, E.Composite) and not keep_composites:
            return E.Graph(inputs, [node.primitive.compute(*inputs, **node.params)])(*inputs, rewrite=rewrite)
        return node.on(inputs)

    return merge_duplicates(graph.rewritten(rewrite))


class _Decomposer:
    def __init__(self, block: Block) -> None:
        self.block, self.flow = block, Dataflow(block)
        self.types: dict[Version, E.Type] = {}

    def _type(self, version: Version) -> E.Type | None:
        """Where it is the same in every run. A name that is written twice is declared as it ends up."""
        var = self.block._var_recursive(version.name)
        if var.kind is not Kind.DENSE_TENSOR or var.lod_level:
            return None
        declared = var.examples and not var.varies and (var.is_stored or len(self.flow.versions[var.name]) == 1)
        return self.types.get(version, var._spec.type if declared else None)

    def _traced(self, op: OpDesc) -> tuple[E.Graph, list[Any], list[str]] | None:
        """The operator's graph, the name or Live that gives each input, and the name of each output."""
        types = {name: self._type(version) for name, version in self.flow.read[op].items()}
        variables = {name: self.block._var_recursive(name) for name in (*types, *op.output_arg_names)}
        if op.definition.on_host or op.definition.has_effects(op) or None in types.values():
            return None
        steering = {name: variables[name].examples[0].value for name in op.references}
        if any(value is None or not variables[name].is_faithful for name, value in steering.items()):
            return None
        values = {name: E.Value(type) for name, type in types.items() if type}
        tracer = Tracer(values.__getitem__, {name: wrap(value) for name, value in steering.items()})  # type: ignore[arg-type]
        try:
            slots = op.definition.trace(op, gather_slots(op.inputs, values.get), tracer.attributes(op), tracer)
        except USER_ERRORS:  # a run will report it, if it needs the operator
            return None
        results = named_results(op, slots)
        if any(E.DATA_DEPENDENT in value.shape for value in results.values()):
            return None
        self.types |= {self.flow.written[op][name]: value.type for name, value in results.items()}
        graph = E.Graph([*values.values(), *tracer.lives.values()], list(results.values()))
        # A composite has a derivative of its own, which would be lost with it.
        differentiable = op.differentiable and op.role is Role.Forward and any(variables[n]._tracked for n in types)
        return _simplified(graph, differentiable or op.role is Role.Backward), [*values, *tracer.lives], list(results)

    def decomposed(self, op: OpDesc) -> list[OpDesc]:
        if isinstance(op.definition, PrimitiveCall) or (traced := self._traced(op)) is None:
            return [op]
        graph, sources, targets = traced
        # Each result needs a node of its own, and one that overwrites an input must come after all that read it.
        outputs: list[E.Value] = []
        for value in graph.outputs:
            shared = value.node is None or value.made_by(CONSTANT) or value in outputs
            outputs.append(E.copy(value) if shared else value)
        outputs = [E.alias(value) if name in op.reads else value for name, value in zip(targets, outputs)]
        places: dict[E.Value, Any] = dict(zip(graph.inputs, sources)) | dict(zip(outputs, targets))
        return [
            self._call(node, places, op)
            for node in E.Graph(graph.inputs, outputs).nodes
            if node.primitive is not CONSTANT
        ]

    def _call(self, node: Node, places: dict[E.Value, Any], op: OpDesc) -> OpDesc:
        operands = [places[value] if value in places else value.node.params["value"] for value in node.inputs]  # type: ignore[union-attr]
        names = [item for item in operands if isinstance(item, str)]
        numbers = {f"x{index}": item for index, item in enumerate(operands) if not isinstance(item, str)}
        differentiable = op.differentiable and node.primitive.rule is not None
        tracked = differentiable and any(self.block._var_recursive(name)._tracked for name in names)
        for value in (value for value in node.outputs if value not in places):
            var = self.block.create_var(self.block.program.unused_name(f"{op.type}.{node.primitive}"))
            var.describe(value.dtype, [Example(value.shape)] * 2)
            var._tracked, places[value] = tracked and E.is_inexact(value.dtype), var.name
        definition = PrimitiveCall(
            node.primitive, *(tuple(v.type for v in side) for side in (node.inputs, node.outputs))
        )
        slots = {"X": names}, {"Out": [places[value] for value in node.outputs]}
        call = OpDesc(self.block, PREFIX + node.primitive.name, definition, *slots, node.params | numbers, op.role)
        call.differentiable, call.origin = differentiable, op.origin
        for name in call.output_arg_names:
            self.block._var_recursive(name).op = call
        return call


def decompose_block(block: Block, chosen: Callable[[OpDesc], bool]) -> None:
    """Decompose the chosen operators in place, but for host operators and those whose shapes are not fixed."""
    decomposer = _Decomposer(block)
    block.ops[:] = [part for op in block.ops for part in (decomposer.decomposed(op) if chosen(op) else [op])]
    block.program.changed()


@register_pass
def decompose_pass(graph: Graph, settings: Pass) -> None:
    """Rewrite operators as primitives. Results, gradients and the names of variables stay the same."""
    for block in graph.blocks:
        decompose_block(block, lambda op: True)
