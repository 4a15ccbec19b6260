"""The CPU back end."""

from __future__ import annotations

from yuloh.engine import interpreter
from yuloh.engine.device import Device
from yuloh.engine.graph import Graph


class Cpu(Device):
    name = "cpu"
    kernel_threshold = 8192

    def compile(self, graph: Graph, updates: dict[int, int] | None = None) -> interpreter.Executable:
        return interpreter.compile(graph, updates)


CPU = Cpu()
