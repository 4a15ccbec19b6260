"""Max pooling by a ratio that need not be whole, with windows at pseudo-random places (Graham, 2014)."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.spatial.adaptive_pooling import OutputSize, bin_counts
from yuloh.ops.spatial.geometry import FORMATS, Sizes, channels_first, per_axis

__all__ = ["fractional_max_pool2d", "fractional_max_pool3d"]


def _taps(extent: int, bins: int, kernel: int, u: Value) -> Value:
    """The positions in each window, as a row. A narrow window repeats its last."""
    if kernel < 0 or bins + max(kernel - 1, 0) > extent:
        raise ValueError(f"an axis of {extent} has no room for {bins} windows" + f" of size {kernel}" * bool(kernel))
    ratio = E.cast(extent - kernel, E.FLOAT32) / E.cast(E.larger(bins - bool(kernel), 1), E.FLOAT32)
    width = kernel or extent // bins + 1
    if not kernel:  # the shift is limited so that the first and the last window are no wider than the others
        u *= E.minimum((width + 1) / ratio - 1, (extent + 2 - width) / ratio - (bins - 1))

    def edge(offset: int) -> Value:
        return E.cast(E.floor((E.iota((bins, 1)) + offset + u) * ratio) - E.floor(u * ratio), E.INT64)

    stop = edge(0) + kernel if kernel else edge(1)
    return E.minimum(edge(0) + E.iota((bins, width), 1), E.minimum(stop, extent) - 1)


@operator("fractional_max_pool", outputs=["Out", "Mask"])
def _pool(
    x: Value, seed: Value | None, dims: int, output_size: OutputSize, kernel_size: Sizes, u: float, return_mask: bool
) -> Value | tuple[Value, Value]:
    x = channels_first(x, FORMATS[dims][0], dims)
    if seed is None and not 0 < u < 1:
        raise ValueError(f"random_u must lie in (0, 1), got {u}")
    shift, windows = E.cast(u, E.FLOAT32) if seed is None else E.noise(seed, ()), []
    places = E.reshape(E.iota((math.prod(x.shape[2:]),), dtype=E.INT32), x.shape[2:])
    # With its windows laid end to end along every axis, the image is ready for ordinary pooling.
    for axis, (bins, kernel) in enumerate(zip(bin_counts(x, output_size), per_axis(kernel_size, dims, "kernel_size"))):
        taps = _taps(places.shape[axis], bins, kernel, shift)
        windows.append(E.Sliding(taps.shape[1], taps.shape[1]))
        taps = E.reshape(taps, [taps.size])
        x, places = E.gather(x, [taps], axis + 2), E.gather(places, [taps], axis)
    best, winners = E.max_pool(x, windows)
    return (best, E.gather(E.reshape(places, [places.size]), [winners])) if return_mask else best


def fractional_max_pool2d(
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Sizes | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """The maxima of windows that tile the image, or with a `kernel_size` may overlap. `random_u` fixes their places."""
    return _pool(x, None if random_u else next_seed(), 2, output_size, kernel_size or 0, random_u, return_mask)


def fractional_max_pool3d(
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Sizes | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """`fractional_max_pool2d` for volumes."""
    return _pool(x, None if random_u else next_seed(), 3, output_size, kernel_size or 0, random_u, return_mask)
