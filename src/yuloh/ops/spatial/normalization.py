"""Rescaling by statistics: of a batch, a sample, a group of channels or a neighbourhood."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.math.norms import vector_norm
from yuloh.ops.requirements import unrolled
from yuloh.ops.spatial.geometry import Sizes, as_tuple, channels_first, in_format, per_channel, sizes

__all__ = ["batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm", "normalize", "local_response_norm"]


def _widened(x: Value) -> Value:
    """Half precision as float32, so that statistics and their gradients are never rounded to it."""
    if not E.is_floating(x.dtype):
        raise TypeError(f"expected a floating-point tensor, got {x.dtype}")
    return E.cast(x, E.FLOAT32) if x.dtype in E.HALVES else x


def _affine(y: Value, weight: Value | None, bias: Value | None) -> Value:
    """`y` scaled and shifted, channel by channel."""
    y = y if weight is None else y * per_channel(weight, y, "weight")
    return y if bias is None else y + per_channel(bias, y, "bias")


def _running_moments(x: Value, running_mean: Value, running_var: Value) -> list[Value]:
    named = {"running_mean": running_mean, "running_var": running_var}
    return [E.stop_gradient(_widened(per_channel(vector, x, what))) for what, vector in named.items()]


def _by_running_moments(x: Value, running_mean: Value, running_var: Value, epsilon: float) -> Value:
    mean, variance = _running_moments(x, running_mean, running_var)
    return (x - mean) * (1 / E.sqrt(variance + epsilon))


@operator(
    "batch_norm",
    names={"running_mean": "Mean", "running_var": "Variance", "weight": "Scale", "data_format": "data_layout"},
    outputs=["Y"],
    updates=["running_mean", "running_var"],
)
def batch_norm(
    x: Value,
    running_mean: Value,
    running_var: Value,
    weight: Value | None = None,
    bias: Value | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> tuple[Value, Value | None, Value | None]:
    """Standardize each channel by the running statistics or, in training, by the batch's.

    Training keeps `momentum` of each running statistic, and takes the rest from the batch's mean and biased variance.
    `use_global_stats`, where given, overrules `training`.
    """
    image = _widened(channels_first(x, data_format))
    axes = (0, *range(2, x.ndim))
    new_mean = new_var = None
    if not training if use_global_stats is None else use_global_stats:
        y = _affine(_by_running_moments(image, running_mean, running_var, epsilon), weight, bias)
    elif math.prod(image.shape[axis] for axis in axes) <= 1:
        y = image  # as in Paddle: one value per channel has no spread to standardize by
    else:
        y, *moments = E.standardize(image, axes, epsilon)
        y = _affine(y, weight, bias)
        new_mean, new_var = (
            E.reshape(old * momentum + new * (1 - momentum), running_mean.shape)
            for old, new in zip(_running_moments(image, running_mean, running_var), moments)
        )
    return E.cast(in_format(y, data_format), x.dtype), new_mean, new_var


@operator("instance_norm", names={"weight": "Scale", "eps": "epsilon"}, outputs=["Y"])
def instance_norm(
    x: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """Standardize each channel of each sample. Running statistics are never updated, so `momentum` has no effect."""
    image = _widened(channels_first(x, data_format))
    if use_input_stats:
        y = E.standardize(image, range(2, x.ndim), eps)[0]
    elif running_mean is None or running_var is None:
        raise ValueError("use_input_stats=False needs running_mean and running_var")
    else:
        y = _by_running_moments(image, running_mean, running_var, eps)
    return E.cast(in_format(_affine(y, weight, bias), data_format), x.dtype)


@operator("group_norm", names={"weight": "Scale", "num_groups": "groups", "data_format": "data_layout"}, outputs=["Y"])
def group_norm(
    x: Value,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Value | None = None,
    bias: Value | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """Standardize each sample over each group of adjacent channels."""
    image = _widened(channels_first(x, data_format))
    batch, channels, *space = image.shape
    if num_groups < 1 or channels % num_groups:
        raise ValueError(f"{channels} channels cannot be divided into {num_groups} groups")
    grouped = E.reshape(image, (batch, num_groups, channels // num_groups, *space))
    y = E.reshape(E.standardize(grouped, range(2, grouped.ndim), epsilon)[0], image.shape)
    return E.cast(in_format(_affine(y, weight, bias), data_format), x.dtype)


def _trailing_axes(x: Value, normalized_shape: Sizes) -> range:
    shape = as_tuple(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape {list(shape)} is not the end of the input's shape {list(x.shape)}")
    return range(x.ndim - len(shape), x.ndim)


def _over(axes: range, x: Value, parameter: Value, what: str) -> Value:
    """A parameter, which layers keep flat, in the shape of the normalized axes."""
    shape = x.shape[axes.start :]
    if parameter.size != math.prod(shape):
        raise ValueError(f"{what} of shape {list(parameter.shape)} does not suit normalized_shape {list(shape)}")
    return E.reshape(parameter, shape)


@operator("layer_norm", names={"weight": "Scale"}, outputs=["Y"])
def layer_norm(
    x: Value,
    normalized_shape: Sizes,
    weight: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Value:
    """Standardize over the last axes, which must have `normalized_shape`."""
    axes = _trailing_axes(x, normalized_shape)
    y = E.standardize(_widened(x), axes, epsilon)[0]
    y = y if weight is None else y * _over(axes, x, weight, "weight")
    return E.cast(y if bias is None else y + _over(axes, x, bias, "bias"), x.dtype)


@operator("rms_norm", names={"input": "X", "weight": "Scale", "eps": "epsilon"}, outputs=["Y", "InvVar"])
def rms_norm(
    input: Value, normalized_shape: Sizes, weight: Value | None = None, eps: float = 1e-5, name: str | None = None
) -> tuple[Value, Value]:
    """`input` over the root mean square of its last axes, and the reciprocal of that root."""
    axes, x = _trailing_axes(input, normalized_shape), _widened(input)
    scale = 1 / E.sqrt(E.mean(x * x, axes, True) + eps)
    y = x * scale if weight is None else x * scale * _over(axes, x, weight, "weight")
    return E.cast(y, input.dtype), E.stop_gradient(E.squeeze(scale, axes))


@operator("normalize")
def normalize(
    x: Value, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: Tensor | None = None, name: str | None = None
) -> Value:
    """`x` over its p-norm along `axis`, or over `epsilon` where that is larger."""
    wide = _widened(x)
    return E.cast(wide / E.maximum(vector_norm(wide, p, axis, True), epsilon), x.dtype)


@operator("local_response_norm")
def local_response_norm(
    x: Value,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square over `size` neighbouring channels."""
    image = _widened(channels_first(x, data_format))
    (size,), channels = sizes(size, 1, "size"), image.shape[1]
    squares = E.pad(image * image, [(0, 0), (size // 2, (size - 1) // 2)] + [(0, 0)] * (x.ndim - 2))
    total = sum(E.narrow(squares, 1, offset, channels) for offset in unrolled(size, "size"))
    return E.cast(in_format(image / E.power(k + total * (alpha / size), beta), data_format), x.dtype)


@operator("spectral_norm")
def spectral_norm(weight: Value, u: Value, v: Value, dim: int = 0, power_iters: int = 1, eps: float = 1e-12) -> Value:
    """`weight` over its largest singular value, with `dim` as the rows, by power iteration from `u` and `v`."""
    rows = E.move_axis(_widened(weight), dim, 0)
    if rows.ndim < 2 or (u.size, v.size) != (rows.shape[0], math.prod(rows.shape[1:])):
        raise ValueError(f"u of {u.size} and v of {v.size} do not suit shape {list(weight.shape)} with dim={dim}")
    matrix, u, v = E.reshape(rows, (u.size, v.size)), E.reshape(u, (u.size, 1)), E.reshape(v, (1, v.size))

    def unit_image(vector: Value, axis: int) -> Value:
        image = E.reduce_sum(matrix * vector, axis, True)
        return image / (vector_norm(image) + eps)

    for _ in unrolled(power_iters, "power_iters"):
        v = unit_image(u, 0)
        u = unit_image(v, 1)
    return E.cast(weight / E.reduce_sum(E.stop_gradient(u) * matrix * E.stop_gradient(v)), weight.dtype)
