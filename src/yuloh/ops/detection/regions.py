"""Pooling each of many boxes to a grid of bins.

An average over a bin is linear in the pixels, so all of them together are one product with a sparse matrix.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.detection.arguments import as_data, check_shape, image_counts, owners
from yuloh.ops.sparse.positions import runs
from yuloh.ops.spatial.geometry import sizes

__all__ = ["psroi_pool", "roi_align", "roi_pool"]

_MOST_SAMPLES = 1024  # along one side of a bin


def _images(boxes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    if not np.isfinite(boxes).all():
        raise ValueError(f"boxes must be finite, got {boxes[~np.isfinite(boxes).all(1)][0].tolist()}")
    return owners(counts, len(boxes))


def _rounded(x: np.ndarray) -> np.ndarray:
    return np.trunc(x + np.copysign(0.5, x).astype(x.dtype))


def _whole_bins(start: np.ndarray, size: np.ndarray, bins: int, extent: int, origin: Any = 0) -> list[np.ndarray]:
    """The first pixel and the number of pixels that each bin touches along one axis: [boxes, bins]."""
    edges = np.arange(bins + 1, dtype=size.dtype) * (size / bins)[:, None] + start[:, None]
    ends = np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])
    first, stop = (np.clip(np.nan_to_num(end + origin), 0, extent).astype(np.intp) for end in ends)
    return [first, np.maximum(stop - first, 0)]


def _plain_weights(low: np.ndarray, high: np.ndarray, bins: int, extent: int, scale: float) -> tuple[np.ndarray, ...]:
    """The bins, pixels and weights of plain averages along one axis."""
    start, stop = _rounded(low) * scale, (_rounded(high) + 1) * scale
    first, lengths = (part.ravel() for part in _whole_bins(start, np.maximum(stop - start, 0.1), bins, extent))
    run, pixels = runs(first, lengths)
    return run, pixels, 1 / lengths[run]


def _sampled_weights(
    low: np.ndarray, high: np.ndarray, bins: int, extent: int, scale: float, samples: int, aligned: bool
) -> tuple[np.ndarray, ...]:
    """The same for averages of evenly spaced samples, each of which is interpolated between two pixels."""
    start, stop = low * scale - aligned / 2, high * scale - aligned / 2
    size = np.repeat(stop - start if aligned else np.maximum(stop - start, 1), bins) / bins
    start = np.repeat(start, bins) + np.tile(np.arange(bins, dtype=size.dtype), len(low)) * size
    if samples > 0:
        count, skipped, taken = np.full_like(size, samples), np.zeros_like(size), np.full(len(size), samples)
    else:  # They lie over half a pixel apart, so however large the box is, only so many can fall on the image.
        count = np.maximum(np.ceil(size), 0)
        skipped = np.clip(np.floor(-2 - start) * np.where(count > 1, count / size, 0) // 1, 0, count)
        taken = np.nan_to_num(np.minimum(count - skipped, 2 * extent + 10)).astype(np.intp)
    run, step = runs(np.zeros_like(taken), taken)
    at = start[run] + (skipped[run] + step.astype(size.dtype) + 0.5) * size[run] / count[run]
    inside = (at >= -1) & (at <= extent)
    run, at = run[inside], np.clip(at[inside], 0, extent - 1)
    below = at.astype(np.intp)
    weights = np.concatenate([1 - (at - below), at - below]) / np.tile(count[run], 2)
    return np.tile(run, 2), np.concatenate([below, np.minimum(below + 1, extent - 1)]), weights


def _averaging_matrix(
    boxes: np.ndarray, counts: np.ndarray, space: E.Shape, grid: E.Shape, sensitive: bool, **rule: Any
) -> Any:
    """[boxes x bins, images x pixels]. If `sensitive`, each bin has a set of pixels of its own."""
    from scipy.sparse import csr_array

    images, along = _images(boxes, counts), _plain_weights if sensitive else _sampled_weights
    box, *cell = np.unravel_index(np.arange(len(boxes) * math.prod(grid)), (max(len(boxes), 1), *grid))
    factors = []
    for axis, (bins, extent) in enumerate(zip(grid, space[1:])):
        rows, pixels, weights = along(boxes[:, 1 - axis], boxes[:, 3 - axis], bins, extent, **rule)
        factors.append(csr_array((weights.astype(boxes.dtype), (rows, pixels)), (len(boxes) * bins, extent)))
    # A bin's weights are the outer product of its weights down and across.
    down = factors[0][box * grid[0] + cell[0]]
    row = np.repeat(np.arange(len(box)), np.diff(down.indptr))
    across = factors[1][(box * grid[1] + cell[1])[row]]
    plane = (images[box] * grid[0] + cell[0]) * grid[1] + cell[1] if sensitive else images[box]
    repeats = np.diff(across.indptr)
    pixels = np.repeat((plane[row] * space[1] + down.indices) * space[2], repeats) + across.indices
    shape = len(box), math.prod(space) * (math.prod(grid) if sensitive else 1)
    return csr_array((np.repeat(down.data, repeats) * across.data, pixels, across.indptr[down.indptr]), shape)


def _average(x: np.ndarray, boxes: np.ndarray, counts: np.ndarray, rows: int, back: bool, **how: Any) -> np.ndarray:
    matrix = _averaging_matrix(boxes, counts, **how).astype(x.dtype, copy=False)
    return (matrix.T if back else matrix) @ x


_AVERAGE = E.Primitive("region_average", lambda x, *_, rows, **__: E.Type((rows, x.shape[1]), x.dtype), _average)


@_AVERAGE.derivative
def _spread(cotangent: Value, _: Value, x: Value, *regions: Value, rows: int, back: bool, **how: Any) -> Any:
    return _AVERAGE(cotangent, *regions, rows=x.shape[0], back=not back, **how), None, None


def _regions(x: Value, boxes: Value, boxes_num: Value | None) -> list[Value]:
    check_shape("x", x, "N", "C", "H", "W")
    check_shape("boxes", boxes, "boxes", 4)
    check_shape("boxes_num", counts := image_counts(boxes_num, boxes), x.shape[0])
    if 0 in x.shape[2:] or not E.is_floating(x.dtype):
        raise ValueError(f"x must be floating-point images with pixels, got {x.dtype} of shape {list(x.shape)}")
    return [*as_data(boxes), counts]


def _averaged(x: Value, pixels: Value, regions: list[Value], grid: E.Shape, **how: Any) -> Value:
    """`pixels` is `x` with its channels last."""
    shape, channels = (regions[0].shape[0], *grid), pixels.shape[-1]
    pixels, space = E.reshape(pixels, [math.prod(pixels.shape[:-1]), channels]), (x.shape[0], *x.shape[2:])
    bins = _AVERAGE(pixels, *regions, rows=math.prod(shape), back=False, space=space, grid=grid, **how)
    return E.move_axis(E.reshape(bins, [*shape, channels]), -1, 1)


_SLOTS = {"boxes": "ROIs", "boxes_num": "RoisNum"}


@operator("roi_align", names=_SLOTS)
def roi_align(
    x: Value,
    boxes: Value,
    boxes_num: Value | None,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Value:
    """The mean of bilinear samples in each bin of each box (He et al., 2017): [boxes, C, *output_size]."""
    if sampling_ratio > _MOST_SAMPLES:
        raise ValueError(f"sampling_ratio must be at most {_MOST_SAMPLES}, got {sampling_ratio}")
    regions, grid = _regions(x, boxes, boxes_num), sizes(output_size, 2, "output_size")
    rule = {"scale": spatial_scale, "samples": sampling_ratio, "aligned": aligned}
    return _averaged(x, E.move_axis(x, 1, -1), regions, grid, sensitive=False, **rule)


@operator("psroi_pool", names=_SLOTS)
def psroi_pool(
    x: Value,
    boxes: Value,
    boxes_num: Value | None,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Value:
    """The mean of each bin of each box, over channels that belong to that bin alone (Dai et al., 2016)."""
    regions, grid = _regions(x, boxes, boxes_num), sizes(output_size, 2, "output_size")
    if x.shape[1] % (bins := math.prod(grid)):
        raise ValueError(f"{x.shape[1]} channels cannot be shared among {list(grid)} bins")
    pixels = E.move_axis(E.reshape(x, [x.shape[0], x.shape[1] // bins, bins, *x.shape[2:]]), 1, -1)
    return _averaged(x, pixels, regions, grid, sensitive=True, scale=spatial_scale)


def _maxima(x: np.ndarray, boxes: np.ndarray, counts: np.ndarray, grid: E.Shape, scale: float) -> np.ndarray:
    """Where in the flattened [N, H, W] each bin's first maximum is, by channel; -1 for an empty bin."""
    (_, height, width, channels), images, boxes = x.shape, _images(boxes, counts), _rounded(boxes * scale)
    spans, shape = np.maximum(boxes[:, 2:] - boxes[:, :2] + 1, 1), (len(boxes), *grid)
    top, rows = _whole_bins(np.zeros_like(spans[:, 1]), spans[:, 1], grid[0], height, boxes[:, 1:2])
    left, across = _whole_bins(np.zeros_like(spans[:, 0]), spans[:, 0], grid[1], width, boxes[:, :1])
    corner = ((images[:, None] * height + top)[..., None] * width + left[:, None]).ravel()
    area, across = (rows[..., None] * across[:, None]).ravel(), np.broadcast_to(across[:, None], shape).ravel()
    pixels, found = x.reshape(math.prod(x.shape[:3]), channels), np.full((len(area), channels), -1)
    for size in np.unique(area[area > 0]):
        bins = np.flatnonzero(area == size)
        down, along = np.divmod(np.arange(size), across[bins, None])
        taps = corner[bins, None] + down * width + along
        found[bins] = np.take_along_axis(taps, pixels[taps].argmax(1), 1)
    return found.reshape(*shape, channels)


_MAXIMA = E.Primitive(
    "region_maxima", lambda x, boxes, _, grid, scale: E.Type((boxes.shape[0], *grid, x.shape[3]), E.INT64), _maxima
)


@operator("roi_pool", names=_SLOTS)
def roi_pool(
    x: Value,
    boxes: Value,
    boxes_num: Value | None,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Value:
    """The maximum of each bin of each box (Girshick, 2015), or zero where a bin lies outside the image."""
    regions, pixels = _regions(x, boxes, boxes_num), E.move_axis(x, 1, -1)
    at = _MAXIMA(*as_data(pixels), *regions, grid=sizes(output_size, 2, "output_size"), scale=spatial_scale)
    pixels = E.reshape(pixels, [math.prod(pixels.shape[:3]), x.shape[1]])
    return E.move_axis(E.where(at < 0, 0, E.gather(pixels, [E.maximum(at, 0), E.iota(at.shape, 3)])), -1, 1)
