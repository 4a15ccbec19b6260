"""Attributes that only a run reveals, as new unknown sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.engine.sizes import FUNCTIONS
from yuloh.export.neutral import NEUTRAL
from yuloh.export.unknowns import Unknowns
from yuloh.program import elements
from yuloh.program.elements import is_small_and_whole
from yuloh.program.tracing import evaluated


class Elements(elements.Elements):
    def __init__(self, unknowns: Unknowns) -> None:
        super().__init__()
        self._unknowns = unknowns

    def comparisons(self, value: Value, expected: Sequence[Any]) -> list[tuple[Any, Any]]:
        """Pairs that must be equal if a value is to be as expected. A test of equality counts as a mere check."""
        if value.dtype != E.BOOL:
            return list(zip(self.of(value).ravel(), expected))
        if (node := value.node) is None or node.primitive not in (E.less, E.less_equal):
            return []
        gaps = np.ravel(self.of(node.inputs[1]) - self.of(node.inputs[0]) + (node.primitive is E.less_equal))
        return [(E.smaller(E.larger(gap, 0), 1), int(holds)) for gap, holds in zip(gaps, expected)]

    def _whole(self, value: Value) -> Any:
        """A float that is a polynomial of sizes, such as `width * 8.0`, as that polynomial."""
        if not E.is_floating(value.dtype) or (node := value.node) is None or value.size != 1:
            return None
        name = node.primitive.name
        if name not in ("add", "subtract", "multiply", "cast", "reshape", "broadcast"):
            return None
        operands = [self.of(x).item() for x in node.inputs]
        if any(isinstance(number, float) and number % 1 for number in operands):
            return None
        operands = [int(number) if isinstance(number, float) else number for number in operands]
        return np.full(value.shape, FUNCTIONS[name](*operands) if name in FUNCTIONS else operands[0], object)

    def _opaque(self, value: Value) -> Any:
        # Either error means that it depends on an input, or on an unknown size.
        with contextlib.suppress(ValueError, NotImplementedError):
            if all(node.primitive is not NEUTRAL for node in E.Graph([], [value]).nodes):
                return evaluated(value).tolist()  # type: ignore[union-attr]
        if (whole := self._whole(value)) is not None:
            return whole
        if not is_small_and_whole(value):
            raise NotImplementedError(f"it takes a computed {value.type} as an attribute, where a file has only sizes")
        flat = E.reshape(E.cast(value, E.INT64), [value.size])
        sizes = [self._unknowns.fresh("value", E.narrow(flat, 0, index, 1), -8) for index in range(value.size)]
        return np.array(sizes, object).reshape(value.shape)
