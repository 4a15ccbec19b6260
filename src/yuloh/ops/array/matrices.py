"""Diagonals and triangles."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.mutation import in_place, overwrite
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.array.shaping import flatten, moveaxis

__all__ = [
    "tril", "tril_", "triu", "triu_", "tril_indices", "triu_indices",
    "diagonal", "diag", "diagflat", "diag_embed", "diagonal_scatter", "block_diag",
]  # fmt: skip


def _diagonal_numbers(shape: E.Shape) -> Value:
    """Which diagonal of the last two axes each element lies on: 0 for the main one, positive above it."""
    if len(shape) < 2:
        raise ValueError(f"expected at least two axes, got shape {list(shape)}")
    return E.iota(shape, -1, E.INT32) - E.iota(shape, -2, E.INT32)


@method
@operator("tril")
def tril(x: Value, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """Each matrix with zeros above the given diagonal."""
    return E.where(_diagonal_numbers(x.shape) <= diagonal, x, False)


@method
@operator("triu")
def triu(x: Value, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """Each matrix with zeros below the given diagonal."""
    return E.where(_diagonal_numbers(x.shape) >= diagonal, x, False)


tril_, triu_ = in_place(tril), in_place(triu)


def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    return to_tensor(np.array(np.tril_indices(row, offset, col)), dtype)


def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    return to_tensor(np.array(np.triu_indices(row, offset, col)), dtype)


@E.Composite
def _offset_diagonal(x: Value, offset: int) -> Value:
    shifted = -1 if offset > 0 else -2
    skipped = min(abs(offset), x.shape[shifted])
    return E.diagonal(E.narrow(x, shifted, skipped, x.shape[shifted] - skipped))


@_offset_diagonal.derivative
def _diagonal_rule(g: Value, y: Value, x: Value, offset: int) -> Value:
    # The formula's own would fill a square and then copy that into the zeros.
    places = E.iota(g.shape[-1:])
    rows, columns = (places + shift if shift > 0 else places for shift in (-offset, offset))
    return E.scatter(E.zeros_like(x), [rows, columns], g, -2)


@method
@operator("diagonal", names={"x": "Input"}, view=True)
def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Value:
    """A view of the elements at `i` on `axis1` and `i + offset` on `axis2`, with `i` as the last axis."""
    if len(plane := E.normalize_axes((axis1, axis2), x.ndim)) != 2:
        raise ValueError(f"expected at least two axes, got shape {list(x.shape)}")
    others = [axis for axis in range(x.ndim) if axis not in plane]
    return _offset_diagonal(E.transpose(x, [*others, axis1, axis2]), offset=offset)


def _on_diagonal(x: Value, offset: int, padding: Operand) -> Value:
    """A square matrix for each vector along the last axis."""
    column = E.expand_dims(E.pad(x, [(0, 0)] * (x.ndim - 1) + [(max(-offset, 0), max(offset, 0))]), -1)
    return E.where(E.equal(_diagonal_numbers(column.shape[-2:-1] * 2), offset), column, E.cast(padding, x.dtype))


@method
@operator("diag_v2")
def diag(x: Value, offset: int = 0, padding_value: Operand = 0, name: str | None = None) -> Value:
    """A square matrix with a vector on one diagonal, or that diagonal of a matrix."""
    if x.ndim > 2:
        raise ValueError(f"expected a vector or a matrix, got shape {list(x.shape)}")
    return diagonal(x, offset) if x.ndim == 2 else _on_diagonal(E.reshape(x, [x.size]), offset, padding_value)


@method
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """A square matrix with all the elements of `x` on one diagonal."""
    return diag(flatten(x), offset)


@method
@operator("diag_embed")
def diag_embed(input: Value, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Value:
    """The inverse of `diagonal`, with zeros elsewhere."""
    if not input.ndim:
        raise ValueError("expected at least one axis, got a 0-D tensor")
    return moveaxis(_on_diagonal(input, offset, 0), (-2, -1), (dim1, dim2))


@method
@operator("diagonal_scatter")
def diagonal_scatter(
    x: Value, y: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Value:
    """A copy of `x` with `y` where `diagonal` would read."""
    positions = diagonal(E.reshape(E.iota([x.size], 0), x.shape), offset, axis1, axis2)
    values = E.broadcast_to(E.cast(y, x.dtype), positions.shape)
    return E.reshape(E.scatter(E.reshape(x, [x.size]), [positions], values), x.shape)


@method
def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """`diagonal_scatter`."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


fill_diagonal_tensor_ = in_place(fill_diagonal_tensor)


@operator("fill_diagonal")
def _fill_diagonal(x: Value, value: Operand, offset: int, wrap: bool) -> Value:
    if x.ndim < 2 or (x.ndim > 2 and (offset or len(set(x.shape)) > 1)):
        raise ValueError(f"expected a matrix, or equal sizes and no offset; got {list(x.shape)} and offset {offset}")
    row = E.iota(x.shape, 0) % (x.shape[1] + 1) if wrap else E.iota(x.shape, 0)
    for_each_axis = [E.equal(E.iota(x.shape, axis), row + offset) for axis in range(1, x.ndim)]
    return E.where(functools.reduce(E.bitwise_and, for_each_axis), E.cast(value, x.dtype), x)


@method
def fill_diagonal_(x: Tensor, value: float, offset: int = 0, wrap: bool = False, name: str | None = None) -> Tensor:
    """Set a diagonal in place. With `wrap`, that of a tall matrix starts again after skipping a row."""
    return overwrite(x, _fill_diagonal(x, value, offset, wrap))


@method
@operator("block_diag")
def block_diag(inputs: Sequence[Value], name: str | None = None) -> Value:
    """The matrices corner to corner, with zeros elsewhere. A vector counts as a row."""
    if any(x.ndim > 2 for x in inputs):
        raise ValueError(f"expected matrices, got shapes {[list(x.shape) for x in inputs]}")
    blocks = [E.reshape(x, (1, 1, *x.shape)[-2:]) for x in inputs]
    widths = [block.shape[1] for block in blocks]
    return E.concat([E.pad(x, [(0, 0), (sum(widths[:i]), sum(widths[i + 1 :]))]) for i, x in enumerate(blocks)])
