"""`recompute` in a captured function, whose gradient the engine derives from the whole graph."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from yuloh import engine as E
from yuloh.engine import Graph, Value
from yuloh.engine.derivatives import pull_back
from yuloh.jit.nesting import filled, outline
from yuloh.jit.recorder import CaptureRecorder
from yuloh.program.definitions import Definition
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.tracing import Tracer
from yuloh.program.variable import Variable


@E.Composite
def _recomputed(result: Value, *sources: Value, graph: Graph) -> Value:
    return E.alias(result)


@_recomputed.derivative
def _from_sources(g: Value, y: Value, result: Value, *sources: Value, graph: Graph) -> list[Value | None]:
    fresh = [E.barrier(value) if E.is_inexact(value.dtype) and not value.type.weak else value for value in sources]
    gradients = pull_back(Graph(fresh, graph(*fresh)), [E.conjugate(g)], fresh)
    return [None, *(None if gradient is None else E.conjugate(gradient) for gradient in gradients)]


def _with_replay(result: Value, start: int) -> Value:
    """The same value, but its gradient reads nothing that was made after `start`."""
    sources, seen, pending = [], set(), [result]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if value.node is None or value.node.order < start:
                sources.append(value)
            else:
                pending += value.node.inputs
    graph = Graph(sources, [result]).rewritten(lambda node, inputs: node.on(inputs))
    return _recomputed(E.stop_gradient(result), *sources, graph=graph)


class _Ends(Definition):
    """Defines two operators: one marks where the part begins, and the other passes its results on."""

    def __init__(self) -> None:
        self._starts = weakref.WeakKeyDictionary[Tracer, int]()

    def has_effects(self, op: OpDesc) -> bool:
        return not op.outputs

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        if not op.outputs:
            self._starts[tracer] = E.constant(0).node.order  # type: ignore[union-attr]
            return {}
        if tracer not in self._starts or op in tracer._differentiated:  # the part is not differentiated as one
            return {"Out": inputs["X"]}
        return {"Out": [_with_replay(value, self._starts[tracer]) for value in inputs["X"]]}


def recorded_for_replay(recorder: CaptureRecorder, call: Callable[[], Any]) -> Any:
    ends, block, leaves = _Ends(), recorder.program.current_block(), list[Any]()
    recorder.append(recorder.new_op("recompute_begin", ends, {}, {}, {}))
    earlier, returned = set(block.vars), call()
    shape = outline(returned, leaves)
    made = {
        leaf.name: recorder.variable(leaf)
        for leaf in leaves
        if isinstance(leaf, Variable) and leaf._tracked and leaf.name not in earlier and leaf.tensor is None
    }
    if not made:
        return returned
    twins = {name: recorder.tape._like(var, "recompute") for name, var in made.items()}
    for twin in twins.values():
        twin._tracked = True
    outputs = {"Out": [twin.name for twin in twins.values()]}
    recorder.append(recorder.new_op("recompute_end", ends, {"X": list(made)}, outputs, {}))
    return filled(shape, (twins.get(leaf.name, leaf) if isinstance(leaf, Variable) else leaf for leaf in leaves))
