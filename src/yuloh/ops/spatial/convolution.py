"""Convolutions and their transposes."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.spatial.geometry import (
    Padding,
    Sizes,
    channels_first,
    covered_extent,
    in_format,
    per_channel,
    sizes,
    sliding_windows,
)

__all__ = ["conv1d", "conv2d", "conv3d", "conv1d_transpose", "conv2d_transpose", "conv3d_transpose"]

_NAMES = {"x": "Input", "weight": "Filter", "stride": "strides", "padding": "paddings", "dilation": "dilations"}


def _windows(
    x: Value, weight: Value, stride: Sizes, padding: Padding, dilation: Sizes, data_format: str
) -> list[E.Sliding]:
    if weight.ndim != x.ndim:
        raise ValueError(f"expected a filter of rank {x.ndim}, got shape {list(weight.shape)}")
    return sliding_windows(x.shape[2:], weight.shape[2:], stride, padding, dilation, data_format)


def _biased(y: Value, bias: Value | None) -> Value:
    return y if bias is None else y + E.cast(per_channel(bias, y, "bias"), y.dtype)


def _convolve(
    dims: int,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    data_format: str,
) -> Value:
    x = channels_first(x, data_format, dims)
    y = E.convolution(x, weight, _windows(x, weight, stride, padding, dilation, data_format), groups)
    return in_format(_biased(y, bias), data_format)


def _convolve_transposed(
    dims: int,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Padding,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
    output_size: Sizes | None,
    data_format: str,
) -> Value:
    x = channels_first(x, data_format, dims)
    windows = _windows(x, weight, stride, padding, dilation, data_format)
    extras = sizes(output_padding, dims, "output_padding", 0)
    if any(extra >= window.stride for extra, window in zip(extras, windows)):
        raise ValueError(f"output_padding {output_padding} must be less than stride {stride}")
    if output_size is None:
        extents = tuple(
            covered_extent(window, size) + extra for window, size, extra in zip(windows, x.shape[2:], extras)
        )
    elif any(extras):
        raise ValueError(f"give output_padding or output_size, not both: got {output_padding} and {output_size}")
    else:
        extents = sizes(output_size, dims, "output_size")
    return in_format(_biased(E.transposed_convolution(x, weight, windows, extents, groups), bias), data_format)


@operator("conv1d", names=_NAMES, outputs=["Output"])
def conv1d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Value:
    """Cross-correlate with filters of shape [output channels, input channels / groups, width]."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@operator("conv2d", names=_NAMES, outputs=["Output"])
def conv2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """Cross-correlate with filters of shape [output channels, input channels / groups, height, width]."""
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@operator("conv3d", names=_NAMES, outputs=["Output"])
def conv3d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Value:
    """Cross-correlate with filters of shape [output channels, input channels / groups, depth, height, width]."""
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@operator("conv1d_transpose", names=_NAMES, outputs=["Output"])
def conv1d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Value:
    """The transpose of `conv1d`, with filters of shape [input channels, output channels / groups, *taps]."""
    return _convolve_transposed(
        1, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


@operator("conv2d_transpose", names=_NAMES, outputs=["Output"])
def conv2d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """The transpose of `conv2d`, with filters of shape [input channels, output channels / groups, *taps]."""
    return _convolve_transposed(
        2, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


@operator("conv3d_transpose", names=_NAMES, outputs=["Output"])
def conv3d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Value:
    """The transpose of `conv3d`, with filters of shape [input channels, output channels / groups, *taps]."""
    return _convolve_transposed(
        3, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )
