"""Transcendental functions as straight-line vector code, within a few units in the last place."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from yuloh.engine.cpu.language import Expr
from yuloh.engine.dtypes import FLOAT32, INT32, INT64, DType

# log(2) in two parts, the first short enough that its product with any exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.121944400546905827679e-4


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


def log(x: Expr) -> Expr:
    info, integer = np.finfo(x.dtype), _bits_type(x)
    subnormal = x < float(info.smallest_normal)
    bits = subnormal.select(x * 2.0**info.nmant, x).view(integer)
    exponent = (bits - x.f.constant(math.sqrt(0.5), x.dtype).view(integer)) >> info.nmant
    m = (bits - (exponent << info.nmant)).view(x.dtype)  # in [sqrt(1/2), sqrt(2))
    n = subnormal.select(exponent - info.nmant, exponent).to(INT32).to(x.dtype)
    s = (m - 1) / (m + 1)
    twice_atanh = s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if x.dtype == FLOAT32 else 11)])
    result = n.fma(_LN2_HIGH, n.fma(_LN2_LOW, twice_atanh))
    return (x > 0).select((x < math.inf).select(result, x), (x == 0).select(-math.inf, x.f.constant(math.nan, x.dtype)))


def log1p(x: Expr) -> Expr:
    u = x + 1
    return log(u) + ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)  # what rounding u lost


@functools.cache
def _erf_exponent() -> list[float]:
    """The polynomial in a/2 - 1 that approximates log(erfc(a)) / a on [0, 4], beyond which float32 erf is 1."""
    exact = np.vectorize(lambda t: math.log(math.erfc(2 * t + 2)) / (2 * t + 2))
    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(exact, 11)).tolist()


def erf(x: Expr) -> Expr:
    """For float32 only."""
    a = x.intrinsic("fabs").at_most(4)
    return _bounded_expm1(a * _polynomial(a.fma(0.5, -1), _erf_exponent())).intrinsic("copysign", x)
