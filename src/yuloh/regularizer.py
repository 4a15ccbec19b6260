"""Penalties on the size of the weights, which an optimizer adds to their gradients."""

from __future__ import annotations

from typing import Any

from yuloh.core.tensor import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    def __call__(self, param: Tensor, grad: Tensor, block: Any = None) -> Tensor:
        """The penalty's gradient."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _Penalty(WeightDecayRegularizer):
    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={float(self._coeff):f}"


class L1Decay(_Penalty):
    """The penalty `coeff * sum(abs(param))`."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any = None) -> Tensor:
        return param.sign() * self._coeff


class L2Decay(_Penalty):
    """The penalty `coeff * sum(param ** 2) / 2`."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any = None) -> Tensor:
        return param * self._coeff
