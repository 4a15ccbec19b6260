"""Comparisons, tests of single elements, logic and operations on bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.formulas import is_finite, is_infinite, is_nan, truth
from yuloh.ops.math.spellings import Public, binary, boolean_in_place, in_place_without_out, spell, synonym, unary

__all__ = [
    "equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal",
    "eq", "ne", "lt", "le", "gt", "ge", "less", "greater", "isclose", "allclose", "equal_all", "isin",
    "isnan", "isinf", "isfinite", "isposinf", "isneginf",
    "logical_and", "logical_or", "logical_xor", "logical_not",
    "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "bitwise_invert",
    "bitwise_left_shift", "bitwise_right_shift",
    "equal_", "not_equal_", "less_than_", "less_", "less_equal_", "greater_than_", "greater_equal_",
    "logical_and_", "logical_or_", "logical_xor_", "logical_not_",
    "bitwise_and_", "bitwise_or_", "bitwise_xor_", "bitwise_not_", "bitwise_invert_",
    "bitwise_left_shift_", "bitwise_right_shift_",
]  # fmt: skip


def _comparison(name: str, test: Callable[[Value, Value], Value], symbol: str) -> Public:
    def formula(x: Value, y: Value) -> Value:
        # A Python number need not fit a narrow type: labels in uint8 are fairly compared with -100.
        return test(E.cast(x, E.INT32) if y.type.weak and E.is_integer(x.dtype) and x.dtype.itemsize < 4 else x, y)

    return binary(name, formula, f"`x {symbol} y`, element by element.")


equal = _comparison("equal", E.equal, "==")
not_equal = _comparison("not_equal", E.not_equal, "!=")
less_than = _comparison("less_than", Value.__lt__, "<")
less_equal = _comparison("less_equal", Value.__le__, "<=")
greater_than = _comparison("greater_than", Value.__gt__, ">")
greater_equal = _comparison("greater_equal", Value.__ge__, ">=")

# Python compares a tensor with anything else, such as None or a string, by identity.
_COMPARABLE = (Tensor, int, float, complex, np.ndarray, np.number, np.bool_)


@method
def __eq__(self: Tensor, other: Any) -> Any:
    return equal(self, other) if isinstance(other, _COMPARABLE) else NotImplemented


@method
def __ne__(self: Tensor, other: Any) -> Any:
    return not_equal(self, other) if isinstance(other, _COMPARABLE) else NotImplemented


isnan = unary("isnan", is_nan, "Whether each element is NaN.", "isnan_v2")
isinf = unary("isinf", is_infinite, "Whether each element is infinite.", "isinf_v2")
isfinite = unary("isfinite", is_finite, "Whether each element is neither infinite nor NaN.", "isfinite_v2")
isposinf = unary("isposinf", lambda x: E.equal(x, math.inf), "Whether each element is plus infinity.")
isneginf = unary("isneginf", lambda x: E.equal(x, -math.inf), "Whether each element is minus infinity.")


@method
@operator("isclose", names={"x": "Input", "y": "Other"})
def isclose(
    x: Value, y: Value, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False, name: str | None = None
) -> Value:
    """Where `abs(x - y) <= atol + rtol * abs(y)`. An infinity is close only to itself."""
    x, y = (side if E.is_inexact(side.dtype) else E.cast(side, E.FLOAT64) for side in E.promote(x, y))
    close = E.equal(x, y) | (is_finite(y) & (E.absolute(x - y) <= atol + rtol * E.absolute(y)))
    return close | (is_nan(x) & is_nan(y)) if equal_nan else close


@method
@operator("allclose", names={"x": "Input", "y": "Other"})
def allclose(
    x: Value, y: Value, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False, name: str | None = None
) -> Value:
    """Whether `isclose` holds everywhere."""
    return E.reduce_min(isclose(x, y, rtol, atol, equal_nan))


@method
@operator("equal_all")
def equal_all(x: Value, y: Value, name: str | None = None) -> Value:
    """Whether the shapes and all the elements are equal."""
    return E.reduce_min(E.equal(x, y)) if x.shape == y.shape else E.constant(False, E.BOOL)


_ISIN = E.Primitive("isin", lambda x, members: E.Type(x.shape, E.BOOL), np.isin)


@method
@operator("isin")
def isin(x: Value, test_x: Value, assume_unique: bool = False, invert: bool = False, name: str | None = None) -> Value:
    """Whether each element occurs in `test_x`, or with `invert`, does not. `assume_unique` is only a hint."""
    found = _ISIN(*E.promote(x, test_x))
    return ~found if invert else found


logical_and = binary("logical_and", lambda x, y: truth(x) & truth(y), "Whether both are non-zero.")
logical_or = binary("logical_or", lambda x, y: truth(x) | truth(y), "Whether either is non-zero.")
logical_xor = binary("logical_xor", lambda x, y: truth(x) ^ truth(y), "Whether exactly one is non-zero.")
logical_not = unary("logical_not", lambda x: ~truth(x), "Whether each element is zero.")


@method
@operator("bitwise_and")
def bitwise_and(x: Value, y: Value, out: Tensor | None = None, name: str | None = None) -> Value:
    """`x & y`, for integers or booleans."""
    return x & y


@method
@operator("bitwise_or")
def bitwise_or(x: Value, y: Value, out: Tensor | None = None, name: str | None = None) -> Value:
    """`x | y`, for integers or booleans."""
    return x | y


@method
@operator("bitwise_xor")
def bitwise_xor(x: Value, y: Value, out: Tensor | None = None, name: str | None = None) -> Value:
    """`x ^ y`, for integers or booleans."""
    return x ^ y


@method
@operator("bitwise_not")
def bitwise_not(x: Value, out: Tensor | None = None, name: str | None = None) -> Value:
    """`~x`, for integers or booleans."""
    return ~x


@method
@operator("bitwise_left_shift")
def bitwise_left_shift(
    x: Value, y: Value, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Value:
    """`x << y`. Arithmetic and logical shifts to the left are the same."""
    return x << y


@method
@operator("bitwise_right_shift")
def bitwise_right_shift(
    x: Value, y: Value, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Value:
    """`x >> y`. An arithmetic shift fills with the sign bit, and a logical one with zeros."""
    x, y = E.promote(x, y)
    if is_arithmetic or x.dtype.kind != "i":
        return x >> y
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    return E.cast(E.cast(x, unsigned) >> E.cast(y, unsigned), x.dtype)


equal_, not_equal_, less_than_, less_equal_ = map(boolean_in_place, (equal, not_equal, less_than, less_equal))
greater_than_, greater_equal_, logical_not_ = map(boolean_in_place, (greater_than, greater_equal, logical_not))
logical_and_, logical_or_, logical_xor_ = map(boolean_in_place, (logical_and, logical_or, logical_xor))
bitwise_and_, bitwise_or_, bitwise_xor_ = map(in_place_without_out, (bitwise_and, bitwise_or, bitwise_xor))
bitwise_left_shift_, bitwise_right_shift_ = map(in_place, (bitwise_left_shift, bitwise_right_shift))
bitwise_not_ = in_place_without_out(bitwise_not)

eq, ne = synonym("eq", equal), synonym("ne", not_equal)
lt, le = synonym("lt", less_than), synonym("le", less_equal)
gt, ge = synonym("gt", greater_than), synonym("ge", greater_equal)
less, less_, greater = synonym("less", less_than), synonym("less_", less_than_), synonym("greater", greater_than)
bitwise_invert, bitwise_invert_ = synonym("bitwise_invert", bitwise_not), synonym("bitwise_invert_", bitwise_not_)

synonym("__lt__", less_than)
synonym("__le__", less_equal)
synonym("__gt__", greater_than)
synonym("__ge__", greater_equal)
synonym("__invert__", bitwise_not)
spell("and", bitwise_and)
spell("or", bitwise_or)
spell("xor", bitwise_xor)
spell("lshift", bitwise_left_shift)
spell("rshift", bitwise_right_shift)
