"""Reverse-mode differentiation of a graph into more of the same graph, which can be differentiated in turn."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from yuloh.engine import dtypes
from yuloh.engine.graph import Graph, Value
from yuloh.engine.primitives.elementwise import broadcast_shapes, cast, conjugate
from yuloh.engine.primitives.movement import broadcast_to
from yuloh.engine.primitives.reduction import sum_to


def influenced(graph: Graph, sources: Collection[Value]) -> set[Value]:
    """The values through which a gradient can reach `sources`."""
    found = {value for value in sources if dtypes.is_inexact(value.dtype)}
    for node in graph.nodes:
        if node.primitive.rule and not found.isdisjoint(node.inputs):
            found.update(value for value in node.outputs if dtypes.is_inexact(value.dtype))
    return found


def pull_back(graph: Graph, cotangents: Sequence[Value | None], sources: Sequence[Value]) -> list[Value | None]:
    """The gradient for each of `sources`, given those of the graph's outputs; None where none arrives.

    Rules multiply by the plain complex derivative. Conjugating on the way in and out makes the result
    the direction of steepest ascent.
    """
    live = influenced(graph, sources)
    totals: dict[Value, Value] = {}

    def add(value: Value, part: Value | None) -> None:
        if part is not None and value in live:
            part = broadcast_to(part, broadcast_shapes(part.shape, value.shape))
            part = cast(sum_to(part, value.shape), value.dtype)
            totals[value] = totals[value] + part if value in totals else part

    for value, cotangent in zip(graph.outputs, cotangents, strict=True):
        add(value, None if cotangent is None else conjugate(cotangent))
    for node in reversed(graph.nodes):
        arriving = [totals.get(value) for value in node.outputs]
        if (rule := node.primitive.rule) and any(part is not None for part in arriving):
            head = (arriving, node.outputs) if node.primitive.multiple else (arriving[0], node.outputs[0])
            parts = rule(*head, *node.inputs, **node.params)
            for value, part in zip(node.inputs, [parts] if isinstance(parts, Value) else parts):
                add(value, part)
    return [conjugate(totals[value]) if value in totals else None for value in sources]
