"""Dropout and the activations that draw noise. The backward pass draws it again from the seed, so no mask is kept."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.mutation import overwrite
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.engine import Operand, Value
from yuloh.ops.neural.activation import leak, leaky_relu
from yuloh.ops.neural.formulas import nonzero_divisor, probability

__all__ = [
    "dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout",
    "rrelu", "gumbel_softmax",
]  # fmt: skip

_SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772


def _may_drop(p: float | Tensor) -> bool:
    """Whether the rate can be other than zero. A number is checked here, and a tensor where it is used."""
    if isinstance(p, Tensor):
        return True
    if not isinstance(p, float | numbers.Real):
        raise TypeError(f"(InvalidType) dropout: p must be a number or a tensor, got {p!r}")
    if not 0 <= p <= 1:
        raise ValueError(f"(InvalidArgument) dropout: p must lie in [0, 1], got {p}")
    return p != 0


def _rate(p: Value) -> Value:
    return p if p.type.weak else probability(E.stop_gradient(E.reshape(p, ())))


def _survivors(x: Value, seed: Value, p: Value, axis: E.Axes) -> Value:
    """A mask that varies along `axis` and is shared along the other axes."""
    varying = E.normalize_axes(axis, x.ndim)
    return E.noise(seed, tuple(size if a in varying else 1 for a, size in enumerate(x.shape))) >= p


@operator("dropout", names={"p": "dropout_prob"})
def _dropout(x: Value, seed: Value, p: Value, axis: int | Sequence[int] | None, upscale: bool) -> Value:
    p = _rate(p)
    kept = E.where(_survivors(x, seed, p, axis), x, 0)
    return E.cast(kept * (1 / nonzero_divisor(1 - p)), E.inexact(x).dtype) if upscale else kept


@operator("dropout_expectation")
def _downscale(x: Value, p: Value) -> Value:
    return E.cast(x * (1 - _rate(p)), E.inexact(x).dtype)


@aliased
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zero each element with probability `p`, or with `axis` each slice that those axes index.

    To keep the expectation, "upscale_in_train" divides the survivors by `1 - p`, and "downscale_in_infer"
    multiplies by it when not training.
    """
    if isinstance(inplace, str):  # Paddle 2 had `mode` in this position
        inplace, mode = False, inplace
    upscale = mode == "upscale_in_train"
    if not upscale and mode != "downscale_in_infer":
        raise ValueError(
            f"(InvalidArgument) dropout: mode must be 'upscale_in_train' or 'downscale_in_infer', got {mode!r}"
        )
    if not _may_drop(p) or (upscale and not training):
        return x
    result = _dropout(x, next_seed(), p, axis, upscale) if training else _downscale(x, p)
    return overwrite(x, result) if inplace else result


def _batch_and_channel(x: Tensor, data_format: str, formats: tuple[str, str]) -> tuple[int, int]:
    if data_format not in formats or x.ndim != len(data_format):
        raise ValueError(
            f"(InvalidArgument) dropout: expected a tensor laid out as {' or '.join(formats)}, "
            f"got shape {list(x.shape)} as {data_format!r}"
        )
    return 0, data_format.index("C")


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of [channels, length] or [batch, channels, length]."""
    axis = 0 if input.ndim == 2 else _batch_and_channel(input, "NCL", ("NCL", "CL"))
    return dropout(input, p, axis, training, inplace)


def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels of images."""
    return dropout(x, p, _batch_and_channel(x, data_format, ("NCHW", "NHWC")), training)


def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels of volumes."""
    return dropout(x, p, _batch_and_channel(x, data_format, ("NCDHW", "NDHWC")), training)


@operator("alpha_dropout")
def _alpha_dropout(x: Value, seed: Value, p: Value, axis: Sequence[int] | None) -> Value:
    p = _rate(p)
    spread = E.sqrt((1 - p) * (1 + p * _SELU_FLOOR**2))
    centered = E.where(_survivors(x, seed, p, axis), x, _SELU_FLOOR) - p * _SELU_FLOOR
    return centered * (1 / nonzero_divisor(spread))


def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout for `selu` networks: drops to the value at which that saturates, and keeps mean 0 and variance 1."""
    return _alpha_dropout(x, next_seed(), p, None) if _may_drop(p) and training else x


def feature_alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """`alpha_dropout` of whole channels, which are the second axis."""
    return _alpha_dropout(x, next_seed(), p, (0, 1)) if _may_drop(p) and training else x


@operator("rrelu")
def _rrelu(x: Value, seed: Value, lower: float, upper: float) -> Value:
    return leak(x, E.cast(lower + (upper - lower) * E.noise(seed, x.shape), E.inexact(x).dtype))


def rrelu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True, name: str | None = None
) -> Tensor:
    """A leaky ReLU whose slopes are uniform in [lower, upper] in training, and their mean otherwise."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"(InvalidArgument) rrelu: expected 0 <= lower <= upper <= 1, got {lower} and {upper}")
    return _rrelu(x, next_seed(), lower, upper) if training else leaky_relu(x, (lower + upper) / 2)


@operator("gumbel_softmax")
def _gumbel_softmax(x: Value, seed: Value, temperature: Operand, hard: bool, axis: int) -> Value:
    uniform = E.maximum(E.noise(seed, x.shape), 2.0**-25)
    soft = E.softmax((x - E.cast(E.log(-E.log(uniform)), E.inexact(x).dtype)) / temperature, axis)
    if not hard or not x.ndim:
        return soft
    positions = E.iota(x.shape, axis)
    winner = E.reduce_min(E.where(soft < E.reduce_max(soft, axis, True), x.shape[axis], positions), axis, True)
    return E.equal(positions, winner) + (soft - E.stop_gradient(soft))


def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A differentiable draw from the classes with logits `x`. With `hard` it is one-hot, with the same gradient."""
    if not isinstance(temperature, Tensor) and temperature <= 0:
        raise ValueError(f"(InvalidArgument) gumbel_softmax: temperature must be positive, got {temperature}")
    return _gumbel_softmax(x, next_seed(), temperature, hard, axis)
