"""Spans of time, and marking one's own."""

from __future__ import annotations

import contextlib
import enum
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

TracerEventType = enum.Enum(
    "TracerEventType",
    "Operator Kernel ProfileStep Dataloader Forward Backward Optimization Communication PythonOp "
    "UserDefined PythonUserDefined",
)
TracerEventType.__doc__ = "The categories of recorded events."


class Span(NamedTuple):
    name: str
    kind: TracerEventType
    start: float  # by `time.perf_counter`
    seconds: float
    thread: int
    details: Mapping[str, Any] = {}


recordings: dict[int, list[Span]] = {}  # those under way, by id


def in_profiler_mode() -> bool:
    """Whether a profiler is recording."""
    return bool(recordings)


class RecordEvent(contextlib.ContextDecorator):
    """Names a range for any profiler that is recording: a `with` block, a decorated function, or `begin` to `end`."""

    def __init__(self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined) -> None:
        self.name, self.event_type = name, event_type
        self._start: float | None = None

    def begin(self) -> None:
        self._start = time.perf_counter() if recordings else None

    def end(self) -> None:
        start, self._start = self._start, None
        if start is not None:
            span = Span(self.name, self.event_type, start, time.perf_counter() - start, threading.get_ident())
            for spans in list(recordings.values()):
                spans.append(span)

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def _recreate_cm(self) -> RecordEvent:  # a decorated function may recurse, or run in several threads
        return RecordEvent(self.name, self.event_type)
