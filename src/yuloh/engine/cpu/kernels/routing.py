"""Gathering rows and adding them to rows of another table, with no list of them in between.

That is a pooled lookup, its gradient, a sparse step of SGD, and a round of messages in a graph. On the way, a row may
go through any elementwise formula whose other operands are the same all along it, such as a mask or a weight.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.kernels.along_axis import LOOKAHEAD, TASK_SIZE, checked_rows, prefetch_row
from yuloh.engine.cpu.kernels.arithmetic import apply, is_fusible
from yuloh.engine.cpu.language import Expr, Kernel
from yuloh.engine.cpu.rules import Builder, on_floats, rule, rule_for
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.cpu.target import current_target
from yuloh.engine.cpu.threads import thread_count
from yuloh.engine.dtypes import INT64, DType
from yuloh.engine.graph import Graph, Node, Primitive, Value
from yuloh.engine.layout import View
from yuloh.engine.primitives.elementwise import Elementwise
from yuloh.engine.primitives.indexing import GATHER, SCATTER, gather, scatter
from yuloh.engine.primitives.movement import RESHAPE, broadcast_to, reshape
from yuloh.engine.varying import maximum, minimum

Steps = tuple[tuple[str, tuple[int | None, ...]], ...]  # operations, on the row so far (None) and on numbered operands

# Its inputs are the table and its indices, the source and its indices, and the operands. Only its kernel knows it.
_ROUTE = Primitive("route_rows", lambda table, *_, steps: table.type, NotImplemented, overwrites=True)


def _is_row_move(node: Node) -> bool:
    by_one_index = len(node.inputs) == 2 + node.primitive.overwrites
    return by_one_index and node.params["axis"] == 0 and on_floats(node) and rule_for(node) is not None


def _is_constant_along_rows(operand: Value, result: Value, count: int) -> bool:
    shape = (1,) * (result.ndim - operand.ndim) + operand.shape
    leading = list(itertools.accumulate(result.shape, operator.mul))
    rank = leading.index(count) + 1 if count in leading else 0
    return operand.size == 1 or (operand.size == count and shape[:rank] == result.shape[:rank] and rank > 0)


def _path(last: Node, private: set[Value]) -> list[Node] | None:
    """The nodes from a gather to the updates of a scatter, if each only serves the next."""
    _, rows, index = last.inputs
    path: list[Node] = []
    while rows in private and (node := rows.node) and rows.dtype == last.outputs[0].dtype:
        path.insert(0, node)
        if node.primitive is GATHER:
            fits = _is_row_move(node) and node.inputs[1].size == index.size < rows.size
            return path if fits and node.inputs[0] is not last.inputs[0] else None
        if node.primitive is not RESHAPE and not (isinstance(node.primitive, Elementwise) and is_fusible(node)):
            return None
        others = {value for value in node.inputs if not _is_constant_along_rows(value, rows, index.size)}
        if len(others) != 1 or (rows := others.pop()).size != node.outputs[0].size:
            return None
    return None


def route_rows(graph: Graph) -> Graph:
    """Make one node of each gather whose rows are only scattered, and of what lies between the two."""
    scatters = [n for n in graph.nodes if n.primitive is SCATTER and n.params["combine"] == "add" and _is_row_move(n)]
    if not scatters:
        return graph
    private = {value for value, readers in graph.readers().items() if len(set(readers)) == 1} - set(graph.outputs)
    paths = {node: path for node in scatters if not node.has_empty and (path := _path(node, private))}
    new_inputs: dict[Node, list[Value]] = {}

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        new_inputs[node] = inputs
        if node not in paths:
            return node.on(inputs)
        (table, _, index), steps, operands = inputs, [], list[Value]()
        for before, step in itertools.pairwise(paths[node]):
            places: list[int | None] = []
            for old, new in zip(step.inputs, new_inputs[step]):
                places.append(None if old.node is before else len(operands))
                operands += [] if old.node is before else [broadcast_to(reshape(new, [new.size]), [index.size])]
            steps += [] if step.primitive is RESHAPE else [(step.primitive.name, tuple(places))]
        return _ROUTE.results(table, index, *new_inputs[paths[node][0]], *operands, steps=tuple(steps))

    return graph.rewritten(rewrite) if paths else graph


@kernel
def _route(k: Kernel, dtype: DType, steps: Steps, *operand_types: DType) -> None:
    """Each task owns some of the table's rows, and adds to them in the order of the indices."""
    count, width, share = map(k.integer, ("count", "width", "share"))
    lanes, first = current_target().lanes(dtype), k.task * share

    def row(side: str, position: Expr) -> Expr:
        return k.pointer((side, "indices"), INT64)[position]

    def lines(position: Expr) -> list[Any]:
        return [k.pointer(side, dtype) + row(side, position) * width for side in ("table", "source")]

    def is_mine(position: Expr) -> Expr:
        return ((at := row("table", position)) >= first) & (at < first + share)

    for position in k.loop(0, count):
        with k.when(is_mine(coming := (position + LOOKAHEAD).at_most(count - 1))):
            for line in lines(coming):
                prefetch_row(k, line, width)
        with k.when(is_mine(position)):
            target, source = lines(position)
            operands = [k.pointer(i, type)[position * k.integer("stride", i)] for i, type in enumerate(operand_types)]
            for at, mask in k.vectors(0, width, lanes):
                value = (source + at).load(lanes, mask)
                for name, places in steps:
                    value = apply(name, dtype, [value if i is None else operands[i].splat(lanes) for i in places])
                (target + at).store((target + at).load(lanes, mask) + value, mask)


def _in_turn(steps: Steps, table: Value, to: Value, source: Value, of: Value, *operands: Value) -> Value:
    """The same, with the list of rows."""
    rows = reshape(gather(source, [of]), (to.size, table.size // table.shape[0]))
    for name, places in steps:
        rows = Primitive.named[name](*(rows if i is None else reshape(operands[i], (to.size, 1)) for i in places))
    return scatter(table, [to], reshape(rows, to.shape + table.shape[1:]), combine="add")


@rule(_ROUTE)
def _lower(builder: Builder, table: View, to: View, source: View, of: View, *operands: View, steps: Steps) -> View:
    if not (table.is_dense() and source.is_dense()):
        builder.compute(functools.partial(_in_turn, steps), [table, to, source, of, *operands], table)
        return table
    of, to = checked_rows(builder, of, source.shape[0]), checked_rows(builder, to, height := table.shape[0])
    width = table.size // height
    tasks = maximum(1, minimum(to.size * width // TASK_SIZE, thread_count()))
    pointers: dict[Hashable, View] = {"table": table, "source": source, **dict(enumerate(operands))}
    pointers |= {("table", "indices"): to, ("source", "indices"): of}
    integers: dict[Hashable, int] = {"count": to.size, "width": width, "share": -(-height // tasks)}
    integers |= {("stride", index): view.strides[0] for index, view in enumerate(operands)}
    compiled = _route(table.dtype, steps, *(view.dtype for view in operands))
    builder.emit(Launch(compiled, tasks, pointers, integers, "route rows"))
    return table
