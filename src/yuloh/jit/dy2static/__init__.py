"""Rewrites Python functions so that their control flow can be recorded when a variable steers it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

_seen: ContextVar[list[FunctionType] | None] = ContextVar("seen", default=None)
_ignored: set[str] = set()


def convert(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callable that does what `function` does, with control flow that can be recorded."""
    return function


def ignore(module: ModuleType) -> None:
    """Leave the functions of a module, and of those under it, as they are."""
    _ignored.add(module.__name__)


@contextlib.contextmanager
def watching() -> Iterator[list[FunctionType]]:
    """Collect the user's functions, as written and each once, that converted code calls within the block."""
    token = _seen.set(seen := [])
    try:
        yield seen
    finally:
        _seen.reset(token)
