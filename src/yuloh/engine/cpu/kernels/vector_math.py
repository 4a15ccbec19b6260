"""Transcendental functions as straight-line vector code, within a few units in the last place."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from statistics import NormalDist

import numpy as np

from yuloh.engine.cpu.language import Expr
from yuloh.engine.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType

# log(2) in two parts, the first short enough that its product with any exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.121944400546905827679e-4

_QUARTER_TURN = Fraction("1.57079632679489661923132169163975144209858469968755")
_LARGEST_ANGLE = 1e6  # its count of quarter turns has 20 bits


def _bits_type(x: Expr) -> DType:
    return INT32 if x.dtype == FLOAT32 else INT64


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Lowest power first."""
    total = x.f.constant(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = x.fma(total, coefficient)
    return total


def _power_of_two(n: Expr, dtype: DType) -> Expr:
    info = np.finfo(dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).view(dtype)


def _split_exponential(x: Expr) -> tuple[Expr, Expr]:
    """An integer n and a small q with exp(x) = 2**n * (1 + q)."""
    rounder = x.f.constant(1.5 * 2.0 ** np.finfo(x.dtype).nmant, x.dtype)  # adding it leaves no room for a fraction
    shifted = x.fma(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if x.dtype == FLOAT32 else 14)])
    return shifted.view(_bits_type(x)) - rounder.view(_bits_type(x)), (r * r).fma(series, r)


def exp(x: Expr) -> Expr:
    info = np.finfo(x.dtype)
    vanishes = x < math.log(info.smallest_subnormal) - 1  # computed as exp(0), since underflow is slow on some CPUs
    n, q = _split_exponential(vanishes.select(0, x.at_most(math.log(info.max) + 1)))
    half = _power_of_two(n >> 1, x.dtype)  # 2**n in two factors, as it may lie outside the normal range
    return vanishes.select(0, q.fma(half, half) * _power_of_two(n - (n >> 1), x.dtype))


def _bounded_expm1(x: Expr) -> Expr:
    n, q = _split_exponential(x)
    scale = _power_of_two(n, x.dtype)
    return q.fma(scale, scale - 1)


def expm1(x: Expr) -> Expr:
    return (x > 40).select(exp(x), _bounded_expm1(x.at_most(40).at_least(-40)))


def tanh(x: Expr) -> Expr:
    e = _bounded_expm1(x.intrinsic("fabs").at_most(20) * 2)
    return (e / (e + 2)).intrinsic("copysign", x)


def sinh(x: Expr) -> Expr:
    a = x.intrinsic("fabs")
    e = expm1(a * 0.5)  # of a half, so that nothing overflows before the result does
    shrink = 1 / (e + 1)
    return (e * 0.5 * (e + 2) * shrink.fma(shrink, 1)).intrinsic("copysign", x)


def cosh(x: Expr) -> Expr:
    root = exp(x.intrinsic("fabs") * 0.5)
    return (root * 0.5).fma(root, 0.5 / (root * root))


def _split_logarithm(x: Expr) -> tuple[Expr, Expr]:
    """A whole n and a small r with log(x) = n * log(2) + r, for a positive and finite `x`."""
    info, integer = np.finfo(x.dtype), _bits_type(x)
    subnormal = x < float(info.smallest_normal)
    bits = subnormal.select(x * 2.0**info.nmant, x).view(integer)
    exponent = (bits - x.f.constant(math.sqrt(0.5), x.dtype).view(integer)) >> info.nmant
    m = (bits - (exponent << info.nmant)).view(x.dtype)  # in [sqrt(1/2), sqrt(2))
    n = subnormal.select(exponent - info.nmant, exponent).to(INT32).to(x.dtype)
    s = (m - 1) / (m + 1)
    return n, s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if x.dtype == FLOAT32 else 11)])


def _as_logarithm(x: Expr, result: Expr) -> Expr:
    return (x > 0).select((x < math.inf).select(result, x), (x == 0).select(-math.inf, x.f.constant(math.nan, x.dtype)))


def log(x: Expr) -> Expr:
    n, r = _split_logarithm(x)
    return _as_logarithm(x, n.fma(_LN2_HIGH, n.fma(_LN2_LOW, r)))


def log2(x: Expr) -> Expr:
    n, r = _split_logarithm(x)
    return _as_logarithm(x, r.fma(1 / math.log(2), n))


def log1p(x: Expr) -> Expr:
    u = x + 1
    return log(u) + ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)  # what rounding u lost


def atanh(x: Expr) -> Expr:
    a = x.intrinsic("fabs")
    return (log1p((a + a) / (1 - a)) * 0.5).intrinsic("copysign", x)


def power(x: Expr, y: Expr) -> Expr:
    """For float32 only. Working in float64 absorbs the error that `exp` magnifies, and keeps whole results whole."""
    a, whole = x.intrinsic("fabs"), y.intrinsic("trunc") == y
    size = exp(((y == 0) | (a == 1)).select(0, y.to(FLOAT64) * log(a.to(FLOAT64)))).to(FLOAT32)
    odd = whole & ((y * 0.5).intrinsic("trunc") != y * 0.5)
    return ((x < 0) & (x > -math.inf) & ~whole).select(math.nan, odd.select(size.intrinsic("copysign", x), size))


def _split_angle(x: Expr) -> tuple[Expr, Expr, Expr]:
    """The nearest whole number of quarter turns, of which only the low bits count, and the rest's sine and cosine."""
    rounder = x.f.constant(1.5 * 2.0 ** np.finfo(x.dtype).nmant, x.dtype)
    shifted = x.fma(2 / math.pi, rounder)
    n, rest, left = (shifted - rounder).to(FLOAT64), x.to(FLOAT64), _QUARTER_TURN
    for bits in [32, 84] if x.dtype == FLOAT32 else [32, 65, 118]:  # parts whose products with n are exact
        part = Fraction(math.floor(left * 2**bits), 2**bits)
        rest, left = n.fma(-float(part), rest), left - part
    rest, terms = rest.to(x.dtype), range(5 if x.dtype == FLOAT32 else 9)
    square = rest * rest
    sine, cosine = (_polynomial(square, [(-1) ** k / math.factorial(2 * k + odd) for k in terms]) for odd in (1, 0))
    return shifted.view(_bits_type(x)), rest * sine, cosine


def _unless(rare: Expr, usual: Expr, slow: Callable[[], Expr]) -> Expr:
    """What `slow` gives in the lanes where `rare` holds. It runs only if there is one."""
    result = usual.f.variable(usual)
    with usual.f.when(rare.fold(operator.or_)):
        usual.f.intrinsic("llvm.sideeffect", [])  # or LLVM would run it anyway, to save the branch
        result.value = rare.select(slow(), usual)
    return result.value


def _unless_far(x: Expr, name: str, near: Expr) -> Expr:
    """The C library takes the angles that need more digits of pi."""
    return _unless(x.intrinsic("fabs") > _LARGEST_ANGLE, near, lambda: x.intrinsic(name))


def _turned(turns: Expr, sine: Expr, cosine: Expr) -> Expr:
    size = (turns & 1 == 0).select(sine, cosine)
    return (turns & 2 == 0).select(size, -size)


def sin(x: Expr) -> Expr:
    return _unless_far(x, "sin", _turned(*_split_angle(x)))


def cos(x: Expr) -> Expr:
    turns, sine, cosine = _split_angle(x)
    return _unless_far(x, "cos", _turned(turns + 1, sine, cosine))


def tan(x: Expr) -> Expr:
    turns, sine, cosine = _split_angle(x)
    even = turns & 1 == 0
    return _unless_far(x, "tan", even.select(sine, -cosine) / even.select(cosine, sine))


def atan2(rise: Expr, run: Expr) -> Expr:
    a, b = rise.intrinsic("fabs"), run.intrinsic("fabs")
    steep = a > b
    slope = (a == b).select((a != 0).to(a.dtype), steep.select(b, a) / steep.select(a, b))
    diagonal = slope > 0.5  # then measured from there
    t = diagonal.select((slope - 1) / (slope + 1), slope)
    angle = t * _polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(11 if a.dtype == FLOAT32 else 25)])
    angle = diagonal.select(angle + math.pi / 4, angle)
    angle = steep.select(math.pi / 2 - angle, angle)
    return signbit(run).select(math.pi - angle, angle).intrinsic("copysign", rise)


def atan(x: Expr) -> Expr:
    return atan2(x, x.f.constant(1, x.dtype))


def asin(x: Expr) -> Expr:
    return atan2(x, ((1 - x) * (1 + x)).intrinsic("sqrt"))


def acos(x: Expr) -> Expr:
    return atan2(((1 - x) * (1 + x)).intrinsic("sqrt"), x)


def signbit(x: Expr) -> Expr:
    return x.view(_bits_type(x)) < 0


@functools.cache
def _fitted(function: Callable[[float], float], degree: int) -> list[float]:
    """The polynomial that approximates a function on [-1, 1]. Many nodes average out the rounding of its values."""
    angles = [(node + 0.5) * math.pi / 128 for node in range(128)]
    series = [math.fsum(function(math.cos(a)) * math.cos(k * a) for a in angles) / 64 for k in range(degree + 1)]
    return np.polynomial.chebyshev.cheb2poly([series[0] / 2, *series[1:]]).tolist()


def _erf_exponent(t: float) -> float:
    """log(erfc(a)) / a at t = a/2 - 1, which covers [0, 4]. Beyond that, float32 erf is 1."""
    return math.log(math.erfc(2 * t + 2)) / (2 * t + 2)


def _erf_tail(t: float) -> float:
    """erfc(a) * exp(a * a) at t = 2.6 - 14.4 / (a + 3), which covers [1, 6]. Beyond that, float64 erf is 1."""
    a = 14.4 / (2.6 - t) - 3
    return math.erfc(a) * math.exp(a * a)


def erf(x: Expr) -> Expr:
    if x.dtype == FLOAT32:
        a = x.intrinsic("fabs").at_most(4)
        return _bounded_expm1(a * _polynomial(a.fma(0.5, -1), _fitted(_erf_exponent, 11))).intrinsic("copysign", x)
    a = x.intrinsic("fabs").at_most(6)
    series = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(18)]
    tail = exp(-a * a) * _polynomial(2.6 - 14.4 / (a + 3), _fitted(_erf_tail, 14))
    return (a < 1).select(a * _polynomial(a * a, series), 1 - tail).intrinsic("copysign", x)


def _erfinv_over_x(w: float) -> float:
    """At w = -log(1 - x * x)."""
    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / math.sqrt(2) / x


def _erfinv_middle(t: float) -> float:
    return _erfinv_over_x(2 * t + 2)


def _erfinv_tail(t: float) -> float:
    return _erfinv_over_x((t + 3) ** 2)


def erfinv(x: Expr) -> Expr:
    """For float32 only, in which w stays below 16."""
    w = -log((1 - x) * (1 + x))
    middle = _polynomial(w.fma(0.5, -1), _fitted(_erfinv_middle, 8))
    tail = _polynomial(w.intrinsic("sqrt") - 3, _fitted(_erfinv_tail, 12))
    return x * (w < 4).select(middle, (w == math.inf).select(w, tail))


def hypot(a: Expr, b: Expr) -> Expr:
    """In float64, scaled where the squares would not fit. An infinity outranks a NaN."""
    dtype, (a, b) = a.dtype, (side.to(FLOAT64).intrinsic("fabs") for side in a.f.unify(a, b))
    scale = a.f.constant(1, FLOAT64)
    if dtype == FLOAT64:
        scale = (a + b > 2.0**500).select(2.0**-600, (a + b < 2.0**-500).select(2.0**600, scale))
    length = (a * scale).fma(a * scale, b * scale * (b * scale)).intrinsic("sqrt") / scale
    return ((a == math.inf) | (b == math.inf)).select(math.inf, length.to(dtype))


def _rest(a: Expr, b: Expr, whole: Expr) -> Expr:
    """`a - whole * b`, rounded once. For float32, `whole` is a float64 and the product exact."""
    if a.dtype == FLOAT64:
        return (-whole).intrinsic("fma", b, a)
    return (-whole).fma(b.to(FLOAT64), a.to(FLOAT64)).to(FLOAT32)


def floor_divide(a: Expr, b: Expr) -> Expr:
    """Infinities are NumPy's."""
    a, b = a.f.unify(a, b)
    whole = (a.to(FLOAT64) / b.to(FLOAT64)).intrinsic("floor").to(a.dtype)
    if a.dtype == FLOAT64:  # only such a quotient can round up to a small whole number
        whole = (_rest(a, b, whole) * b.f.constant(1, FLOAT64).intrinsic("copysign", b) < 0).select(whole - 1, whole)
    whole = ((whole == 0) & (a * b < 0) & (b.intrinsic("fabs") == math.inf)).select(-1, whole)
    return ((a.intrinsic("fabs") == math.inf) & (b != 0)).select(math.nan, whole)


def remainder(a: Expr, b: Expr) -> Expr:
    """It has the sign of `b`, and is exact. The C library takes the large quotients."""
    a, b = a.f.unify(a, b)
    whole = (a.to(FLOAT64) / b.to(FLOAT64)).intrinsic("trunc")
    is_far = (whole.intrinsic("fabs") > 2**28) | (b.intrinsic("fabs") == math.inf)
    r = _unless(is_far, _rest(a, b, whole), lambda: a.f.emit(f"frem {a}, {b.name}", a.dtype, a.lanes))
    return (r == 0).select(r.intrinsic("copysign", b), ((r < 0) ^ (b < 0)).select(r + b, r))
