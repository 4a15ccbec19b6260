"""Building straight-line Python functions, which run several times faster than a loop over their steps."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from yuloh.engine.deferring import Deferred, lifted
from yuloh.engine.varying import Term, current


def _compile(text: str) -> CodeType:
    exec(compile(text, "<generated>", "exec"), defined := dict[str, Any]())
    return defined["function"].__code__


_compile_once = functools.lru_cache(4096)(_compile)


def _function(code: CodeType, namespace: dict[str, Any], names: Iterable[str], *items: Any) -> Any:
    namespace = namespace.copy()
    namespace.update(zip(names, items))
    # Bytecode specialises on its globals, so functions that share a text must not share a code object.
    return FunctionType(code.replace(), namespace)


def listed(names: Iterable[str]) -> str:
    """Names as the text of a tuple or of an unpacking target."""
    return "(" + "".join(f"{name}, " for name in names) + ")"


class Source:
    """The text of one function, and the objects that it refers to. Only generated names enter the text."""

    def __init__(self, parameters: Iterable[str]) -> None:
        self._lines = [f"def function({', '.join(parameters)}):"]
        self._namespace: dict[str, Any] = {"__builtins__": builtins}

    def refer(self, item: Any) -> str:
        """Whatever holds sizes, other than a tuple, must have been `lifted`."""
        name = f"_{len(self._namespace)}"
        self._namespace[name] = lifted(item) if isinstance(item, tuple) else item
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.refer(function)}({', '.join(arguments)})"

    def add(self, *lines: str) -> None:
        self._lines += lines

    def build(self, cached: bool = True) -> Any:
        """The function or, if what it refers to varies, a term for it."""
        code, namespace = (_compile_once if cached else _compile)("\n ".join(self._lines)), self._namespace
        if not current.recording or not (names := [name for name in namespace if isinstance(namespace[name], Term)]):
            return _function(code, namespace, ())
        return Deferred(_function, (code, namespace, names, *map(namespace.pop, names)))
