"""Which memory each buffer of a list of commands gets, on any device."""

from __future__ import annotations

import abc
import bisect
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from yuloh.engine.deferring import in_one_step
from yuloh.engine.graph import Graph, Value
from yuloh.engine.layout import Buffer, View


class Command(Protocol):
    @property
    def reuses(self) -> Sequence[tuple[Buffer, Buffer]]:
        """(written, read) buffers that it walks in step, so that the first may take the second's memory."""

    def views(self) -> list[View]: ...


class _Arena:
    """Assigns offsets in one block to buffers whose lives are known: best fit, joining neighbouring holes."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # start and end, in order

    def take(self, size: int) -> tuple[int, int]:
        fitting = [hole for hole in self._holes if hole[1] - hole[0] >= size or hole[1] == self.size]
        start = end = self.size
        if fitting:
            start, end = min(fitting, key=lambda hole: (hole[1] == self.size, hole[1] - hole[0]))
            self._holes.remove((start, end))
        self.size = max(self.size, start + size)
        if start + size < end:
            bisect.insort(self._holes, (start + size, end))
        return start, start + size

    def give_back(self, start: int, end: int) -> None:
        for hole in [hole for hole in self._holes if start == hole[1] or end == hole[0]]:
            self._holes.remove(hole)
            start, end = min(start, hole[0]), max(end, hole[1])
        bisect.insort(self._holes, (start, end))


def lifetimes(commands: Sequence[Command]) -> dict[Buffer, tuple[int, int]]:
    """The first and last command that touches each buffer."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for time, command in enumerate(commands):
        for view in command.views():
            lives[view.buffer] = lives.get(view.buffer, (time,))[0], time
    return lives


class _SizedArena(_Arena):
    """Keeps the places of small buffers for others of the very same size, up to a budget.

    Threads share those alike, so each core rewrites lines that it holds, rather than taking them from another.
    """

    def __init__(self, budget: int) -> None:
        super().__init__()
        self._budget, self._largest = budget, budget // 4
        self._kept: set[tuple[int, int]] = set()
        self._free: dict[int, list[tuple[int, int]]] = {}

    def take(self, size: int) -> tuple[int, int]:
        if self._free.get(size):
            return self._free[size].pop()
        place = super().take(size)
        if size <= min(self._largest, self._budget):
            self._budget -= size
            self._kept.add(place)
        return place

    def give_back(self, start: int, end: int) -> None:
        if (start, end) in self._kept:
            self._free.setdefault(end - start, []).append((start, end))
        else:
            super().give_back(start, end)


@in_one_step
def _arranged(budget: int, events: tuple[int, ...], sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Where each place starts, and then the arena's size. A place's first event takes it, and the next frees it."""
    arena, places = _SizedArena(budget), list[tuple[int, int]]()
    for place in events:
        if place == len(places):
            places.append(arena.take(sizes[place]))
        else:
            arena.give_back(*places[place])
    return (*(start for start, _ in places), arena.size)


class MemoryPlan(abc.ABC):
    """Each output has a block of its own, and all other buffers share an arena.

    The slots of a run hold the inputs, then the blocks, then the arena. `merged` maps buffers to the inputs whose
    memory they are to use.
    """

    _cache_size = 0  # the bytes that are worth spending to keep data with the core that has it

    def __init__(
        self, commands: Sequence[Any], inputs: Sequence[View], outputs: Sequence[View], merged: dict[Buffer, Buffer]
    ) -> None:
        self.commands = commands  # which also keeps the constants alive
        self._homes = {view.buffer: (slot, 0) for slot, view in enumerate(inputs)}  # a slot, and an offset in bytes
        self._homes |= {buffer: self._homes[home] for buffer, home in merged.items()}
        self._input_count = len(inputs)
        self.sizes: list[int] = []  # of the blocks in the slots that follow the inputs
        for buffer in (view.buffer for view in outputs):
            if buffer not in self._homes and buffer.size is not None:
                self._homes[buffer] = len(inputs) + len(self.sizes), 0
                self.sizes.append(buffer.size)
        self._plan_arena(len(inputs) + len(self.sizes))

    @abc.abstractmethod
    def _padded(self, size: int) -> int:
        """The room that a buffer takes in the arena."""

    def _plan_arena(self, slot: int) -> None:
        lives = lifetimes(self.commands)
        # What an output could overwrite lives in that output's block from the start.
        for time, command in reversed(list(enumerate(self.commands))):
            taken = set()
            for new, old in command.reuses:
                free = old not in self._homes and new not in taken and old.size == new.size
                if (
                    free
                    and self._homes.get(new, (-1,))[0] >= self._input_count
                    and lives[old][1] == lives[new][0] == time
                ):
                    self._homes[old] = self._homes[new]
                    taken.add(new)
        held, places, sizes, events = dict[Buffer, int](), dict[Buffer, int](), list[int](), list[int]()
        for time, command in enumerate(self.commands):
            buffers = dict.fromkeys(view.buffer for view in command.views())
            for buffer in buffers:
                if buffer not in self._homes and buffer not in places and buffer.size is not None:
                    donors = [
                        old for new, old in command.reuses if new is buffer and old in held and lives[old][1] == time
                    ]
                    places[buffer] = held[buffer] = held.pop(donors[0]) if donors else len(sizes)
                    if not donors:
                        events.append(len(sizes))
                        sizes.append(self._padded(buffer.size))
            events += [held.pop(buffer) for buffer in buffers if buffer in held and lives[buffer][1] == time]
        *starts, self.arena_size = _arranged(self._cache_size, tuple(events), tuple(sizes))
        self._homes |= {buffer: (slot, starts[place]) for buffer, place in places.items()}


def with_updates(
    graph: Graph,
    inputs: Sequence[View],
    updates: dict[int, int],
    lower: Callable[[dict[Value, View]], tuple[list[Any], list[View]]],
    copying: Callable[[View, View], list[Any]],
) -> tuple[list[Any], list[View], dict[Buffer, Buffer]]:
    """The commands, the outputs that are returned, and the buffers that take an input's memory.

    `updates` maps outputs to the inputs that they overwrite. `lower(destinations)` gives the graph's commands and
    outputs, and `copying(target, source)` those for an update that cannot be computed in place.
    """
    targets = {output: inputs[input] for output, input in updates.items()}
    # A new value is laid out like the input that it replaces, so that it can be given that input's memory.
    twins = {graph.outputs[output]: View.new(old.shape, old.dtype, old.order) for output, old in targets.items()}
    commands, views = lower(dict(twins))
    outputs = [view for index, view in enumerate(views) if index not in updates]
    pending = {
        output: target for output, target in targets.items() if target.size and not views[output].coincides(target)
    }

    lives = lifetimes(commands)
    # Whatever is returned, copied at the end or shown to NumPy keeps memory of its own.
    held = {view.buffer for view in outputs} | {
        views[output].buffer for output in pending if views[output].buffer.size is None
    }
    held |= {
        view.buffer for command in commands if command.shows_arrays for view in command.views() if view.buffer.size
    }
    merged: dict[Buffer, Buffer] = {}
    copies: list[Any] = []
    for output, target in pending.items():
        view, pair = views[output], (views[output].buffer, target.buffer)
        if view is twins[graph.outputs[output]] and held.isdisjoint(pair) and view.has_strides(target.strides):
            born, last_read = lives[view.buffer][0], lives.get(target.buffer, (-1, -1))[1]
            if last_read < born or (last_read == born and pair in commands[born].reuses):
                merged[view.buffer] = target.buffer
                held.add(view.buffer)
                continue
        copies += copying(target, view)
    return [*commands, *copies], outputs, merged
