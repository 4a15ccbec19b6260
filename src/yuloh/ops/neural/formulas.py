"""Pieces that several of this family's formulas are made of."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.ops.math.reduction import summable

REDUCTIONS = ("mean", "sum", "none")


def check_reduction(reduction: str, choices: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in choices:
        raise ValueError(f"reduction must be one of {', '.join(map(repr, choices))}, got {reduction!r}")


def reduced(losses: Value, reduction: str, weight: Value | None = None) -> Value:
    """The losses, each times its weight: as they are, summed or averaged."""
    check_reduction(reduction)
    losses = losses if weight is None else losses * weight
    if reduction == "sum":
        return E.reduce_sum(summable(losses, None))
    return losses if reduction == "none" else E.mean(losses)


def check_same_shape(**values: Value) -> None:
    """For losses in which broadcasting, say of [n] against [n, 1], would hide a mistake."""
    first, *others = values.values()
    if any(other.shape != first.shape for other in others):
        shapes = " and ".join(f"{name} {list(value.shape)}" for name, value in values.items())
        raise ValueError(f"the shapes of {shapes} must be the same")


def square(x: Value) -> Value:
    return x * x


def nonzero_divisor(x: Value) -> Value:
    """`x`, with one in place of zero."""
    return x + E.equal(x, 0)


@E.Composite
def scale_gradient(x: Value, factor: Value) -> Value:
    """`x` itself, with its gradient multiplied by `factor`."""
    return x


scale_gradient.derivative(lambda g, y, x, factor: g * factor)


def _check_bounds(x: np.ndarray, low: float, high: float, what: str) -> np.ndarray:
    if not E.lies_within(x, low, high) and (stray := x[(x < low) | (x > high)]).size:
        raise ValueError(f"{what} {stray.flat[0]} is outside [{low}, {high}]")
    return np.array(x)


# A real input, checked when the graph runs.
bounded = E.Primitive("bounded", lambda x, **_: x.type, _check_bounds, rule=lambda g, y, x, **_: g, exact=True)


def probability(x: Value) -> Value:
    return bounded(x, low=0, high=1, what="probability")
