"""Running iterators in the background, a bounded distance ahead of whoever reads them."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import itertools
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


class _End:
    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error


class _Producer:
    def __init__(self, make: Callable[[], Iterable[Any]], capacity: int) -> None:
        self._ready, self._is_wanted = queue.Queue[Any](capacity), True
        threading.Thread(target=contextvars.copy_context().run, args=(self._produce, make), daemon=True).start()

    def _produce(self, make: Callable[[], Iterable[Any]]) -> None:
        end = _End()
        try:
            for item in make():
                self._ready.put(item)
                if not self._is_wanted:
                    return
        except BaseException as error:
            end.error = error
        if self._is_wanted:
            self._ready.put(end)

    def __iter__(self) -> Iterator[Any]:
        while not isinstance(item := self._ready.get(), _End):
            yield item
        if item.error is not None:
            raise item.error

    def stop(self) -> None:
        self._is_wanted = False
        with contextlib.suppress(queue.Empty):  # room for the one item that may be on its way
            self._ready.get_nowait()


def prefetched(sources: Iterable[Callable[[], Iterable[Item]]], capacity: int, threads: int = 1) -> Generator[Item]:
    """The items of each source in turn. `threads` sources run at a time, each up to `capacity` items ahead."""
    producers = (_Producer(make, capacity) for make in sources)
    running = collections.deque(itertools.islice(producers, threads))
    try:
        while running:
            yield from running[0]
            running.popleft()
            running.extend(itertools.islice(producers, 1))
    finally:
        for producer in running:
            producer.stop()
