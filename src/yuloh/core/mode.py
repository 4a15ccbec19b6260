"""The per-thread settings that decide what a call to an operator does."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

from yuloh.engine.dtypes import DType

# From an operator's registered name and the dtypes of its floating inputs, the dtype to compute in. Hashable.
CastPolicy: TypeAlias = Callable[[str, tuple[DType, ...]], DType | None]


class Mode:
    """There is one object per combination of settings, so a mode is a cheap part of a cache key."""

    def __init__(self, grad: bool, tracing: bool, casting: CastPolicy | None) -> None:
        self.grad, self.tracing, self.casting = grad, tracing, casting

    def but(self, **changes: Any) -> Mode:
        return _interned(*(vars(self) | changes).values())


_interned = functools.cache(Mode)
_current = ContextVar("mode", default=_interned(True, False, None))  # noqa: B039 - a Mode never changes
current_mode = _current.get


def change_mode(**changes: Any) -> Mode:
    """Change some settings until further notice, and return the mode as it was."""
    before = current_mode()
    _current.set(before.but(**changes))
    return before


@contextlib.contextmanager
def using_mode(**changes: Any) -> Iterator[None]:
    before = change_mode(**changes)
    try:
        yield
    finally:
        _current.set(before)
