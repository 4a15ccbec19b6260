"""Normalization layers as functions."""

from __future__ import annotations

import math
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.engine import HALVES, normalize_axis
from yuloh.nn.initializer import Constant, Normal
from yuloh.nn.param_attr import ParamAttr
from yuloh.ops.spatial import normalization as F
from yuloh.static.layer_helper import LayerHelper
from yuloh.static.nn.common import channel_count, known_sizes

__all__ = ["batch_norm", "layer_norm", "group_norm", "instance_norm", "spectral_norm"]


def _precision(x: Tensor) -> Any:
    return "float32" if x._spec.dtype in HALVES else x.dtype


def _scale_and_shift(helper: LayerHelper, x: Tensor, size: int, param_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
    return (
        helper.create_parameter(param_attr, [size], _precision(x), default_initializer=Constant(1.0)),
        helper.create_parameter(bias_attr, [size], _precision(x), is_bias=True),
    )


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """Standardize each channel by the batch's statistics, or with `is_test` or `use_global_stats` by running ones.

    `in_place` only permits the input's memory to be reused, which the compiler decides for itself.
    """
    helper, size = LayerHelper("batch_norm", act=act, name=name), channel_count("batch_norm", input, data_layout)
    weight, bias = _scale_and_shift(helper, input, size, param_attr, bias_attr)
    mean, variance = (
        helper.create_parameter(
            ParamAttr(name, Constant(start), trainable=False, do_model_average=do_model_average_for_mean_and_var),
            [size],
            _precision(input),
        )
        for name, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
    )
    training = not (is_test or use_global_stats)
    y = F.batch_norm(input, mean, variance, weight, bias, training, momentum, epsilon, data_layout)
    return helper.append_activation(y)


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardize over the axes from `begin_norm_axis` on."""
    helper = LayerHelper("layer_norm", act=act, name=name)
    shape = known_sizes("layer_norm", input, slice(begin_norm_axis, None))
    attrs = param_attr if scale else False, bias_attr if shift else False
    weight, bias = _scale_and_shift(helper, input, math.prod(shape), *attrs)
    return helper.append_activation(F.layer_norm(input, shape, weight, bias, epsilon))


def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardize each sample over each group of adjacent channels."""
    helper, size = LayerHelper("group_norm", act=act, name=name), channel_count("group_norm", input, data_layout)
    weight, bias = _scale_and_shift(helper, input, size, param_attr, bias_attr)
    return helper.append_activation(F.group_norm(input, groups, epsilon, weight, bias, data_layout))


def instance_norm(
    input: Tensor, epsilon: float = 1e-5, param_attr: Any = None, bias_attr: Any = None, name: str | None = None
) -> Tensor:
    """Standardize each channel of each sample."""
    helper, size = LayerHelper("instance_norm", name=name), channel_count("instance_norm", input, "NCHW")
    weight, bias = _scale_and_shift(helper, input, size, param_attr, bias_attr)
    return F.instance_norm(input, weight=weight, bias=bias, eps=epsilon)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """`weight` over its largest singular value, with `dim` as the rows, by power iteration from a random start."""
    helper, shape = LayerHelper("spectral_norm", name=name), known_sizes("spectral_norm", weight, slice(None))
    rows = shape.pop(normalize_axis(dim, len(shape)))
    u, v = (
        helper.create_parameter(None, [size], weight.dtype, default_initializer=Normal(), stop_gradient=True)
        for size in (rows, math.prod(shape))
    )
    return F.spectral_norm(weight, u, v, dim, power_iters, eps)
