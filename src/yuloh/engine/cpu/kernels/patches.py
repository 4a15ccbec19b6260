"""Adding what is zero but for a patch, as the gradient of a slice or of a lookup is, by touching that patch alone.

A loop over the rows of a tensor sums one such gradient for each row. Adding them whole would take quadratic time.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from yuloh.engine.cpu.rules import Builder, on_floats, rule
from yuloh.engine.graph import Graph, Node, Primitive, Value
from yuloh.engine.layout import View
from yuloh.engine.primitives.elementwise import CONSTANT, add
from yuloh.engine.primitives.indexing import SCATTER
from yuloh.engine.primitives.movement import BROADCAST, SLICE, UPDATE_SLICE, Span


def _add_to_slice(x: np.ndarray, part: np.ndarray, spans: tuple[Span, ...]) -> np.ndarray:
    SLICE.compute(x, spans)[...] += part
    return x


_ADD_TO_SLICE = Primitive("add_to_slice", UPDATE_SLICE.infer, _add_to_slice, overwrites=True)


@rule(_ADD_TO_SLICE)
def _add_in_place(builder: Builder, x: View, part: View, spans: tuple[Span, ...]) -> View:
    builder.compute(add, [patch := x.sliced(spans), part], patch)
    return x


def _is_zeros(value: Value) -> bool:
    zero = (spread := value.made_by(BROADCAST)) and spread.inputs[0].made_by(CONSTANT)
    return bool(zero and not zero.outputs[0].shape and zero.params["value"] == 0)


def _is_patch(node: Node) -> bool:
    writes = node.primitive is UPDATE_SLICE or (node.primitive is SCATTER and node.params["combine"] == "add")
    return writes and on_floats(node) and _is_zeros(node.inputs[0]) and 2 * node.inputs[1].size <= node.inputs[0].size


def add_patches(graph: Graph) -> Graph:
    if not any(map(_is_patch, graph.nodes)):
        return graph

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        if node.primitive is add and inputs[0].type == inputs[1].type:
            for total, addend in (inputs, inputs[::-1]):
                if (patch := addend.node) and _is_patch(patch):
                    adding = _ADD_TO_SLICE if patch.primitive is UPDATE_SLICE else SCATTER
                    return adding.results(total, *patch.inputs[1:], **patch.params)
        return node.on(inputs)

    return graph.rewritten(rewrite)
