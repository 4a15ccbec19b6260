"""Graph rewrites that only suit this back end's kernels."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from yuloh.engine.cpu.kernels.convolution import is_abutting, is_depthwise
from yuloh.engine.cpu.kernels.leaders import FEW_TERMS
from yuloh.engine.cpu.kernels.patches import add_patches
from yuloh.engine.cpu.kernels.routing import route_rows
from yuloh.engine.cpu.rules import rule_for
from yuloh.engine.cpu.strips import in_strips
from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.passes import overwritable
from yuloh.engine.primitives.convolution import CONVOLUTION, INPUT_GRADIENT
from yuloh.engine.primitives.elementwise import CONSTANT, Elementwise, add, constant, copy
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import BROADCAST, CONCAT, RESHAPE, Span, strided_slice
from yuloh.engine.primitives.reduction import Reduction

_SMALL = 4096  # elements


def _takes(node: Node, addend: Value) -> bool:
    if node.primitive not in (MATMUL, CONVOLUTION, INPUT_GRADIENT) or len(node.inputs) > 2 or not rule_for(node):
        return False
    if node.primitive is INPUT_GRADIENT:
        _, channels, *space = node.outputs[0].shape
        is_bias = addend.size == channels and addend.shape[-1 - len(space) :] == (channels, *[1] * len(space))
        return is_bias and is_abutting(**node.params)
    return node.primitive is MATMUL or not is_depthwise(node.inputs[1].shape, node.params["groups"])


def _terms(reduction: Node, x: Value) -> list[Value]:
    """The slices that a reduction combines, if they are so few that rows of them would leave vectors nearly empty."""
    axes, node = reduction.params["axes"], x.node
    is_stored = node is None or (node.primitive.view and node.primitive is not BROADCAST)
    if not is_stored or x.ndim - 1 not in axes or math.prod(x.shape[axis] for axis in axes) > FEW_TERMS:
        return []
    spans = [[Span(at, 1) for at in range(n)] if axis in axes else [Span(0, n)] for axis, n in enumerate(x.shape)]
    return [strided_slice(x, choice) for choice in itertools.product(*spans)]


def _with_small_operands_first(graph: Graph) -> Graph:
    """What a large formula needs of the inputs alone, like a norm's factors, must not keep it from a product."""
    known, wanted = set(graph.inputs), set()
    for node in graph.nodes:
        cheap = isinstance(node.primitive, Elementwise) or node.primitive in (CONSTANT, RESHAPE)
        if cheap and known.issuperset(node.inputs) and node.outputs[0].size <= _SMALL:
            known.update(node.outputs)
    for node in reversed(graph.nodes):
        result, operands = node.outputs[0], known.intersection(node.inputs)
        waits = isinstance(node.primitive, Elementwise) and any(v.node and v.node.inputs for v in operands)
        if result in wanted or (waits and result.size > _SMALL):
            wanted.update(operands)
    graph.nodes.sort(key=lambda node: node.outputs[0] not in wanted)
    return graph


def prepare(graph: Graph, updates: dict[int, int]) -> Graph:
    """Fold additions into the products that feed them, and give each overwriting node a copy of its own to write on.

    Empty values become constants, so that no kernel meets one, and short reductions become elementwise.
    A folded product has the addend as a third input, which only its kernel understands.
    """
    graph = in_strips(route_rows(add_patches(graph)))
    readers, outputs, in_place = graph.readers(), set(graph.outputs), overwritable(graph, updates)

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        result = node.outputs[0]
        if node.primitive.overwrites and node not in in_place:
            inputs[0] = copy(inputs[0])
        is_alone = isinstance(node.primitive, Reduction) and len(readers[node.inputs[0]]) == 1 and result.size >= 64
        if is_alone and (terms := _terms(node, inputs[0])):
            return [functools.reduce(node.primitive.combine, terms)]  # type: ignore[attr-defined]
        if node.primitive is add:
            for old, new, addend in zip(node.inputs, inputs, reversed(inputs)):
                product, private = new.node, len(readers[old]) == 1 and old not in outputs
                if private and old.shape == result.shape and addend.size > 1 and product and _takes(product, addend):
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

    return _with_small_operands_first(graph.rewritten(without_empties))
