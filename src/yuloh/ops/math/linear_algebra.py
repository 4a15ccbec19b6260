"""Products of vectors and matrices."""

from __future__ import annotations

import itertools
import math

from yuloh import engine as E
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.array.matrices import diagonal
from yuloh.ops.math.reduction import summable
from yuloh.ops.math.spellings import spell

__all__ = [
    "matmul", "mm", "bmm", "mv", "dot", "vecdot", "inner", "outer", "addmm", "addmm_", "baddbmm", "baddbmm_",
    "kron", "cross", "trace",
]  # fmt: skip

_FIRST_AXIS_OF_THREE = 9  # Paddle's default for the axis of `cross`


def _check_ranks(x: Value, y: Value, *ranks: int) -> None:
    if (x.ndim, y.ndim) != ranks:
        raise ValueError(f"expected ranks {ranks[0]} and {ranks[1]}, got shapes {list(x.shape)} and {list(y.shape)}")


@method
@operator("matmul_v2", names={"transpose_x": "trans_x", "transpose_y": "trans_y"})
def matmul(
    x: Value,
    y: Value,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """The matrix product, broadcast over leading axes. A vector is never transposed."""
    x = E.swap_axes(x) if transpose_x and x.ndim > 1 else x
    y = E.swap_axes(y) if transpose_y and y.ndim > 1 else y
    return E.matmul(x, y)


@method
def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """`matmul` without its transposes."""
    return matmul(input, mat2)


@method
@operator("bmm")
def bmm(x: Value, y: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The products of two equally long stacks of matrices."""
    _check_ranks(x, y, 3, 3)
    if x.shape[0] != y.shape[0]:
        raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} differ in their batch size")
    return E.matmul(x, y)


@method
@operator("mv")
def mv(x: Value, vec: Value, name: str | None = None) -> Value:
    """A matrix times a vector."""
    _check_ranks(x, vec, 2, 1)
    return E.matmul(x, vec)


@method
@operator("dot")
def dot(x: Value, y: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The sum of products of two vectors, or of each pair of rows of two matrices."""
    if x.shape != y.shape or x.ndim not in (1, 2):
        raise ValueError(f"expected vectors or matrices of one shape, got {list(x.shape)} and {list(y.shape)}")
    return E.reduce_sum(x * y, -1)


@operator("vecdot")
def vecdot(x: Value, y: Value, axis: int = -1, name: str | None = None) -> Value:
    """The inner product along an axis, with `x` conjugated."""
    return E.reduce_sum(summable(E.conjugate(x) * y, None), axis)


@method
@operator("inner")
def inner(x: Value, y: Value, name: str | None = None) -> Value:
    """The sum of products over the last axes, for every pair of positions on the others."""
    if not x.ndim or not y.ndim:
        return x * y
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} differ in their last axis")
    columns = E.swap_axes(E.reshape(y, [math.prod(y.shape[:-1]), y.shape[-1]]))
    return E.reshape(E.matmul(x, columns), x.shape[:-1] + y.shape[:-1])


@method
@operator("outer")
def outer(x: Value, y: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The matrix of all products of an element of `x` and one of `y`."""
    return E.reshape(x, [x.size, 1]) * E.reshape(y, [y.size])


def _accumulate(input: Value, product: Value, beta: Operand, alpha: Operand) -> Value:
    return beta * E.broadcast_to(input, product.shape) + alpha * product


@method
@operator("addmm")
def addmm(
    input: Value, x: Value, y: Value, beta: Operand = 1.0, alpha: Operand = 1.0, name: str | None = None
) -> Value:
    """`beta * input + alpha * (x @ y)`, for matrices."""
    _check_ranks(x, y, 2, 2)
    return _accumulate(input, E.matmul(x, y), beta, alpha)


@method
@operator("baddbmm")
def baddbmm(
    input: Value, x: Value, y: Value, beta: Operand = 1.0, alpha: Operand = 1.0, name: str | None = None
) -> Value:
    """`beta * input + alpha * bmm(x, y)`."""
    return _accumulate(input, bmm(x, y), beta, alpha)


@method
@operator("kron")
def kron(x: Value, y: Value, name: str | None = None) -> Value:
    """The Kronecker product: a block for each element of `x`, holding that element times `y`."""
    sizes = list(itertools.zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1))[::-1]
    x = E.reshape(x, [size for blocks, _ in sizes for size in (blocks, 1)])
    y = E.reshape(y, [size for _, within in sizes for size in (1, within)])
    return E.reshape(x * y, [blocks * within for blocks, within in sizes])


@method
@operator("cross", names={"axis": "dim"})
def cross(x: Value, y: Value, axis: int | None = _FIRST_AXIS_OF_THREE, name: str | None = None) -> Value:
    """The vector product along an axis of size 3, by default the first such."""
    shape = E.broadcast_shapes(x.shape, y.shape)
    if axis is None or axis == _FIRST_AXIS_OF_THREE:
        axis = shape.index(3) if 3 in shape else 0
    if not shape or shape[E.normalize_axis(axis, len(shape))] != 3:
        raise ValueError(f"axis {axis} of shape {list(shape)} does not have size 3")
    a, b = (E.split(E.broadcast_to(side, shape), [1, 1, 1], axis) for side in (x, y))
    return E.concat([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@method
@operator("trace", names={"x": "Input"})
def trace(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Value:
    """The sum along a diagonal of two axes, `offset` above the main one."""
    return E.reduce_sum(diagonal(x, offset, axis1, axis2), -1)


addmm_, baddbmm_ = map(in_place, (addmm, baddbmm))
spell("matmul", matmul)
