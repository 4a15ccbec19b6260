"""Graph rewrites that only suit this back end's kernels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from yuloh.engine.cpu.kernels.convolution import is_depthwise
from yuloh.engine.cpu.kernels.routing import route_rows
from yuloh.engine.cpu.rules import rule_for
from yuloh.engine.cpu.strips import in_strips
from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.passes import overwritable
from yuloh.engine.primitives.convolution import CONVOLUTION
from yuloh.engine.primitives.elementwise import add, constant, copy
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import CONCAT


def _takes_addend(node: Node) -> bool:
    if node.primitive not in (MATMUL, CONVOLUTION) or len(node.inputs) > 2 or not rule_for(node):
        return False
    return node.primitive is MATMUL or not is_depthwise(node.inputs[1].shape, node.params["groups"])


def prepare(graph: Graph, updates: dict[int, int]) -> Graph:
    """Fold additions into the products that feed them, and give each overwriting node a copy of its own to write on.

    Empty values become constants, so that no kernel meets one.
    A folded product has the addend as a third input, which only its kernel understands.
    """
    graph = in_strips(route_rows(graph))
    readers, outputs, in_place = graph.readers(), set(graph.outputs), overwritable(graph, updates)

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        result = node.outputs[0]
        if node.primitive.overwrites and node not in in_place:
            inputs[0] = copy(inputs[0])
        if node.primitive is add:
            for old, new, addend in zip(node.inputs, inputs, reversed(inputs)):
                product, private = new.node, len(readers[old]) == 1 and old not in outputs
                if private and old.shape == result.shape and addend.size > 1 and product and _takes_addend(product):
                    return product.on([*product.inputs, addend])
        if "body" in node.params and rule_for(node):
            params = node.params | {"body": prepare(node.params["body"], {})}
            return Node(node.primitive, inputs, params, [value.type for value in node.outputs]).outputs
        return node.on(inputs)

    def without_empties(node: Node, inputs: list[Value]) -> Sequence[Value]:
        if not node.has_empty:
            return rewrite(node, inputs)
        if node.primitive is CONCAT and node.outputs[0].size:
            return [CONCAT(*(part for part in inputs if part.size), **node.params)]
        return [
            value if value.size else constant(np.empty(value.shape, value.dtype)) for value in rewrite(node, inputs)
        ]

    return graph.rewritten(without_empties)
