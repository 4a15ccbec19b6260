"""A list of launches over planned memory, and the native loop that runs them with no Python in between."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from yuloh.engine import timings
from yuloh.engine.cpu import threads
from yuloh.engine.cpu.jit import Compiled, routine
from yuloh.engine.cpu.language import Expr, Function
from yuloh.engine.cpu.memory import ALLOCATOR
from yuloh.engine.deferring import deferred, lifted, postponed
from yuloh.engine.dtypes import INT64, DType
from yuloh.engine.graph import Shape
from yuloh.engine.interpreter import Executable
from yuloh.engine.layout import Buffer, View
from yuloh.engine.memory_plan import MemoryPlan, lifetimes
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

    Gives 0, or the bookmark of a launch that failed. A long run gives minus a bookmark, so that Python can see Ctrl-C.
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
                        with f.when(f.call(kernel, integers, pointers, task, 0) != 0):
                            f.leave(turn << 32 | at.value)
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


class _Notes(NamedTuple):
    parts: list[tuple[str, int, int]]  # each command's label, and where it starts and stops in the table
    failures: dict[int, tuple[Any, list[Any]]]  # by a launch's position, its `explain`, and each view's getter and step


class _Table:
    """Consecutive launches, as the runner reads them."""

    def __init__(self, words: Sequence[int], is_many: bool, constants: Any, notes: Callable[[], _Notes]) -> None:
        self.words, self._constants, self._notes = np.fromiter(words, INT64, len(words)), constants, notes
        self.run = threads.AloneIfQuicker(_run_table()) if is_many else _run_table()

    def resume(self, words: np.ndarray, slots: Slots, status: int) -> None:
        while status < 0:
            status = _run_table()(words, tuple(slots), threads.pool_address(), -status)
        if status:
            turn, position = divmod(status, 1 << 32)
            explain, getters = self._notes().failures[position]
            explain(*[_moved(get(slots), turn * step) for get, step in getters])
            raise RuntimeError("a kernel refused indices that changed while it ran")

    def run_timed(self, slots: Slots) -> None:
        words = self.words.copy()
        for label, start, words[0] in self._notes().parts:
            timings.measure(label, self.resume, words, slots, -start)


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
        )
        if steps := self._steps(source):
            source.add(f"if {source.refer(timings.listeners)}:", *(f" {timed}" for timed, _ in steps))
            source.add("else:", *(f" {line}" for _, line in steps))
        if self.arena_size:
            source.add(source.call(ALLOCATOR.scratch.append, "arena"))
        ready = {id(view): f"slots[{slot}]" for slot, view in whole.items()}
        results = (ready.get(id(view)) or source.call(lifted(self._getter(view)), "slots") for view in self._outputs)
        source.add(f"return {listed(results)}")
        return source.build()

    def _fills_block(self, view: View) -> bool:
        """Whether it is all of its block, as an array that NumPy can make further views of."""
        slot, start = self._homes.get(view.buffer, (-1, 0))
        index, size = slot - self._input_count, view.size * view.dtype.itemsize
        is_whole = 0 <= index < len(self.sizes) and self.sizes[index] == size and not (start or view.offset)
        return is_whole and view.is_dense() and view.dtype.isbuiltin == 1

    def _getter(self, view: View) -> Callable[[Slots], np.ndarray]:
        """What gives a view as a NumPy array."""
        buffer, shape, dtype, strides = view.buffer, view.shape, view.dtype, view.byte_strides
        slot, start = self._homes.get(buffer, (-1, 0))
        if buffer.size is not None:
            offset = start + view.offset * dtype.itemsize
            return lambda slots: np.ndarray(shape, dtype, slots[slot], offset, strides)

        constant, path = buffer.constant, view.path

        def follow(slots: Slots) -> np.ndarray:
            array = slots[slot] if constant is None else constant
            for function in path:
                array = function(array)
            return array

        return follow

    def _steps(self, source: Source) -> list[tuple[str, str]]:
        """For each NumPy call and each run of launches, a line that times it and one that only runs it."""
        steps = []
        for on_host, run in itertools.groupby(self.commands, lambda command: isinstance(command, HostCall)):
            group: list[Any] = list(run)
            steps += (
                [self._host_step(source, call) for call in group] if on_host else [self._native_step(source, group)]
            )
        return steps

    def _host_step(self, source: Source, call: HostCall) -> tuple[str, str]:
        function, getters = call.function, [self._getter(view) for view in call.arguments]
        places = [(self._homes[view.buffer][0], (view.shape, view.dtype, view.byte_strides)) for view in call.results]

        def step(slots: Slots) -> None:
            for (slot, planned), result in zip(places, function(*[get(slots) for get in getters])):
                slots[slot] = _as_planned(np.asarray(result), *planned)

        name = source.refer(lifted(step))
        return source.call(timings.measure, source.refer(lifted(call.label)), name, "slots"), f"{name}(slots)"

    def _native_step(self, source: Source, commands: Sequence[Launch | Repeat]) -> tuple[str, str]:
        words, parts, launches = [0], [], {}  # the first word is their number
        for command in commands:
            block, start = command if isinstance(command, Repeat) else Repeat(1, [command]), len(words)
            words += [block.times, len(block.launches)] if block.times and block.launches else []
            for launch in block.launches if block.times else ():
                kernel, launches[len(words)] = launch.kernel, launch
                assert len(kernel.pointers) <= MAX_POINTERS, "the runner has no room for so many"
                tail = [word for name in kernel.pointers for word in self._address(launch.pointers[name])]
                tail += [launch.integers[name] for name in kernel.integers]
                words += [kernel.address, launch.tasks, len(kernel.pointers), 4 + len(tail), *tail]
            parts.append((command.label, start, len(words)))
        words[0] = len(words)
        failures = {
            at: (launch.explain, [(self._getter(view), view.step) for view in launch.views()])
            for at, launch in launches.items()
            if launch.explain
        }
        constants = [buffer.constant for buffer in lifetimes(commands) if buffer.constant is not None]
        is_many = len(launches) >= threads.MANY_LAUNCHES
        table = source.refer(deferred(_Table, tuple(words), is_many, constants, postponed(_Notes(parts, failures))))
        arrays = "(*slots,)" if self._vacant else "slots"
        call = f"{table}.run({table}.words, {arrays}, {source.call(threads.pool_address)}, 1)"
        return f"{table}.run_timed(slots)", f"if status := {call}: {table}.resume({table}.words, slots, status)"

    def _address(self, view: View) -> tuple[int, int, int]:
        constant, item = view.buffer.constant, view.dtype.itemsize
        if constant is not None:
            return -1, deferred(_address_in, constant, view.offset * item), view.step * item
        slot, start = self._homes[view.buffer]
        return slot, start + view.offset * item, view.step * item


def _moved(array: np.ndarray, elements: int) -> np.ndarray:
    return as_strided(array, (2, *array.shape), (elements * array.itemsize, *array.strides))[1, ...]


def _address_in(array: np.ndarray, offset: int) -> int:
    return array.ctypes.data + offset


def _as_planned(array: np.ndarray, shape: Shape, dtype: DType, strides: Shape) -> np.ndarray:
    """NumPy's result, with exactly the type and strides that later kernels were promised."""
    is_alike = array.shape == shape and array.dtype == dtype
    if is_alike and all(size == 1 or a == b for size, a, b in zip(shape, array.strides, strides)):
        return array
    planned = np.ndarray(shape, dtype, ALLOCATOR.allocate(math.prod(shape) * dtype.itemsize), 0, strides)
    planned[...] = array
    return planned
