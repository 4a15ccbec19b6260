"""A loop over the first axis, with its body as a nested graph. Recurrent networks are written with it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.engine import interpreter
from yuloh.engine.derivatives import pull_back
from yuloh.engine.dtypes import is_inexact
from yuloh.engine.graph import Graph, Node, Primitive, Type, Value, trace
from yuloh.engine.primitives.matmul import MATMUL, matmul
from yuloh.engine.primitives.movement import TRANSPOSE, narrow, reshape, squeeze, swap_axes, zeros_like
from yuloh.engine.primitives.reduction import reduce_sum

__all__ = ["scan", "final_state", "states_after"]

Values = list[Value]


def _infer(*inputs: Value, body: Graph, states: int, sequences: int, reverse: bool) -> list[Type]:
    steps = inputs[states].shape[0]
    if any(sequence.shape[0] != steps for sequence in inputs[states : states + sequences]):
        raise ValueError(f"the sequences must all have {steps} steps")
    for before, after in zip(body.inputs[:states], body.outputs):
        if before.type != after.type:
            raise ValueError(f"a state enters the loop as {before.type} and leaves it as {after.type}")
    return [Type((steps + (i < states), *value.shape), value.dtype) for i, value in enumerate(body.outputs)]


_compiled = functools.lru_cache(256)(interpreter.compile)


def _scan(*arrays: np.ndarray, body: Graph, states: int, sequences: int, reverse: bool) -> list[np.ndarray]:
    step, steps = _compiled(body), len(arrays[states])
    stacks = [np.empty((steps + (i < states), *value.shape), value.dtype) for i, value in enumerate(body.outputs)]
    views = [stack[::-1] if reverse else stack for stack in (*arrays[states : states + sequences], *stacks)]
    sources, histories, records = views[:sequences], views[sequences:][:states], views[sequences + states :]
    for history, initial in zip(histories, arrays):
        history[0] = initial
    targets = [history[1:] for history in histories] + records
    for t in range(steps):
        results = step(*(stack[t, ...] for stack in histories + sources), *arrays[states + sequences :])
        for target, result in zip(targets, results):
            target[t] = result
    return stacks


SCAN = Primitive("scan", _infer, _scan, multiple=True)


def scan(
    step: Callable[[Values, Values, Values], tuple[Sequence[Value], Sequence[Value]]],
    initial: Sequence[Value],
    sequences: Sequence[Value],
    constants: Sequence[Value] = (),
    reverse: bool = False,
) -> tuple[Values, Values]:
    """Run `step(states, items, constants) -> (next states, records)` along the first axis of `sequences`.

    Gives the history of each state, one longer than the sequences since it includes the initial state (at the
    end, if `reverse`), and each record stacked. The derivative reads what was recorded instead of computing
    it again, so record whatever is dear. `step` may use no value but its arguments.
    """
    a, b = len(initial), len(initial) + len(sequences)

    def body(*values: Value) -> Values:
        states, records = step(list(values[:a]), list(values[a:b]), list(values[b:]))
        return [*states, *records]

    types = [value.type for value in initial] + [_item(x).type for x in sequences] + [c.type for c in constants]
    results = SCAN.results(
        *initial, *sequences, *constants, body=trace(body, types), states=a, sequences=b - a, reverse=reverse
    )
    return results[:a], results[a:]


def _item(sequence: Value) -> Value:
    return Value(Type(sequence.shape[1:], sequence.dtype))


def final_state(history: Value, reverse: bool = False) -> Value:
    return squeeze(narrow(history, 0, 0 if reverse else history.shape[0] - 1, 1), 0)


def states_after(history: Value, reverse: bool = False) -> Value:
    """The state that each step gave, in the order of the sequences."""
    return narrow(history, 0, 0 if reverse else 1, history.shape[0] - 1)


def _sum_over_steps(part: Value, stack: Callable[[Value], Value]) -> Value:
    """The sum over all steps of a value in the body, as one tall product if each step's is a product."""
    if part.ndim == 2 and (node := part.made_by(TRANSPOSE)):
        return swap_axes(_sum_over_steps(node.inputs[0], stack))
    if part.ndim == 2 and (node := part.made_by(MATMUL)):
        left, right = stack(swap_axes(node.inputs[0])), stack(node.inputs[1])
        rows = left.shape[0] * left.shape[1]
        return matmul(swap_axes(reshape(left, (rows, part.shape[0]))), reshape(right, (rows, part.shape[1])))
    return reduce_sum(stack(part), 0)


@SCAN.derivative
def _rule(
    gs: list[Value | None], ys: Values, *inputs: Value, body: Graph, states: int, sequences: int, reverse: bool
) -> list[Any]:
    """A scan the other way, whose states are the cotangents of the states."""
    steps, split = inputs[states].shape[0], states + sequences
    # What the backward body may read at each step, and the sequence that it comes from.
    known = {value: states_after(history, not reverse) for value, history in zip(body.inputs[:states], ys)}
    known |= dict(zip(body.inputs[states:split], inputs[states:split]))
    for index, value in enumerate(body.outputs):
        if value.node:
            known[value] = states_after(ys[index], reverse) if index < states else ys[index]

    def arriving(sequence: Value) -> Value:
        known[item := _item(sequence)] = sequence
        return item

    carried = [Value(value.type) for value in body.outputs[:states]]
    cotangents = [*carried, *(None if g is None else arriving(g) for g in gs[states:])]
    parts = pull_back(body, cotangents, body.inputs)
    following, initial = [], []
    for state, part, g in zip(carried, parts, gs):
        part = zeros_like(state) if part is None else part
        following.append(part if g is None else part + arriving(states_after(g, not reverse)))
        initial.append(zeros_like(state) if g is None else final_state(g, reverse))

    # Which values to record shows only as the results are built, so they are built on placeholders first.
    placeholders: dict[Value, Value] = {}

    def stack(value: Value) -> Value:
        if value in known:
            return known[value]
        return placeholders.setdefault(value, Value(Type((steps, *value.shape), value.dtype)))

    totals = {
        index: stack(part) if index < split else _sum_over_steps(part, stack)
        for index, part in enumerate(parts)
        if index >= states and part is not None and is_inexact(part.dtype)
    }
    constants = body.inputs[split:]
    outputs = [*following, *placeholders]
    used = Graph([*carried, *known, *constants], outputs).used
    items = [value for value in known if value in used] or [next(iter(known))]
    stacks = SCAN.results(
        *initial,
        *(known[item] for item in items),
        *inputs[split:],
        body=Graph([*carried, *items, *constants], outputs).rewritten(Node.on),
        states=states,
        sequences=len(items),
        reverse=not reverse,
    )
    tail = Graph([*placeholders.values(), *known.values()], list(totals.values()))
    finished = dict(zip(totals, tail(*stacks[states:], *known.values())))
    starts = [final_state(history, not reverse) for history in stacks[:states]]
    return starts + [finished.get(index) for index in range(states, len(inputs))]
