"""Pooling over sliding windows, and its partial inverse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.math.norms import power_of_size
from yuloh.ops.spatial.geometry import Padding, Sizes, channels_first, covered_extent, in_format, sizes, sliding_windows

__all__ = [
    "max_pool1d", "max_pool2d", "max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d",
    "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip

_NAMES = {"kernel_size": "ksize", "stride": "strides", "padding": "paddings"}


def _windows(x: Value, kernel_size: Sizes, stride: Sizes | None, padding: Padding, data_format: str) -> list[E.Sliding]:
    return sliding_windows(x.shape[2:], kernel_size, kernel_size if stride is None else stride, padding, 1, data_format)


def _overhanging(x: Value, windows: Sequence[E.Sliding], ceil_mode: bool) -> list[E.Sliding]:
    """The windows, padded further where the last of them may stick out past the end."""

    def extended(window: E.Sliding, extent: int) -> E.Sliding:
        slack = extent + window.before + window.after - window.size
        # Paddle rounds the number of steps toward zero, which lets a lone window overhang by less than a stride.
        if extent > 0 and slack > -window.stride:
            return window._replace(after=window.after + (-slack % window.stride if ceil_mode else E.larger(-slack, 0)))
        return window

    return [extended(window, extent) for window, extent in zip(windows, x.shape[2:])]


def window_maxima(
    x: Value, windows: Sequence[E.Window], return_mask: bool, data_format: str = "NC"
) -> Value | tuple[Value, Value]:
    """The maxima of a channels-first `x`, and with `return_mask` their positions in the flattened image."""
    best, mask = (in_format(result, data_format) for result in E.max_pool(x, windows))
    return (best, mask) if return_mask else best


def _max_pool(
    dims: int,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Value | tuple[Value, Value]:
    x = channels_first(x, data_format, dims)
    windows = _overhanging(x, _windows(x, kernel_size, stride, padding, data_format), ceil_mode)
    return window_maxima(x, windows, return_mask, data_format)


def _taps_counted(x: Value, sums: Value, axis: int, window: E.Sliding, exclusive: bool) -> Any:
    """For each position along an axis, the taps that lie in the image or, unless `exclusive`, in its padding."""
    low, high = (window.before, 0) if exclusive else (0, window.after)
    high += window.before + x.shape[axis]
    if low == 0 and E.larger((sums.shape[axis] - 1) * window.stride + window.size - high, 0) == 0:
        return window.size
    start = E.iota(sums.shape, axis) * window.stride
    return E.maximum(E.minimum(start + window.size, high) - E.maximum(start, low), 0)


def _avg_pool(
    dims: int,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None,
    data_format: str,
) -> Value:
    if divisor is not None and divisor <= 0:
        raise ValueError(f"divisor_override must be positive, got {divisor}")
    x = E.inexact(channels_first(x, data_format, dims))
    windows = _windows(x, kernel_size, stride, padding, data_format)
    sums = E.sum_pool(x, _overhanging(x, windows, ceil_mode))
    counts = (_taps_counted(x, sums, axis, window, exclusive) for axis, window in enumerate(windows, 2))
    return in_format(sums / (divisor or math.prod(counts)), data_format)


def _lp_pool(
    dims: int,
    x: Value,
    p: float,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    ceil_mode: bool,
    data_format: str,
) -> Value:
    if p == 0:
        raise ValueError("norm_type cannot be 0")
    x = E.inexact(channels_first(x, data_format, dims))
    windows = _overhanging(x, _windows(x, kernel_size, stride, padding, data_format), ceil_mode)
    y = E.max_pool(x, windows)[0] if p == math.inf else power_of_size(E.sum_pool(E.power(x, p), windows), 1 / p)
    return in_format(y, data_format)


def _max_unpool(
    dims: int,
    x: Value,
    indices: Value,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    data_format: str,
    output_size: Sequence[int] | None,
) -> Value:
    if indices.shape != x.shape:
        raise ValueError(f"indices of shape {list(indices.shape)} do not match the input's {list(x.shape)}")
    x, indices = channels_first(x, data_format, dims), channels_first(indices, data_format)
    if output_size is None:
        output_size = list(map(covered_extent, _windows(x, kernel_size, stride, padding, data_format), x.shape[2:]))
    elif len(output_size) == x.ndim:
        output_size = channels_first(E.full(output_size, 0, x.dtype), data_format).shape[2:]
    extents = sizes(output_size, dims, "output_size")
    flat, area = (*x.shape[:2], math.prod(x.shape[2:])), math.prod(extents)
    places = E.along_axis(E.reshape(E.in_range(indices, 0, area), flat), 2)
    spread = E.scatter(E.full((*x.shape[:2], area), 0, x.dtype), places, E.reshape(x, flat))
    return in_format(E.reshape(spread, x.shape[:2] + extents), data_format)


@operator("max_pool1d", names=_NAMES, outputs=["Out", "Mask"])
def max_pool1d(
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Value | tuple[Value, Value]:
    """Each window's maximum and, with `return_mask`, its position in the flattened image."""
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


@operator("max_pool2d", names=_NAMES, outputs=["Out", "Mask"])
def max_pool2d(
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value | tuple[Value, Value]:
    """Each window's maximum and, with `return_mask`, its position in the flattened image."""
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@operator("max_pool3d", names=_NAMES, outputs=["Out", "Mask"])
def max_pool3d(
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Value | tuple[Value, Value]:
    """Each window's maximum and, with `return_mask`, its position in the flattened image."""
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@operator("avg_pool1d", names=_NAMES)
def avg_pool1d(
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Value:
    """Each window's mean. With `exclusive`, padding does not count toward it."""
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


@operator("avg_pool2d", names=_NAMES)
def avg_pool2d(
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """Each window's mean. With `exclusive`, padding does not count toward it."""
    return _avg_pool(2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@operator("avg_pool3d", names=_NAMES)
def avg_pool3d(
    x: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Value:
    """Each window's mean. With `exclusive`, padding does not count toward it."""
    return _avg_pool(3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@operator("lp_pool1d", names=_NAMES)
def lp_pool1d(
    x: Value,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Value:
    """Each window's `sum(x ** norm_type) ** (1 / norm_type)`."""
    return _lp_pool(1, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


@operator("lp_pool2d", names=_NAMES)
def lp_pool2d(
    x: Value,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Value:
    """Each window's `sum(x ** norm_type) ** (1 / norm_type)`."""
    return _lp_pool(2, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


@operator("max_unpool1d", names=_NAMES)
def max_unpool1d(
    x: Value,
    indices: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    data_format: str = "NCL",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Value:
    """Zeros, with each element of `x` where the mask of `max_pool1d` says it came from."""
    return _max_unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


@operator("unpool", names=_NAMES)
def max_unpool2d(
    x: Value,
    indices: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    data_format: str = "NCHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Value:
    """Zeros, with each element of `x` where the mask of `max_pool2d` says it came from."""
    return _max_unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


@operator("unpool3d", names=_NAMES)
def max_unpool3d(
    x: Value,
    indices: Value,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    data_format: str = "NCDHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Value:
    """Zeros, with each element of `x` where the mask of `max_pool3d` says it came from."""
    return _max_unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)
