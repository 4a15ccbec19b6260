"""Splitting a function and its gradient into two graphs, and choosing what the first hands to the second."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.primitives.elementwise import Elementwise
from yuloh.engine.primitives.reduction import Reduction


def _is_cheap(node: Node) -> bool:
    """Whether computing it again costs less than a trip through memory."""
    return isinstance(node.primitive, Elementwise) or node.primitive.view or not node.inputs


class Split(NamedTuple):
    residuals: list[Value]  # intermediate values that the forward graph must also return
    reads: set[Value]  # the inputs and outputs that the backward graph reads


def split(forward: Graph, cotangents: Sequence[Value], gradients: Sequence[Value]) -> Split:
    """Keep what the forward pass stores anyway, or found dear, and compute the rest again."""
    dear = [node for node in forward.nodes if not _is_cheap(node)]
    stored = [value for node in dear for value in node.outputs]
    for node in dear:
        if not isinstance(node.primitive, Reduction):  # a reduction fuses with what feeds it
            stored += [v for v in node.inputs if v.node and isinstance(v.node.primitive, Elementwise) and v.shape]
    visible = {*forward.inputs, *forward.outputs}
    candidates = [value for value in dict.fromkeys(stored) if value not in visible]
    used = Graph([*visible, *candidates, *cotangents], gradients).used
    return Split([value for value in candidates if value in used], used & visible)
