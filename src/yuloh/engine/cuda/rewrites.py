"""Turning a lowered graph into what the kernel and cuBLAS can do."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from yuloh import engine as E
from yuloh.engine.cuda import windows
from yuloh.engine.cuda.primitives import LOOKUP, ORIGIN, aligned, checked
from yuloh.engine.graph import Graph, Node, Primitive, Value
from yuloh.engine.passes import overwritable, source_of
from yuloh.engine.primitives.convolution import CONVOLUTION, FILTER_GRADIENT, INPUT_GRADIENT
from yuloh.engine.primitives.indexing import GATHER, SCATTER
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import BROADCAST, CONCAT, IOTA
from yuloh.engine.primitives.random import SAMPLE, Standard
from yuloh.engine.primitives.reduction import Reduction

PRODUCTS = frozenset({MATMUL, CONVOLUTION, INPUT_GRADIENT, FILTER_GRADIENT})

# `scatter(x, updates, wanted, *indices)`, with indices that are in range and aligned, for the updates that are wanted.
PUT = Primitive("put", lambda x, *_, **__: x.type, SCATTER.compute, overwrites=True, exact=True)


def _in_bounds(index: Value, size: int, axis: int) -> Value:
    def explain(stray: np.ndarray) -> NoReturn:
        raise IndexError(f"index {stray} is out of bounds for axis {axis} with size {size}")

    if (counter := source_of(index).made_by(IOTA)) and counter.params["stop"] <= size:
        return index
    index = E.cast(index, E.INT64)
    index = checked(index, (index < -size) | (index >= size), explain)
    return E.where(index < 0, index + size, index)


def _positions(x: Value, indices: Sequence[Value], axis: int) -> tuple[dict[str, Any], list[Value]]:
    origin, indices = aligned(x.shape, indices, axis)
    return origin, [_in_bounds(index, x.shape[at], at) for at, index in enumerate(indices, axis)]


def _gather(x: Value, *indices: Value, axis: int) -> Value:
    origin, positions = _positions(x, indices, axis)
    if not x.size:  # every index is out of range, so a zero will do until the run ends
        x = E.full([max(size, 1) for size in x.shape], 0, x.dtype)
    return LOOKUP(ORIGIN(x, **origin), *positions)


def _is_last(shape: tuple[int, ...], positions: Sequence[Value]) -> Value:
    """Whether no later update goes to the same place. Threads write in any order, and the last is to win."""
    chosen = E.broadcast_shapes(*(position.shape for position in positions))
    turn = E.reshape(E.iota((math.prod(chosen),)), chosen)
    origin = {"axes": tuple(range(len(shape))), "shape": ()}
    latest = PUT(E.copy(E.full(shape, -1, E.INT64)), turn, E.constant(True), *positions, combine="maximum", **origin)
    return E.equal(LOOKUP(ORIGIN(latest, **origin), *positions), turn)


def _scatter(x: Value, updates: Value, *indices: Value, axis: int, combine: str) -> Value:
    if combine not in ("set", "add") and E.is_complex(x.dtype):
        return SCATTER(x, updates, *indices, axis=axis, combine=combine)
    if combine != "set" and x.dtype.itemsize < 4:  # there are no narrower atomic operations
        wide = _scatter(*(E.copy(E.cast(v, E.INT32)) for v in (x, updates)), *indices, axis=axis, combine=combine)
        return E.cast(wide, x.dtype)
    (origin, positions), wanted = _positions(x, indices, axis), E.constant(True)
    if combine == "set" and source_of(updates).size > 1 and any(index.size > 1 for index in indices):
        wanted = _is_last(x.shape[axis : axis + len(indices)], positions)
    return PUT(x, updates, wanted, *positions, combine=combine, **origin)


def _refusing(node: Node, x: Value, bad: Value, *others: Any, harmless: int = 0) -> Value:
    """A check whose error is the one that NumPy's definition raises."""
    compute = functools.partial(node.primitive.compute, **node.params)
    return checked(x, bad, lambda stray: compute(*others, stray.reshape(1)), harmless)


def _range_check(node: Node, x: Value) -> Value:
    low, high, wide = node.params["low"], node.params["high"], x if E.is_inexact(x.dtype) else E.cast(x, E.INT64)
    bad = (wide < low) | (wide > high if node.primitive.name == "bounded" else wide >= high)
    spare = node.params.get("spare")
    return _refusing(node, x, bad if spare is None else bad & E.not_equal(wide, spare))


def _requirement(node: Node, x: Value, condition: Value) -> Value:
    holds = E.reduce_min(E.cast(condition, E.BOOL))
    return E.where(_refusing(node, holds, ~holds, None, harmless=True), x, x)


def _standard(seed: Value, distribution: str, shape: tuple[int, ...], dtype: E.DType) -> Value:
    def uniform(stream: int) -> Value:
        """In [0, 1), with as many random bits as the type holds."""
        keys = (seed ^ 0x2545F4914F6CDD1D * number % 2**63 for number in (stream, -stream))
        first, second = (E.cast(E.noise(key, shape), dtype) for key in keys)
        return first if dtype == E.FLOAT32 else first + second * 2.0**-24

    if distribution == "random":
        return uniform(1)
    exponential = -E.log1p(-uniform(1))
    if distribution == "standard_exponential":
        return exponential
    return E.sqrt(2 * exponential) * E.cos(2 * math.pi * uniform(2))  # after Box and Muller


def _position_of(extreme: Callable[..., Value], rows: Value) -> Value:
    wins = E.equal(rows, extreme(rows, -1, True)) | E.not_equal(rows, rows)
    return E.reduce_min(E.where(wins, E.iota(rows.shape, -1), rows.shape[-1]), -1, True)


_FORMULAS: dict[Primitive, Any] = {
    GATHER: _gather,
    SCATTER: _scatter,
    E.ARGMAX: functools.partial(_position_of, E.reduce_max),
    E.ARGMIN: functools.partial(_position_of, E.reduce_min),
    **windows.FORMULAS,
}


def _with_kernels(node: Node, inputs: list[Value]) -> Value | Sequence[Value]:
    """What a node computes, in terms of primitives that have kernels if that is possible."""
    primitive, result = node.primitive, node.outputs[0]
    if primitive in _FORMULAS:
        return _FORMULAS[primitive](*inputs, **node.params)
    if primitive.name in ("in_range", "bounded"):
        return _range_check(node, *inputs)
    if primitive.name == "require":
        return _requirement(node, *inputs)
    if primitive is SAMPLE and isinstance(draw := node.params["draw"], Standard):
        return _standard(inputs[0], draw.distribution, result.shape, result.dtype)
    if primitive in (E.floor_divide, E.remainder, E.power) and E.is_integer(result.dtype):
        right = inputs[1]
        bad = right < 0 if primitive is E.power else E.equal(right, 0)
        return node.on([inputs[0], _refusing(node, right, bad, np.ones(1, result.dtype), harmless=1)])
    if "body" in node.params:
        params = node.params | {"body": prepare(node.params["body"], {})}
        return Node(primitive, inputs, params, [value.type for value in node.outputs]).outputs
    return node.on(inputs)


def _empty(like: Value) -> Value:
    return E.constant(np.empty(like.shape, like.dtype))


def _without_empties(node: Node, inputs: list[Value]) -> Value | Sequence[Value]:
    """No kernel meets an empty value."""
    primitive, result = node.primitive, node.outputs[0]
    if not any(value.size for value in node.outputs):
        return list(map(_empty, node.outputs))
    if primitive is CONCAT:
        return CONCAT(*(part for part in inputs if part.size), **node.params)
    if primitive.overwrites:
        return inputs[0]
    if isinstance(primitive, Reduction) or primitive in PRODUCTS:
        return E.full(
            result.shape, primitive.identity(result.dtype) if isinstance(primitive, Reduction) else 0, result.dtype
        )
    return _with_kernels(node, inputs)


def _finished(node: Node, inputs: list[Value]) -> Sequence[Value]:
    """For nodes that the formulas above may give too."""
    if node.primitive is MATMUL and not E.is_inexact(inputs[0].dtype):  # cuBLAS has no products of integers
        return [E.reduce_sum(E.expand_dims(inputs[0], -1) * E.expand_dims(inputs[1], -3), -2)]
    if node.primitive is E.copy and (spread := inputs[0].made_by(BROADCAST)):
        return node.on(spread.inputs)  # a kernel broadcasts by itself, and the view would cost it a second one
    return node.on(inputs)


def prepare(graph: Graph, updates: dict[int, int]) -> Graph:
    """Also gives each overwriting node memory of its own to write on, or else an input that it replaces."""
    in_place = overwritable(graph, updates)
    overwritten = {node.inputs[0] for node in in_place}

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        if node.primitive.overwrites and node not in in_place:
            inputs[0] = E.copy(inputs[0])
        found = (_without_empties if node.has_empty else _with_kernels)(node, inputs)
        results = [found] if isinstance(found, Value) else found
        if node not in in_place and not overwritten.isdisjoint(node.inputs):
            results = list(map(E.barrier, results))  # stored now: fused into a later kernel, it would read too late
        return [new if old.size else _empty(old) for new, old in zip(results, node.outputs)]

    return graph.rewritten(rewrite).rewritten(_finished)
