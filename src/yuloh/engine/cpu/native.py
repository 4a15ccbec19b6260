"""A graph as generated kernels."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh.engine.cpu import rewrites
from yuloh.engine.cpu.layout import Buffer, View
from yuloh.engine.cpu.lowering import Lowering, lower_formula
from yuloh.engine.cpu.rules import is_native
from yuloh.engine.cpu.schedule import Command, Schedule, lifetimes
from yuloh.engine.graph import Graph
from yuloh.engine.interpreter import Executable
from yuloh.engine.observer import observed
from yuloh.engine.primitives.elementwise import copy

__all__ = ["compile", "schedule", "is_native"]

_MAX_LAYOUTS = 64
_STRIDES = operator.attrgetter("strides")


def compile(graph: Graph, updates: dict[int, int]) -> Executable:
    """Plans a schedule for each combination of strides that the inputs come in."""
    graph = observed("prepare", rewrites.prepare(graph, updates))
    numbers = [(index, value.dtype) for index, value in enumerate(graph.inputs) if value.type.weak]
    schedules: dict[Any, Executable] = {}

    def run(*inputs: Any) -> tuple[Any, ...]:
        arrays = list(inputs)
        for index, dtype in numbers:
            arrays[index] = np.array(arrays[index], dtype)
        key = tuple(map(_STRIDES, arrays))
        if (planned := schedules.get(key)) is None:
            if len(schedules) >= _MAX_LAYOUTS:
                schedules.clear()
            planned = schedules[key] = observed("schedule", schedule(graph, arrays, updates))
        return planned(*arrays)

    return run


def schedule(graph: Graph, arrays: Sequence[np.ndarray], updates: dict[int, int]) -> Schedule:
    """For inputs with the strides of `arrays`. `updates` maps outputs to the inputs that they overwrite."""
    inputs = [View.of(array, Buffer()) for array in arrays]
    targets = {output: inputs[input] for output, input in updates.items()}
    # A new value is laid out like the input that it replaces, so that it can be given that input's memory.
    twins = {graph.outputs[output]: View.new(old.shape, old.dtype, old.order) for output, old in targets.items()}
    commands, views = Lowering(graph, inputs, dict(twins)).run()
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
    copies: list[Command] = []
    for output, target in pending.items():
        view, pair = views[output], (views[output].buffer, target.buffer)
        if view is twins[graph.outputs[output]] and held.isdisjoint(pair) and view.has_strides(target.strides):
            born, last_read = lives[view.buffer][0], lives.get(target.buffer, (-1, -1))[1]
            if last_read < born or (last_read == born and pair in commands[born].reuses):
                merged[view.buffer] = target.buffer
                held.add(view.buffer)
                continue
        copies += lower_formula(copy, [view], target)
    return Schedule([*commands, *copies], inputs, outputs, merged)
