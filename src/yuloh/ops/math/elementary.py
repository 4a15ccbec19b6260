"""The elementary functions: powers and logarithms, trigonometry, signs and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from yuloh import engine as E
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.formulas import is_finite, is_infinite, is_nan
from yuloh.ops.math.spellings import Public, binary, synonym, unary

__all__ = [
    "exp", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "sqrt", "rsqrt", "square", "reciprocal",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "hypot", "deg2rad", "rad2deg",
    "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "stanh", "sigmoid", "logit",
    "abs", "sign", "sgn", "signbit", "copysign", "floor", "ceil", "round", "trunc", "frac",
    "ldexp", "frexp", "nextafter", "nan_to_num",
    "exp_", "expm1_", "log_", "log2_", "log10_", "log1p_", "sqrt_", "rsqrt_", "square_", "reciprocal_",
    "sin_", "cos_", "tan_", "asin_", "acos_", "atan_", "hypot_", "sinh_", "cosh_", "tanh_", "asinh_", "acosh_",
    "atanh_", "sigmoid_", "logit_", "abs_", "copysign_", "floor_", "ceil_", "round_", "trunc_", "frac_", "ldexp_",
    "nan_to_num_",
]  # fmt: skip


def with_slope(name: str, compute: Callable[..., Any], slope: Callable[[Value], Value]) -> E.Elementwise:
    """A function that NumPy or SciPy computes, given its derivative as a formula."""
    return E.Elementwise(name, compute, lambda g, y, x: g * slope(x), "inexact")


def _smooth(name: str, compute: Callable[..., Any], slope: Callable[[Value], Value], doc: str) -> Public:
    return unary(name, with_slope(name, compute, slope), doc)


exp = unary("exp", E.exp, "e to the power of `x`.")
expm1 = unary("expm1", E.expm1, "`exp(x) - 1`, accurate near zero.")
log = unary("log", E.log, "The natural logarithm.")
log1p = unary("log1p", E.log1p, "`log(1 + x)`, accurate near zero.")
log2 = _smooth("log2", np.log2, lambda x: 1 / (x * math.log(2)), "The logarithm to base 2, exact at its powers.")
log10 = _smooth("log10", np.log10, lambda x: 1 / (x * math.log(10)), "The logarithm to base 10.")
sqrt = unary("sqrt", E.sqrt, "The square root.")
rsqrt = unary("rsqrt", lambda x: 1 / E.sqrt(x), "`1 / sqrt(x)`.")
square = unary("square", lambda x: x * x, "`x * x`.")
reciprocal = unary("reciprocal", lambda x: 1 / x, "`1 / x`.")


def _gap(a: Value, b: Value) -> Value:
    """`a - b`, with equal infinities no distance apart."""
    return E.where(E.equal(a, b) & is_infinite(a), 0, a - b)


@E.Composite
def _logaddexp(a: Value, b: Value) -> Value:
    return E.maximum(a, b) + E.log1p(E.exp(-E.absolute(_gap(a, b))))


# The formula has corners at a == b, though the function has none.
_logaddexp.derivative(lambda g, y, a, b: (g * E.sigmoid(_gap(a, b)), g * E.sigmoid(-_gap(a, b))))

logaddexp = binary(
    "logaddexp", lambda x, y: _logaddexp(*map(E.inexact, E.promote(x, y))), "`log(exp(x) + exp(y))`, without overflow."
)

SINH: E.Elementwise = E.Elementwise("sinh", np.sinh, lambda g, y, x: g * COSH(x), "inexact")
COSH: E.Elementwise = E.Elementwise("cosh", np.cosh, lambda g, y, x: g * SINH(x), "inexact")
HYPOT = E.Elementwise("hypot", np.hypot, lambda g, y, a, b: (g * _over(a, y), g * _over(b, y)), "inexact")


def _over(side: Value, length: Value) -> Value:
    """A quotient that is zero at the origin."""
    return side / E.where(E.equal(length, 0), math.inf, length)


def _atan2_rule(g: Value, angle: Value, rise: Value, run: Value) -> tuple[Value, Value]:
    square = rise * rise + run * run
    return g * _over(run, square), -g * _over(rise, square)


ATAN2 = E.Elementwise("atan2", np.arctan2, _atan2_rule, "inexact")

sin = unary("sin", E.sin, "The sine of an angle in radians.")
cos = unary("cos", E.cos, "The cosine of an angle in radians.")
tan = _smooth("tan", np.tan, lambda x: 1 / (E.cos(x) * E.cos(x)), "The tangent of an angle in radians.")
asin = _smooth("asin", np.arcsin, lambda x: 1 / E.sqrt((1 - x) * (1 + x)), "The inverse sine.")
acos = _smooth("acos", np.arccos, lambda x: -1 / E.sqrt((1 - x) * (1 + x)), "The inverse cosine.")
atan = _smooth("atan", np.arctan, lambda x: 1 / (1 + x * x), "The inverse tangent.")
sinh = unary("sinh", SINH, "The hyperbolic sine.")
cosh = unary("cosh", COSH, "The hyperbolic cosine.")
tanh = unary("tanh", E.tanh, "The hyperbolic tangent.")
asinh = _smooth("asinh", np.arcsinh, lambda x: 1 / E.sqrt(x * x + 1), "The inverse hyperbolic sine.")
acosh = _smooth("acosh", np.arccosh, lambda x: 1 / (E.sqrt(x - 1) * E.sqrt(x + 1)), "The inverse hyperbolic cosine.")
atanh = _smooth("atanh", np.arctanh, lambda x: 1 / ((1 - x) * (1 + x)), "The inverse hyperbolic tangent.")
hypot = binary("hypot", HYPOT, "`sqrt(x * x + y * y)`, without overflow.")
deg2rad = unary("deg2rad", lambda x: x * (math.pi / 180), "Degrees as radians.")
rad2deg = unary("rad2deg", lambda x: x * (180 / math.pi), "Radians as degrees.")
sigmoid = unary("sigmoid", lambda x: E.sigmoid(E.inexact(x)), "`1 / (1 + exp(-x))`.")


@method
@operator("atan2", names={"x": "X1", "y": "X2"})
def atan2(x: Value, y: Value, name: str | None = None) -> Value:
    """The angle whose tangent is `x / y`, in the right quadrant. Integers give float64."""
    return ATAN2(*(side if E.is_inexact(side.dtype) else E.cast(side, E.FLOAT64) for side in E.promote(x, y)))


@method
@operator("stanh")
def stanh(x: Value, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None) -> Value:
    """`scale_b * tanh(scale_a * x)`."""
    return scale_b * E.tanh(scale_a * x)


@method
@operator("logit")
def logit(x: Value, eps: float | None = None, name: str | None = None) -> Value:
    """The inverse of `sigmoid`. With `eps`, `x` is first limited to [eps, 1 - eps]."""
    if eps:
        x = E.where(x < eps, eps, E.where(x > 1 - eps, 1 - eps, x))
    return E.log(x / (1 - x))


_SIGNBIT = E.Elementwise("signbit", np.signbit, kind="test")


def _whole(rounding: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """A way of rounding, extended to integers and complex numbers."""

    def formula(x: Value) -> Value:
        if E.is_complex(x.dtype):
            return E.make_complex(rounding(E.real(x)), rounding(E.imag(x)))
        return rounding(x) if E.is_floating(x.dtype) else x

    return formula


abs = unary("abs", E.absolute, "The absolute value, or a complex number's modulus.")
sign = unary("sign", E.sign, "`x / abs(x)`, or 0 at 0.")
signbit = unary("signbit", lambda x: _SIGNBIT(E.inexact(x)), "Whether the sign is negative, as that of -0.0 is.")
floor = unary("floor", _whole(E.floor), "Rounded down.")
ceil = unary("ceil", _whole(E.ceil), "Rounded up.")
frac = unary("frac", lambda x: x - _whole(E.trunc)(x), "The fractional part, with the sign of `x`.")
nextafter = binary(
    "nextafter", E.Elementwise("nextafter", np.nextafter, kind="inexact"), "The neighbour of `x` on the side of `y`."
)


@method
@operator("trunc", names={"input": "X"})
def trunc(input: Value, name: str | None = None) -> Value:
    """Rounded towards zero."""
    return _whole(E.trunc)(input)


@method
@operator("round")
def round(x: Value, decimals: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """Rounded to `decimals` places, with halves going to the even neighbour."""
    nearest, unit = _whole(E.rint), 10.0 ** math.fabs(decimals)
    if not E.is_inexact(x.dtype):
        return x if decimals >= 0 else E.cast(round(E.cast(x, E.FLOAT64), decimals), x.dtype)
    if decimals == 0:
        return nearest(x)
    return nearest(x * unit) / unit if decimals > 0 else nearest(x / unit) * unit


@method
@operator("copysign")
def copysign(x: Value, y: Value, name: str | None = None) -> Value:
    """The magnitude of `x` with the sign of `y`."""
    size = E.absolute(E.promote(x, y)[0] if E.is_floating(x.dtype) else x)
    return E.where(signbit(y), -size, size)


ldexp = binary("ldexp", lambda x, y: x * E.power(2, E.inexact(E.promote(x, y)[1])), "`x * 2 ** y`.")

_EXPONENT = E.Elementwise("exponent", lambda x: np.frexp(x)[1].astype(x.dtype), kind="inexact")


@method
@operator("frexp", outputs=("Mantissa", "Exponent"))
def frexp(x: Value, name: str | None = None) -> tuple[Value, Value]:
    """The mantissa, of magnitude in [0.5, 1), and the exponent that `ldexp` turns back into `x`."""
    exponent = _EXPONENT(x)
    half = E.floor(exponent / 2)  # in two steps, since 2 ** exponent may itself be out of range
    return ldexp(ldexp(x, -half), half - exponent), exponent


@method
@operator("nan_to_num")
def nan_to_num(
    x: Value, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None, name: str | None = None
) -> Value:
    """`x` with NaN and the infinities replaced; the latter by default with the largest finite numbers."""
    if E.is_complex(x.dtype):
        return E.make_complex(*(nan_to_num(part, nan, posinf, neginf) for part in (E.real(x), E.imag(x))))
    if not E.is_floating(x.dtype):
        return x
    largest = float(ml_dtypes.finfo(x.dtype).max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    nan, high, low = (E.cast(number, x.dtype) for number in (nan, high, low))
    return E.where(is_finite(x), x, E.where(is_nan(x), nan, E.where(x > 0, high, low)))


exp_, expm1_, log_, log2_, log10_, log1p_ = map(in_place, (exp, expm1, log, log2, log10, log1p))
sqrt_, rsqrt_, square_, reciprocal_, hypot_ = map(in_place, (sqrt, rsqrt, square, reciprocal, hypot))
sin_, cos_, tan_, asin_, acos_, atan_ = map(in_place, (sin, cos, tan, asin, acos, atan))
sinh_, cosh_, tanh_, asinh_, acosh_, atanh_ = map(in_place, (sinh, cosh, tanh, asinh, acosh, atanh))
sigmoid_, logit_, abs_, copysign_, ldexp_ = map(in_place, (sigmoid, logit, abs, copysign, ldexp))
floor_, ceil_, round_, trunc_, frac_, nan_to_num_ = map(in_place, (floor, ceil, round, trunc, frac, nan_to_num))

sgn = synonym("sgn", sign)
synonym("__abs__", abs)
