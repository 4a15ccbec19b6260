"""Initializers that draw from a distribution."""

from __future__ import annotations

import math

from yuloh.core.dtype import dtype as DType
from yuloh.core.errors import Unmet
from yuloh.core.tensor import Tensor
from yuloh.engine import Shape
from yuloh.nn.initializer.initializer import Initializer, calculate_gain, fans
from yuloh.ops.array.random import gaussian, orthogonal, truncated_gaussian, uniform

__all__ = [
    "Uniform", "Normal", "TruncatedNormal", "XavierUniform", "XavierNormal", "KaimingUniform", "KaimingNormal",
    "Orthogonal",
]  # fmt: skip


class Uniform(Initializer):
    """Uniform in [low, high)."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if high < low:
            raise Unmet(f"Uniform needs low <= high, got {low} and {high}")
        self._low, self._high = float(low), float(high)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    """Gaussian."""

    def __init__(self, mean: complex = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std_dev = mean if isinstance(mean, complex) else float(mean), float(std)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return gaussian(shape, self._mean, self._std_dev, dtype=dtype)


class TruncatedNormal(Initializer):
    """Gaussian, given that it lies in [a, b]. The bounds are values, not counts of standard deviations."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if b < a or std <= 0:
            raise ValueError(f"TruncatedNormal needs a <= b and std > 0, got a={a}, b={b} and std={std}")
        # The mean is read only when it is used: PaddleClas makes one with a weight in its place, and never calls it.
        self._mean, self._std_dev, self._bounds = mean, float(std), (float(a), float(b))

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return truncated_gaussian(shape, float(self._mean), self._std_dev, *self._bounds, dtype)


class _VarianceScaling(Initializer):
    """Zero mean, and a standard deviation of gain / sqrt(fan)."""

    _gain: float
    _is_uniform = False

    def _fan(self, fan_in: float, fan_out: float) -> float:
        raise NotImplementedError

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        std = self._gain / math.sqrt(self._fan(*fans(shape)) or 1)  # only an empty tensor has no fan
        limit = math.sqrt(3) * std
        return uniform(shape, dtype, -limit, limit) if self._is_uniform else gaussian(shape, 0.0, std, dtype=dtype)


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

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return orthogonal(shape, self._gain, dtype)
