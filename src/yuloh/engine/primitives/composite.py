"""Formulas with a derivative of their own, where differentiating the formula would be unstable or wasteful."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from yuloh.engine.graph import Operand, Primitive, Type, Value
from yuloh.engine.primitives.elementwise import absolute, equal, exp, inexact, log, sqrt, stop_gradient, where
from yuloh.engine.primitives.movement import normalize_axes
from yuloh.engine.primitives.reduction import Axes, mean, reduce_max, reduce_sum

__all__ = ["Composite", "sigmoid", "softmax", "log_softmax", "logsumexp", "moments", "standardize"]


class Composite(Primitive):
    """Decorates a formula over other primitives. It stays one node until it has been differentiated."""

    def __init__(self, formula: Callable[..., Value]) -> None:
        super().__init__(formula.__name__.strip("_"), self._infer, formula)

    def _infer(self, *inputs: Value, **params: Any) -> Type:
        return self.compute(*inputs, **params).type


@Composite
def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


sigmoid.derivative(lambda g, y, x: g * y * (1 - y))


@Composite
def _softmax(x: Value, axes: tuple[int, ...]) -> Value:
    weights = exp(x - reduce_max(x, axes, True))
    return weights * (1 / reduce_sum(weights, axes, True))


@Composite
def _log_softmax(x: Value, axes: tuple[int, ...]) -> Value:
    shifted = x - reduce_max(x, axes, True)
    return shifted - log(reduce_sum(exp(shifted), axes, True))


_softmax.derivative(lambda g, y, x, axes: y * (g - reduce_sum(g * y, axes, True)))
_log_softmax.derivative(lambda g, y, x, axes: g - exp(y) * reduce_sum(g, axes, True))


def softmax(x: Value, axes: Axes = -1) -> Value:
    return _softmax(inexact(x), axes=normalize_axes(axes, x.ndim))


def log_softmax(x: Value, axes: Axes = -1) -> Value:
    return _log_softmax(inexact(x), axes=normalize_axes(axes, x.ndim))


def logsumexp(x: Value, axes: Axes) -> Value:
    """With the reduced axes kept."""
    x = inexact(x)
    top = stop_gradient(reduce_max(x, axes, True))
    top = where(equal(absolute(top), math.inf), 0, top)
    return top + log(reduce_sum(exp(x - top), axes, True))


def moments(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The mean and the biased variance, with the reduced axes kept."""
    center = mean(x, axes, True)
    offset = x - center
    return center, mean(offset * offset, axes, True)


@Composite
def _standardize(x: Value, center: Value, scale: Value, axes: tuple[int, ...]) -> Value:
    return (x - center) * scale


@_standardize.derivative
def _standardize_rule(g: Value, y: Value, x: Value, center: Value, scale: Value, axes: tuple[int, ...]) -> Value:
    # The whole derivative, paths through the statistics included, in two sums instead of a chain of four.
    return (g - mean(g, axes, True) - y * mean(g * y, axes, True)) * scale


def standardize(x: Value, axes: Axes, epsilon: Operand) -> tuple[Value, Value, Value]:
    """`x` with zero mean and unit variance over `axes`, followed by its `moments`."""
    axes = normalize_axes(axes, x.ndim)
    center, variance = moments(x, axes)
    return _standardize(x, center, 1 / sqrt(variance + epsilon), axes=axes), center, variance
