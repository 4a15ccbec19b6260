"""A graph as generated kernels."""

from __future__ import annotations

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
from yuloh.engine.source import Source, listed

__all__ = ["compile", "schedule", "is_native"]

_MAX_LAYOUTS = 64


def compile(graph: Graph, updates: dict[int, int]) -> Executable:
    """Plans a schedule for each combination of strides that the inputs come in."""
    graph = observed("prepare", rewrites.prepare(graph, updates))
    runners: dict[Any, Executable] = {}

    def planned(key: Any, *arrays: np.ndarray) -> Executable:
        if len(runners) >= _MAX_LAYOUTS:
            runners.clear()
        runner = runners[key] = observed("schedule", schedule(graph, arrays, updates)).runner()
        return runner

    names = [f"input{index}" for index in range(len(graph.inputs))]
    source = Source(names)
    for name, value in zip(names, graph.inputs):
        if value.type.weak:
            source.add(f"{name} = {source.call(np.array, name, source.refer(value.dtype))}")
    source.add(
        f"key = {listed(f'{name}.strides' for name, value in zip(names, graph.inputs) if value.shape)}",
        f"return ({source.call(runners.get, 'key')} or {source.call(planned, 'key', *names)})({', '.join(names)})",
    )
    return source.build()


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
