"""Doing ahead of time whatever depends only on constant arrays, such as the weights of a trained model.

A read-only array is a constant that nothing can change. What is derived from one is shared between all graphs that
need it, for as long as one of them lives, so a model keeps one set of folded weights however many shapes it sees.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from yuloh.engine import interpreter
from yuloh.engine.deferring import Settled, deferred
from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.primitives.convolution import CONVOLUTION, INPUT_GRADIENT
from yuloh.engine.primitives.elementwise import CONSTANT, add, divide, multiply, subtract
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import reshape
from yuloh.engine.varying import maximum

_SMALL = 4096  # elements; a larger result is folded only if it is no larger than what it comes from
_CHANNELS_IN_WEIGHTS = {MATMUL: -1, CONVOLUTION: 0, INPUT_GRADIENT: 1}
_derived: weakref.WeakValueDictionary[Hashable, np.ndarray] = weakref.WeakValueDictionary()


class Same(Settled):
    """An array as a part of a key."""

    def __init__(self, array: np.ndarray | None) -> None:
        self.array = array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.array is self.array

    def __hash__(self) -> int:
        return id(self.array)


def derived(key: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
    if (array := _derived.get(key)) is None:
        array = _derived[key] = make()
        array.flags.writeable = False
    return array


def _holds_array(node: Node) -> bool:
    return node.primitive is CONSTANT and isinstance(node.params["value"], np.ndarray)


def fold(graph: Graph) -> Graph:
    if not any(map(_holds_array, graph.nodes)):
        return graph
    return _evaluate_constants(_fold_into_weights(graph))


def _has_output_channels(node: Node) -> bool:
    """Whether it is a product, with all its output channels along one axis of the weights."""
    return node.primitive in _CHANNELS_IN_WEIGHTS and (
        node.primitive is not INPUT_GRADIENT or node.params["groups"] == 1
    )


class _Affine(NamedTuple):
    """A product with constant weights, times a constant and plus a constant for each output channel."""

    product: Node
    scale: Value | None = None
    shift: Value | None = None

    def admits(self, operand: Value) -> bool:
        result = self.product.outputs[0]
        channels = result.ndim - 1 if self.product.primitive is MATMUL else 1
        sizes = enumerate(operand.shape, result.ndim - operand.ndim)
        return operand.ndim <= result.ndim and all(n == 1 or (a == channels and n == result.shape[a]) for a, n in sizes)

    def then(self, node: Node, operand: Value) -> _Affine:
        if node.primitive in (add, subtract):
            return self._replace(shift=node.primitive(0 if self.shift is None else self.shift, operand))
        scale = node.primitive(1 if self.scale is None else self.scale, operand)
        return _Affine(self.product, scale, None if self.shift is None else node.primitive(self.shift, operand))

    def value(self) -> Value:
        x, weights = self.product.inputs
        if self.scale is not None:
            channels = _CHANNELS_IN_WEIGHTS[self.product.primitive] % weights.ndim
            weights = weights * reshape(self.scale, (self.scale.size, *(1,) * (weights.ndim - 1 - channels)))
        (result,) = self.product.on([x, weights])
        return result if self.shift is None else result + self.shift


def _fold_into_weights(graph: Graph) -> Graph:
    """Move constant factors after a product into its weights, and gather constant terms. That folds batch norm."""
    readers, outputs = graph.readers(), set(graph.outputs)
    fixed: set[Value] = set()
    forms: dict[Value, _Affine] = {}

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        result = node.outputs[0]
        if fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
        elif _has_output_channels(node) and node.inputs[1] in fixed:
            (new,) = node.on(inputs)
            assert new.node is not None
            forms[result] = _Affine(new.node)
            return [new]
        elif node.primitive in (add, multiply, subtract, divide):
            for side in (0, 1) if node.primitive in (add, multiply) else (0,):
                old, operand = node.inputs[side], inputs[1 - side]
                private = old in forms and len(readers[old]) == 1 and old not in outputs
                if private and node.inputs[1 - side] in fixed and forms[old].admits(operand):
                    forms[result] = forms[old].then(node, operand)
                    return [forms[result].value()]
        return node.on(inputs)

    return graph.rewritten(rewrite)


def _evaluate_constants(graph: Graph) -> Graph:
    readers, outputs = graph.readers(), set(graph.outputs)
    keys: dict[Value, Hashable] = {}  # how each constant value is made
    for node in graph.nodes:
        if all(value in keys for value in node.inputs):
            limit = maximum(_SMALL, *(value.size for value in node.inputs))
            if not node.inputs or all(0 <= value.size <= limit for value in node.outputs):
                params = tuple(map(_comparable, node.params.values()))
                made = (node.primitive, params, *(keys[value] for value in node.inputs))
                keys.update((value, (index, made)) for index, value in enumerate(node.outputs))

    def is_plain(value: Value) -> bool:
        """A constant as it stands, or a view of one."""
        node = value.node
        return node is None or not node.inputs or (node.primitive.view and is_plain(node.inputs[0]))

    def rewrite(node: Node, inputs: list[Value]) -> Sequence[Value]:
        results = list(node.on(inputs))
        for index, value in enumerate(node.outputs):
            needed = any(user.outputs[0] not in keys for user in readers[value])
            if value in keys and needed and not is_plain(value) and value not in outputs:
                array = deferred(derived, keys[value], functools.partial(_evaluated, Graph([], [value])))
                params = {"value": array, "dtype": value.dtype, "weak": False}
                (results[index],) = Node(CONSTANT, (), params, [value.type._replace(weak=False)]).outputs
        return results

    return graph.rewritten(rewrite)


def _evaluated(graph: Graph) -> np.ndarray:
    with np.errstate(all="ignore"):
        return interpreter.compile(graph)()[0]


def _comparable(param: Any) -> Hashable:
    return (
        Same(param) if isinstance(param, np.ndarray) else repr(param) if isinstance(param, float | complex) else param
    )
