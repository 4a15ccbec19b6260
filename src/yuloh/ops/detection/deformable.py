"""Convolution whose taps are moved by learned offsets (Dai et al., 2017; Zhu et al., 2019)."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.detection.arguments import check_shape, columns
from yuloh.ops.spatial.geometry import per_channel, sliding_windows
from yuloh.ops.spatial.sampling import read_between

__all__ = ["deform_conv2d"]


@operator("deformable_conv", names={"x": "Input", "weight": "Filter"}, outputs=["Output"])
def deform_conv2d(
    x: Value,
    offset: Value,
    weight: Value,
    bias: Value | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Value | None = None,
    name: str | None = None,
) -> Value:
    """`offset` has a (down, across) pair of channels for each tap of each deformable group, and `mask` a factor."""
    check_shape("x", x, "N", "C", "H", "W")
    check_shape("weight", weight, "filters", "channels", "H", "W")
    (images, channels, *extents), (filters, depth, *kernel), parts = x.shape, weight.shape, deformable_groups
    if min(groups, parts) < 1 or depth * groups != channels or filters % groups or channels % parts:
        raise ValueError(
            f"a weight of shape {list(weight.shape)} in {groups} groups and {parts} deformable groups "
            f"does not fit {channels} channels"
        )
    windows = sliding_windows(tuple(extents), kernel, stride, padding, dilation, "NCHW")
    space, taps = [window.positions(extent) for window, extent in zip(windows, extents)], kernel[0] * kernel[1]
    check_shape("offset", offset, images, 2 * parts * taps, *space)

    shape, places = (images * parts, *space, *kernel), images * space[0] * space[1]
    offset = E.cast(offset, E.FLOAT32) if offset.dtype in E.HALVES else offset
    shifts = columns(E.transpose(E.reshape(offset, [shape[0], *kernel, 2, *space]), [0, 4, 5, 1, 2, 3]))
    at = [
        shift + (E.iota(shape, 1 + axis) * window.stride + E.iota(shape, 3 + axis) * window.dilation - window.before)
        for axis, (shift, window) in enumerate(zip(shifts, windows))
    ]
    samples = read_between(E.move_axis(E.reshape(x, [shape[0], channels // parts, *extents]), 1, -1), at)
    if mask is not None:
        check_shape("mask", mask, images, parts * taps, *space)
        samples *= E.transpose(E.reshape(mask, [shape[0], *kernel, 1, *space]), [0, 4, 5, 1, 2, 3])

    samples = E.reshape(E.cast(samples, x.dtype), [images, parts, *space, taps, channels // parts])
    samples = E.move_axis(E.reshape(E.move_axis(samples, 1, -2), [places, taps, groups, depth]), 2, 0)
    weight = E.transpose(E.reshape(weight, [groups, filters // groups, depth, taps]), [0, 3, 2, 1])
    y = E.matmul(
        E.reshape(samples, [groups, places, taps * depth]), E.reshape(weight, [groups, taps * depth, filters // groups])
    )
    y = E.move_axis(E.reshape(E.move_axis(y, 0, 1), [images, *space, filters]), -1, 1)
    return y if bias is None else y + per_channel(bias, y, "the bias")
