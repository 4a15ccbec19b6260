"""Replaying launches as CUDA graphs.

A graph holds addresses, so it serves only runs whose memory lies where it did. Parameters stay put, and in a loop the
pool hands out the same blocks again. What keeps moving, like a slice of a data set, is staged through the arena.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import cupy

from yuloh.engine.cuda.array import UNIT
from yuloh.engine.layout import View

# Takes the address of each slot, a cuBLAS context and a stream.
Step: TypeAlias = Callable[[Sequence[int], Any, Any], None]

_MOST_GRAPHS = 8  # that are kept, and sets of addresses that are remembered
# Guesses at what may be copied for each launch that a graph saves, without losing that gain.
_COPIES_PER_LAUNCH, _BYTES_PER_LAUNCH = 1 / 4, 1 << 20

_capturing = threading.Lock()


@functools.cache
def _capture_stream(device: int) -> Any:
    """The default stream cannot be captured. This one is kept, since a cuBLAS handle goes on naming it."""
    return cupy.cuda.Stream(non_blocking=True)


class Replay:
    """Steps that become a graph when they meet the same addresses for the second time."""

    def __init__(self, steps: Sequence[Step], ignored: Collection[int]) -> None:
        self._steps, self._ignored = steps, ignored
        self._graphs: dict[Any, Any] = {}  # the one used longest ago comes first
        self._credit: float = _MOST_GRAPHS  # a capture costs several runs, so more must be earned by replays

    def __call__(self, addresses: Sequence[int], context: Any, stream: Any) -> None:
        settled = list(addresses)
        for slot in self._ignored:
            settled[slot] = 0
        key = (*settled, context and context.workspace.address, context and context.handle)
        is_known, graph = key in self._graphs, self._graphs.pop(key, None)
        if graph is None and is_known and self._credit >= 1:
            graph, self._credit = self._capture(addresses, context), self._credit - 1
        self._graphs[key] = graph
        for old in list(self._graphs)[:-_MOST_GRAPHS]:
            self._graphs.pop(old, None)
        if graph is None:
            for step in self._steps:
                step(addresses, context, stream)
        else:
            self._credit = min(self._credit + 1 / 16, _MOST_GRAPHS)
            graph.launch(stream)

    def _capture(self, addresses: Sequence[int], context: Any) -> Any:
        with _capturing:
            (stream := _capture_stream(cupy.cuda.get_device_id())).begin_capture()
            try:
                for step in self._steps:
                    step(addresses, context, stream)
            finally:
                graph = stream.end_capture()
        return graph


class _Span(NamedTuple):
    """The bytes of a slot, counted from its address."""

    start: int
    size: int
    is_input: bool


class Staged(dict[int, tuple[_Span, int]]):
    """For some slots, their span and the place in the arena that stands in for it."""

    def run(self, steps: Sequence[Step], addresses: list[int], context: Any, stream: Any) -> None:
        arena, inside = addresses[-2], list(addresses)

        def copy(destination: int, source: int, size: int) -> None:
            cupy.cuda.runtime.memcpyAsync(destination, source, size, cupy.cuda.runtime.memcpyDefault, stream.ptr)

        for slot, (span, place) in self.items():
            inside[slot] = arena + place - span.start
            if span.is_input:
                copy(arena + place, addresses[slot] + span.start, span.size)
        for step in steps:
            step(inside, context, stream)
        for slot, (span, place) in self.items():
            if not span.is_input:
                copy(addresses[slot], arena + place, span.size)


class Staging:
    """Finds the inputs and outputs whose addresses change. It stages them as long as that pays."""

    def __init__(
        self, inputs: Mapping[int, View], first: int, sizes: Sequence[int], arena_size: int, launches: int
    ) -> None:
        spans = {slot: _Span(*view.span, True) for slot, view in inputs.items()}
        spans |= {slot: _Span(0, size, False) for slot, size in enumerate(sizes, first)}
        self._spans = {slot: span for slot, span in spans.items() if span.size}
        self._most, self._largest = 1 + launches * _COPIES_PER_LAUNCH, arena_size + launches * _BYTES_PER_LAUNCH
        self._before, self._choice = list[int](), (Staged(), arena_size)

    def choose(self, addresses: list[int]) -> tuple[Staged, int]:
        """What to stage in a run, and the size of the arena with it."""
        before, self._before, (staged, size) = self._before, list(addresses), self._choice
        if before and before != addresses:
            moved = [slot for slot in self._spans if before[slot] != addresses[slot] and slot not in staged]
            needed = size + sum(self._spans[slot].size for slot in moved)
            if moved and len(staged) + len(moved) <= self._most and needed <= self._largest:
                staged = Staged(staged)  # a new one, since another thread may be using the old
                for slot in moved:
                    staged[slot] = self._spans[slot], size
                    size += -(-self._spans[slot].size // UNIT) * UNIT
                self._choice = staged, size
        return staged, size
