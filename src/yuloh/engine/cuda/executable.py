"""A graph as a function on a GPU's arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from yuloh.engine.cuda import rewrites
from yuloh.engine.cuda.arithmetic import is_fusible, word_of
from yuloh.engine.cuda.library import function_for
from yuloh.engine.cuda.lowering import Command, Lowering, copying
from yuloh.engine.cuda.schedule import Schedule, is_worth_replaying
from yuloh.engine.graph import DATA_DEPENDENT, Graph, Value
from yuloh.engine.interpreter import Executable
from yuloh.engine.layout import Buffer, View
from yuloh.engine.memory_plan import with_updates
from yuloh.engine.observer import observed

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu

_MAX_LAYOUTS = 64


def compile(device: Gpu, graph: Graph, updates: dict[int, int]) -> Executable:
    """Plans a schedule for each combination of strides that the inputs come in."""
    if any(DATA_DEPENDENT in value.shape for node in graph.nodes for value in node.outputs):
        return _ending_in_a_call(device, graph, updates)
    graph = observed("prepare", rewrites.prepare(graph, updates))
    # An input that nothing reads may be anywhere.
    used = [value in graph.used or at in updates.values() for at, value in enumerate(graph.inputs)]
    updates = {output: sum(used[:at]) for output, at in updates.items()}
    graph = Graph(list(itertools.compress(graph.inputs, used)), graph.outputs)
    numbers = [(at, value.dtype) for at, value in enumerate(graph.inputs) if value.type.weak]
    schedules: dict[Any, Schedule] = {}

    def run(*given: Any) -> tuple[Any, ...]:
        inputs = list(itertools.compress(given, used))
        for at, dtype in numbers:
            number = np.array(inputs[at], dtype)
            inputs[at] = _Number(number) if dtype.itemsize <= 8 else device.adopt(number)
        key = tuple([array.strides for array in inputs])
        with device.current:
            if (planned := schedules.get(key)) is None:
                if len(schedules) >= _MAX_LAYOUTS:
                    schedules.clear()
                planned = schedules[key] = observed("schedule", _schedule(device, graph, inputs, updates))
            return planned(inputs)

    return run


class _Number:
    """Stands in for an array. What a kernel gets in place of an address is the number itself."""

    shape = strides = ()

    def __init__(self, number: np.ndarray) -> None:
        self.dtype, self.itemsize, self.address = number.dtype, number.itemsize, word_of(number)


def _schedule(device: Gpu, graph: Graph, arrays: Sequence[Any], updates: dict[int, int]) -> Schedule:
    inputs = [View.of(array, Buffer()) for array in arrays]
    numbers = {at: view.buffer for at, view in enumerate(inputs) if isinstance(arrays[at], _Number)}
    readers = graph.readers()

    def lower(destinations: dict[Value, View], stored: Sequence[int]) -> tuple[list[Command], list[View]]:
        """The numbers that are to be `stored` go to memory first."""
        views = [View.new((), view.dtype) if at in stored else view for at, view in enumerate(inputs)]
        first = copying([(views[at], inputs[at]) for at in stored], numbers.values())
        commands, outputs = Lowering(device, graph, views, destinations, numbers.values()).run()
        return [*first, *commands], [
            x if x.size or x.buffer.constant is None else View.new(x.shape, x.dtype) for x in outputs
        ]

    def planned(stored: Sequence[int]) -> tuple[list[Command], list[View], dict[Buffer, Buffer]]:
        copies: list[tuple[View, View]] = []

        def later(target: View, source: View) -> list[Command]:
            copies.append((target, source))
            return []

        commands, outputs, merged = with_updates(graph, inputs, updates, functools.partial(lower, stored=stored), later)
        return commands + copying(copies), outputs, merged

    values = {at: graph.inputs[at] for at in numbers}
    addressed = [at for at, x in values.items() if x in graph.outputs or not all(map(is_fusible, readers[x]))]
    commands, outputs, merged = planned(addressed)
    if len(addressed) < len(numbers) and is_worth_replaying(commands):  # a graph would fix the numbers
        commands, outputs, merged = planned(list(numbers))
    return Schedule(device, commands, inputs, outputs, merged, set(numbers), set(updates.values()))


def _ending_in_a_call(device: Gpu, graph: Graph, updates: dict[int, int]) -> Executable:
    """Memory cannot be planned for results of unknown size, so the nodes that make them come last, on their own."""
    late = [node for node in graph.nodes if any(DATA_DEPENDENT in value.shape for value in node.outputs)]
    made = {value for node in late for value in node.outputs}
    for node in graph.nodes:
        if node not in late and not made.isdisjoint(node.inputs):
            late.append(node)
            made.update(node.outputs)
    needed = [value for node in late for value in node.inputs if value not in made]
    head = compile(
        device, Graph(graph.inputs, [*(x if x not in made else needed[0] for x in graph.outputs), *needed]), updates
    )
    tail = Graph(list(dict.fromkeys(needed)), [value for value in graph.outputs if value in made])
    finish, shown = function_for(device, tail), [x for at, x in enumerate(graph.outputs) if at not in updates]

    def run(*inputs: Any) -> tuple[Any, ...]:
        arrays = dict(zip([*shown, *needed], head(*inputs)))
        with device.current:
            arrays.update(zip(tail.outputs, finish(*(arrays[value] for value in tail.inputs))))
        return tuple(arrays[value] for value in shown)

    return run
