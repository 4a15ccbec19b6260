"""Reading images at coordinates that are themselves data. They run from -1 to 1, and list the last axis first."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value

__all__ = ["affine_grid", "grid_sample"]


@operator("affine_grid", names={"out_shape": "output_shape"}, outputs=["Output"])
def affine_grid(theta: Value, out_shape: Sequence[int], align_corners: bool = True, name: str | None = None) -> Value:
    """For `grid_sample`: the coordinates of an image of `out_shape`, under each of a batch of affine maps."""
    dims = len(out_shape) - 2
    if dims not in (2, 3) or theta.shape[1:] != (dims, dims + 1):
        raise ValueError(
            f"theta must be [N, 2, 3] for [N, C, H, W] or [N, 3, 4] for [N, C, D, H, W], "
            f"got {list(theta.shape)} for {list(out_shape)}"
        )
    if not all(extent > 0 for extent in out_shape[2:]):
        raise ValueError(f"the spatial sizes in out_shape must be positive, got {list(out_shape)}")
    theta, shape = E.inexact(theta), (theta.shape[0], *out_shape[2:], dims)
    *columns, grid = (
        E.reshape(column, (shape[0], *(1,) * dims, dims)) for column in E.split(theta, [1] * (dims + 1), 2)
    )
    for axis, column in zip(range(dims, 0, -1), columns):
        index, extent = E.iota(shape, axis, E.FLOAT64), shape[axis]
        at = 2 * index / E.larger(extent - 1, 1) - 1 if align_corners else (2 * index + 1) / extent - 1
        grid = grid + column * E.cast(at, theta.dtype)
    return grid


def _pixel_position(at: Value, extent: int, padding_mode: str, align_corners: bool) -> Value:
    low, span = (0, extent - 1) if align_corners else (-0.5, extent)
    offset = (at + 1) * span / 2
    if padding_mode == "reflection" and span != 0:
        offset = span - E.absolute(offset % (2 * span) - span)
    at = offset + low
    if padding_mode == "zeros":
        return at
    return E.where(at <= 0, 0, E.where(at >= extent - 1, extent - 1, at))


def read_between(pixels: Value, positions: Sequence[Value], mode: str = "bilinear") -> Value:
    """The channels of [batch, *space, channels] at positions that need not be whole, and zeros outside the image."""
    corners = 0 if mode == "nearest" else len(positions)
    shape = (2,) * corners + positions[0].shape  # each axis of the image adds one here, for the taps on either side
    row, inside, weights = E.iota(shape, corners), E.constant(True), []
    for axis, (at, extent) in enumerate(zip(positions, pixels.shape[1:])):
        tap = E.rint(at)
        if corners:
            below, side = E.stop_gradient(E.floor(at)), E.iota(shape, axis, at.dtype)
            tap = below + side
            weights.append(E.where(side > 0, at - below, 1 - (at - below)))
        inside &= (within := (tap >= 0) & (tap < extent))
        row = row * extent + E.cast(E.where(within, tap, 0), E.INT64)
    table = E.reshape(pixels, (math.prod(pixels.shape[:-1]), pixels.shape[-1]))
    read = E.where(E.expand_dims(inside, -1), E.gather(table, [row]), 0)
    if corners:
        read *= E.expand_dims(functools.reduce(E.multiply, weights), -1)
    return E.reduce_sum(read, range(corners))


@operator("grid_sampler", outputs=["Output"])
def grid_sample(
    x: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Value:
    """Sample [batch, channels, *space] at the coordinates in [batch, *output space, 2 or 3]."""
    if mode not in ("bilinear", "nearest"):
        raise ValueError(f"mode must be 'bilinear' or 'nearest', got {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"padding_mode must be 'zeros', 'border' or 'reflection', got {padding_mode!r}")
    dims = x.ndim - 2
    if dims < 1 or grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], dims) or 0 in x.shape[2:]:
        raise ValueError(f"a grid of shape {list(grid.shape)} cannot sample images of shape {list(x.shape)}")

    coordinates = E.split(E.cast(grid, E.FLOAT64 if grid.dtype == E.FLOAT64 else E.FLOAT32), [1] * dims, -1)
    positions = [
        _pixel_position(E.squeeze(at, -1), extent, padding_mode, align_corners)
        for at, extent in zip(reversed(coordinates), x.shape[2:])
    ]
    return E.cast(E.move_axis(read_between(E.move_axis(x, 1, -1), positions, mode), -1, 1), x.dtype)
