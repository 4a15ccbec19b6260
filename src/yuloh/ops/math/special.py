"""Special functions. SciPy computes all but `erf`."""

from __future__ import annotations

import math

import numpy as np

from yuloh import engine as E
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value
from yuloh.ops.math.elementary import smooth
from yuloh.ops.math.spellings import binary, synonym, unary

__all__ = [
    "erf", "erfinv", "lgamma", "gammaln", "digamma", "polygamma", "multigammaln", "gammainc", "gammaincc",
    "i0", "i0e", "i1", "i1e", "sinc",
    "erf_", "erfinv_", "lgamma_", "gammaln_", "digamma_", "polygamma_", "multigammaln_", "gammainc_", "gammaincc_",
    "i0_", "sinc_",
]  # fmt: skip

_ERFINV = E.Elementwise(
    "erfinv", E.special("erfinv"), lambda g, y, x: g * (math.sqrt(math.pi) / 2) * E.exp(y * y), "inexact"
)
_POLYGAMMA: E.Elementwise = E.Elementwise(
    "polygamma",
    lambda x, n: np.asarray(E.special("polygamma")(n, x), x.dtype),
    lambda g, y, x, n: g * _POLYGAMMA(x, n=n + 1),
    "inexact",
)

erf = unary("erf", E.erf, "The error function.")
erfinv = unary("erfinv", _ERFINV, "The inverse of the error function.")
lgamma = smooth(
    "lgamma", E.special("gammaln"), lambda x: digamma(x), "The logarithm of the gamma function's magnitude."
)
digamma = smooth("digamma", E.special("psi"), lambda x: _POLYGAMMA(x, n=1), "The derivative of `lgamma`.")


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
        raise ValueError(f"p must be at least 1, got {p}")
    x = E.inexact(x)
    terms = lgamma(E.expand_dims(x, -1) - E.iota((p,), dtype=x.dtype) / 2)
    return E.reduce_sum(terms, -1) + p * (p - 1) / 4 * math.log(math.pi)


def _gamma_density(a: Value, x: Value) -> Value:
    return E.exp((a - 1) * E.log(x) - x - lgamma(a))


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


i0 = smooth("i0", E.special("i0"), lambda x: i1(x), "The modified Bessel function of order 0.")
i1 = smooth("i1", E.special("i1"), lambda x: i0(x) - _over_x(i1(x), x, 0.5), "The modified Bessel function of order 1.")
i0e = smooth("i0e", E.special("i0e"), lambda x: i1e(x) - E.sign(x) * i0e(x), "`i0(x) * exp(-abs(x))`.")
i1e = smooth(
    "i1e", E.special("i1e"), lambda x: i0e(x) - _over_x(i1e(x), x, 0.5) - E.sign(x) * i1e(x), "`i1(x) * exp(-abs(x))`."
)
sinc = unary("sinc", lambda x: _over_x(E.sin(math.pi * x), math.pi * x, 1), "`sin(pi * x) / (pi * x)`, or 1 at 0.")

erf_, erfinv_, lgamma_, digamma_, polygamma_ = map(in_place, (erf, erfinv, lgamma, digamma, polygamma))
multigammaln_, gammainc_, gammaincc_, i0_, sinc_ = map(in_place, (multigammaln, gammainc, gammaincc, i0, sinc))
gammaln, gammaln_ = synonym("gammaln", lgamma), synonym("gammaln_", lgamma_)
