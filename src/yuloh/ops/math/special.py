"""Special functions. SciPy computes all but `erf`."""

from __future__ import annotations

import math

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value
from yuloh.ops.math.elementary import with_slope
from yuloh.ops.math.spellings import binary, synonym, unary

__all__ = [
    "erf", "erfinv", "lgamma", "gammaln", "digamma", "polygamma", "multigammaln", "gammainc", "gammaincc",
    "i0", "i0e", "i1", "i1e", "sinc",
    "erf_", "erfinv_", "lgamma_", "gammaln_", "digamma_", "polygamma_", "multigammaln_", "gammainc_", "gammaincc_",
    "i0_", "sinc_",
]  # fmt: skip


def _polygamma(x: np.ndarray, n: int) -> np.ndarray:
    if n != 1:
        return np.asarray(E.special("polygamma")(n, x), x.dtype)
    if x.size < 256 or x.dtype.kind != "f" or not (x > 0).all():
        return np.asarray(E.special("zeta")(2, x.astype(np.promote_types(x.dtype, np.float64))), x.dtype)
    # The gradient of digamma, five times as fast as by SciPy: some steps up, and the series in Bernoulli numbers.
    wide, steps = x.astype(np.float64), 4 if x.dtype == E.FLOAT32 else 12
    t = 1 / (wide + steps)
    series = np.polyval([-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6], t * t)
    total = sum((1 / np.square(wide + step) for step in range(steps)), t * (1 + t * (0.5 + t * series)))
    return np.asarray(total, x.dtype)


_ERFINV = E.Elementwise(
    "erfinv", E.special("erfinv"), lambda g, y, x: g * (math.sqrt(math.pi) / 2) * E.exp(y * y), "inexact"
)
_POLYGAMMA: E.Elementwise = E.Elementwise(
    "polygamma",
    _polygamma,
    lambda g, y, x, n: g * _POLYGAMMA(x, n=n + 1),
    "inexact",
)
_DIGAMMA = with_slope("digamma", E.special("psi"), lambda x: _POLYGAMMA(x, n=1))
_LGAMMA = with_slope("lgamma", E.special("gammaln"), _DIGAMMA)

erf = unary("erf", E.erf, "The error function.")
erfinv = unary("erfinv", _ERFINV, "The inverse of the error function.")
lgamma = unary("lgamma", _LGAMMA, "The logarithm of the gamma function's magnitude.")
digamma = unary("digamma", _DIGAMMA, "The derivative of `lgamma`.")


@method
@operator("polygamma")
def polygamma(x: Value, n: int, name: str | None = None) -> Value:
    """The `n`-th derivative of `digamma`."""
    if n < 0 or n != int(n):
        raise ValueError(f"n must be a non-negative integer, got {n}")
    return _POLYGAMMA(x, n=int(n)) if n else digamma(x)


@method
@operator("multigammaln")
def multigammaln(x: Value, p: int, name: str | None = None) -> Value:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    if p < 1:
        raise Unmet(f"p must be at least 1, got {p}")
    x = E.inexact(x)
    terms = lgamma(E.expand_dims(x, -1) - E.iota((p,), dtype=x.dtype) / 2)
    return E.reduce_sum(terms, -1) + p * (p - 1) / 4 * math.log(math.pi)


def _gamma_density(a: Value, x: Value) -> Value:
    return E.exp((a - 1) * E.log(x) - x - _LGAMMA(a))


_LOWER_GAMMA = E.Elementwise(
    "gammainc", E.special("gammainc"), lambda g, y, a, x: (None, g * _gamma_density(a, x)), "inexact"
)
_UPPER_GAMMA = E.Elementwise(
    "gammaincc", E.special("gammaincc"), lambda g, y, a, x: (None, -g * _gamma_density(a, x)), "inexact"
)
gammainc = binary(
    "gammainc",
    lambda x, y: _LOWER_GAMMA(E.stop_gradient(x), y),
    "The regularized lower incomplete gamma function. Only the limit `y` gets a gradient.",
)
gammaincc = binary(
    "gammaincc", lambda x, y: _UPPER_GAMMA(E.stop_gradient(x), y), "`1 - gammainc(x, y)`, accurate where that is small."
)


def _over_x(numerator: Value, x: Value, at_zero: float) -> Value:
    """A quotient that has a limit at zero."""
    zero = E.equal(x, 0)
    return E.where(zero, at_zero, numerator / E.where(zero, 1, x))


_I0: E.Elementwise = with_slope("i0", E.special("i0"), lambda x: _I1(x))
_I1: E.Elementwise = with_slope("i1", E.special("i1"), lambda x: _I0(x) - _over_x(_I1(x), x, 0.5))
_I0E: E.Elementwise = with_slope("i0e", E.special("i0e"), lambda x: _I1E(x) - E.sign(x) * _I0E(x))
_I1E: E.Elementwise = with_slope(
    "i1e", E.special("i1e"), lambda x: _I0E(x) - _over_x(_I1E(x), x, 0.5) - E.sign(x) * _I1E(x)
)

i0 = unary("i0", _I0, "The modified Bessel function of order 0.")
i1 = unary("i1", _I1, "The modified Bessel function of order 1.")
i0e = unary("i0e", _I0E, "`i0(x) * exp(-abs(x))`.")
i1e = unary("i1e", _I1E, "`i1(x) * exp(-abs(x))`.")
sinc = unary("sinc", lambda x: _over_x(E.sin(math.pi * x), math.pi * x, 1), "`sin(pi * x) / (pi * x)`, or 1 at 0.")

erf_, erfinv_, lgamma_, digamma_, polygamma_ = map(in_place, (erf, erfinv, lgamma, digamma, polygamma))
multigammaln_, gammainc_, gammaincc_, i0_, sinc_ = map(in_place, (multigammaln, gammainc, gammaincc, i0, sinc))
gammaln, gammaln_ = synonym("gammaln", lgamma), synonym("gammaln_", lgamma_)
