"""Passing what a gradient needs through the user's hands, who may keep it in another form or place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from yuloh.core.history import Branch, Node, Rule
from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor, device_of, wrap
from yuloh.engine.device import ARRAYS

hooks: ContextVar[tuple[Callable[[Tensor], Any], Callable[[Any], Any]]] = ContextVar("packing hooks")


class Packed:
    """A tensor as the hooks in force keep it."""

    def __init__(self, tensor: Tensor) -> None:
        (pack, self._unpack), self._type, self._place = hooks.get(), tensor._spec.type, tensor.place
        with using_mode(packing=False, grad=False):
            self._kept = pack(tensor)

    def tensor(self) -> Tensor:
        with using_mode(packing=False, grad=False):
            found = self._unpack(self._kept)
        if not isinstance(found, Tensor) or found._spec.type != self._type:
            got = found._spec.type if isinstance(found, Tensor) else type(found).__name__
            raise ValueError(f"(InvalidArgument) unpack_hook must give back a {self._type} tensor, got {got}")
        return found.detach().to(self._place)


def _arrays(saved: Sequence[Any]) -> list[Any]:
    return [item.tensor()._data if isinstance(item, Packed) else item for item in saved]


class _Unpacking(Rule):
    def __init__(self, rule: Rule) -> None:
        self.name, self._rule = rule.name, rule
        self.run = lambda *saved: rule.run(*_arrays(saved))

    def differentiably(self, node: Node, cotangent: Any, wanted: tuple[bool, ...]) -> Sequence[Any]:
        packed, node.saved = node.saved, tuple(_arrays(node.saved or ()))
        try:
            return self._rule.differentiably(node, cotangent, wanted)
        finally:
            node.saved = packed


def packing(plan: Callable[..., Any]) -> Callable[..., Any]:
    """A plan that hands whatever it saves to the hooks."""

    def run(*inputs: Any) -> Any:
        returned = plan(*inputs)
        results = returned if isinstance(returned, list | tuple) else [returned]
        if node := next((result._node for result in results if result is not None and result._node), None):
            node = node.parents[0] if isinstance(node.rule, Branch) else node
            node.saved = tuple(Packed(wrap(x, device_of(x))) if isinstance(x, ARRAYS) else x for x in node.saved)
            node.rule = _Unpacking(node.rule)
        return returned

    return run
