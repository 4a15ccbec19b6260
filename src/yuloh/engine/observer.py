"""What each stage of compilation gives, for whoever asks."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")

_thread = threading.local()  # and not a context variable, since compiled graphs run in a context of their own


def is_observed() -> bool:
    return getattr(_thread, "observer", None) is not None


def observed(stage: str, result: Result) -> Result:
    if observer := getattr(_thread, "observer", None):
        observer(stage, result)
    return result


@contextlib.contextmanager
def observing(observer: Callable[[str, Any], None] | None) -> Iterator[None]:
    """Call `observer(stage, result)` for what this thread compiles inside the block."""
    before, _thread.observer = getattr(_thread, "observer", None), observer
    try:
        yield
    finally:
        _thread.observer = before
