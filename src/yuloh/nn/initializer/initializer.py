"""What all initializers share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine import DType, Shape


class Initializer:
    """Calling one on a tensor overwrites its elements, leaving its memory layout and its history alone."""

    def __call__(self, param: Tensor, block: Any = None) -> None:
        self.forward(param, block)

    def forward(self, param: Tensor, block: Any = None) -> None:
        shape, dtype = param._spec.shape, param._spec.dtype
        values = np.asarray(self._values(shape, dtype), dtype)
        store(param, wrap(np.broadcast_to(values, shape)))

    def _values(self, shape: Shape, dtype: DType) -> Any:
        """Host data that can be cast to `dtype` and broadcast to `shape`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward or __call__")

    def _compute_fans(self, param: Tensor) -> tuple[int, int]:
        return fans(param._spec.shape)


def fans(shape: Shape) -> tuple[int, int]:
    """The inputs per output and the outputs per input, for a matrix [in, out] or a kernel [out, in, ...]."""
    if len(shape) < 2:
        return math.prod(shape), math.prod(shape)
    if len(shape) == 2:
        return shape[0], shape[1]
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


_UNIT_GAIN = ["linear", "sigmoid", *(f"conv{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_transpose"))]
_GAINS = dict.fromkeys(_UNIT_GAIN, 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for an activation. `param` is the slope of a leaky ReLU."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain is known for {nonlinearity!r}; choose from {', '.join(_GAINS)}, leaky_relu")
    return _GAINS[nonlinearity]


# By whether the parameter is a bias.
global_initializers: dict[bool, Initializer | None] = {False: None, True: None}


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Override the layers' own defaults, though not a `ParamAttr`'s choice. None restores them."""
    for initializer in (weight_init, bias_init):
        if not isinstance(initializer, Initializer | None):
            raise TypeError(f"set_global_initializer takes initializers or None, got {type(initializer).__name__}")
    global_initializers.update({False: weight_init, True: bias_init})
