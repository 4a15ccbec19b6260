"""How primitives with kernels of their own are lowered, and what such a rule may ask for."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.engine.cpu.kernels.arithmetic import is_fusible
from yuloh.engine.cpu.schedule import Command
from yuloh.engine.dtypes import FLOAT32, FLOAT64
from yuloh.engine.graph import Function, Graph, Node, Primitive, Value
from yuloh.engine.layout import Order, View
from yuloh.engine.primitives.elementwise import copy


class Builder(abc.ABC):
    @abc.abstractmethod
    def emit(self, command: Command) -> None: ...

    @abc.abstractmethod
    def place(self, order: Order | None = None) -> View:
        """Where to write the node's result. It is laid out in `order` unless a later node has other wishes."""

    @abc.abstractmethod
    def result(self, order: Order | None = None, index: int = 0, exactly: bool = False) -> View:
        """The same, but contiguous along the innermost axis of `order`, or with `exactly` along all of them."""

    @abc.abstractmethod
    def is_needed(self, index: int) -> bool:
        """Whether anything reads one of the node's results."""

    @abc.abstractmethod
    def compute(self, formula: Callable[..., Value], inputs: Sequence[View], destination: View) -> None:
        """Emit a formula over primitives."""

    @abc.abstractmethod
    def loop_body(self, graph: Graph, inputs: Sequence[View], destinations: Sequence[View]) -> list[Command]:
        """The commands for one turn of a loop, which are not emitted. Inputs without a `step` are the same in all."""

    @abc.abstractmethod
    def before_loop(self, view: View) -> Builder | None:
        """What emits in front of the enclosing loop, if there is one and this view is the same in all its turns."""

    def copy(self, destination: View, source: View) -> None:
        if not source.coincides(destination):
            self.compute(copy, [source.broadcast(destination.shape)], destination)

    def clear(self, destination: View) -> None:
        self.copy(destination, View.constant(np.zeros((), destination.dtype)))

    def dense(self, view: View, order: Order | None = None) -> View:
        """The view itself if it fills its memory in this order, and otherwise a copy that does."""
        if view.is_dense(order):
            return view
        self.copy(twin := View.new(view.shape, view.dtype, order), view)
        return twin


_RULES: dict[Primitive, tuple[Callable[..., Any], Callable[[Node], bool]]] = {}


def on_floats(node: Node) -> bool:
    return node.outputs[0].dtype in (FLOAT32, FLOAT64)


def rule(primitive: Primitive, when: Callable[[Node], bool] = on_floats) -> Callable[[Function], Function]:
    """Register `lower(builder, *input views, **params)`, which gives a view per result. NumPy runs other nodes."""

    def register(lower: Function) -> Function:
        _RULES[primitive] = lower, when
        return lower

    return register


def rule_for(node: Node) -> Callable[..., Any] | None:
    lower, when = _RULES.get(node.primitive, (None, None))
    return lower if when and not node.has_empty and when(node) else None


def is_native(node: Node) -> bool:
    return is_fusible(node) or rule_for(node) is not None
