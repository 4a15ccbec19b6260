"""Initializers that draw nothing at random."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from yuloh.core.conversion import as_array, to_tensor
from yuloh.core.dtype import dtype as DType
from yuloh.core.tensor import Tensor
from yuloh.engine import Shape
from yuloh.nn.initializer.initializer import Initializer
from yuloh.ops.array import full

__all__ = ["Constant", "Assign", "Dirac", "Bilinear"]


class Constant(Initializer):
    """The same value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        if value is None:
            raise ValueError("Constant needs a number, got None")
        self._value = value

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return full(shape, self._value, dtype)


class Assign(Initializer):
    """Given elements. An eager parameter takes on their shape, and a program's must have as many."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        self._value = as_array(value if isinstance(value, Tensor) else np.asarray(value))

    def forward(self, param: Tensor, block: Any = None) -> None:
        if param._spec.shape != self._value.shape and not param._is_variable:
            param._replace_data(np.empty(self._value.shape, param._spec.dtype))
        super().forward(param, block)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if self._value.size != math.prod(shape):
            raise ValueError(f"Assign cannot fill shape {list(shape)} from shape {list(self._value.shape)}")
        return to_tensor(self._value.reshape(shape), dtype)


class Dirac(Initializer):
    """A convolution kernel that passes each group's channels through unchanged."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if groups < 1:
            raise ValueError(f"Dirac needs a positive number of groups, got {groups}")
        self._groups = groups

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) not in (3, 4, 5) or shape[0] % self._groups:
            raise ValueError(f"Dirac needs a kernel whose outputs form {self._groups} groups, got shape {list(shape)}")
        values, identity = np.zeros(shape, "float32"), np.eye(shape[0] // self._groups, shape[1])
        center: Any = (..., *(size // 2 for size in shape[2:]))
        values[center] = np.tile(identity, (self._groups, 1))
        return to_tensor(values, dtype)


class Bilinear(Initializer):
    """A kernel with which a transposed convolution upsamples bilinearly."""

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError(f"Bilinear needs a square 2-D kernel, got shape {list(shape)}")
        tent = 1 - abs(np.arange(shape[3]) - (shape[3] - 1) / 2) / math.ceil(shape[3] / 2)
        return to_tensor(np.broadcast_to(np.outer(tent, tent), shape), dtype)
