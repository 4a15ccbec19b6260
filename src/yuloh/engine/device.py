"""What a back end offers to the layers above."""

from __future__ import annotations

import abc
from typing import Any

from yuloh.engine.dtypes import DType
from yuloh.engine.graph import Graph, Shape
from yuloh.engine.interpreter import Executable


class Device(abc.ABC):
    name: str

    @abc.abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> Any:
        """An uninitialised row-major array, placed as the kernels like it."""

    @abc.abstractmethod
    def compile(self, graph: Graph, updates: dict[int, int] | None = None) -> Executable:
        """A function that runs a lowered graph with concrete sizes on this device's arrays, whatever their strides.

        `updates` maps outputs to the inputs that they overwrite. Those outputs are not returned.
        """
