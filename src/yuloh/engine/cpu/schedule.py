"""A list of launches over planned memory, and the native loop that runs them with no Python in between."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from yuloh.engine import timings
from yuloh.engine.cpu import threads
from yuloh.engine.cpu.jit import Compiled, routine
from yuloh.engine.cpu.language import Expr, Function
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.dtypes import INT64
from yuloh.engine.interpreter import Executable
from yuloh.engine.layout import Buffer, View
from yuloh.engine.memory_plan import MemoryPlan
from yuloh.engine.source import Source, listed

MAX_POINTERS = 128
_UNBROKEN = 250_000  # microseconds
_FIRST_ITEM = tuple.__basicsize__ // 8
_FASTCALL = 0x80  # CPython's flag for a built-in function that takes an array of arguments
Slots: TypeAlias = Any  # the arrays of one run: a tuple, or a list if NumPy calls add to them


class Blocks(NamedTuple):
    """A dense matrix in memory, of which each task has one block, in row-major order."""

    result: View
    shape: tuple[int, int]
    block: tuple[int, int]


@dataclass(eq=False)
class Launch:
    code: Compiled | Callable[..., Compiled]  # or what compiles it when needed, perhaps with a `Finish`
    tasks: int
    pointers: Mapping[Hashable, View]
    integers: Mapping[Hashable, int]
    label: str = ""  # what it does, for a profile
    # (written, read) buffers that the kernel walks in step, so that the first may take the second's memory.
    reuses: Sequence[tuple[Buffer, Buffer]] = ()
    # A kernel of one task stops the run by returning non-zero. This then raises, given arrays for the pointers.
    explain: Callable[..., Any] | None = None
    blocks: Blocks | None = None  # what each task writes
    needs: Blocks | None = None  # and all that it reads of one operand
    formula: Any = None  # of a fused kernel

    @property
    def kernel(self) -> Compiled:
        return self.code() if callable(self.code) else self.code

    def compact(self) -> None:
        """Forget the names of the integers, which are most of a schedule's memory."""
        numbers: Any = [self.integers[name] for name in self.kernel.integers]
        self.code, self.integers = self.kernel._replace(integers=range(len(numbers))), numbers

    @property
    def shows_arrays(self) -> bool:
        """Whether Python code may be handed its views."""
        return self.explain is not None

    def views(self) -> list[View]:
        return list(self.pointers.values())


@dataclass(eq=False)
class Repeat:
    """Launches that run several times, on views that move by their `step`."""

    times: int
    launches: list[Launch]
    reuses = ()
    shows_arrays = False

    @property
    def label(self) -> str:
        return f"{self.times} turns of " + ", ".join(launch.label for launch in self.launches)

    def views(self) -> list[View]:
        return [view for launch in self.launches for view in launch.views()]


@dataclass(eq=False)
class HostCall:
    """A NumPy function. It gives an array for each of `results`, and these become their buffers."""

    function: Callable[..., Sequence[Any]]
    arguments: Sequence[View]
    results: Sequence[View] = field(default_factory=list)
    label: str = "numpy copy"
    reuses = ()
    shows_arrays = True

    def views(self) -> list[View]:
        return [*self.arguments, *self.results]


Command: TypeAlias = Launch | Repeat | HostCall


def _data_of(array: Expr) -> Expr:
    """The address of a NumPy array's elements."""
    return array.as_pointer(INT64)[object.__basicsize__ // 8]


@routine(4)
def _runner(f: Function) -> None:
    """Run a table of commands on a tuple of arrays, from a bookmark, which holds a turn and a position in the table.

    Gives 0, or the position of a launch that failed. A long run gives minus a bookmark, so that Python can see Ctrl-C.
    """
    table, arrays, pool = (argument.as_pointer(INT64) for argument in f.arguments[:3])
    pointers, bookmark = f.scratch(INT64, MAX_POINTERS), f.arguments[3]
    at, first_turn = f.variable(bookmark & 0xFFFFFFFF), f.variable(bookmark >> 32)
    turns, deadline = f.variable(0), f.variable(2**62)
    with f.as_long_as(lambda: at.value < table[0]):
        times, count, start = table[at.value], table[at.value + 1], at.value + 2
        for turn in f.loop(first_turn.value, times):
            is_costly = (turns.value & 15 == 0) | (table[start + 1] > 1)  # enough to hide a look at the clock
            with f.when(is_costly & (turns.value > 0) & (pool.address() != 0)):
                with f.when((now := threads.now(f, pool)) > deadline.value):
                    f.leave(-(turn << 32 | start - 2))
                deadline.value = deadline.value.at_most(now + _UNBROKEN)
            at.value, first_turn.value, turns.value = start, 0, turns.value + 1
            for _ in f.loop(0, count):
                kernel, tasks, pointer_count, length = (table[at.value + field] for field in range(4))
                for index in f.loop(0, pointer_count):
                    slot, offset, step = (table[at.value + 4 + index * 3 + field] for field in range(3))
                    pointers[index] = offset + turn * step
                    with f.when(slot >= 0):
                        pointers[index] += _data_of(arrays[slot + _FIRST_ITEM])
                integers = table + at.value + 4 + pointer_count * 3
                with f.when(alone := (tasks < 2) | (pool.address() == 0)):
                    for task in f.loop(0, tasks):
                        with f.when(f.call(kernel, integers, pointers, task) != 0):
                            f.leave(at.value)
                with f.when(~alone):
                    threads.launch(f, pool, kernel, integers, pointers, tasks)
                at.value += length


@routine(3)
def _entry(f: Function) -> None:
    """Call the runner on Python's objects, without the GIL. Its `self` is an array of the functions that it needs."""
    functions, given = _data_of(f.arguments[0]).as_pointer(INT64), f.arguments[1].as_pointer(INT64)
    runner, unbox, box, release, acquire = (functions[index] for index in range(5))
    arguments = _data_of(given[0]), given[1], f.call(unbox, given[2]), f.call(unbox, given[3])
    thread = f.call(release)
    status = f.call(runner, *arguments)
    f.call(acquire, thread)
    f.leave(f.call(box, status))


@functools.cache
def _run_table() -> Callable[[np.ndarray, tuple[Any, ...], int, int], int]:
    """The runner as a built-in function, since a call through ctypes takes longer than many a kernel."""
    api, word = ctypes.pythonapi, ctypes.c_void_p
    needed = api.PyLong_AsLongLong, api.PyLong_FromLongLong, api.PyEval_SaveThread, api.PyEval_RestoreThread
    functions = np.array([_runner(), *(ctypes.cast(function, word).value for function in needed)], INT64)
    definition = (ctypes.c_char_p * 4)(b"run_table", *map(ctypes.c_char_p, (_entry(), _FASTCALL)), None)
    api.Py_IncRef(ctypes.py_object(definition))  # the function only points to it
    new = ctypes.PYFUNCTYPE(ctypes.py_object, word, ctypes.py_object, word)(("PyCFunction_NewEx", api))
    return new(definition, functions, None)


class Schedule(MemoryPlan):
    """Commands made runnable."""

    _cache_size = 8 << 20

    def _padded(self, size: int) -> int:
        return -(-size // 64) * 64 + 320  # an odd number of cache lines apart, so that equal buffers do not collide

    def __init__(
        self, commands: Sequence[Command], inputs: Sequence[View], outputs: Sequence[View], merged: dict[Buffer, Buffer]
    ) -> None:
        super().__init__(commands, inputs, outputs, merged)
        given = [view.buffer for command in commands if isinstance(command, HostCall) for view in command.results]
        self._homes |= {buffer: (slot, 0) for slot, buffer in enumerate(given, len(inputs) + len(self.sizes) + 1)}
        self._vacant = len(given)
        for command in commands:
            for launch in command.launches if isinstance(command, Repeat) else [command]:
                if isinstance(launch, Launch):
                    launch.compact()
        self._outputs = outputs

    def runner(self) -> Executable:
        """The function that runs it. It is straight-line code, as many a kernel takes only a microsecond."""
        inputs = [f"input{index}" for index in range(self._input_count)]
        source = Source(inputs)
        arena = source.call(ALLOCATOR.borrow_scratch, source.refer(self.arena_size)) if self.arena_size else "None"
        # A result that fills its block is allocated as itself, which saves making a view of the block.
        whole = {self._homes[view.buffer][0]: view for view in self._outputs if self._fills_block(view)}
        blocks = [
            (size, whole[slot].shape, whole[slot].dtype) if slot in whole else (size,)
            for slot, size in enumerate(self.sizes, len(inputs))
        ]
        slots = [*inputs, *(source.call(ALLOCATOR.allocate, *map(source.refer, block)) for block in blocks), "arena"]
        source.add(
            f"arena = {arena}",
            f"slots = [{', '.join(slots + ['None'] * self._vacant)}]" if self._vacant else f"slots = {listed(slots)}",
            f"if {source.refer(timings.listeners)}: {source.call(self._run_timed, 'slots')}",
            "else:",
            *(f" {line}" for line in list(self._lines(source, self.commands)) or ["pass"]),
        )
        if self.arena_size:
            source.add(source.call(ALLOCATOR.scratch.append, "arena"))
        ready = {id(view): f"slots[{slot}]" for slot, view in whole.items()}
        results = (ready.get(id(view)) or source.call(self._getter(view), "slots") for view in self._outputs)
        source.add(f"return {listed(results)}")
        return source.build()

    def _fills_block(self, view: View) -> bool:
        """Whether it is all of its block, as an array that NumPy can make further views of."""
        slot, start = self._homes.get(view.buffer, (-1, 0))
        index, size = slot - self._input_count, view.size * view.dtype.itemsize
        is_whole = 0 <= index < len(self.sizes) and self.sizes[index] == size and not (start or view.offset)
        return is_whole and view.is_dense() and view.dtype.isbuiltin == 1

    def _run_timed(self, slots: Slots) -> None:
        for command, step in zip(self.commands, self._single_steps):
            timings.measure(command.label, step, slots)

    @functools.cached_property
    def _single_steps(self) -> list[Callable[[Slots], None]]:
        sources = [Source(["slots"]) for _ in self.commands]
        for source, command in zip(sources, self.commands):
            source.add(*self._lines(source, [command]))
        return [source.build() for source in sources]

    def _getter(self, view: View) -> Callable[[Slots], np.ndarray]:
        """What gives a view as a NumPy array."""
        buffer, shape, dtype, strides = view.buffer, view.shape, view.dtype, view.byte_strides
        slot, start = self._homes.get(buffer, (-1, 0))
        if buffer.size is not None:
            offset = start + view.offset * dtype.itemsize
            return lambda slots: np.ndarray(shape, dtype, slots[slot], offset, strides)

        def follow(slots: Slots) -> np.ndarray:
            array = slots[slot] if buffer.constant is None else buffer.constant
            for function in view.path:
                array = function(array)
            return array

        return follow

    def _lines(self, source: Source, commands: Sequence[Command]) -> Iterator[str]:
        for on_host, run in itertools.groupby(commands, lambda command: isinstance(command, HostCall)):
            group: list[Any] = list(run)
            if on_host:
                yield from (source.call(self._host_step(call), "slots") for call in group)
            else:
                yield self._native_step(source, [c if isinstance(c, Repeat) else Repeat(1, [c]) for c in group])

    def _host_step(self, call: HostCall) -> Callable[[Slots], None]:
        getters = [self._getter(view) for view in call.arguments]
        places = [(self._homes[view.buffer][0], view) for view in call.results]

        def step(slots: Slots) -> None:
            for (slot, view), result in zip(places, call.function(*[get(slots) for get in getters])):
                slots[slot] = _as_planned(np.asarray(result), view)

        return step

    def _native_step(self, source: Source, blocks: Sequence[Repeat]) -> str:
        words, launches = [0], {}  # the first is their number
        for block in (block for block in blocks if block.times and block.launches):
            words += [block.times, len(block.launches)]
            for launch in block.launches:
                kernel, launches[len(words)] = launch.kernel, launch
                assert len(kernel.pointers) <= MAX_POINTERS, "the runner has no room for so many"
                tail = [word for name in kernel.pointers for word in self._address(launch.pointers[name])]
                tail += [launch.integers[name] for name in kernel.integers]
                words += [kernel.address, launch.tasks, len(kernel.pointers), 4 + len(tail), *tail]
        words[0] = len(words)
        table, pool = np.array(words, INT64), threads.pool_address
        run = threads.AloneIfQuicker(_run_table()) if len(launches) >= threads.MANY_LAUNCHES else _run_table()
        failures = {at: (c.explain, [self._getter(v) for v in c.views()]) for at, c in launches.items() if c.explain}

        def resume(status: int, slots: Slots) -> None:
            while status < 0:
                status = _run_table()(table, tuple(slots), pool(), -status)
            if status:
                explain, getters = failures[status]
                explain(*[get(slots) for get in getters])
                raise RuntimeError("a kernel refused indices that changed while it ran")

        arrays = "(*slots,)" if self._vacant else "slots"
        call = source.call(run, source.refer(table), arrays, source.call(pool), "1")
        return f"if status := {call}: {source.call(resume, 'status', 'slots')}"

    def _address(self, view: View) -> tuple[int, int, int]:
        constant, item = view.buffer.constant, view.dtype.itemsize
        slot, start = self._homes[view.buffer] if constant is None else (-1, constant.ctypes.data)
        return slot, start + view.offset * item, view.step * item


def _as_planned(array: np.ndarray, view: View) -> np.ndarray:
    """NumPy's result, with exactly the type and strides that later kernels were promised."""
    if (
        array.shape == view.shape
        and array.dtype == view.dtype
        and View.of(array, view.buffer).has_strides(view.strides)
    ):
        return array
    planned = np.ndarray(
        view.shape, view.dtype, ALLOCATOR.allocate(view.size * view.dtype.itemsize), 0, view.byte_strides
    )
    planned[...] = array
    return planned
