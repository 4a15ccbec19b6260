"""Arithmetic between sparse tensors. A result has an entry wherever either operand has one."""

from __future__ import annotations

from collections.abc import Callable

from yuloh.core.tensor import Tensor
from yuloh.ops import array as A
from yuloh.ops import math as M
from yuloh.ops.sparse.segments import reduce_segments
from yuloh.ops.sparse.tensor import Order, as_sparse, length, union

__all__ = ["add", "subtract", "multiply", "divide", "mask_as", "is_same_shape"]


def _combined(function: Callable[..., Tensor], x: Tensor, y: Tensor | float, scales: bool = False) -> Tensor:
    x = as_sparse(x, function.__name__)
    if isinstance(y, Tensor) and y.is_sparse():
        indices, mine, theirs = union(x, y := as_sparse(y, function.__name__))
        left, right = (reduce_segments(z.values(), at, length(indices, 1)) for z, at in ((x, mine), (y, theirs)))
        return x.with_entries(indices, function(left, right), x.shape, Order.SORTED)
    if not (0 if scales else 1) <= (y.ndim if isinstance(y, Tensor) else 0) <= x.dense_dim():
        raise TypeError(
            f"(InvalidType) sparse.{function.__name__}: a dense operand may only span the {x.dense_dim()} dense axes "
            "of the sparse one; use mask_as or to_dense() first"
        )
    x = x if scales else x.merged()
    return x.with_values(function(x.values(), y))


def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x + y`. A dense `y` is a bias for the dense axes of each entry."""
    return _combined(M.add, x, y)


def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x - y`, for the same operands as `add`."""
    return _combined(M.subtract, x, y)


def multiply(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """`x * y`, where `y` may also be a number."""
    return _combined(M.multiply, x, y, scales=True)


def divide(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """`x / y`, where `y` may also be a number. Zero over zero is NaN, so a sparse `y` gives an entry everywhere."""
    if isinstance(y, Tensor) and y.is_sparse():
        x = as_sparse(x, "divide")
        everywhere = A.argwhere(A.ones(x.shape[: x.sparse_dim()], "bool")).T.astype(x._indices.dtype)
        zeros = A.zeros([length(everywhere, 1), *x.shape[x.sparse_dim() :]], x.dtype)
        x = add(x, x.with_entries(everywhere, zeros, x.shape, Order.SORTED))
    return _combined(M.divide, x, y, scales=True)


def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The elements of `x` at the coordinates of the sparse `mask`."""
    mask = as_sparse(mask, "mask_as").merged()
    return mask.with_values(mask.entries_of(x))


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Either may be dense or sparse."""
    return x.shape == y.shape
