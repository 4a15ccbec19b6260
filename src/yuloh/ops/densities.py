"""What probability distributions need beyond the common operators."""

from __future__ import annotations

import math

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value


@operator("weighted_log")
def weighted_log(weight: Value, x: Value, of_complement: bool = False) -> Value:
    """`weight * log(x)`, or `weight * log(1 - x)`, in which zero times minus infinity is zero."""
    x = E.where(E.equal(weight, 0) & E.equal(x, int(of_complement)), int(not of_complement), x)
    return weight * (E.log1p(-x) if of_complement else E.log(x))


@operator("normal_log_density")
def normal_log_density(value: Value, loc: Value, scale: Value) -> Value:
    """For a complex `loc`, that of the circularly symmetric distribution."""
    z = (value - loc) / scale
    if E.is_complex(z.dtype):
        return -z * E.conjugate(z) - 2 * E.log(scale) - math.log(math.pi)
    return -0.5 * z * z - E.log(scale) - 0.5 * math.log(2 * math.pi)


def _quantile_slope(concentration: np.ndarray, variate: np.ndarray) -> np.ndarray:
    """How fast a quantile moves with the concentration. The distribution function's share has no closed form."""
    from scipy.special import gammainc, gammaincc, gammaln

    a, x = (array.astype(np.float64) for array in np.broadcast_arrays(concentration, variate))
    step, upper, change = 1e-5 * np.minimum(a, np.sqrt(a)), x > a, np.empty(x.shape)
    for tail, where, sign in ((gammaincc, upper, 1), (gammainc, ~upper, -1)):  # the smaller tail is the precise one
        change[where] = sign * (tail((a + step)[where], x[where]) - tail((a - step)[where], x[where]))
    return np.asarray(change / (2 * step) * np.exp(x + gammaln(a) - (a - 1) * np.log(x)), variate.dtype)


_QUANTILE_SLOPE = E.Elementwise("gamma_quantile_slope", _quantile_slope, kind="inexact")


@E.Composite
def _gamma_variate(concentration: Value, variate: Value) -> Value:
    return E.copy(variate)


_gamma_variate.derivative(lambda g, y, concentration, variate: g * _QUANTILE_SLOPE(concentration, y))


@operator("reparameterized_gamma")
def reparameterized_gamma(concentration: Value, variate: Value) -> Value:
    """A standard gamma variate, kept above 0, with the gradient of the quantile that it is (Figurnov et al., 2018)."""
    tiny = 2.0 ** {E.FLOAT16: -14, E.FLOAT64: -1022}.get(variate.dtype, -126)
    return _gamma_variate(concentration, E.maximum(E.stop_gradient(variate), tiny))


def _counts(rng: np.random.Generator, shape: E.Shape, probs: np.ndarray, total: np.ndarray) -> np.ndarray:
    probs = probs.astype(np.float64)
    return rng.multinomial(total, probs / probs.sum(-1, keepdims=True), shape[:-1])


@operator("multinomial_counts")
def multinomial_counts(seed: Value, probs: Value, total: Value, shape: tuple[int, ...]) -> Value:
    """How often each position of the last axis comes up in `total` draws."""
    return E.sample(_counts, seed, shape, probs.dtype, E.stop_gradient(probs), total)
