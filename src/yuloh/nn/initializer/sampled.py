"""Initializers that draw from a distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.rng import next_seed
from yuloh.engine import DType, Shape
from yuloh.nn.initializer.initializer import Initializer, calculate_gain, fans

__all__ = [
    "Uniform", "Normal", "TruncatedNormal", "XavierUniform", "XavierNormal", "KaimingUniform", "KaimingNormal",
    "Orthogonal",
]  # fmt: skip


def _precision(dtype: DType) -> Any:
    return np.float64 if dtype in (E.FLOAT64, E.COMPLEX128) else np.float32


def _uniform(shape: Shape, dtype: DType, low: float, high: float) -> Any:
    return np.random.default_rng(next_seed()).random(shape, _precision(dtype)) * (high - low) + low


def _normal(shape: Shape, dtype: DType, std: float) -> Any:
    if E.is_complex(dtype):
        real, imaginary = _normal((2, *shape), E.real_dtype(dtype), std / math.sqrt(2))
        return real + 1j * imaginary
    return np.random.default_rng(next_seed()).standard_normal(shape, _precision(dtype)) * std


class Uniform(Initializer):
    """Uniform in [low, high)."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if high < low:
            raise ValueError(f"Uniform needs low <= high, got {low} and {high}")
        self._low, self._high = float(low), float(high)

    def _values(self, shape: Shape, dtype: DType) -> Any:
        return _uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    """Gaussian."""

    def __init__(self, mean: complex = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std_dev = mean if isinstance(mean, complex) else float(mean), float(std)

    def _values(self, shape: Shape, dtype: DType) -> Any:
        return _normal(shape, dtype, self._std_dev) + self._mean


class TruncatedNormal(Initializer):
    """Gaussian, given that it lies in [a, b]. The bounds are values, not counts of standard deviations."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if b < a or std <= 0:
            raise ValueError(f"TruncatedNormal needs a <= b and std > 0, got a={a}, b={b} and std={std}")
        self._mean, self._std_dev, self._bounds = float(mean), float(std), (float(a), float(b))

    def _values(self, shape: Shape, dtype: DType) -> Any:
        from scipy.special import ndtr, ndtri

        bounds = (np.array(self._bounds) - self._mean) / self._std_dev
        side = -1 if bounds[0] > 0 else 1  # probabilities near 0 are precise, and those near 1 are not
        standard = side * ndtri(_uniform(shape, E.FLOAT64, *ndtr(side * bounds)))
        return np.clip(standard * self._std_dev + self._mean, *self._bounds)


class _VarianceScaling(Initializer):
    """Zero mean, and a standard deviation of gain / sqrt(fan)."""

    _gain: float
    _is_uniform = False

    def _fan(self, fan_in: float, fan_out: float) -> float:
        raise NotImplementedError

    def _values(self, shape: Shape, dtype: DType) -> Any:
        std = self._gain / math.sqrt(self._fan(*fans(shape)) or 1)  # only an empty tensor has no fan
        limit = math.sqrt(3) * std
        return _uniform(shape, dtype, -limit, limit) if self._is_uniform else _normal(shape, dtype, std)


class _Xavier(_VarianceScaling):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, float(gain)

    def _fan(self, fan_in: float, fan_out: float) -> float:
        return ((self._fan_in or fan_in) + (self._fan_out or fan_out)) / 2


class _Kaiming(_VarianceScaling):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        if mode not in ("fan_in", "fan_out") or (mode == "fan_out" and fan_in is not None):
            raise ValueError(f"mode must be 'fan_in', or 'fan_out' with no fan_in; got {mode!r} and fan_in={fan_in}")
        self._fan_in, self._mode, self._gain = fan_in, mode, calculate_gain(nonlinearity, negative_slope)

    def _fan(self, fan_in: float, fan_out: float) -> float:
        return fan_out if self._mode == "fan_out" else self._fan_in or fan_in


class XavierNormal(_Xavier):
    """Gaussian with variance 2 gain² / (fan_in + fan_out), after Glorot and Bengio (2010)."""


class XavierUniform(_Xavier):
    """Uniform, with the variance of `XavierNormal`."""

    _is_uniform = True


class KaimingNormal(_Kaiming):
    """Gaussian with variance gain² / fan, after He et al. (2015)."""


class KaimingUniform(_Kaiming):
    """Uniform, with the variance of `KaimingNormal`."""

    _is_uniform = True


class Orthogonal(Initializer):
    """Orthonormal rows or columns, whichever are fewer, times `gain`. Axes after the first count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = float(gain)

    def _values(self, shape: Shape, dtype: DType) -> Any:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs at least two axes, got shape {list(shape)}")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(_normal((max(rows, columns), min(rows, columns)), dtype, 1))
        q *= np.sign(np.diagonal(r))  # without this, the signs that QR prefers would bias the draw
        return self._gain * (q.T if rows < columns else q).reshape(shape)
