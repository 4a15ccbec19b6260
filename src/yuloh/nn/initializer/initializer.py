"""What all initializers share."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from yuloh.core.dtype import dtype as DType
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.mutation import store
from yuloh.core.parameter import Trainable
from yuloh.core.tensor import Tensor
from yuloh.engine import Shape


def in_static_mode() -> bool:
    return (recorder := current_mode().recorder) is not None and recorder.is_static


def initializing() -> contextlib.AbstractContextManager[Any]:
    """For operators that should run once, before the network does: at once, or in the startup program."""
    if not in_static_mode():
        return using_mode(recorder=None, grad=False, casting=None)
    from yuloh.program.persistent import recording_startup  # eager scripts need not load it

    return recording_startup()


class Initializer:
    """Calling one on a tensor overwrites its elements, leaving its memory layout and its history alone.

    For a program's persistable variable it adds one operator to `block`, by default that of the startup program.
    """

    def __call__(self, param: Tensor, block: Any = None) -> None:
        self.forward(param, block)

    def forward(self, param: Any, block: Any = None) -> None:
        def make() -> Tensor:
            return self._values(param._spec.shape, param.dtype)

        if param._is_variable and (param.persistable or block is not None):
            from yuloh.program.persistent import initialize

            initialize(param, make, block)
        else:
            with using_mode(recorder=None if isinstance(param, Trainable) else current_mode().recorder, casting=None):
                store(param, make())

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        """A new tensor of this shape and dtype, from a single operator."""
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
