"""A graph as generated kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from yuloh.engine.cpu import rewrites
from yuloh.engine.cpu.lowering import Lowering, lower_formula
from yuloh.engine.cpu.rules import is_native
from yuloh.engine.cpu.schedule import Schedule
from yuloh.engine.deferring import deferred
from yuloh.engine.families import later
from yuloh.engine.graph import Graph, Shape
from yuloh.engine.interpreter import Executable
from yuloh.engine.layout import Buffer, View
from yuloh.engine.memory_plan import with_updates
from yuloh.engine.observer import observed
from yuloh.engine.primitives.elementwise import copy
from yuloh.engine.source import Source, listed

__all__ = ["compile", "schedule", "is_native"]

_MAX_LAYOUTS = 64
Layouts: TypeAlias = tuple[Shape | None, ...]  # the strides of each input, unless it is row-major


class _Runners(dict[Any, Executable]):
    """By the strides of the inputs."""

    def __init__(self, plan: Callable[[Layouts], Executable]) -> None:
        self._plan = plan

    def planned(self, key: Any, *arrays: np.ndarray) -> Executable:
        if len(self) >= _MAX_LAYOUTS:
            self.clear()
        runner = self[key] = self._plan(_layouts(arrays))
        return runner


def _layouts(arrays: Sequence[np.ndarray]) -> Layouts:
    return tuple([None if array.flags.c_contiguous else array.strides for array in arrays])


def _runner(graph: Graph, updates: dict[int, int], layouts: Layouts) -> Executable:
    graph = observed("prepare", rewrites.prepare(graph, updates))
    return observed("schedule", _schedule(graph, layouts, updates)).runner()


def compile(graph: Graph, updates: dict[int, int]) -> Executable:
    """Plans a schedule for each combination of strides that the inputs come in."""
    names = [f"input{index}" for index in range(len(graph.inputs))]
    source = Source(names)
    found = source.refer(deferred(_Runners, later(_runner, graph, updates)))
    for name, value in zip(names, graph.inputs):
        if value.type.weak:
            source.add(f"{name} = {source.call(np.array, name, source.refer(value.dtype))}")
    source.add(
        f"key = {listed(f'{name}.strides' for name, value in zip(names, graph.inputs) if value.shape)}",
        f"return ({found}.get(key) or {found}.planned(key, {', '.join(names)}))({', '.join(names)})",
    )
    return source.build()


def schedule(graph: Graph, arrays: Sequence[np.ndarray], updates: dict[int, int]) -> Schedule:
    """For inputs with the strides of `arrays`. `updates` maps outputs to the inputs that they overwrite."""
    return _schedule(graph, _layouts(arrays), updates)


def _schedule(graph: Graph, layouts: Layouts, updates: dict[int, int]) -> Schedule:
    inputs = [View.given(value.shape, value.dtype, strides, Buffer()) for value, strides in zip(graph.inputs, layouts)]
    commands, outputs, merged = with_updates(
        graph,
        inputs,
        updates,
        lambda destinations: Lowering(graph, inputs, destinations).run(),
        lambda target, source: lower_formula(copy, [source], target),
    )
    return Schedule(commands, inputs, outputs, merged)
