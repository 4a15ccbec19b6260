"""Commands over planned memory, made runnable."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from yuloh.engine.constants import Same
from yuloh.engine.cuda import blas
from yuloh.engine.cuda.arithmetic import THREADS, in_register, word_of
from yuloh.engine.cuda.array import UNIT, Allocation, CudaArray, borrowed
from yuloh.engine.cuda.kernel import Launch
from yuloh.engine.cuda.library import Call
from yuloh.engine.cuda.lowering import Command, copying
from yuloh.engine.cuda.replay import Replay, Staging, Step
from yuloh.engine.dtypes import INT64
from yuloh.engine.layout import Buffer, View
from yuloh.engine.memory_plan import MemoryPlan

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu

_LEAST_REPLAYED = 6  # commands; a graph and its bookkeeping cost about as much as a few launches

# Schedules for all shapes share one copy of each constant, such as a predictor's weights.
_constants: weakref.WeakValueDictionary[Any, CudaArray] = weakref.WeakValueDictionary()


def is_worth_replaying(commands: Sequence[Command]) -> bool:
    return len(commands) >= _LEAST_REPLAYED


def _with_checks(commands: Sequence[Command]) -> tuple[list[Command], dict[tuple[Launch, int], int]]:
    """The commands, set up to stop at a check that fails and then raise; and a number for each check."""
    checks = [(launch, step) for launch in commands if isinstance(launch, Launch) for step in launch.checks]
    if not checks:
        return list(commands), {}
    fault = View.new((2,), INT64)

    def raise_fault(array: CudaArray) -> None:
        if (report := array.download())[0]:
            launch, step = checks[report[0] - 1]
            dtype, explain = launch.checks[step]
            explain(report[1:].view(in_register(dtype))[0, ...])
            raise ValueError("an element is outside the range that this operator takes")

    guarded: list[Command] = []
    unread = False
    for command in commands:
        if isinstance(command, Launch) and command is checks[0][0]:
            guarded += copying([(fault, View.constant(np.zeros((), INT64)))])
        if isinstance(command, Launch) and (unread := unread or bool(command.checks)):
            command.fault = fault
        if isinstance(command, Call) and unread:
            guarded, unread = [*guarded, Call(raise_fault, [fault])], False
        guarded.append(command)
    return guarded + [Call(raise_fault, [fault])] * unread, {check: n for n, check in enumerate(checks, 1)}


class Schedule(MemoryPlan):
    """`numbers` are the inputs that hold a number where arrays hold their address, and `updated` those it writes."""

    def __init__(
        self,
        device: Gpu,
        commands: Sequence[Command],
        inputs: Sequence[View],
        outputs: Sequence[View],
        merged: dict[Buffer, Buffer],
        numbers: Collection[int],
        updated: Collection[int],
    ) -> None:
        commands, self._checks = _with_checks(commands)
        super().__init__(commands, inputs, outputs, merged)
        self._device, self._numbers, self._uploaded = device, numbers, dict[Buffer, CudaArray]()
        self._multiplies = any(isinstance(command, blas.Product) for command in commands)
        texts = [command.text for command in commands if isinstance(command, Launch)]
        self._kernels = dict(zip(texts, device.kernels(texts)))
        self._steps: list[Step] = []
        for captures, run in itertools.groupby(commands, self._can_be_captured):
            steps = list(map(self._step, part := list(run)))
            self._steps += [Replay(steps, numbers)] if captures and is_worth_replaying(part) else steps
        self._staging = None
        if any(isinstance(step, Replay) for step in self._steps):
            fixed = {*numbers, *updated}
            movable = {slot: view for slot, view in enumerate(inputs) if slot not in fixed}
            self._staging = Staging(movable, len(inputs), self.sizes, self.arena_size, len(commands))
        self._outputs = list(map(self._output, outputs))

    def _padded(self, size: int) -> int:
        return -(-size // UNIT) * UNIT

    def __call__(self, inputs: list[Any]) -> tuple[CudaArray, ...]:
        device, stream = self._device, self._device.stream()
        slots = [*inputs, *[Allocation(device, size) for size in self.sizes]]
        addresses = [array.address for array in slots]
        staged, size = self._staging.choose(addresses) if self._staging else (None, self.arena_size)
        arena = Allocation(device, size) if size else None
        addresses += [arena.address if arena is not None else 0, 0]
        context = blas.context(device, stream) if self._multiplies else None
        if staged:
            staged.run(self._steps, addresses, context, stream)
        else:
            for step in self._steps:
                step(addresses, context, stream)
        return tuple([get(slots) for get in self._outputs])

    def _constant(self, buffer: Buffer) -> CudaArray:
        assert buffer.constant is not None
        if (array := _constants.get(key := (self._device, Same(buffer.constant)))) is None:
            array = _constants[key] = self._device.constant(buffer.constant)
        self._uploaded[buffer] = array
        return array

    def _home(self, view: View) -> tuple[int, int]:
        """A slot, and how many bytes past its address a view begins. The address of the last slot is zero."""
        slot, start = self._homes.get(view.buffer) or (-1, self._constant(view.buffer).address)
        return slot, start + view.offset * view.dtype.itemsize

    def _output(self, view: View) -> Callable[[list[CudaArray]], CudaArray]:
        if view.buffer.constant is not None:
            constant = self._constant(view.buffer)
            return lambda slots: constant.holding(view)
        (slot, start), shape, dtype, strides, own = (
            self._home(view),
            view.shape,
            view.dtype,
            view.byte_strides,
            not view.repeats,
        )
        return lambda slots: CudaArray(slots[slot], slots[slot].address + start, shape, dtype, strides, own)

    def _can_be_captured(self, command: Command) -> bool:
        slots = {self._homes.get(view.buffer, (-1,))[0] for view in command.operands}
        return not isinstance(command, Call) and slots.isdisjoint(self._numbers)

    def _step(self, command: Command) -> Step:
        if isinstance(command, Launch):
            return self._launching(command)
        homes = list(map(self._home, command.operands))
        if isinstance(command, blas.Product):
            multiply: Any = command.bound()
            return lambda addresses, *where: multiply([addresses[slot] + start for slot, start in homes], *where)
        device = self._device

        def call(addresses: Sequence[int], *_: Any) -> None:
            places = [(addresses[slot] + start, view) for view, (slot, start) in zip(command.operands, homes)]
            command.function(*(borrowed(device, address, view) for address, view in places))

        return call

    def _launching(self, launch: Launch) -> Step:
        def argument(name: tuple[Any, ...]) -> tuple[int, int]:
            if name[0] == "fault":
                return (-1, 0) if launch.fault is None else self._home(launch.fault)
            if name[0] == "first check":
                return -1, min((self._checks[launch, step] for step in launch.checks), default=len(self._checks) + 1)
            if name[0] != "operand":
                return -1, self._checks[launch, name[1]] if name[0] == "check" else launch.integers[name]
            view = launch.operands[name[1]]
            is_constant = name[1] in launch.by_value and view.buffer.constant is not None
            return (-1, word_of(view.buffer.constant)) if is_constant else self._home(view)

        kernel, grid, words = self._kernels[launch.text], launch.grid, list(map(argument, launch.names))
        struct = np.dtype((np.void, 8 * len(words)))  # CuPy passes an array of one element by value

        def step(addresses: Sequence[int], _: Any, stream: Any) -> None:
            packed = np.array([addresses[slot] + number for slot, number in words], INT64).view(struct)
            kernel(grid, (THREADS,), (packed,), stream=stream)

        return step
