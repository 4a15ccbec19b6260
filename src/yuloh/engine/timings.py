"""The time that each kernel takes, for whoever asks."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Timing(NamedTuple):
    label: str
    seconds: float
    start: float = 0.0  # by `time.perf_counter`
    thread: int = 0


listeners: dict[int, list[Timing]] = {}


def measure(label: str, function: Callable[..., Any], *arguments: Any) -> None:
    start = time.perf_counter()
    function(*arguments)
    timing = Timing(label, time.perf_counter() - start, start, threading.get_ident())
    for log in list(listeners.values()):
        log.append(timing)


@contextlib.contextmanager
def timing_kernels() -> Iterator[list[Timing]]:
    """A list that gains an entry for each kernel launched inside the block. Meanwhile they launch one by one."""
    log: list[Timing] = []
    listeners[id(log)] = log
    try:
        yield log
    finally:
        del listeners[id(log)]
