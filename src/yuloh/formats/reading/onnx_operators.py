"""The common ONNX operators as formulas. Each takes the node's inputs by position and its attributes by keyword."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.ops import array, neural, spatial
from yuloh.ops import math as maths

OLDEST_OPSET = 11

# An input for a parameter of one of these names serves as an attribute: the formula sees Python numbers.
STEERING = {
    "shape",
    "axes",
    "starts",
    "ends",
    "steps",
    "split",
    "roi",
    "scales",
    "sizes",
    "pads",
    "start",
    "limit",
    "delta",
}

Ints = Sequence[int]


def _unary(function: Callable[..., Value]) -> Callable[[Value], Value]:
    return lambda x: function(x)


def _binary(function: Callable[..., Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: function(a, b)


def _only(name: str, given: Any, *allowed: Any) -> None:
    if given not in allowed:
        raise NotImplementedError(f"{name}={given!r} is not supported")


def _divide(a: Value, b: Value) -> Value:
    if E.is_inexact(a.dtype):
        return a / b
    sign = E.maximum(E.minimum(b, 1), -1)  # rounding toward zero, in operations that sizes have too
    return (E.maximum(a, 0) // (b * sign) - E.maximum(-a, 0) // (b * sign)) * sign


def _modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return E.sign(a) * (E.absolute(a) % E.absolute(b)) if fmod else a % b


def _clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else E.maximum(x, low)
    return x if high is None else E.minimum(x, high)


def _shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return E.strided_slice(array.shape(x), [E.Span.of(slice(start, end), x.ndim)])


def _unsqueeze(x: Value, axes: Ints) -> Value:
    return array.unsqueeze(x, E.normalize_axes(axes, x.ndim + len(axes)))


def _split(x: Value, split: Ints | None = None, *, num_outputs: int, axis: int = 0) -> list[Value]:
    whole, share = x.shape[axis], -(-x.shape[axis] // num_outputs)
    return E.split(x, split or [*[share] * (num_outputs - 1), whole - share * (num_outputs - 1)], axis)


def _slice(x: Value, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Value:
    return array.strided_slice(x, axes or range(len(starts)), starts, ends, steps or [1] * len(starts))


def _range(start: Any, limit: Any, delta: Any) -> Value:
    count = -((start - limit) // delta)
    count, dtype = (int(count), E.FLOAT32) if isinstance(delta, float) else (count, E.INT64)
    return E.iota((E.larger(count, 0),), 0, dtype) * delta + start


def _pad(x: Value, pads: Ints, value: Value | None = None, *, mode: str = "constant") -> Value:
    pairs = list(zip(pads[: x.ndim], pads[x.ndim :], strict=True))
    if mode == "constant":
        return E.pad(x, pairs, 0 if value is None else E.reshape(value, ()))
    _only("padding of the first two axes", pairs[:2], [(0, 0)] * 2)
    widths = [width for pair in reversed(pairs[2:]) for width in pair]
    return spatial.pad(x, widths, {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


def _gemm(
    a: Value, b: Value, c: Value | None = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Value:
    product = E.matmul(E.swap_axes(a) if transA else a, E.swap_axes(b) if transB else b)
    product = product if alpha == 1 else product * alpha
    return product if c is None else product + (c if beta == 1 else c * beta)


def _reduction(fold: Callable[..., Value]) -> Callable[..., Value]:
    def reduce(x: Value, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        return x if noop_with_empty_axes and not axes else E.cast(fold(x, axes or None, bool(keepdims)), x.dtype)

    return reduce


def _position(find: Callable[..., Value]) -> Callable[..., Value]:
    def position(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        _only("select_last_index", select_last_index, 0)
        return find(x, axis, bool(keepdims))

    return position


def _over_axis(function: Callable[..., Value]) -> Callable[..., Value]:
    def apply(x: Value, *, opset: int, axis: int | None = None) -> Value:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        return function(x, range(E.normalize_axis(1 if axis is None else axis, x.ndim), x.ndim))

    return apply


def _padding(x: Value, pads: Ints | None, auto_pad: str) -> Any:
    _only("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER")
    if auto_pad == "SAME_UPPER":
        return "SAME"
    return tuple(zip(pads[: x.ndim - 2], pads[x.ndim - 2 :])) if pads else 0


def _image_rank(x: Value) -> int:
    if not 3 <= x.ndim <= 5:
        raise ValueError(f"expected an input of 3 to 5 axes, got the shape {list(x.shape)}")
    return x.ndim - 2


def _convolution(suffix: str) -> Callable[..., Value]:
    def convolve(
        x: Value,
        w: Value,
        bias: Value | None = None,
        *,
        auto_pad: str = "NOTSET",
        dilations: Ints = (1,),
        group: int = 1,
        kernel_shape: Ints = (),
        pads: Ints | None = None,
        strides: Ints = (1,),
        output_padding: Ints = (),
    ) -> Value:
        if suffix or set(dilations) != {1}:
            _only("auto_pad", auto_pad, "NOTSET", "VALID")
        how = {"dilation": dilations, "groups": group} | ({"output_padding": output_padding} if output_padding else {})
        return getattr(spatial, f"conv{_image_rank(x)}d{suffix}")(
            x, w, bias, strides, _padding(x, pads, auto_pad), **how
        )

    return convolve


def _pool(kind: str) -> Callable[..., Value]:
    def pool(
        x: Value,
        *,
        kernel_shape: Ints,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
        count_include_pad: int = 0,
        dilations: Ints = (1,),
        pads: Ints | None = None,
        storage_order: int = 0,
        strides: Ints = (1,),
    ) -> Value:
        _only("dilations", set(dilations), {1})
        how = {"ceil_mode": bool(ceil_mode)} | ({"exclusive": not count_include_pad} if kind == "avg" else {})
        y = getattr(spatial, f"{kind}_pool{_image_rank(x)}d")(
            x, kernel_shape, strides, _padding(x, pads, auto_pad), **how
        )
        for axis, stride, before in (
            zip(range(2, x.ndim), tuple(strides) * x.ndim, pads or [0] * x.ndim) if ceil_mode else ()
        ):
            # Unlike in Paddle, no window starts beyond the image.
            y = E.narrow(y, axis, 0, E.smaller(y.shape[axis], (x.shape[axis] + before - 1) // stride + 1))
        return y

    return pool


def _batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Value:
    _only("training_mode", training_mode, 0)
    return spatial.batch_norm(x, mean, variance, scale, bias, False, momentum, epsilon)[0]


def _layer_norm(
    x: Value, scale: Value, bias: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return spatial.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _resize(
    x: Value,
    roi: Any = None,
    scales: Sequence[float] | None = None,
    sizes: Ints | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
) -> Value:
    frame = coordinate_transformation_mode
    _only("mode", mode, "nearest", "linear")
    if mode == "nearest":
        _only("the rounding", (frame, nearest_mode), ("asymmetric", "floor"))
    _only("coordinate_transformation_mode", frame, "half_pixel", "asymmetric", "align_corners")
    if (sizes and tuple(sizes[:2]) != x.shape[:2]) or (scales and tuple(scales[:2]) != (1, 1)):
        raise ValueError("only the spatial axes can be resized")
    mode = mode if mode == "nearest" else ("linear", "bilinear", "trilinear")[x.ndim - 3]
    target = {"size": sizes[2:]} if sizes else {"scale_factor": (scales or ())[2:]}
    return spatial.interpolate(
        x, mode=mode, align_corners=frame == "align_corners", align_mode=int(frame == "asymmetric"), **target
    )


def _global_mean(x: Value) -> Value:
    return spatial.adaptive_avg_pool2d(x, 1) if x.ndim == 4 else E.mean(x, range(2, x.ndim), True)


_ZERO = np.zeros(1, np.float32)
_ELEMENTARY = (
    "Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Log Erf Sigmoid "
    "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
)
_BINARY = {
    **{"Add": E.add, "Sub": E.subtract, "Mul": E.multiply, "Div": _divide, "MatMul": maths.matmul},
    **{"Equal": E.equal, "Less": E.less, "LessOrEqual": E.less_equal},
    **{"Greater": Value.__gt__, "GreaterOrEqual": Value.__ge__},
    **{"And": E.bitwise_and, "Or": E.bitwise_or, "Xor": E.bitwise_xor},
}
_FOLDS = {"Sum": E.reduce_sum, "Mean": E.mean, "Prod": E.reduce_prod, "Max": E.reduce_max, "Min": E.reduce_min}

FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(maths, name.lower())) for name in _ELEMENTARY.split()},
    **{name: _binary(function) for name, function in _BINARY.items()},  # type: ignore[arg-type]
    **{f"Reduce{name}": _reduction(fold) for name, fold in _FOLDS.items()},
    "Identity": _unary(E.alias),
    "Not": _unary(E.invert),
    "Pow": lambda a, b: E.cast(E.power(a, b), a.dtype),
    "Mod": _modulo,
    "Max": lambda *inputs: functools.reduce(E.maximum, inputs),
    "Min": lambda *inputs: functools.reduce(E.minimum, inputs),
    "Sum": lambda *inputs: functools.reduce(E.add, inputs),
    "Where": E.where,
    "Clip": _clip,
    "Cast": lambda x, *, to, saturate=1: E.cast(x, to),
    "Relu": _unary(neural.relu),
    "HardSwish": _unary(neural.hardswish),
    "Softplus": _unary(neural.softplus),
    "LeakyRelu": lambda x, *, alpha=0.01: neural.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: E.where(x < 0, x * slope, x),
    "Elu": lambda x, *, alpha=1.0: neural.elu(x, alpha),
    "Gelu": lambda x, *, approximate="none": neural.gelu(x, approximate),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: neural.hardsigmoid(x, alpha, beta),
    "Softmax": _over_axis(E.softmax),
    "LogSoftmax": _over_axis(E.log_softmax),
    "Shape": _shape,
    "Reshape": lambda x, shape, *, allowzero=0: (E.reshape if allowzero else array.reshape)(x, shape),
    "Flatten": lambda x, *, axis=1: E.reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]),
    "Squeeze": lambda x, axes=None: array.squeeze(x) if axes is None else E.squeeze(x, axes),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, *, perm=None: E.transpose(x, perm or range(x.ndim)[::-1]),
    "Concat": lambda *parts, axis: E.concat(parts, axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": lambda x, index, *, axis=0: E.gather(x, [index], axis),
    "GatherElements": lambda x, index, *, axis=0: E.gather(x, E.along_axis(index, axis)),
    "Expand": lambda x, shape: E.broadcast_to(x, E.broadcast_shapes(x.shape, shape)),
    "Tile": lambda x, shape: array.tile(x, shape),
    "Pad": _pad,
    "Range": _range,
    "ConstantOfShape": lambda shape, *, value=_ZERO: E.full(shape, value.item(), value.dtype),
    "Gemm": _gemm,
    "ArgMax": _position(maths.argmax),
    "ArgMin": _position(maths.argmin),
    "Conv": _convolution(""),
    "ConvTranspose": _convolution("_transpose"),
    "MaxPool": _pool("max"),
    "AveragePool": _pool("avg"),
    "GlobalAveragePool": _global_mean,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Resize": _resize,
}
