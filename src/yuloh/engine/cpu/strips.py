"""A large matrix that only leads from one product to the next is computed in strips of rows, and never exists whole.

Attention's scores are such a matrix, however the model spells them, unless a gradient needs them too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.primitives.elementwise import Elementwise
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import concat, narrow
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.varying import maximum, minimum, pinned

_STRIP = 1 << 21  # elements, which the last cache holds
_LEAST_ROWS = 128  # each strip packs the other factors again
_MOST_STRIPS = 64


def _keeps_rows_apart(node: Node) -> bool:
    last = (node.inputs[0].ndim - 1,) if node.inputs else ()
    reduces = isinstance(node.primitive, Reduction) and node.params["axes"] == last
    return reduces or node.primitive is MATMUL or isinstance(node.primitive, Elementwise)


def _makers(matrix: Value) -> set[Node]:
    """The nodes that work on values of its shape, back to the products that it starts from."""
    nodes, pending, shapes = set(), [matrix], (matrix.shape, (*matrix.shape[:-1], 1))
    while pending:
        node = (value := pending.pop()).node
        if node and node not in nodes and value.shape in shapes and _keeps_rows_apart(node):
            nodes.add(node)
            pending += [] if node.primitive is MATMUL else node.inputs
    return nodes


def _strip(product: Node, nodes: set[Node], start: int, length: int) -> Value:
    @functools.cache
    def part(value: Value) -> Value:
        node = value.node
        if node is None or (node not in nodes and node is not product):
            return narrow(value, -2, start, length) if value.ndim > 1 and value.shape[-2] > 1 else value
        if node.primitive is MATMUL:
            return MATMUL(part(node.inputs[0]), node.inputs[1])
        return node.primitive(*map(part, node.inputs), **node.params)

    return part(product.outputs[0])


def _strip_count(node: Node) -> int:
    if node.primitive is not MATMUL or (matrix := node.inputs[0]).size < maximum(_STRIP, 4 * node.outputs[0].size):
        return 1
    return minimum(matrix.size // _STRIP, matrix.shape[-2] // _LEAST_ROWS, _MOST_STRIPS)


def in_strips(graph: Graph) -> Graph:
    if not any(_strip_count(node) > 2 for node in graph.nodes):
        return graph
    readers, outputs = graph.readers(), set(graph.outputs)

    def is_private(product: Node) -> bool:
        nodes = _makers(product.inputs[0])
        products, values = [node for node in nodes if node.primitive is MATMUL], {node.outputs[0] for node in nodes}
        read_elsewhere = any(value in outputs or not {*readers[value]} <= {*nodes, product} for value in values)
        return bool(products) and not read_elsewhere and values.isdisjoint(n.inputs[1] for n in (product, *products))

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        (result, *_), count = (results := node.on(inputs)), _strip_count(node)
        if count <= 2 or result.node is None or not is_private(node):
            return results
        rows, nodes = result.shape[-2], _makers(inputs[0])
        height = -(-rows // count // 8) * 8
        tops = [index * height for index in range(pinned(-(-rows // height)))]
        return [concat([_strip(result.node, nodes, top, minimum(height, rows - top)) for top in tops], -2)]

    return graph.rewritten(rewrite)
