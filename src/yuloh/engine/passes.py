"""Rewrites that every back end needs. Each keeps a graph's input and output types and its meaning."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from yuloh.engine.deferring import keyed_by_sizes
from yuloh.engine.dtypes import FLOAT32, NARROW
from yuloh.engine.graph import Graph, Node, Primitive, Value
from yuloh.engine.observer import observed, observing
from yuloh.engine.primitives.composite import Composite
from yuloh.engine.primitives.elementwise import CAST, CONSTANT, Elementwise, alias, cast, copy, stop_gradient
from yuloh.engine.primitives.movement import BROADCAST, RESHAPE, broadcast_to, reshape


def lower(graph: Graph, halves: Collection[Primitive] = ()) -> Graph:
    """Ready a differentiated graph for a back end, which has the primitives in `halves` in half precision too."""
    observed("traced", graph)
    graph = observed("inline_composites", inline_composites(graph, halves))
    graph = observed("widen_halves", widen_halves(graph, halves))
    for rewrite in (sink_views, merge_duplicates):
        graph = observed(rewrite.__name__, rewrite(graph))
    return graph


def _lower_region(graph: Graph, halves: Collection[Primitive]) -> Graph:
    with observing(None):  # it is shown as a part of the graph around it
        return lower(graph, halves)


def _map_regions(node: Node, transform: Any) -> dict[str, Any]:
    return {name: transform(param) if isinstance(param, Graph) else param for name, param in node.params.items()}


def _is_inlined(primitive: Primitive) -> bool:
    return primitive is stop_gradient or primitive is alias or isinstance(primitive, Composite)


def inline_composites(graph: Graph, halves: Collection[Primitive] = ()) -> Graph:
    """Replace what exists only to steer differentiation by what it computes."""
    if not any(_is_inlined(node.primitive) or Graph in map(type, node.params.values()) for node in graph.nodes):
        return graph

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        if node.primitive is stop_gradient or node.primitive is alias:
            return inputs
        if isinstance(node.primitive, Composite):
            return Graph(inputs, [node.primitive.compute(*inputs, **node.params)])(*inputs, rewrite=rewrite)
        params = _map_regions(node, lambda region: _lower_region(region, halves))
        return Node(node.primitive, inputs, params, [value.type for value in node.outputs]).outputs

    return graph.rewritten(rewrite)


def widen_halves(graph: Graph, halves: Collection[Primitive] = ()) -> Graph:
    """Compute half precision and float8 in float32, and round only where a value is stored or explicitly cast."""
    if all(value.dtype not in NARROW for node in graph.nodes for value in node.outputs) and all(
        value.dtype not in NARROW for value in graph.inputs
    ):
        return graph
    unrounded: dict[Value, Value] = {}

    def widen(value: Value) -> Value:
        return unrounded.setdefault(value, cast(value, FLOAT32)) if value.dtype in NARROW else value

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        result = node.outputs[0]
        if node.primitive is CONSTANT or (node.primitive is CAST and inputs[0].type.weak):
            # A Python number keeps its precision: 1e-8 is not zero just because the tensor is float16.
            (narrow,) = node.on(inputs)
            if result.dtype in NARROW and not result.shape:
                unrounded[narrow] = cast(inputs[0] if inputs else node.params["value"], FLOAT32)
            return [narrow]
        if node.primitive.exact or node.primitive in halves or Graph in map(type, node.params.values()):
            outputs = node.on(inputs)
            if node.primitive.view and inputs[0] in unrounded:
                unrounded.update(zip(outputs, node.primitive.results(unrounded[inputs[0]], **node.params)))
            return outputs
        wide = node.primitive.results(*map(widen, inputs), **node.params)
        outputs = [cast(new, old.dtype, old.type.weak) for new, old in zip(wide, node.outputs)]
        unrounded.update((narrow, value) for narrow, value in zip(outputs, wide) if narrow is not value)
        return outputs

    return graph.rewritten(rewrite)


def sink_views(graph: Graph) -> Graph:
    """Move broadcasts and reshapes below elementwise work, which a view would otherwise keep from fusing."""
    if not any(node.primitive in (BROADCAST, RESHAPE) for node in graph.nodes):
        return graph

    def beneath(value: Value, view: Primitive) -> Value:
        return node.inputs[0] if (node := value.made_by(view)) else value

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        primitive, shape = node.primitive, node.outputs[0].shape
        if primitive is RESHAPE:
            source = beneath(inputs[0], BROADCAST)
            return [
                broadcast_to(reshape(source, ()), shape)
                if source.size == 1 < inputs[0].size
                else reshape(inputs[0], shape)
            ]
        if primitive is BROADCAST:
            return [broadcast_to(beneath(inputs[0], BROADCAST), shape)]
        if not isinstance(primitive, Elementwise) or primitive is copy:
            return node.on(inputs)
        narrow = [beneath(value, BROADCAST) for value in inputs]
        sources = [beneath(value, RESHAPE) if value.shape else value for value in narrow]
        pairs = [(source.shape, value.shape) for source, value in zip(sources, narrow) if value.shape]
        if sources != narrow and pairs.count(pairs[0]) == len(pairs):
            return [broadcast_to(reshape(primitive.results(*sources, **node.params)[0], pairs[0][1]), shape)]
        return (
            node.on(inputs) if narrow == inputs else [broadcast_to(primitive.results(*narrow, **node.params)[0], shape)]
        )

    return graph.rewritten(rewrite)


def merge_duplicates(graph: Graph) -> Graph:
    """Compute equal subexpressions once."""
    seen = keyed_by_sizes()

    def identity(param: Any) -> Any:
        if isinstance(param, float | complex):
            return (float, param) if param.__class__ is float and abs(param) > 0 else repr(param)  # as for -0.0
        return id(param) if isinstance(param, np.ndarray) else param

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        key = (node.primitive, *inputs, *map(identity, node.params.values()))
        if (outputs := seen.get(key)) is None:
            outputs = seen[key] = node.on(inputs)
        return outputs

    return graph.rewritten(rewrite)


def source_of(value: Value) -> Value:
    """The value whose memory `value` may be a view of."""
    while value.node and value.node.primitive.view:
        value = value.node.inputs[0]
    return value


def own_outputs(graph: Graph, which: Collection[int]) -> Graph:
    """Copy those of the given outputs that would share memory with an input, a constant or each other."""

    def repeats_elements(value: Value) -> bool:
        node = value.node
        return (
            node is not None
            and node.primitive.view
            and (node.primitive is BROADCAST or repeats_elements(node.inputs[0]))
        )

    outputs, taken = [], set(graph.inputs)
    for index, value in enumerate(graph.outputs):
        source = source_of(value)
        if index in which and (source in taken or source.made_by(CONSTANT) or repeats_elements(value)):
            value = source = copy(value)
        taken.add(source)
        outputs.append(value)
    return Graph(graph.inputs, outputs)


def overwritable(graph: Graph, updates: dict[int, int]) -> set[Node]:
    """The overwriting nodes that may work on an input's own memory, since their result is to replace it."""
    found, readers = set(), graph.readers()
    for output, input in updates.items():
        node, target = graph.outputs[output].node, graph.inputs[input]
        if node and node.primitive.overwrites and node.inputs[0] is target and target not in graph.outputs:
            earlier = Graph(graph.inputs, node.inputs[1:]).nodes
            others = list(readers[target])
            others.remove(node)  # once, since it may also take its values from there
            if all(reader in earlier and not reader.primitive.view for reader in others):
                found.add(node)
    return found
