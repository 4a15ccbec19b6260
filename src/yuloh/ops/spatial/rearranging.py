"""Moving elements between the channels and space."""

from __future__ import annotations

import math
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.requirements import unrolled
from yuloh.ops.spatial.geometry import Sizes, channels_first, in_format, sizes, sliding_windows

__all__ = ["pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "temporal_shift", "unfold", "fold"]

Windows = tuple[E.Sliding, ...]


def _divided(size: int, what: str, parts: int) -> int:
    if parts < 1 or size % parts:
        raise ValueError(f"{what} ({size}) must be divisible by {parts}")
    return size // parts


@operator("pixel_shuffle")
def pixel_shuffle(x: Value, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Value:
    """Enlarge an image by spreading each run of `upscale_factor ** 2` channels over a square of pixels."""
    x, (r,) = channels_first(x, data_format, 2), sizes(upscale_factor, 1, "upscale_factor")
    n, c, h, w = x.shape
    c = _divided(c, "the number of channels", r * r)
    squares = E.transpose(E.reshape(x, (n, c, r, r, h, w)), (0, 1, 4, 2, 5, 3))
    return in_format(E.reshape(squares, (n, c, h * r, w * r)), data_format)


@operator("pixel_unshuffle")
def pixel_unshuffle(x: Value, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Value:
    """The inverse of `pixel_shuffle`."""
    x, r = channels_first(x, data_format, 2), downscale_factor
    n, c, h, w = x.shape
    h, w = _divided(h, "the height", r), _divided(w, "the width", r)
    runs = E.transpose(E.reshape(x, (n, c, h, r, w, r)), (0, 1, 3, 5, 2, 4))
    return in_format(E.reshape(runs, (n, c * r * r, h, w)), data_format)


@operator("channel_shuffle")
def channel_shuffle(x: Value, groups: int, data_format: str = "NCHW", name: str | None = None) -> Value:
    """Interleave the channels of `groups` adjacent groups."""
    x = channels_first(x, data_format, 2)
    n, c, h, w = x.shape
    grouped = E.reshape(x, (n, groups, _divided(c, "the number of channels", groups), h, w))
    return in_format(E.reshape(E.swap_axes(grouped, 1, 2), x.shape), data_format)


@operator("temporal_shift")
def temporal_shift(
    x: Value, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Value:
    """In clips of `seg_num` frames, delay `shift_ratio` of the channels by a frame, and advance as many others."""
    if not 0 <= shift_ratio <= 0.5:
        raise ValueError(f"shift_ratio must lie in [0, 0.5], got {shift_ratio}")
    x = channels_first(x, data_format, 2)
    frames, c, h, w = x.shape
    clips = E.reshape(x, (_divided(frames, "the number of frames", seg_num), seg_num, c, h, w))
    delayed, moved = int(int(c) * shift_ratio), int(int(c) * 2 * shift_ratio)
    parts = zip(E.split(clips, [delayed, moved - delayed, c - moved], 2), (1, -1, 0))
    shifted = [E.pad(part, [(0, 0), (delay, -delay), (0, 0), (0, 0), (0, 0)]) for part, delay in parts]
    return in_format(E.reshape(E.concat(shifted, 2), x.shape), data_format)


def _windows(extents: E.Shape, kernel_sizes: Sizes, strides: Sizes, paddings: Sizes, dilations: Sizes) -> Windows:
    if isinstance(paddings, Sequence) and len(paddings) == 4:
        top, left, bottom, right = paddings
        paddings = (top, bottom, left, right)
    return tuple(sliding_windows(extents, kernel_sizes, strides, paddings, dilations, "NCHW"))


@E.Composite
def _patches(x: Value, windows: Windows) -> Value:
    """[batch, channels, *taps, *positions]. Each tap is a slice, and these are taken an axis at a time."""
    x = E.pad(x, [(0, 0), (0, 0), *((window.before, window.after) for window in windows)])
    for axis, window in zip((-1, -2), reversed(windows)):
        count = window.positions(x.shape[axis] - window.before - window.after)
        taps = unrolled(window.size, "a kernel size")
        x = E.stack([E.narrow(x, axis, tap * window.dilation, count, window.stride) for tap in taps], 2)
    return x


def _overlaid(patches: Value, windows: Windows, extents: E.Shape) -> Value:
    """The transpose of `_patches`. The gradients of its slices would each fill a whole array with zeros."""
    shape = patches.shape[2:]
    indices = [E.iota(shape, a) * w.dilation + E.iota(shape, a + 2) * w.stride for a, w in enumerate(windows)]
    padded = [window.before + extent + window.after for window, extent in zip(windows, extents)]
    frame = E.scatter(E.full((*patches.shape[:2], *padded), 0, patches.dtype), indices, patches, 2, "add")
    return E.pad(frame, [(0, 0), (0, 0), *((-window.before, -window.after) for window in windows)])


_patches.derivative(lambda g, y, x, windows: _overlaid(g, windows, x.shape[2:]))


@operator("unfold", outputs=["Y"])
def unfold(
    x: Value,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Value:
    """Sliding patches as columns: [batch, channels * taps, positions]. Four `paddings` are top, left, bottom, right."""
    n, c, h, w = channels_first(x, "NCHW", 2).shape
    patches = _patches(x, windows=_windows((h, w), kernel_sizes, strides, paddings, dilations))
    return E.reshape(patches, (n, c * math.prod(patches.shape[2:4]), math.prod(patches.shape[4:])))


@operator("fold", outputs=["Y"])
def fold(
    x: Value,
    output_sizes: Sizes,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Value:
    """The transpose of `unfold`: patches go back to their places, and add up where they overlap."""
    extents = sizes(output_sizes, 2, "output_sizes")
    windows = _windows(extents, kernel_sizes, strides, paddings, dilations)
    shape = (*(window.size for window in windows), *map(E.Sliding.positions, windows, extents))
    taps, positions = math.prod(shape[:2]), math.prod(shape[2:])
    if x.ndim != 3 or x.shape[1] % taps or x.shape[2] != positions:
        raise ValueError(f"expected shape [batch, channels * {taps}, {positions}], got {list(x.shape)}")
    return _overlaid(E.reshape(x, (x.shape[0], x.shape[1] // taps, *shape)), windows, extents)
