"""Small formulas over engine values that several families of operators use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from yuloh import engine as E
from yuloh.engine import Value

Axis: TypeAlias = int | Sequence[int] | None


def reduced_axes(axis: Axis) -> E.Axes:
    """To Paddle an empty list means every axis."""
    return None if isinstance(axis, Sequence) and not axis else axis


def is_nan(x: Value) -> Value:
    return E.not_equal(x, x)


def is_infinite(x: Value) -> Value:
    if E.is_complex(x.dtype):
        return is_infinite(E.real(x)) | is_infinite(E.imag(x))
    return E.equal(E.absolute(E.inexact(x)), math.inf)


def is_finite(x: Value) -> Value:
    return E.equal(x - x, 0) if E.is_inexact(x.dtype) else E.full(x.shape, True, E.BOOL)


def truth(x: Value) -> Value:
    return E.cast(x, E.BOOL)


def squared_modulus(x: Value) -> Value:
    return E.real(x * E.conjugate(x))


def one_number(x: Value) -> Value:
    """A tensor of one element as 0-D, so that it sways neither the shape nor the precision of a result."""
    return E.reshape(x, ()) if x.shape and x.size == 1 else x


def take_along(x: Value, index: Value, axis: int = -1) -> Value:
    return E.gather(x, E.along_axis(index, axis)) if x.ndim else x


@E.Composite
def length_from_square(square: Value) -> Value:
    return E.sqrt(square)


# A length has a corner at the origin. Its gradient there is zero, where that of `sqrt` would lead to NaN.
length_from_square.derivative(lambda g, y, square: g * 0.5 / E.where(E.equal(y, 0), math.inf, y))
