"""Moving, selecting and summing entries by their coordinates."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.conversion import plain, to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.ops import array as A
from yuloh.ops.array.arguments import Ints, ShapeLike, as_ints
from yuloh.ops.sparse.tensor import Order, as_sparse, linear

__all__ = ["transpose", "reshape", "slice", "sum"]


def _ints(given: Any) -> tuple[int, ...]:
    return as_ints(plain(given))


def _column(numbers: Sequence[int], dtype: DTypeLike = "int64") -> Tensor:
    return to_tensor([[number] for number in numbers], dtype)


def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """With the axes in the order `perm`, which must leave the sparse ones in front."""
    x = as_sparse(x, "transpose")
    axes, sparse_dim = [E.normalize_axis(axis, x.ndim) for axis in _ints(perm)], x.sparse_dim()
    if sorted(axes) != list(range(x.ndim)) or max(axes[:sparse_dim]) >= sparse_dim:
        raise ValueError(
            f"(InvalidArgument) sparse.transpose: {axes} is not an order of {x.ndim} axes "
            f"with the {sparse_dim} sparse ones first"
        )
    values = x.values().transpose([0, *(axis - sparse_dim + 1 for axis in axes[sparse_dim:])])
    shape = [x.shape[axis] for axis in axes]
    return x.with_entries(x._indices[axes[:sparse_dim]], values, shape, min(x._order, Order.DISTINCT))


def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """The same elements in another shape, which ends in the same dense axes. 0 copies a size and -1 infers one."""
    x = as_sparse(x, "reshape")
    sizes = [x.shape[axis] if size == 0 and axis < x.ndim else size for axis, size in enumerate(_ints(shape))]
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)):
        sizes[sizes.index(-1)] = x.size // rest
    sparse_dim = len(sizes) - x.dense_dim()
    if (
        sparse_dim < 1
        or min(sizes) < 0
        or math.prod(sizes) != x.size
        or x.shape[x.sparse_dim() :] != sizes[sparse_dim:]
    ):
        raise ValueError(
            f"(InvalidArgument) sparse.reshape: shape {list(x.shape)} with {x.dense_dim()} dense axes "
            f"cannot become {list(_ints(shape))}"
        )
    positions = linear(x._indices, x.shape[: x.sparse_dim()])
    steps = [max(math.prod(sizes[axis + 1 : sparse_dim]), 1) for axis in range(sparse_dim)]
    indices = A.stack([positions // step % max(size, 1) for step, size in zip(steps, sizes)])
    fits = max(sizes) <= E.extremes(x._indices._spec.dtype)[1]
    return x.with_entries(indices.astype(x._indices.dtype) if fits else indices, x.values(), sizes, x._order)


def slice(x: Tensor, axes: ShapeLike, starts: ShapeLike, ends: ShapeLike, name: str | None = None) -> Tensor:
    """`start:end` along each of the axes, by Python's rules. Each of the three is a list, or a tensor."""
    x = as_sparse(x, "slice")
    axes, starts, ends = map(_ints, (axes, starts, ends))
    if not len(axes) == len(starts) == len(ends):
        raise ValueError(
            f"(InvalidArgument) sparse.slice: axes {axes}, starts {starts} and ends {ends} differ in length"
        )
    spans, sparse_dim = [range(size) for size in x.shape], x.sparse_dim()
    for axis, start, end in zip(axes, starts, ends):
        spans[axis] = range(x.shape[E.normalize_axis(axis, x.ndim)])[start:end]
    shifted = x._indices.astype("int64") - _column([span.start for span in spans[:sparse_dim]])
    inside = (shifted >= 0) & (shifted < _column([len(span) for span in spans[:sparse_dim]]))
    kept = inside.all(0).nonzero().flatten()
    values = x.values().gather(kept)[:, *(builtins.slice(span.start, span.stop) for span in spans[sparse_dim:])]
    return x.with_entries(shifted.gather(kept, 1).astype(x._indices.dtype), values, list(map(len, spans)), x._order)


def sum(
    x: Tensor, axis: Ints | None = None, dtype: DTypeLike = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The sum over some axes, or all. Enough of them stay, with size 1, for the result to keep its format."""
    x = as_sparse(x, "sum")
    axes = E.normalize_axes(None if axis is None else _ints(axis) or None, x.ndim)
    sparse_dim, fewest = x.sparse_dim(), 2 if x.is_sparse_csr() else 1
    dense = [axis - sparse_dim + 2 for axis in axes if axis >= sparse_dim]
    # Summing an extra axis settles the dtype as the dense function does, even if no other axis is dense.
    values = x.values().unsqueeze(1).sum([1, *dense], dtype, keepdim)
    values = values.squeeze(1) if keepdim else values
    summed = [axis for axis in range(sparse_dim) if axis in axes]
    dropped = [] if keepdim else summed[: sparse_dim - fewest]
    left = [axis for axis in range(sparse_dim) if axis not in dropped]
    indices = x._indices[left] * _column([axis not in summed for axis in left], x._indices.dtype)
    shape = [*(1 if axis in summed else x.shape[axis] for axis in left), *values.shape[1:]]
    return x.with_entries(indices, values, shape, Order.ANY if summed else x._order).coalesce()
