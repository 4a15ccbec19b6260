"""A graph as generated kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh.engine.cpu import lowering, rewrites
from yuloh.engine.graph import Graph
from yuloh.engine.interpreter import Executable


def compile(graph: Graph, updates: dict[int, int]) -> Executable:
    """Plans a schedule for each combination of strides that the inputs come in."""
    graph = rewrites.prepare(graph, updates)
    numbers = [(index, value.dtype) for index, value in enumerate(graph.inputs) if value.type.weak]
    schedules: dict[Any, Executable] = {}

    def run(*inputs: Any) -> tuple[Any, ...]:
        arrays = list(inputs)
        for index, dtype in numbers:
            arrays[index] = np.array(arrays[index], dtype)
        key = tuple([array.strides for array in arrays])
        if (schedule := schedules.get(key)) is None:
            if len(schedules) >= 64:
                schedules.clear()
            schedule = schedules[key] = lowering.schedule(graph, arrays, updates)
        return schedule(*arrays)

    return run
