"""Pooling to a given size, whatever the size of the input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.spatial.geometry import FORMATS, channels_first, in_format, per_axis, sizes
from yuloh.ops.spatial.pooling import window_maxima

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d",
]  # fmt: skip

OutputSize: TypeAlias = int | Sequence[int | None]  # None keeps an axis as it is

_NAMES = {"output_size": "ksize"}


def bin_counts(x: Value, output_size: OutputSize) -> tuple[int, ...]:
    given = per_axis(output_size, x.ndim - 2, "output_size")
    return sizes([own if size is None else size for size, own in zip(given, x.shape[2:])], len(given), "output_size")


def _bin_widths(x: Value, sums: Value, axis: int) -> Any:
    extent, bins = x.shape[axis], sums.shape[axis]
    start = E.iota(sums.shape, axis) * extent
    return (start + (extent + bins - 1)) // bins - start // bins


def _avg_pool(dims: int, x: Value, output_size: OutputSize, data_format: str) -> Value:
    return in_format(bin_means(channels_first(x, data_format, dims), output_size), data_format)


def bin_means(x: Value, output_size: OutputSize) -> Value:
    bins, space = bin_counts(x, output_size), range(2, x.ndim)
    if all(count == 1 for count in bins):
        return E.mean(x, space, True)
    sums = E.sum_pool(E.inexact(x), [E.Adaptive(count) for count in bins])
    return sums / math.prod(_bin_widths(x, sums, axis) for axis in space)


def _max_pool(dims: int, x: Value, output_size: OutputSize, return_mask: bool) -> Value | tuple[Value, Value]:
    x = channels_first(x, FORMATS[dims][0], dims)
    return window_maxima(x, [E.Adaptive(count) for count in bin_counts(x, output_size)], return_mask)


@operator("adaptive_avg_pool1d", names=_NAMES)
def adaptive_avg_pool1d(x: Value, output_size: OutputSize, name: str | None = None) -> Value:
    """The means of `output_size` nearly equal windows that cover a sequence."""
    return _avg_pool(1, x, output_size, "NCL")


@operator("adaptive_avg_pool2d", names=_NAMES)
def adaptive_avg_pool2d(x: Value, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None) -> Value:
    """The means of `output_size` nearly equal windows that cover an image."""
    return _avg_pool(2, x, output_size, data_format)


@operator("adaptive_avg_pool3d", names=_NAMES)
def adaptive_avg_pool3d(
    x: Value, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> Value:
    """The means of `output_size` nearly equal windows that cover a volume."""
    return _avg_pool(3, x, output_size, data_format)


@operator("adaptive_max_pool1d", names=_NAMES, outputs=["Out", "Mask"])
def adaptive_max_pool1d(
    x: Value, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Value | tuple[Value, Value]:
    """The maxima of `output_size` nearly equal windows that cover a sequence, and perhaps their positions."""
    return _max_pool(1, x, output_size, return_mask)


@operator("adaptive_max_pool2d", names=_NAMES, outputs=["Out", "Mask"])
def adaptive_max_pool2d(
    x: Value, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Value | tuple[Value, Value]:
    """The maxima of `output_size` nearly equal windows that cover an image, and perhaps their positions."""
    return _max_pool(2, x, output_size, return_mask)


@operator("adaptive_max_pool3d", names=_NAMES, outputs=["Out", "Mask"])
def adaptive_max_pool3d(
    x: Value, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Value | tuple[Value, Value]:
    """The maxima of `output_size` nearly equal windows that cover a volume, and perhaps their positions."""
    return _max_pool(3, x, output_size, return_mask)
