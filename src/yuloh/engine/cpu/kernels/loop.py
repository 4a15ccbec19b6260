"""A scan as its body's launches, repeated natively on views that move along the sequences."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from yuloh.engine.cpu.kernels.arithmetic import has_vector_type
from yuloh.engine.cpu.rules import Builder, is_native, rule
from yuloh.engine.cpu.schedule import Repeat
from yuloh.engine.graph import Graph, Node
from yuloh.engine.layout import View
from yuloh.engine.primitives.elementwise import CONSTANT
from yuloh.engine.primitives.movement import IOTA
from yuloh.engine.primitives.scan import SCAN


def _loops_natively(node: Node) -> bool:
    """The native loop does not nest, and cannot stop for NumPy."""
    return all(has_vector_type(value.dtype) for value in (*node.inputs, *node.outputs)) and all(
        inner.primitive.view
        or inner.primitive in (CONSTANT, IOTA)
        or (is_native(inner) and inner.primitive is not SCAN)
        for inner in node.params["body"].nodes
    )


@rule(SCAN, when=_loops_natively)
def _scan(builder: Builder, *inputs: View, body: Graph, states: int, sequences: int, reverse: bool) -> list[View]:
    stacks = [builder.result(index=index, exactly=True) for index in range(len(body.outputs))]
    for history, initial in zip(stacks[:states], inputs):
        builder.copy(history[-1 if reverse else 0, ...], initial)

    def moving(stack: View, ahead: int = 0) -> View:
        stack = stack[::-1] if reverse else stack
        return replace(stack[ahead, ...], step=stack.strides[0])

    current = [moving(stack) for stack in (*stacks[:states], *inputs[states : states + sequences])]
    following = [moving(stack, int(index < states)) for index, stack in enumerate(stacks)]
    launches: list[Any] = builder.loop_body(body, [*current, *inputs[states + sequences :]], following)
    builder.emit(Repeat(inputs[states].shape[0], launches))
    return stacks
