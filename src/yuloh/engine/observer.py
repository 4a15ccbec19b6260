"""What each stage of compilation gives, for whoever asks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")

_observer: ContextVar[Callable[[str, Any], None] | None] = ContextVar("observer", default=None)


def observed(stage: str, result: Result) -> Result:
    if observer := _observer.get():
        observer(stage, result)
    return result


@contextlib.contextmanager
def observing(observer: Callable[[str, Any], None] | None) -> Iterator[None]:
    """Call `observer(stage, result)` for what this thread compiles inside the block."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)
