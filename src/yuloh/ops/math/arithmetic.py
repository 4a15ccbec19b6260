"""Arithmetic between tensors, and the Python operators that spell it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.lists import as_list
from yuloh.ops.math.formulas import is_nan, one_number
from yuloh.ops.math.spellings import binary, spell, synonym, unary

__all__ = [
    "add", "subtract", "sub", "multiply", "mul", "divide", "div", "true_divide", "floor_divide",
    "remainder", "mod", "floor_mod", "neg", "negative", "positive", "pow", "scale", "increment", "add_n", "cast",
    "maximum", "minimum", "fmax", "fmin", "heaviside", "lerp", "clip", "clamp", "gcd", "lcm",
    "add_", "subtract_", "sub_", "multiply_", "divide_", "div_", "floor_divide_", "remainder_", "mod_", "floor_mod_",
    "neg_", "pow_", "scale_", "cast_", "lerp_", "clip_", "gcd_", "lcm_",
]  # fmt: skip


@method
@operator("elementwise_add")
def add(x: Value, y: Value, name: str | None = None, *, alpha: float = 1, out: Tensor | None = None) -> Value:
    """`x + alpha * y`."""
    return x + (y if alpha == 1 else y * alpha)


@method
@operator("elementwise_sub")
def subtract(x: Value, y: Value, name: str | None = None, *, alpha: float = 1, out: Tensor | None = None) -> Value:
    """`x - alpha * y`."""
    return x - (y if alpha == 1 else y * alpha)


@method
@operator("elementwise_div")
def divide(
    x: Value, y: Value, name: str | None = None, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Value:
    """The true quotient, or one rounded down ("floor") or towards zero ("trunc"), which keeps integers integers."""
    if rounding_mode is None:
        return x / y
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    floored = x // y
    if rounding_mode == "floor":
        return floored
    return E.trunc(x / y) if E.is_inexact(floored.dtype) else floored + ((floored < 0) & E.not_equal(x % y, 0))


@method
@operator("true_divide")
def true_divide(input: Value, other: Value, *, out: Tensor | None = None) -> Value:
    """`input / other`, which is floating even for integers."""
    return input / other


multiply = binary("multiply", E.multiply, "`x * y`.", "elementwise_mul")
floor_divide = binary("floor_divide", E.floor_divide, "The quotient, rounded down.", "elementwise_floordiv")
remainder = binary("remainder", E.remainder, "`x % y`, which has the sign of `y`.", "elementwise_mod")
neg = unary("neg", E.negative, "`-x`.")
gcd = binary("gcd", E.Elementwise("gcd", np.gcd, kind="bits"), "The greatest common divisor.")
lcm = binary("lcm", E.Elementwise("lcm", np.lcm, kind="bits"), "The least common multiple.")


def positive(x: Tensor, name: str | None = None) -> Tensor:
    """`+x`, which is `x` itself."""
    if x.dtype.numpy == E.BOOL:
        raise TypeError("(InvalidType) positive: not defined for bool")
    return x


_CHEAP_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    0.5: E.sqrt,
    -0.5: lambda x: 1 / E.sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def power(x: Value, exponent: float) -> Value:
    """The formula for `x` to a fixed power, in multiplications and roots where a few will do."""
    cheap = exponent in _CHEAP_POWERS and (exponent > 0 or E.is_inexact(x.dtype))
    return _CHEAP_POWERS[exponent](x) if cheap else E.power(x, exponent)


@operator("pow")
def _pow(x: Value, y: Operand, factor: float | None, out: Tensor | None) -> Value:
    # `factor` repeats a fixed `y`, which is still needed for its type: 2 and 2.0 are one attribute.
    return E.power(x, y) if factor is None else power(E.promote(x, y)[0], factor)


@method
@aliased
def pow(x: Tensor, y: Tensor | float, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`x ** y`. Integers refuse negative integer powers."""
    return _pow(x, y, y if isinstance(y, int | float) and y in _CHEAP_POWERS else None, out)


_ACTIVATIONS: dict[str | None, Callable[[Value], Value]] = {
    None: lambda x: x,
    "relu": lambda x: E.where(x <= 0, 0, x),
    "sigmoid": E.sigmoid,
    "softmax": E.softmax,
    "tanh": E.tanh,
}


@method
@operator("scale")
def scale(
    x: Value,
    scale: Operand = 1.0,
    bias: Operand = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Value:
    """`x * scale + bias` or `(x + bias) * scale`, in the dtype of `x`, and then the activation named by `act`."""
    if act not in _ACTIVATIONS:
        raise ValueError(f"act must be one of {list(_ACTIVATIONS)}, got {act!r}")
    factor, shift = (one_number(E.as_value(operand)) for operand in (scale, bias))
    fractional = E.is_integer(x.dtype) and E.is_floating(E.common_dtype([factor, shift]))
    wide = E.cast(x, E.FLOAT64) if fractional else x  # float32 would round integers above 2 ** 24
    return _ACTIVATIONS[act](E.cast(wide * factor + shift if bias_after_scale else (wide + shift) * factor, x.dtype))


@method
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Add `value`, in place, to a counter of one element."""
    if x.size != 1:
        raise ValueError(f"(InvalidArgument) increment: expected one element, got shape {list(x.shape)}")
    return add_(x, value if E.is_inexact(x.dtype.numpy) else int(value))


@operator("sum", names={"inputs": "X"})
def _add_n(inputs: Sequence[Value]) -> Value:
    shapes = [value.shape or (1,) for value in inputs]  # a 0-D tensor goes with one of shape [1]
    if not inputs or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"expected one or more tensors of one shape, got {[list(value.shape) for value in inputs]}")
    return functools.reduce(E.add, inputs)


@method
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape."""
    return _add_n(as_list(inputs))


@method
@operator("cast", names={"dtype": "out_dtype"})
def cast(x: Value, dtype: DTypeLike) -> Value:
    """A copy in another dtype. Fractions are cut off on the way to integers."""
    return E.cast(x, numpy_dtype(dtype))


maximum = binary("maximum", E.maximum, "The larger, or NaN if either is. Ties share the gradient.", "elementwise_max")
minimum = binary("minimum", E.minimum, "The smaller, or NaN if either is. Ties share the gradient.", "elementwise_min")
fmax = binary("fmax", lambda x, y: E.where((x >= y) | is_nan(y), x, y), "The larger, skipping NaN.", "elementwise_fmax")
fmin = binary("fmin", lambda x, y: E.where((x <= y) | is_nan(y), x, y), "The lesser, skipping NaN.", "elementwise_fmin")


@method
@operator("elementwise_heaviside")
def heaviside(x: Value, y: Value, name: str | None = None) -> Value:
    """0 where `x` is negative, `y` where it is zero and 1 where it is positive."""
    x, y = E.promote(x, y)
    return E.where(E.equal(x, 0), y, E.maximum(E.sign(x), 0))


@method
@operator("lerp")
def lerp(x: Value, y: Value, weight: Operand, name: str | None = None) -> Value:
    """The point `weight` of the way from `x` to `y`."""
    return x + weight * (y - x)


@operator("clip")
def _clip(x: Value, min: Value | None, max: Value | None, out: Tensor | None) -> Value:
    # Selecting, unlike `maximum`, gives an element that lies on a bound its whole gradient.
    for bound, beyond in ((min, Value.__lt__), (max, Value.__gt__)):
        if bound is not None:
            x = E.where(beyond(x, one_number(bound)), one_number(bound), x)
    return x


@method
@aliased
def clip(x: Tensor, min: Any = None, max: Any = None, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`x` limited to [min, max]. A bound is a number, a tensor or None."""
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise ValueError(f"(InvalidArgument) clip: min {min} is greater than max {max}")
    return _clip(x, min, max, out)


add_, subtract_, multiply_, divide_, scale_ = map(in_place, (add, subtract, multiply, divide, scale))
floor_divide_, remainder_, neg_, pow_ = map(in_place, (floor_divide, remainder, neg, pow))
lerp_, clip_, gcd_, lcm_ = map(in_place, (lerp, clip, gcd, lcm))
cast_ = in_place(cast, reshapes=True)

sub, sub_ = synonym("sub", subtract), synonym("sub_", subtract_)
mul, mul_ = synonym("mul", multiply), synonym("mul_", multiply_)
div, div_ = synonym("div", divide), synonym("div_", divide_)
mod, mod_ = synonym("mod", remainder), synonym("mod_", remainder_)
floor_mod, floor_mod_ = synonym("floor_mod", remainder), synonym("floor_mod_", remainder_)
clamp, clamp_ = synonym("clamp", clip), synonym("clamp_", clip_)
negative = synonym("negative", neg)


@method
def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Like `cast`, but a tensor that has the dtype already is returned itself."""
    return x if numpy_dtype(dtype) == x._spec.dtype else cast(x, dtype)


spell("add", add)
spell("sub", subtract)
spell("mul", multiply)
spell("truediv", divide)
spell("div", divide)
spell("floordiv", floor_divide)
spell("mod", remainder)
spell("pow", pow)
synonym("__neg__", neg)
synonym("__pos__", positive)
