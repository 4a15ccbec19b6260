"""Activation functions. At a kink each takes the derivative that Paddle gives it, and NaN always passes through."""

from __future__ import annotations

import functools
import math

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.errors import Unmet
from yuloh.core.mutation import clone, in_place, overwrite
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Operand, Value
from yuloh.ops.math.elementary import sigmoid, tanh, tanh_

__all__ = [
    "relu", "relu_", "relu6", "leaky_relu", "leaky_relu_", "prelu", "thresholded_relu", "thresholded_relu_",
    "elu", "elu_", "celu", "selu", "gelu", "silu", "swish", "mish", "softplus", "softsign", "log_sigmoid", "logsigmoid",
    "hardtanh", "hardtanh_", "hardsigmoid", "hardswish", "hardshrink", "softshrink", "tanhshrink",
    "sigmoid", "tanh", "tanh_", "softmax", "softmax_", "log_softmax", "glu", "swiglu", "maxout",
]  # fmt: skip


@E.Composite
def _relu(x: Value) -> Value:
    return E.maximum(x, 0)


@E.Composite
def _relu6(x: Value) -> Value:
    return E.minimum(E.maximum(x, 0), 6)


# These read only the result, which the next layer keeps anyway, so the input can be freed.
_relu.derivative(lambda g, y, x: E.where(y > 0, g, 0))
_relu6.derivative(lambda g, y, x: E.where((y > 0) & (y < 6), g, 0))


@E.Composite
def log1p_exp(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    if x.dtype.kind == "c":
        return E.log1p(E.exp(x))
    return E.maximum(x, 0) + E.log1p(E.exp(-E.absolute(x)))


log1p_exp.derivative(lambda g, y, x: g * E.sigmoid(x))  # the formula has two kinks at 0, the function none


@operator("relu")
def relu(x: Value, name: str | None = None) -> Value:
    """`max(x, 0)`."""
    return _relu(x)


@operator("relu6")
def relu6(x: Value, name: str | None = None) -> Value:
    """`x` clipped to [0, 6]."""
    return _relu6(x)


@operator("leaky_relu", names={"negative_slope": "alpha"})
def leaky_relu(x: Value, negative_slope: float = 0.01, name: str | None = None) -> Value:
    """`x`, scaled by `negative_slope` where it is negative."""
    return E.where(x < 0, x * negative_slope, x)


def leak(x: Value, slope: Operand) -> Value:
    """`x`, scaled by `slope` where it is not positive."""
    return E.where(x > 0, x, x * slope)


@operator("prelu", names={"weight": "Alpha"})
def prelu(x: Value, weight: Value, data_format: str = "NCHW", name: str | None = None) -> Value:
    """A leaky ReLU whose slope is learnt: one for all, or one per channel."""
    if data_format not in ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"):
        raise ValueError(f"data_format must be like 'NCHW' or 'NHWC', got {data_format!r}")
    if weight.size == 1:
        return leak(x, E.reshape(weight, ()))
    axis = 1 if data_format[1] == "C" else x.ndim - 1
    if x.ndim < 2 or weight.shape != (x.shape[axis],):
        raise Unmet(f"a weight of shape {list(weight.shape)} does not fit the channels of {list(x.shape)}")
    return leak(x, E.reshape(weight, weight.shape + (1,) * (x.ndim - 1 - axis)))


@operator("thresholded_relu")
def thresholded_relu(x: Value, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> Value:
    """`x` where it exceeds `threshold`, and `value` elsewhere."""
    return E.where(x <= threshold, value, x)


def _exponential_unit(x: Value, height: float, width: float = 1) -> Value:
    # Large inputs stay out of the exponential, whose overflow would turn a zero gradient into NaN.
    below = E.where(x > 0, 0, x)
    curve = E.expm1(below if width == 1 else below / width)
    return E.where(x > 0, x, curve if height == 1 else height * curve)


@operator("elu")
def elu(x: Value, alpha: float = 1.0, name: str | None = None) -> Value:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _exponential_unit(x, alpha)


@operator("celu")
def celu(x: Value, alpha: float = 1.0, name: str | None = None) -> Value:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu divides by alpha, which is 0")
    return _exponential_unit(x, alpha, alpha)


@operator("selu")
def selu(
    x: Value, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Value:
    """`scale * elu(x, alpha)`. The defaults preserve zero mean and unit variance."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"scale must exceed 1 and alpha cannot be negative, got {scale} and {alpha}")
    return scale * _exponential_unit(x, alpha)


@operator("gelu")
def gelu(x: Value, approximate: bool | str = False, name: str | None = None) -> Value:
    """`x` times the normal distribution function of `x`, or with `approximate` its tanh approximation."""
    if approximate not in (False, True, "none", "tanh"):
        raise ValueError(f"approximate must be a bool, 'none' or 'tanh', got {approximate!r}")
    if approximate in (True, "tanh"):
        return 0.5 * x * (1 + E.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))
    return 0.5 * x * (1 + E.erf(x * math.sqrt(0.5)))


@operator("swish")
def swish(x: Value, name: str | None = None) -> Value:
    """`x * sigmoid(x)`."""
    return x * E.sigmoid(x)


@operator("silu")
def _silu(x: Value) -> Value:
    return swish(x)


@aliased
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """`x * sigmoid(x)`."""
    return overwrite(x, _silu(clone(x))) if inplace else _silu(x)


@operator("mish")
def mish(x: Value, name: str | None = None) -> Value:
    """`x * tanh(softplus(x))`."""
    return x * E.tanh(log1p_exp(x))


@operator("softplus")
def softplus(x: Value, beta: float = 1, threshold: float = 20, name: str | None = None) -> Value:
    """`log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` exceeds `threshold`."""
    scaled = E.inexact(x) if beta == 1 else x * beta
    return E.where(scaled > threshold, x, log1p_exp(scaled) if beta == 1 else log1p_exp(scaled) / beta)


@operator("softsign")
def softsign(x: Value, name: str | None = None) -> Value:
    """`x / (1 + |x|)`."""
    return x / (1 + E.absolute(x))


@operator("logsigmoid")
def log_sigmoid(x: Value, name: str | None = None) -> Value:
    """`log(sigmoid(x))`, accurate in both tails."""
    return -log1p_exp(-x)


@operator("brelu", names={"min": "t_min", "max": "t_max"})
def hardtanh(x: Value, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Value:
    """`x` clipped to [min, max], with no gradient at the bounds."""
    if min > max:
        raise ValueError(f"min {min} exceeds max {max}")
    return E.where(x <= min, min, E.where(x >= max, max, x))


@operator("hard_sigmoid")
def hardsigmoid(x: Value, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Value:
    """`slope * x + offset`, clipped to [0, 1]."""
    return hardtanh(x * slope + offset, 0, 1)


@operator("hard_swish")
def hardswish(x: Value, name: str | None = None) -> Value:
    """`x * relu6(x + 3) / 6`."""
    return x * (_relu6(x + 3) * (1 / 6))


@operator("hard_shrink")
def hardshrink(x: Value, threshold: float = 0.5, name: str | None = None) -> Value:
    """`x`, with zero where it is nearer to zero than `threshold`."""
    return E.where(E.absolute(x) < threshold, 0, x)


@operator("softshrink", names={"threshold": "lambda"})
def softshrink(x: Value, threshold: float = 0.5, name: str | None = None) -> Value:
    """`x` moved towards zero by `threshold`, but not past it."""
    if threshold < 0:
        raise ValueError(f"threshold cannot be negative, got {threshold}")
    return E.where(E.absolute(x) <= threshold, 0, x - E.sign(x) * threshold)


@operator("tanh_shrink")
def tanhshrink(x: Value, name: str | None = None) -> Value:
    """`x - tanh(x)`."""
    return x - E.tanh(x)


@operator("softmax")
def softmax(
    x: Value, axis: int = -1, dtype: DTypeLike = None, name: str | None = None, *, out: Tensor | None = None
) -> Value:
    """`exp(x)`, scaled to sum to one along `axis`. `x` is first cast to `dtype`, if given."""
    return E.softmax(E.cast(x, numpy_dtype(dtype, x.dtype)), axis)


@operator("log_softmax")
def log_softmax(x: Value, axis: int = -1, dtype: DTypeLike = None, name: str | None = None) -> Value:
    """The logarithm of `softmax`, finite even where that underflows."""
    return E.log_softmax(E.cast(x, numpy_dtype(dtype, x.dtype)), axis)


def _halves(x: Value, axis: int) -> list[Value]:
    axis = E.normalize_axis(axis, x.ndim)
    if not x.ndim or x.shape[axis] % 2:
        raise ValueError(f"axis {axis} of shape {list(x.shape)} cannot be halved")
    return E.split(x, [x.shape[axis] // 2] * 2, axis)


@operator("glu")
def glu(x: Value, axis: int = -1, name: str | None = None) -> Value:
    """The first half of `axis` times the sigmoid of the second."""
    signal, gate = _halves(x, axis)
    return signal * E.sigmoid(gate)


@operator("swiglu")
def swiglu(x: Value, y: Value | None = None, name: str | None = None) -> Value:
    """`silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    gate, signal = _halves(x, -1) if y is None else (x, y)
    return swish(gate) * signal


@operator("maxout")
def maxout(x: Value, groups: int, axis: int = 1, name: str | None = None) -> Value:
    """The largest of each run of `groups` channels. Of equals, the first gets the gradient."""
    axis = E.normalize_axis(axis, x.ndim)
    if not x.ndim or groups < 1 or x.shape[axis] % groups:
        raise ValueError(f"axis {axis} of shape {list(x.shape)} does not divide into runs of {groups}")
    rivals = [E.narrow(x, axis, start, x.shape[axis] // groups, groups) for start in range(groups)]
    return functools.reduce(
        lambda best, rival: E.where((rival > best) | E.not_equal(rival, rival), rival, best), rivals
    )


logsigmoid = log_sigmoid
relu_, leaky_relu_, thresholded_relu_ = map(in_place, (relu, leaky_relu, thresholded_relu))
elu_, hardtanh_, softmax_ = map(in_place, (elu, hardtanh, softmax))
