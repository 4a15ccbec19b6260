"""Functions of each entry. The positions that have none stay zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.engine import extremes
from yuloh.ops import math as M
from yuloh.ops.sparse.tensor import SparseTensor, as_sparse

__all__ = [
    "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "sqrt", "square", "log1p", "expm1", "abs", "neg",
    "deg2rad", "rad2deg", "isnan", "pow", "cast", "coalesce",
]  # fmt: skip


def mapped(function: Callable[..., Tensor], x: Tensor, *arguments: Any) -> SparseTensor:
    entries = as_sparse(x, function.__name__).merged()
    return entries.with_values(function(entries.values(), *arguments))


def on_entries(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, name: str | None = None) -> Tensor:
        return mapped(function, x)

    apply.__name__ = apply.__qualname__ = function.__name__
    apply.__doc__ = f"`{function.__name__}` of each entry of a sparse tensor."
    return apply


sin, tan, asin, atan = map(on_entries, (M.sin, M.tan, M.asin, M.atan))
sinh, tanh, asinh, atanh = map(on_entries, (M.sinh, M.tanh, M.asinh, M.atanh))
sqrt, square, log1p, expm1 = map(on_entries, (M.sqrt, M.square, M.log1p, M.expm1))
abs, neg, deg2rad, rad2deg, isnan = map(on_entries, (M.abs, M.neg, M.deg2rad, M.rad2deg, M.isnan))


def pow(x: Tensor, factor: float, name: str | None = None) -> Tensor:
    """Each entry to the power `factor`."""
    return mapped(M.pow, x, factor)


def cast(x: Tensor, index_dtype: DTypeLike = None, value_dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """With other dtypes for the indices, the values or both."""
    x = as_sparse(x, "cast") if value_dtype is None else as_sparse(x, "cast").astype(value_dtype)
    if index_dtype is None:
        return x
    indices = x._indices.astype(index_dtype)
    if not indices.is_integer() or max(x.shape[: x.sparse_dim()]) - 1 > extremes(indices._spec.dtype)[1]:
        raise ValueError(f"(InvalidArgument) sparse.cast: {indices.dtype} cannot index shape {list(x.shape)}")
    return SparseTensor(indices, x.values(), x.shape, x._order, x.is_sparse_csr())


def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """With the coordinates sorted, and the entries at the same coordinates added up."""
    return as_sparse(x, "coalesce").coalesce()
