"""Running totals along an axis."""

from __future__ import annotations

import numpy as np

from yuloh.engine.dtypes import INT64, is_complex
from yuloh.engine.graph import Primitive, Type, Value
from yuloh.engine.primitives.elementwise import cast, equal, where
from yuloh.engine.primitives.movement import flip
from yuloh.engine.primitives.reduction import MAX, MIN, PROD, SUM, Reduction

__all__ = ["Running", "cumulative_sum", "cumulative_product", "cumulative_max", "cumulative_min", "from_end"]


class Running(Primitive):
    """Gives what a reduction has reached at each position of an axis."""

    def __init__(self, name: str, reduction: Reduction) -> None:
        super().__init__(name, self._infer, self._compute)
        self.reduction = reduction

    def _infer(self, x: Value, axis: int) -> Type:
        if is_complex(x.dtype) and self.reduction in (MAX, MIN):
            raise TypeError(f"{self.name} is not defined for {x.dtype}")
        return Type(x.shape, x.dtype)

    def _compute(self, x: np.ndarray, axis: int) -> np.ndarray:
        return self.reduction.combine.compute.accumulate(x, axis, x.dtype)  # type: ignore[attr-defined]


cumulative_sum, cumulative_product = Running("cumsum", SUM), Running("cumprod", PROD)
cumulative_max, cumulative_min = Running("cummax", MAX), Running("cummin", MIN)


def from_end(running: Primitive, x: Value, axis: int) -> Value:
    return flip(running(flip(x, axis), axis=axis), axis)


cumulative_sum.derivative(lambda g, y, x, axis: from_end(cumulative_sum, g, axis))


@cumulative_product.derivative
def _product_rule(g: Value, y: Value, x: Value, axis: int) -> Value:
    # Dividing by `x` takes it out of the products. The first zero is left out instead, and later ones change nothing.
    zero = equal(x, 0)
    first = zero & equal(cumulative_sum(cast(zero, INT64), axis=axis), 1)
    without_first = from_end(cumulative_sum, g * cumulative_product(where(first, 1, x), axis=axis), axis)
    return where(first, without_first, from_end(cumulative_sum, g * y, axis) / where(zero, 1, x))
