"""Resizing images, one axis at a time: each output position is a weighted sum of a few input positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value
from yuloh.ops.spatial.adaptive_pooling import bin_means
from yuloh.ops.spatial.geometry import Sizes, channels_first, in_format, per_axis, sizes

__all__ = ["interpolate", "upsample"]

# The number of spatial axes that each mode needs.
_MODES = {"nearest": None, "area": None, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _triangle(distance: Value) -> Value:
    return E.maximum(1 - distance, 0)


def _cubic(distance: Value, a: float) -> Value:
    """Keys's cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return E.where(distance <= 1, near, E.where(distance < 2, far, 0))


def _take(x: Value, axis: int, at: Value, extent: Operand) -> Value:
    """The elements at whole-numbered positions along an axis, which stop at its start and at `extent`."""
    index = E.minimum(E.maximum(E.cast(at, E.INT64), 0), extent - 1)
    return E.gather(x, [E.reshape(index, (index.size,))], axis)


def _repeated(x: Value, extents: E.Shape) -> Value:
    """Nearest-neighbour enlargement by whole factors, as a broadcast: its gradient is then a sum, not a scatter."""
    slots = [size for own in x.shape[2:] for size in (own, 1)]
    blocks = [size for own, extent in zip(x.shape[2:], extents) for size in (own, extent // own)]
    return E.reshape(
        E.broadcast_to(E.reshape(x, (*x.shape[:2], *slots)), (*x.shape[:2], *blocks)), x.shape[:2] + extents
    )


def _resampled(
    x: Value,
    axis: int,
    new: int,
    step: Operand,
    extent: Operand,
    mode: str,
    centred: bool,
    stretch: float | None = None,
) -> Value:
    """`new` samples, `step` apart, of the first `extent` elements along an axis.

    With `stretch`, the filter covers all that an output position stands for, and is cut off at the image's edges.
    """
    real = E.FLOAT64 if x.dtype == E.FLOAT64 else E.FLOAT32
    step, index = E.cast(step, real), E.iota((1,) * axis + (new,) + (1,) * (x.ndim - axis - 1), axis, real)
    if mode == "nearest":
        return _take(x, axis, index * step, extent)
    at = (index + 0.5) * step - 0.5 if centred else index * step
    weigh, radius = (partial(_cubic, a=-0.75 if stretch is None else -0.5), 2) if mode == "bicubic" else (_triangle, 1)
    reach = radius if stretch is None else math.ceil(radius * stretch)
    taps = [E.floor(at) + offset for offset in range(1 - reach, reach + 1)]
    if stretch is None:
        weights = [weigh(E.absolute(tap - at)) for tap in taps]
    else:
        weights = [E.where((tap >= 0) & (tap < extent), weigh(E.absolute(tap - at) / stretch), 0) for tap in taps]
        total = sum(weights)
        weights = [weight / total for weight in weights]
    first, *others = (_take(x, axis, tap, extent) * weight for tap, weight in zip(taps, weights))
    return sum(others, first)


def _target(
    x: Value, size: Sizes | None, scale_factor: float | Sequence[float] | None
) -> tuple[E.Shape, Sequence[float | None]]:
    """The size of each spatial axis, and the scale factor that it came from."""
    dims = x.ndim - 2
    if (size is None) == (scale_factor is None):
        raise ValueError(f"give either size or scale_factor, got size={size} and scale_factor={scale_factor}")
    if size is not None:
        whole = [int(item) if isinstance(item, float) else item for item in per_axis(size, dims, "size")]
        return sizes(whole, dims, "size"), [None] * dims
    scales = per_axis(scale_factor, dims, "scale_factor")
    if not all(0 < scale < math.inf for scale in scales):
        raise ValueError(f"scale_factor must be positive, got {scale_factor}")
    extents = [own * int(scale) if scale % 1 == 0 else int(int(own) * scale) for own, scale in zip(x.shape[2:], scales)]
    return sizes(extents, dims, "the scaled size"), scales


@operator("interpolate", names={"mode": "interp_method", "data_format": "data_layout"})
def interpolate(
    x: Value,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Value:
    """Resize the spatial axes to `size`, or by `scale_factor`.

    With `align_corners`, the centres of the corner pixels coincide. Otherwise the images' outer edges do or, for the
    linear modes with `align_mode=1`, the centres of the first pixels.
    """
    mode, data_format = str(mode).lower(), data_format or "NC"
    _check_options(x, mode, align_corners, align_mode, antialias)
    if recompute_scale_factor and size is not None:
        raise ValueError(f"recompute_scale_factor needs a scale_factor, got size={size}")
    y = channels_first(x, data_format)
    if any(own == 0 for own in y.shape[2:]):
        raise ValueError(f"an empty image of shape {list(x.shape)} cannot be resized")
    extents, scales = _target(y, size, scale_factor)
    if recompute_scale_factor:
        scales = [None] * len(scales)

    if mode == "area":
        return in_format(bin_means(y, extents), data_format)
    if mode == "nearest" and all(
        new % own == 0 and scale in (None, new // own) for own, new, scale in zip(y.shape[2:], extents, scales)
    ):
        return in_format(_repeated(y, extents), data_format)

    centred = antialias or (not align_corners and (align_mode == 0 or mode == "bicubic"))
    # Elements are picked from the last axis one at a time, so that goes first unless it is quicker on a smaller image.
    axes = list(enumerate(zip(y.shape[2:], extents, scales), 2))
    for axis, (own, new, scale) in axes[:: -1 if E.estimate(extents[0]) > E.estimate(y.shape[2]) else 1]:
        if own == new and (scale in (None, 1) or align_corners):
            continue
        span, steps = (own - 1, E.larger(new - 1, 1)) if align_corners else (own, new) if scale is None else (1, scale)
        stretch = max(span / steps, 1) if antialias else None
        y = _resampled(y, axis, new, E.as_value(span) / steps, own, mode, centred, stretch)
    return E.cast(in_format(y, data_format), x.dtype)


@operator("resize_corner")
def resize_corner(x: Value, height: Value, width: Value, size: Sequence[int], mode: str) -> Value:
    """`interpolate` for the top left corner of planes. Its size is an input, so one plan serves many random crops."""
    for axis, own, new in zip((1, 2), (height, width), size):
        x = _resampled(x, axis, new, own / new, own, mode, centred=True)
    return x


def _check_options(x: Value, mode: str, align_corners: bool, align_mode: int, antialias: bool) -> None:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}, got {mode!r}")
    if x.ndim < 3 or _MODES[mode] not in (None, x.ndim - 2):
        raise ValueError(f"mode {mode!r} cannot resize a tensor of shape {list(x.shape)}")
    if align_mode not in (0, 1):
        raise ValueError(f"align_mode must be 0 or 1, got {align_mode}")
    if _MODES[mode] is None and (antialias or (align_corners and mode == "nearest")):
        raise ValueError(f"align_corners and antialias are for the linear and cubic modes, not {mode!r}")


@operator("upsample")
def upsample(
    x: Value,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Value:
    """`interpolate`, under its older name."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
