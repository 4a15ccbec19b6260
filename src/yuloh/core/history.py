"""The record of how tensors were computed, and of when their memory was last written."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from yuloh.core.spec import Spec
from yuloh.engine.device import ARRAYS

# One clock orders nodes and writes. It runs downwards, so that a min-heap gives the newest node first.
tick = itertools.count(-1, -1).__next__


class Rule:
    """How to pass a gradient from a node to its parents."""

    name: str
    run: Callable[..., Sequence[Any]]  # from the saved arrays and the cotangent array, to an array per parent

    is_heavy = False  # it saves so much that `run_releasing` is worth the trouble

    def run_releasing(self, saved: list[Any], cotangent: Any) -> Sequence[Any]:
        """Like `run`, but free to empty the list as it goes."""
        return self.run(*saved, cotangent)

    accumulates = False  # it has `accumulating`

    def accumulating(self, totals: Sequence[Any]) -> Callable[..., Sequence[Any]]:
        """Like `run`, but for each parent whose total is given, it adds to that in place and gives None."""
        raise NotImplementedError

    def restricted(self, wanted: tuple[bool, ...]) -> Callable[..., Sequence[Any]]:
        """Like `run`, but free to skip the parents that are not wanted."""
        return self.run

    def differentiably(self, node: Node, cotangent: Any, wanted: tuple[bool, ...]) -> Sequence[Any]:
        """Like `run`, but on tensors, recording what it does."""
        return self.run(*node.saved or (), cotangent)


class Node:
    """A tensor's place in the history. A leaf has no rule.

    An operation with several results has one joint node without a spec, whose cotangent is a dict by result
    index, and a `Branch` node per result.
    """

    time: int
    spec: Spec | None = None
    rule: Rule | None = None
    parents: tuple[Node, ...] = ()
    saved: tuple[Any, ...] | None = ()  # None once a backward pass has released it

    watched = False  # it has hooks, or keeps its gradient
    hooks: dict[int, Callable[..., Any]] | None = None
    keeps_grad = False
    widens_grad = False  # it keeps its gradient in float32, though it is of half precision
    grad: Any = None  # a Tensor, None or ZEROS
    on_grad: Callable[[], None] | None = None  # called whenever a backward pass has added to `grad`

    def name(self) -> str:
        return self.rule.name if self.rule else "leaf"


ZEROS = object()  # a cleared gradient, made only if someone reads it


def new_node(spec: Spec | None, rule: Rule | None, parents: Sequence[Node] = (), saved: Sequence[Any] = ()) -> Node:
    node = Node()
    node.time, node.spec, node.rule, node.parents, node.saved = tick(), spec, rule, tuple(parents), tuple(saved)
    return node


def new_leaf(spec: Spec) -> Node:
    node = new_node(spec, None)
    node.watched = node.keeps_grad = True
    return node


class Branch(Rule):
    def __init__(self, name: str, index: int) -> None:
        self.name = name
        self.run = lambda cotangent: ({index: cotangent},)


def owner(array: np.ndarray) -> np.ndarray:
    """The array that all views of this memory lead back to."""
    while isinstance(base := array.base, ARRAYS):
        array = base
    return array


class Writes:
    """When each piece of memory was last overwritten. Memory that never was has no entry, and so costs nothing."""

    def __init__(self) -> None:
        self.latest = 0
        self._entries: dict[int, list[Any]] = {}  # by the owner's id: time, count, weak reference
        self._tolerant = ContextVar("tolerant", default=False)

    def tolerate(self, action: Callable[[], None]) -> None:
        """Call `action`. Its writes are counted, but a gradient that needs the memory reads what is there by then."""
        (context := copy_context()).run(self._tolerant.set, True)  # in a copy, since Ctrl-C can skip a reset
        context.run(action)

    def note(self, *arrays: np.ndarray) -> None:
        if now := not self._tolerant.get() and tick():
            self.latest = now
        find = self._entries.get
        for array in arrays:  # only an owner has an entry, and it is mostly the array itself or its base
            entry = find(id(array)) or find(id(array.base)) or find(id(owner(array))) or self._track(owner(array))
            entry[0] = now or entry[0]
            entry[1] += 1

    def _track(self, memory: np.ndarray) -> list[Any]:
        key, entries = id(memory), self._entries
        entries[key] = [0, 0, weakref.ref(memory, functools.partial(entries.pop, key))]  # a lambda could lose Ctrl-C
        return entries[key]

    def count(self, array: np.ndarray) -> int:
        return self._entries.get(id(owner(array)), (0, 0))[1]

    def check(self, node: Node) -> None:
        for array in node.saved or ():
            if isinstance(array, ARRAYS) and self._entries.get(id(owner(array)), (0,))[0] < node.time:
                raise RuntimeError(
                    f"(PermissionDenied) {node.name()}: a tensor of shape {list(array.shape)} that its gradient needs "
                    "was modified in place afterwards. Use the out-of-place operator, or modify a clone."
                )


writes = Writes()
