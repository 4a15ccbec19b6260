"""The NumPy back end: a lowered graph as one Python function of NumPy calls. It compiles no machine code."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from yuloh.engine.deferring import deferred, lifted
from yuloh.engine.graph import Graph, Node, Primitive, Value
from yuloh.engine.passes import overwritable, source_of
from yuloh.engine.primitives.elementwise import CAST, CONSTANT, Elementwise
from yuloh.engine.primitives.movement import IOTA
from yuloh.engine.source import Source, listed

# Takes an array, or a Python number if weakly typed, for each input. Gives an array for each output.
Executable: TypeAlias = Callable[..., tuple[Any, ...]]

# Overflow and invalid operations give inf and NaN silently. Running in a copy of this context costs a
# twentieth of `np.errstate`.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")

_SMALL = 4096  # elements


def _is_worth_keeping(node: Node) -> bool:
    """Whether a node whose inputs are known ahead should be computed ahead too, as positions and masks are."""
    primitive = node.primitive
    is_pure = primitive is IOTA or primitive.view or isinstance(primitive, Elementwise)
    return is_pure and not primitive.multiple and node.outputs[0].size <= _SMALL


def _follows_write(node: Node, graph: Graph, readers: dict[Value, list[Node]]) -> bool:
    """Whether it writes on what another write left for it alone, and so needs no copy."""
    target = node.inputs[0]
    is_written = target.node is not None and target.node.primitive.overwrites and target not in graph.inputs
    return is_written and target not in graph.outputs and len(readers[target]) == 1


def _computed_ahead(primitive: Primitive, params: dict[str, Any], *operands: np.ndarray) -> np.ndarray:
    array = np.asarray(QUIET.copy().run(primitive.compute, *operands, **params))
    array.flags.writeable = False
    return array


def compile(graph: Graph, updates: dict[int, int] | None = None) -> Executable:
    """`updates` maps outputs to the inputs that they overwrite. Those outputs are not returned."""
    updates = updates or {}
    in_place = overwritable(graph, updates) if updates else ()
    names = {value: f"v{index}" for index, value in enumerate(graph.inputs)}
    source = Source(names.values())
    as_array = source.refer(np.asarray)
    readers = graph.readers() if sum(node.primitive.overwrites for node in graph.nodes) > 1 else {}
    known: dict[Value, np.ndarray] = {}
    fresh = set(map(source_of, graph.outputs))  # each run must have its own
    arrays = {value for value in graph.inputs if not value.type.weak}

    def array(value: Value) -> str:
        # Operations on 0-D arrays give NumPy scalars, and weak inputs are Python numbers.
        return names[value] if value.shape or value in arrays else f"{as_array}({names[value]})"

    for node in graph.nodes:
        primitive, result = node.primitive, node.outputs[0]
        is_known = all(map(known.__contains__, node.inputs))
        if primitive is CONSTANT or (is_known and result not in fresh and _is_worth_keeping(node)):
            known[result] = deferred(_computed_ahead, primitive, node.params, *map(known.__getitem__, node.inputs))
            names[result] = source.refer(known[result])
            arrays.add(result)
            continue
        if primitive is CAST:
            arrays.add(result)
            wraps = (
                node.inputs[0].type.weak and result.dtype.kind in "iu"
            )  # NumPy refuses a Python number that does not fit
            call = source.call(
                np.array, array(node.inputs[0]) if wraps else names[node.inputs[0]], source.refer(result.dtype)
            )
        else:
            takes_scalars = isinstance(primitive.compute, np.ufunc)
            arguments = [names[value] if takes_scalars else array(value) for value in node.inputs]
            if primitive.overwrites and node not in in_place and not _follows_write(node, graph, readers):
                arguments[0] = source.call(np.array, arguments[0])
            call = source.call(lifted(primitive.evaluator(node)), *arguments)
        for value in node.outputs:
            names[value] = f"v{len(names)}"
        source.add(
            f"{listed(names[value] for value in node.outputs) if primitive.multiple else names[result]} = {call}"
        )
    for output, input in updates.items():
        if (value := graph.outputs[output]).node not in in_place:
            source.add(f"{names[graph.inputs[input]]}[...] = {names[value]}")
    source.add("return " + listed(array(value) for index, value in enumerate(graph.outputs) if index not in updates))
    return source.build()
