"""When the memory of each variable can be given back."""

from __future__ import annotations

from typing import Any

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS
from yuloh.program.definitions import named_results
from yuloh.program.inference import try_examples
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.passes.dataflow import Dataflow, Version
from yuloh.program.passes.graph import Graph
from yuloh.program.passes.registry import Pass, register_pass
from yuloh.program.tracing import Tracer

LAST_USES = "last_live_ops_of_vars"


def _shape_only(op: OpDesc) -> set[str]:
    """The inputs whose elements this very operator, with its attributes and outputs, does not read."""

    def unread(inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> set[str]:
        results = named_results(op, op.definition.trace(op, inputs, attrs, tracer))
        names = {
            value: name for slot in op.inputs for name, value in zip(op.inputs[slot], inputs[slot]) if value is not None
        }
        used = E.Graph([*names, *tracer.lives.values()], list(results.values())).used
        return set(names.values()).difference(map(names.get, used))

    if op.references or op.definition.on_host or not all(op.block._var_recursive(name).examples for name in op.reads):
        return set()
    try:
        return set.intersection(*try_examples(op, unread).results)
    except USER_ERRORS:
        return set()


def last_uses(flow: Dataflow) -> dict[str, list[OpDesc]]:
    """For each variable that nothing outside the block sees, the operators after which it is dead."""
    shape_only = {op: _shape_only(op) for op in flow.block.ops}
    ancestors: dict[OpDesc, int] = {}  # a bit for the position of each operator that must run earlier
    for op in flow.block.ops:
        ancestors[op] = 0
        for earlier in flow.predecessors(op):
            ancestors[op] |= ancestors[earlier] | 1 << flow.position[earlier]

    def last(version: Version) -> list[OpDesc]:
        users = [op for op in version.readers if version.name not in shape_only[op]]
        users = users or ([version.writer] if version.writer else [])
        return [op for op in users if not any(ancestors[other] >> flow.position[op] & 1 for other in users)]

    return {name: last(versions[-1]) for name, versions in flow.versions.items() if not flow.is_observed(versions[-1])}


@register_pass
def reference_count_pass(graph: Graph, settings: Pass) -> None:
    """Set the graph's `last_live_ops_of_vars`: by name, the last operators to touch each variable's elements.

    Reading only a shape does not count, readers that do not depend on each other all count, and a value whose
    elements nobody reads dies where it is written. The program stays as it is.
    """
    graph.set(
        LAST_USES,
        {name: ops for block in graph.blocks for name, ops in last_uses(graph.dataflow(block)).items()},
    )
