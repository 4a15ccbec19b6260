"""Matrix products with sparse operands. A batch of matrices counts as one that has them along its diagonal."""

from __future__ import annotations

import math

from yuloh import linalg
from yuloh.core.tensor import Tensor
from yuloh.ops import array as A
from yuloh.ops.sparse.positions import equal_pairs
from yuloh.ops.sparse.products import sampled_product, sparse_product
from yuloh.ops.sparse.tensor import Order, SparseTensor, as_sparse, linear
from yuloh.sparse.binary import add, multiply
from yuloh.sparse.shaping import transpose

__all__ = ["matmul", "mv", "addmm", "masked_matmul", "pca_lowrank"]


def _rows_and_cols(x: SparseTensor) -> tuple[Tensor, Tensor]:
    """Each entry's row and column, counted through the whole batch."""
    if x.dense_dim():
        raise ValueError(f"(InvalidArgument) a sparse matrix cannot have dense axes, got {x.dense_dim()}")
    rows = linear(x._indices[:-1], x.shape[:-1])
    return rows, x._indices[-1] if x.ndim == 2 else rows // max(x.shape[-2], 1) * x.shape[-1] + x._indices[-1]


def _product_shape(x: Tensor, y: Tensor, caller: str) -> list[int]:
    if min(x.ndim, y.ndim) < 2 or y.shape[:-1] != [*x.shape[:-2], x.shape[-1]]:
        raise ValueError(
            f"(InvalidArgument) sparse.{caller}: cannot multiply shapes {list(x.shape)} and {list(y.shape)}"
        )
    return [*x.shape[:-1], y.shape[-1]]


def _transposed(x: Tensor) -> Tensor:
    return transpose(x.to_sparse_coo(), [*range(x.ndim - 2), -1, -2]) if x.is_sparse() else x.mT


def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The product of matrices, or of equal batches of them. It is sparse if both are, and else dense."""
    shape = _product_shape(x, y, "matmul")
    if y.is_sparse() and not x.is_sparse():
        return matmul(_transposed(y), x.mT).mT
    rows, cols = _rows_and_cols(x := as_sparse(x, "matmul"))
    if not isinstance(y, SparseTensor):
        return sparse_product(rows, cols, x.values(), y.flatten(0, -2), math.prod(shape[:-1])).reshape(shape)
    left, right = equal_pairs(cols, _rows_and_cols(y)[0])
    indices = A.concat([x._indices[:-1].gather(left, 1), y._indices[-1:].gather(right, 1)])
    return x.with_entries(indices, x.values().gather(left) * y.values().gather(right), shape, Order.ANY).coalesce()


def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """A sparse matrix times a dense vector."""
    return matmul(as_sparse(x, "mv"), vec.unsqueeze(-1)).squeeze(-1)


def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * matmul(x, y)`. `input` is sparse if the product is."""
    product = matmul(x, y)
    return (
        add(multiply(input, beta), multiply(product, alpha)) if product.is_sparse() else beta * input + alpha * product
    )


def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The product of dense matrices, computed only at the coordinates of the sparse `mask`."""
    mask = as_sparse(mask, "masked_matmul").merged()
    if mask.shape != (shape := _product_shape(x, y, "masked_matmul")):
        raise ValueError(
            f"(InvalidArgument) sparse.masked_matmul: the mask must have shape {shape}, got {list(mask.shape)}"
        )
    return mask.with_values(sampled_product(*_rows_and_cols(mask), x.flatten(0, -2), y.mT.flatten(0, -2)))


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V for the `q` leading components, by `niter` rounds of randomized subspace iteration (Halko, 2009).

    Centring would fill the matrix, so the column means are taken off each product instead.
    """
    x, (height, width) = as_sparse(x, "pca_lowrank"), x.shape[-2:]
    q = min(6, height, width) if q is None else q
    if not 0 <= q <= min(height, width) or niter < 0:
        raise ValueError(f"(InvalidArgument) sparse.pca_lowrank: q={q} and niter={niter} do not suit {list(x.shape)}")
    flipped = _transposed(x)
    means = matmul(flipped, A.full([*x.shape[:-1], 1], bool(center) / height, x.dtype))

    def range_of(vectors: Tensor) -> Tensor:
        return linalg.qr(matmul(x, vectors) - means.mT @ vectors)[0]

    def projected(basis: Tensor) -> Tensor:
        return matmul(flipped, basis) - means * basis.sum(-2, keepdim=True)

    basis = range_of(A.randn([*x.shape[:-2], width, q], x.dtype))
    for _ in range(niter):
        basis = range_of(linalg.qr(projected(basis))[0])
    v, s, rotation = linalg.svd(projected(basis))
    return basis @ rotation.mT, s, v
