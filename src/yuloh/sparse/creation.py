"""Making sparse tensors from their parts."""

from __future__ import annotations

import math
from typing import Any

from yuloh.core.conversion import as_tensor, plain, to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.mutation import is_recorded
from yuloh.core.tensor import Tensor
from yuloh.ops.array.arguments import PlaceLike, ShapeLike, delivered
from yuloh.ops.sparse.positions import checked_coordinates, csr_coordinates
from yuloh.ops.sparse.tensor import Order, SparseTensor

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _positions(data: Any) -> Tensor:
    tensor = as_tensor(data)
    return tensor if tensor.size else tensor.astype("int64")  # an empty list would count as floats


def _values(data: Any, dtype: DTypeLike, place: PlaceLike, stop_gradient: bool) -> Tensor:
    """Values that have a history keep it, unless the gradient is to stop."""
    if not isinstance(data, Tensor):
        return to_tensor(data, dtype, place, stop_gradient)
    values = data if dtype is None else data.cast(dtype)
    return delivered(
        values if is_recorded(values) and not stop_gradient else values.detach(), None, place, not stop_gradient
    )


def _assembled(indices: Tensor, values: Tensor, shape: ShapeLike | None, csr: bool = False) -> SparseTensor:
    if indices.ndim != 2 or not indices.shape[0] or values._spec.shape[:1] != indices._spec.shape[1:]:
        raise ValueError(
            "(InvalidArgument) a sparse tensor needs a column of indices for each row of values, "
            f"got shapes {list(indices.shape)} and {list(values.shape)}"
        )
    sparse_dim = indices.shape[0]
    if shape is None:
        shape = [*((indices.max(1) + 1).tolist() if indices.size else [0] * sparse_dim), *values.shape[1:]]
    sizes = plain(shape)
    if len(sizes) < sparse_dim or values.shape[1:] != sizes[sparse_dim:] or min(sizes) < 0:
        raise ValueError(
            f"(InvalidArgument) shape {list(sizes)} does not suit {sparse_dim} sparse axes "
            f"and values of shape {list(values.shape)}"
        )
    return SparseTensor(checked_coordinates(indices, sizes[:sparse_dim]), values, sizes, Order.ANY, csr)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    place: PlaceLike = None,
    stop_gradient: bool = True,
) -> Tensor:
    """`values[i]` at the coordinates `indices[:, i]`. The shape defaults to the smallest that holds them."""
    return _assembled(_positions(indices), _values(values, dtype, place, stop_gradient), shape)


def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    place: PlaceLike = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A matrix whose row i has the entries `crows[i]:crows[i + 1]`, or a batch of them laid end to end."""
    crows, cols = _positions(crows), _positions(cols)
    if shape is None:
        ends = (crows[1:] < crows[:-1]).sum().item() + 1  # each matrix of a batch counts from 0 again
        shape = [ends, crows.size // ends - 1, cols.max().item() + 1 if cols.size else 0][ends == 1 :]
    sizes = plain(shape)
    if len(sizes) not in (2, 3) or crows.size not in (-1, math.prod(sizes[:-2]) * (sizes[-2] + 1)):
        raise ValueError(f"(InvalidArgument) sparse_csr_tensor: {crows.size} crows do not suit shape {list(sizes)}")
    indices = csr_coordinates(crows, cols, sizes[-2])[-len(sizes) :]
    return _assembled(indices, _values(values, dtype, place, stop_gradient), sizes, csr=True)
