"""Convolution layers as functions. `use_cudnn` only chooses among Paddle's kernels, so it has no effect."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.core.views import lay_out
from yuloh.nn.initializer import Normal
from yuloh.nn.layer.conv import filter_order
from yuloh.ops import detection, spatial
from yuloh.ops.spatial.geometry import FORMATS, Padding, Sizes, is_channels_last, sizes
from yuloh.static.layer_helper import LayerHelper
from yuloh.static.nn.common import channel_count, known_sizes

__all__ = ["conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose", "deform_conv2d"]


def _convolved(helper: LayerHelper, x: Tensor, weight: Tensor, outputs: int, **settings: Any) -> Tensor:
    lay_out(weight, filter_order(weight.ndim))
    bias = helper.create_parameter(helper.bias_attr, [outputs], x.dtype, is_bias=True)
    return helper.append_activation(getattr(spatial, helper.layer_type)(x, weight, bias, **settings))


def _per_group(layer: str, channels: int, groups: int) -> int:
    if groups < 1 or channels % groups:
        raise ValueError(f"(InvalidArgument) {layer}: {channels} channels cannot be divided into {groups} groups")
    return channels // groups


def _named(function: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    return function


def _convolution(dims: int) -> Callable[..., Tensor]:
    layer = f"conv{dims}d"

    def convolution(
        input: Tensor,
        num_filters: int,
        filter_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = FORMATS[dims][0],
    ) -> Tensor:
        """A convolution with new filters, a bias unless `bias_attr` is False, and the activation named by `act`."""
        helper, groups = LayerHelper(layer, bias_attr=bias_attr, act=act, name=name), 1 if groups is None else groups
        channels, taps = channel_count(layer, input, data_format), sizes(filter_size, dims, "filter_size")
        shape = [num_filters, _per_group(layer, channels, groups), *taps]
        initializer = Normal(0, math.sqrt(2 / (channels * math.prod(taps))))
        weight = helper.create_parameter(param_attr, shape, input.dtype, False, initializer)
        settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return _convolved(helper, input, weight, num_filters, data_format=data_format, **settings)

    return _named(convolution, layer)


def _taps_for(output_size: Any, extents: list[int], stride: Sizes, padding: Any, dilation: Sizes) -> list[int]:
    """The filter size with which a transposed convolution gives exactly `output_size`."""
    dims = len(extents)
    wanted, pads = sizes(output_size, dims, "output_size"), sizes(padding, dims, "padding", 0)
    settings = zip(wanted, extents, sizes(stride, dims, "stride"), pads, sizes(dilation, dims, "dilation"))
    return [(size - (extent - 1) * step + 2 * pad - 1) // gap + 1 for size, extent, step, pad, gap in settings]


def _transposed_convolution(dims: int) -> Callable[..., Tensor]:
    layer = f"conv{dims}d_transpose"

    def convolution(
        input: Tensor,
        num_filters: int,
        output_size: Sizes | None = None,
        filter_size: Sizes | None = None,
        padding: Padding = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: str = FORMATS[dims][0],
    ) -> Tensor:
        """A transposed convolution with new filters. Without `filter_size`, they are sized to give `output_size`."""
        helper, groups = LayerHelper(layer, bias_attr=bias_attr, act=act, name=name), 1 if groups is None else groups
        if filter_size is None:
            if output_size is None:
                raise ValueError(f"(InvalidArgument) {layer} needs filter_size or output_size")
            extents = known_sizes(layer, input, slice(1, -1) if is_channels_last(data_format) else slice(2, None))
            filter_size = _taps_for(output_size, extents, stride, padding, dilation)
        channels, taps = channel_count(layer, input, data_format), sizes(filter_size, dims, "filter_size")
        shape = [channels, _per_group(layer, num_filters, groups), *taps]
        weight = helper.create_parameter(param_attr, shape, input.dtype)
        settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return _convolved(
            helper, input, weight, num_filters, output_size=output_size, data_format=data_format, **settings
        )

    return _named(convolution, layer)


conv2d, conv3d = _convolution(2), _convolution(3)
conv2d_transpose, conv3d_transpose = _transposed_convolution(2), _transposed_convolution(3)


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    num_filters: int,
    filter_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int | None = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    """`vision.ops.deform_conv2d` with new filters, and a bias unless `bias_attr` is False."""
    helper, groups = LayerHelper("deformable_conv", name=name), groups or 1
    channels, taps = channel_count("deform_conv2d", x, "NCHW"), sizes(filter_size, 2, "filter_size")
    shape = [num_filters, _per_group("deform_conv2d", channels, groups), *taps]
    initializer = Normal(0, math.sqrt(2 / (channels * math.prod(taps))))
    weight = helper.create_parameter(weight_attr, shape, x.dtype, default_initializer=initializer)
    bias = helper.create_parameter(bias_attr, [num_filters], x.dtype, is_bias=True)
    return detection.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, deformable_groups, groups, mask)
