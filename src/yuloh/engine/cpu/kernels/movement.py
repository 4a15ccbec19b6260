"""Joining and overwriting, as copies."""

from __future__ import annotations

from yuloh.engine.cpu.kernels.arithmetic import has_vector_type
from yuloh.engine.cpu.rules import Builder, rule
from yuloh.engine.graph import Node
from yuloh.engine.layout import View
from yuloh.engine.primitives.movement import CONCAT, UPDATE_SLICE, Span


def _copyable(node: Node) -> bool:
    return has_vector_type(node.outputs[0].dtype)


@rule(CONCAT, lambda node: _copyable(node) and len(node.inputs) <= 64)  # planning more parts takes longer than NumPy
def _concat(builder: Builder, *parts: View, axis: int) -> View:
    whole, start = builder.place(max(parts, key=lambda part: part.size).order), 0
    for part in parts:
        builder.copy(whole.narrow(axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return whole


@rule(UPDATE_SLICE, _copyable)
def _update_slice(builder: Builder, x: View, part: View, spans: tuple[Span, ...]) -> View:
    builder.copy(x.sliced(spans), part)
    return x
