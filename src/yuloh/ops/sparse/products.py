"""Products with a matrix that is given as a list of entries. Each of the two is the other's derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.sparse.positions import check_vectors

_BLOCK = 1 << 15  # elements gathered at a time, so that they are still in the cache when they are multiplied


def _multiply(values: np.ndarray, dense: np.ndarray, rows: np.ndarray, cols: np.ndarray, height: int) -> np.ndarray:
    from scipy.sparse import coo_array

    product = coo_array((values, (rows, cols)), (height, len(dense))) @ dense
    return np.asarray(product, dense.dtype).reshape(height, dense.shape[1])


def _sample(left: np.ndarray, right: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    result, step = np.empty(len(rows), left.dtype), _BLOCK // max(left.shape[1], 1) + 1
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        np.einsum("ij,ij->i", left.take(rows[block], 0), right.take(cols[block], 0), out=result[block])
    return result


_PRODUCT = E.Primitive(
    "sparse_product", lambda values, dense, *_, height: E.Type((height, dense.shape[1]), dense.dtype), _multiply
)
_SAMPLED = E.Primitive("sampled_product", lambda left, right, rows, cols: E.Type(rows.shape, left.dtype), _sample)


@_PRODUCT.derivative
def _product_rule(g: Value, y: Value, values: Value, dense: Value, rows: Value, cols: Value, height: int) -> Any:
    return _SAMPLED(g, dense, rows, cols), _PRODUCT(values, g, cols, rows, height=dense.shape[0])


@_SAMPLED.derivative
def _sampled_rule(g: Value, y: Value, left: Value, right: Value, rows: Value, cols: Value) -> Any:
    return _PRODUCT(g, right, rows, cols, height=left.shape[0]), _PRODUCT(g, left, cols, rows, height=right.shape[0])


@operator("sparse_product")
def sparse_product(rows: Value, cols: Value, values: Value, dense: Value, height: int) -> Value:
    """The matrix with these entries and `height` rows, times `dense`. Repeated entries add up."""
    check_vectors(rows=rows, cols=cols)
    if values.shape != rows.shape or dense.ndim != 2:
        raise ValueError(f"expected {rows.size} values and a matrix, got {values.type} and {dense.type}")
    rows, cols = E.in_range(rows, 0, height), E.in_range(cols, 0, dense.shape[0])
    return _PRODUCT(*E.promote(values, dense), rows, cols, height=height)


@operator("sampled_product")
def sampled_product(rows: Value, cols: Value, left: Value, right: Value) -> Value:
    """These entries of `left @ right.T`."""
    check_vectors(rows=rows, cols=cols)
    if left.ndim != 2 or left.shape[1:] != right.shape[1:]:
        raise ValueError(f"expected matrices of one width, got {list(left.shape)} and {list(right.shape)}")
    rows, cols = E.in_range(rows, 0, left.shape[0]), E.in_range(cols, 0, right.shape[0])
    return _SAMPLED(*E.promote(left, right), rows, cols)
