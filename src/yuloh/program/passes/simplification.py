"""Removing operators that repeat others, or that nothing needs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from yuloh.program.definitions import Formula
from yuloh.program.execution import needed_ops
from yuloh.program.gradient import Gradient
from yuloh.program.ir import EMPTY, OpDesc
from yuloh.program.passes.dataflow import Dataflow, Version, is_pure, sub_blocks
from yuloh.program.passes.graph import FETCHED, Graph
from yuloh.program.passes.registry import Pass, register_pass
from yuloh.program.recorder import Literal


@register_pass
def dead_code_elimination_pass(graph: Graph, settings: Pass) -> None:
    """Remove the operators that no fetched or stored variable needs, and that have no other effect.

    Without a `fetch_list`, the last value of any variable may be fetched, so only overwritten values are dead.
    """
    for block in graph.blocks:
        written = {name for op in block.ops for name in op.output_arg_names}
        leaving = written.difference(block.vars).union(graph.fetched)
        block.ops[:] = needed_ops(block, leaving if block.idx or graph.has(FETCHED) else written)


def _identity(item: Any) -> Any:
    """Equal only for attributes that are interchangeable, which 1 and 1.0, or 0.0 and -0.0, are not."""
    if isinstance(item, tuple | list):
        return tuple(map(_identity, item))
    if isinstance(item, Literal):
        return item.array.dtype, item.array.shape, item.array.tobytes()
    if isinstance(item, int | float | complex):
        return repr(item)
    return item if isinstance(item, Hashable) else id(item)


def _meaning(op: OpDesc) -> Any:
    """All that decides an operator's results and their gradients, besides its inputs' values."""
    definition = op.definition
    if isinstance(definition, Gradient):
        formula = _meaning(definition.forward)
    else:
        formula = definition.operator if type(definition) is Formula else definition
    outputs = frozenset(
        (slot, *(name if name == EMPTY else op.block._var_recursive(name).blocks_gradient for name in names))
        for slot, names in op.outputs.items()
    )
    attrs = frozenset((key, _identity(item)) for key, item in op.attrs.items())
    return op.type, formula, attrs, outputs, op.role, op.differentiable, op.casting


def _can_go(op: OpDesc, flow: Dataflow) -> bool:
    """Whether the readers of its results could read other variables instead."""
    results = flow.written[op].values()
    readers = [reader for version in results for reader in version.readers]
    return bool(readers) and not any(map(flow.is_observed, results)) and not any(map(sub_blocks, readers))


@register_pass
def common_subexpression_elimination_pass(graph: Graph, settings: Pass) -> None:
    """Compute once what several operators compute from the same values. Two random draws stay two."""
    for block in graph.blocks:
        flow = graph.dataflow(block)
        first: dict[Any, OpDesc] = {}
        merged: dict[Version, Version] = {}
        removed = set()
        for op in block.ops:
            source = {name: merged.get(version, version) for name, version in flow.read[op].items()}
            values = {version.name: version for version in source.values()}
            for name, version in source.items():
                if version.name != name:
                    op._rename_input(name, version.name)
            # A constant that gradients are taken for is a variable in its own right.
            variables = map(block._var_recursive, op.output_arg_names)
            is_leaf = any(var._tracked for var in variables) and not any(
                block._var_recursive(n)._tracked for n in values
            )
            if is_leaf or not is_pure(op) or not all(map(flow.is_only, flow.written[op].values())):
                continue
            inputs = frozenset((slot, *map(values.get, names)) for slot, names in op.inputs.items())
            twin = first.setdefault((_meaning(op), inputs, *map(values.get, op.references)), op)
            if twin is not op and _can_go(op, flow):
                removed.add(op)
                pairs = (pair for slot, names in op.outputs.items() for pair in zip(names, twin.outputs[slot]))
                merged |= {flow.written[op][old]: flow.written[twin][new] for old, new in pairs if old != EMPTY}
        block.ops[:] = [op for op in block.ops if op not in removed]
