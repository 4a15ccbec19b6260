"""A graph as generated kernels."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh.engine.cpu import rewrites
from yuloh.engine.cpu.lowering import Lowering, lower_formula
from yuloh.engine.cpu.rules import is_native
from yuloh.engine.cpu.schedule import Schedule
from yuloh.engine.graph import Graph
from yuloh.engine.interpreter import Executable
from yuloh.engine.layout import Buffer, View
from yuloh.engine.memory_plan import with_updates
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
    commands, outputs, merged = with_updates(
        graph,
        inputs,
        updates,
        lambda destinations: Lowering(graph, inputs, destinations).run(),
        lambda target, source: lower_formula(copy, [source], target),
    )
    return Schedule(commands, inputs, outputs, merged)
