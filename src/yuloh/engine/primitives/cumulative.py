"""Running totals along an axis."""

from __future__ import annotations

from yuloh.engine.graph import Primitive, Type
from yuloh.engine.primitives.movement import flip

__all__ = ["cumulative_sum"]

cumulative_sum = Primitive("cumsum", lambda x, axis: Type(x.shape, x.dtype), lambda x, axis: x.cumsum(axis, x.dtype))
cumulative_sum.derivative(lambda g, y, x, axis: flip(cumulative_sum(flip(g, axis), axis=axis), axis))
