"""Streams and events. The CPU finishes each operator before it returns, so there is never anything to wait for."""

from __future__ import annotations

import time
from contextvars import ContextVar
from typing import Any

from yuloh.core.place import Place, as_place

__all__ = ["Event", "Stream", "current_stream", "set_stream", "stream_guard", "StreamContext"]


class Event:
    """A moment in a stream's work."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self.device = as_place(None)
        self._time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._time = time.perf_counter()

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return True

    def synchronize(self) -> None:
        """Wait until it is."""

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if self._time is None or end_event._time is None:
            raise RuntimeError("(PreconditionNotMet) elapsed_time: both events must have been recorded")
        return (end_event._time - self._time) * 1e3


class Stream:
    """A queue of work on a device."""

    def __init__(self, device: Place | str | None = None, priority: int = 2, stream_base: Any = None) -> None:
        self.device = as_place(device)

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        stream.synchronize()

    def query(self) -> bool:
        """Whether all its work is done."""
        return True

    def synchronize(self) -> None:
        """Wait until it is."""


_current = ContextVar("stream", default=Stream())  # noqa: B039 - a Stream never changes


def current_stream(device: Place | str | None = None) -> Stream:
    as_place(device)
    return _current.get()


def set_stream(stream: Stream) -> Stream:
    """Make a stream the current one, and give the one before."""
    before = _current.get()
    _current.set(stream)
    return before


class stream_guard:
    """Make a stream, if one is given, the current one inside a `with` block."""

    def __init__(self, stream: Stream | None = None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._before = set_stream(self.stream or current_stream())

    def __exit__(self, *exception: object) -> None:
        set_stream(self._before)


StreamContext = stream_guard
