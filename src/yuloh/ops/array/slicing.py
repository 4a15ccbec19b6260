"""Evenly spaced parts of a tensor, and rearrangements along its axes."""

from __future__ import annotations

import builtins
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.conversion import plain
from yuloh.core.mode import current_mode
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.core.views import as_view
from yuloh.engine import Value
from yuloh.ops.array.arguments import Ints, as_ints
from yuloh.ops.array.joining import extent

__all__ = [
    "slice", "strided_slice", "narrow", "crop", "slice_scatter", "select_scatter", "unfold", "as_strided",
    "flip", "rot90", "roll",
]  # fmt: skip


def _spans(x: Value, axes: Ints, starts: Ints, ends: Ints, strides: Ints) -> list[E.Span]:
    columns = [as_ints(column) for column in (axes, starts, ends, strides)]
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"axes, starts, ends and strides differ in length: {[list(column) for column in columns]}")
    spans = [E.Span(0, size) for size in x.shape]
    for axis, *bounds in zip(*columns):
        spans[axis] = E.Span.of(builtins.slice(*bounds), extent(x, axis))
    return spans


@method
@operator("slice", view=True)
def slice(input: Value, axes: Ints, starts: Ints, ends: Ints) -> Value:
    """`start:end` of each of the given axes."""
    return strided_slice(input, axes, starts, ends, [1] * len(as_ints(axes)))


@method
@operator("strided_slice", names={"x": "Input"}, view=True)
def strided_slice(x: Value, axes: Ints, starts: Ints, ends: Ints, strides: Ints, name: str | None = None) -> Value:
    """`start:end:stride` of each of the given axes."""
    return E.strided_slice(x, _spans(x, axes, starts, ends, strides))


@method
@operator("narrow", view=True)
def narrow(input: Value, dim: int, start: int, length: int) -> Value:
    """`length` positions of one axis, which must all exist."""
    size = extent(input, dim)
    return E.narrow(input, dim, E.from_start(start, size), length)


@operator("crop_tensor")
def crop(
    x: Value, shape: Sequence[int] | None = None, offsets: Sequence[int] | None = None, name: str | None = None
) -> Value:
    """A copy of the block of `shape` that begins at `offsets`. A size of -1 reaches the end of its axis."""
    shape, offsets = shape or [-1] * x.ndim, offsets or [0] * x.ndim
    if not len(shape) == len(offsets) == x.ndim:
        raise ValueError(f"shape {list(shape)} and offsets {list(offsets)} must match the axes of {list(x.shape)}")
    sizes = [total - start if size == -1 else size for total, start, size in zip(x.shape, offsets, shape)]
    return E.strided_slice(x, list(map(E.Span, offsets, sizes)))


@method
@operator("slice_scatter")
def slice_scatter(
    x: Value, value: Value, axes: Ints, starts: Ints, ends: Ints, strides: Ints, name: str | None = None
) -> Value:
    """A copy of `x` with `value` where `strided_slice` would read."""
    return E.update_slice(x, value, _spans(x, axes, starts, ends, strides))


@method
@operator("select_scatter")
def select_scatter(x: Value, values: Value, axis: int, index: int, name: str | None = None) -> Value:
    """A copy of `x` with `values` at one position of an axis."""
    return E.scatter(x, [E.constant(index, E.INT64)], values, axis)


@operator("tensor_unfold")
def _unfold(x: Value, axis: int, size: int, step: int) -> Value:
    grid = (E.Sliding(size, step).positions(extent(x, axis)), size)
    axis = E.normalize_axis(axis, x.ndim)
    return E.move_axis(E.gather(x, [E.iota(grid, 0) * step + E.iota(grid, 1)], axis), axis + 1, -1)


@method
@aliased
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """A view of the windows of `size` that start every `step` along an axis. A new last axis runs through each."""

    def strides(array: np.ndarray) -> list[int]:
        steps = [*array.strides, array.strides[axis]]
        steps[axis % array.ndim] *= int(step)
        return steps

    return as_view(_unfold(x, axis, size, step), x, strides)


@operator("as_strided")
def _as_strided(x: Value, shape: Ints, stride: Ints, offset: int) -> Value:
    shape, stride = as_ints(shape), as_ints(stride)
    if len(shape) != len(stride) or offset % x.dtype.itemsize:
        raise ValueError(f"shape {list(shape)}, stride {list(stride)} and offset {offset} describe no {x.dtype} tensor")
    first = E.full(shape, offset // x.dtype.itemsize, E.INT64)
    positions = sum((E.iota(shape, axis) * step for axis, step in enumerate(stride)), first)
    return E.gather(E.reshape(x, [x.size]), [E.in_range(positions, 0, x.size, "position")])


@method
@aliased
def as_strided(x: Tensor, shape: Ints, stride: Ints, offset: int = 0, name: str | None = None) -> Tensor:
    """A view of the flattened `x`, read with strides in elements from an offset in bytes."""
    copy = _as_strided(x, shape, stride, offset)
    if current_mode().recorder or not copy.size:
        return copy
    flat = x.flatten()
    start = offset // flat.itemsize * flat._data.strides[0]
    return as_view(copy, flat, lambda array: [step * array.strides[0] for step in as_ints(plain(stride))], start)


@method
@operator("flip")
def flip(x: Value, axis: Ints, name: str | None = None) -> Value:
    """The elements in reverse order along one axis or several."""
    return E.flip(x, axis)


@method
@operator("rot90")
def rot90(x: Value, k: int = 1, axes: Sequence[int] = [0, 1], name: str | None = None) -> Value:
    """Turn `k` quarters, from the first of the two axes towards the second."""
    if len(E.normalize_axes(axes, x.ndim)) != 2:
        raise ValueError(f"expected two axes of shape {list(x.shape)}, got {list(axes)}")
    for _ in range(k % 4):
        x = E.swap_axes(E.flip(x, axes[1]), *axes)
    return x


@method
@operator("roll")
def roll(x: Value, shifts: Ints, axis: Ints | None = None, name: str | None = None) -> Value:
    """Shift along axes, or in flat order if none is given. What leaves at one end enters at the other."""
    if axis is None or axis == ():
        return E.reshape(roll(E.reshape(x, [x.size]), shifts, 0), x.shape)
    if len(shifts := as_ints(shifts)) != len(axes := as_ints(axis)):
        raise ValueError(f"shifts {list(shifts)} and axes {list(axes)} differ in length")
    for shift, along in zip(shifts, axes):
        if (size := extent(x, along)) and (tail := shift % size):
            x = E.concat(E.split(x, [size - tail, tail], along)[::-1], along)
    return x
