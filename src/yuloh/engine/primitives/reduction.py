"""Reductions. The primitives keep the reduced axes, with size 1, so that their results broadcast back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from yuloh.engine import dtypes
from yuloh.engine.dtypes import DType
from yuloh.engine.graph import Node, Primitive, Shape, Type, Value
from yuloh.engine.primitives import elementwise
from yuloh.engine.primitives.elementwise import Elementwise, cast, equal, inexact, where
from yuloh.engine.primitives.movement import broadcast_to, normalize_axes, reshape, squeeze

__all__ = ["Axes", "reduce_sum", "reduce_prod", "reduce_max", "reduce_min", "mean", "sum_to"]

Axes: TypeAlias = int | Iterable[int] | None


class Reduction(Primitive):
    """Folds axes with an associative `combine`. Over booleans, a maximum is `any` and a minimum is `all`."""

    def __init__(
        self, name: str, combine: Elementwise, identity: Callable[[DType], Any], rule: Callable[..., Any]
    ) -> None:
        super().__init__(name, self._infer, self._compute, rule=rule, shortcut=self._shortcut)
        self.combine, self.identity = combine, identity
        self._fold = combine.compute.reduce  # type: ignore[attr-defined]

    def _infer(self, x: Value, axes: tuple[int, ...]) -> Type:
        return Type(tuple(1 if axis in axes else size for axis, size in enumerate(x.shape)), x.dtype)

    def _compute(self, x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        return self._fold(x, axes, x.dtype.type, keepdims=True, initial=self.identity(x.dtype))

    def _shortcut(self, node: Node) -> Callable[..., Any] | None:
        fold, axes, dtype = self._fold, node.params["axes"], node.inputs[0].dtype.type
        return None if node.has_empty else lambda x: fold(x, axes, dtype, None, True)

    def over(self, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
        axes = normalize_axes(axes, x.ndim)
        if folded := tuple(axis for axis in axes if x.shape[axis] != 1):
            x = self(x, axes=folded)
        return x if keepdims else squeeze(x, axes)


def _extreme_rule(g: Value, y: Value, x: Value, axes: tuple[int, ...]) -> Value:
    hit = equal(x, y)
    return where(hit, g / reduce_sum(cast(hit, g.dtype), axes, True), 0)


def _product_rule(g: Value, y: Value, x: Value, axes: tuple[int, ...]) -> Value:
    # The product of the others, which y / x is not where x is zero.
    zero = equal(x, 0)
    safe = where(zero, 1, x)
    other_zeros = reduce_sum(cast(zero, dtypes.INT64), axes, True) - cast(zero, dtypes.INT64)
    others = y / safe
    lone = reduce_prod(safe, axes, True) * where(equal(other_zeros, 0), 1, _other_zero(x, zero, other_zeros, axes))
    return g * where(zero, lone, others)


def _other_zero(x: Value, zero: Value, other_zeros: Value, axes: tuple[int, ...]) -> Value:
    """Zero, written as the single other zero element where there is one, so that second derivatives see it."""
    return where(equal(other_zeros, 1), reduce_sum(where(zero, x, 0), axes, True) - x, 0)


SUM = Reduction("reduce_sum", elementwise.add, lambda dtype: 0, lambda g, y, x, axes: broadcast_to(g, x.shape))
PROD = Reduction("reduce_prod", elementwise.multiply, lambda dtype: 1, _product_rule)
MAX = Reduction("reduce_max", elementwise.maximum, lambda dtype: dtypes.extremes(dtype)[0], _extreme_rule)
MIN = Reduction("reduce_min", elementwise.minimum, lambda dtype: dtypes.extremes(dtype)[1], _extreme_rule)

reduce_sum, reduce_prod, reduce_max, reduce_min = SUM.over, PROD.over, MAX.over, MIN.over


def mean(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    axes = normalize_axes(axes, x.ndim)
    return reduce_sum(inexact(x), axes, keepdims) / math.prod(x.shape[axis] for axis in axes)


def sum_to(x: Value, shape: Shape) -> Value:
    """Undo a broadcast from `shape`, by summing."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(reduce_sum(x, [axis for axis, size in enumerate(padded) if size == 1], True), shape)
