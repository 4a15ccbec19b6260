"""What a back end offers to the layers above."""

from __future__ import annotations

import abc

from yuloh.engine.graph import Graph
from yuloh.engine.interpreter import Executable


class Device(abc.ABC):
    name: str

    @abc.abstractmethod
    def compile(self, graph: Graph, updates: dict[int, int] | None = None) -> Executable:
        """A function that runs a lowered graph with concrete sizes on this device's arrays, whatever their strides.

        `updates` maps outputs to the inputs that they overwrite. Those outputs are not returned.
        """
