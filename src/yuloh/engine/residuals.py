"""Splitting a function and its gradient into two graphs, and choosing what the first hands to the second."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.primitives.elementwise import Elementwise, add
from yuloh.engine.primitives.movement import RESHAPE
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.varying import pinned

_STAGE_BYTES, _MOST_STAGES = 4 << 20, 12


def _is_cheap(node: Node) -> bool:
    """Whether computing it again costs less than a trip through memory."""
    return isinstance(node.primitive, Elementwise) or node.primitive.view or not node.inputs


def _may_be_new(node: Node) -> bool:
    return isinstance(node.primitive, Elementwise) or node.primitive is RESHAPE


class Split(NamedTuple):
    residuals: list[Value]  # intermediate values that the forward graph must also return
    reads: set[Value]  # the inputs and outputs that the backward graph reads


def split(forward: Graph, cotangents: Sequence[Value], gradients: Sequence[Value]) -> Split:
    """Keep what the forward pass stores anyway, or found dear, and compute the rest again."""
    readers, stored = forward.readers(), []
    for node in forward.nodes:
        if _is_cheap(node):
            continue
        for value in node.outputs:
            # A bias is added as its product is computed, so the product alone never reaches memory.
            users = readers[value]
            folded = len(users) == 1 and users[0].primitive is add and users[0].outputs[0].shape == value.shape
            stored += [value, users[0].outputs[0]] if folded and not isinstance(node.primitive, Reduction) else [value]
        if not isinstance(node.primitive, Reduction):  # which fuses with what feeds it
            stored += [value for value in node.inputs if value.shape and value.node and _may_be_new(value.node)]
    visible = {*forward.inputs, *forward.outputs}
    candidates = [value for value in dict.fromkeys(stored) if value not in visible]
    used = Graph([*visible, *candidates, *cotangents], gradients).used
    return Split([value for value in candidates if value in used], used & visible)


def stages(backward: Graph, saved: int) -> list[Graph]:
    """A backward graph in consecutive parts, so that its first `saved` inputs can be freed as it goes.

    Each part takes only what it reads, from among the inputs and the outputs of the parts before it.
    """
    weight = sum(value.size * value.dtype.itemsize for value in backward.inputs[:saved])
    flowing = set(backward.inputs[saved:])  # what depends on the cotangents; all else is computed where it is needed
    nodes = []
    for node in backward.nodes:
        if not flowing.isdisjoint(node.inputs):
            flowing.update(node.outputs)
            nodes.append(node)
    # Cut ahead of products, whose operands are in memory anyway.
    dear = [
        index for index, node in enumerate(nodes) if not _is_cheap(node) and not isinstance(node.primitive, Reduction)
    ]
    count = pinned(max(1, min(weight // _STAGE_BYTES, len(dear) // 4, _MOST_STAGES)))
    cuts = [0, *(dear[len(dear) * index // count] for index in range(1, count)), len(nodes)]
    parts, known = [], list(backward.inputs)
    for start, stop in itertools.pairwise(cuts):
        later = {*backward.outputs, *(value for node in nodes[stop:] for value in node.inputs)}
        outputs = [value for node in nodes[start:stop] for value in node.outputs if value in later]
        outputs += [value for value in backward.outputs if value not in flowing and stop == len(nodes)]
        used = Graph(known, outputs).used
        parts.append(Graph([value for value in dict.fromkeys(known) if value in used], outputs))
        known += outputs
    return parts
