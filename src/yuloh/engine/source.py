"""Building straight-line Python functions, which run several times faster than a loop over their steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any


@functools.lru_cache(4096)
def _compile(text: str) -> CodeType:
    return compile(text, "<generated>", "exec")


def listed(names: Iterable[str]) -> str:
    """Names as the text of a tuple or of an unpacking target."""
    return "(" + "".join(f"{name}, " for name in names) + ")"


class Source:
    """The text of one function, and the objects that it refers to. Only generated names enter the text."""

    def __init__(self, parameters: Iterable[str]) -> None:
        self._lines = [f"def function({', '.join(parameters)}):"]
        self._namespace: dict[str, Any] = {}

    def refer(self, item: Any) -> str:
        name = f"_{len(self._namespace)}"
        self._namespace[name] = item
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.refer(function)}({', '.join(arguments)})"

    def add(self, *lines: str) -> None:
        self._lines += lines

    def build(self) -> Any:
        exec(_compile("\n ".join(self._lines)), self._namespace)
        function = self._namespace.pop("function")
        # Bytecode specialises on its globals, so functions that share a text must not share a code object.
        function.__code__ = function.__code__.replace()
        return function
