"""Decompositions into triangular factors: Cholesky, QR and LU."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.array.matrices import tril, triu
from yuloh.ops.matrices import single_precision
from yuloh.ops.matrices.formulas import (
    adjoint,
    as_column,
    as_row,
    identity,
    in_adjoints,
    lapack,
    leading_columns,
    matrices,
    per_matrix,
    product,
    same_type,
    short_side,
    squares,
)
from yuloh.ops.matrices.solving import over_adjoint, triangular_solve


def _mirrored(x: Value) -> Value:
    """The Hermitian matrix that has the lower triangle of `x`."""
    half = tril(x) + tril(x, -1)
    return (half + adjoint(half)) * 0.5


def _halves(x: Value, first: int, axis: int) -> list[Value]:
    return E.split(x, [first, x.shape[axis] - first], axis)


_CHOLESKY = E.Primitive("cholesky", same_type, lapack(np.linalg.cholesky, "the matrix is not positive definite"))


@_CHOLESKY.derivative
@in_adjoints
def _cholesky_rule(g: Value, lower: Value, x: Value) -> Value:
    inner = triangular_solve(adjoint(lower), _mirrored(E.matmul(adjoint(lower), g)) * 0.5)
    return over_adjoint(inner, adjoint(lower), upper=True)


@method
@operator("cholesky")
def cholesky(x: Value, upper: bool = False, name: str | None = None) -> Value:
    """The lower triangular `l` for which `x = l @ l.H`, or with `upper` its conjugate transpose.

    Only that triangle of `x` is read. The gradient is symmetric, as `x` is taken to be.
    """
    return adjoint(_CHOLESKY(adjoint(squares(x)))) if upper else _CHOLESKY(squares(x))


def _qr_types(x: Value, mode: str) -> list[E.Type]:
    inner = x.shape[-2] if mode == "complete" else short_side(x)
    return [per_matrix(x, x.shape[-2], inner), per_matrix(x, inner, x.shape[-1])]


QR = E.Primitive("qr", _qr_types, lapack(single_precision.qr, "the QR decomposition failed"), multiple=True)


@QR.derivative
@in_adjoints
def _qr_rule(gs: list[Value], ys: list[Value], x: Value, mode: str) -> Value:
    side = short_side(x)
    gq, q = leading_columns(gs[0], ys[0], side)
    gr, g_beyond = _halves(E.narrow(gs[1], -2, 0, side), side, -1)
    r = E.narrow(E.narrow(ys[1], -2, 0, side), -1, 0, side)
    gq += E.matmul(_halves(x, side, -1)[1], adjoint(g_beyond))  # in a wide matrix, later columns of r are q.H @ x
    inner = _mirrored(E.matmul(r, adjoint(gr)) - E.matmul(adjoint(gq), q))
    return E.concat([over_adjoint(gq + E.matmul(q, inner), r, upper=True), E.matmul(q, g_beyond)], -1)


@operator("qr", outputs=["Q", "R"])
def _qr(x: Value, mode: str = "reduced") -> tuple[Value, ...]:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    return tuple(QR.results(matrices(x), mode="reduced" if mode == "r" else mode))


@method
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Tensor | tuple[Tensor, Tensor]:
    """Orthonormal columns and an upper triangle whose product is `x`. "complete" makes the first square."""
    return _qr(x, mode)[1] if mode == "r" else _qr(x, mode)


@method
@operator("householder_product")
def householder_product(x: Value, tau: Value, name: str | None = None) -> Value:
    """The first columns of the product of the reflections `1 - tau v v.H`, each `v` stored below the diagonal."""
    x, tau = E.promote(matrices(x), tau)
    rows, columns = x.shape[-2:]
    if not tau.ndim or tau.shape[:-1] != x.shape[:-2] or not tau.shape[-1] <= columns <= rows:
        raise Unmet(f"expected shapes [..., m, n] and [..., k], m >= n >= k; got {x.type} and {tau.type}")
    count = tau.shape[-1]
    vectors = tril(E.narrow(x, -1, 0, count), -1) + identity(rows, count, x.dtype)
    # All the reflections at once are 1 - V T V.H, and the inverse of the triangle T is known.
    overlaps = as_column(tau) * E.matmul(adjoint(vectors), vectors)
    shares = as_column(tau) * adjoint(E.narrow(vectors, -2, 0, columns))
    return identity(rows, columns, x.dtype) - E.matmul(vectors, triangular_solve(overlaps, shares, unitriangular=True))


@method
@operator("ormqr")
def ormqr(x: Value, tau: Value, y: Value, left: bool = True, transpose: bool = False, name: str | None = None) -> Value:
    """`y` multiplied, from the left or the right, by `householder_product(x, tau)` or its conjugate transpose."""
    q = adjoint(householder_product(x, tau)) if transpose else householder_product(x, tau)
    return E.matmul(q, matrices(y)) if left else E.matmul(matrices(y), q)


def _lu_types(x: Value) -> list[E.Type]:
    return [same_type(x), per_matrix(x, short_side(x), dtype=E.INT32), per_matrix(x, dtype=E.INT32)]


def _eliminate(x: np.ndarray) -> list[np.ndarray]:
    from scipy.linalg import get_lapack_funcs

    batch, getrf = x.shape[:-2], get_lapack_funcs("getrf", [x])
    packed, pivots = np.empty(x.shape, x.dtype), np.empty((*batch, min(x.shape[-2:])), np.int32)
    infos = np.zeros(batch, np.int32)
    for at in np.ndindex(batch) if x.size else ():
        packed[at], pivots[at], infos[at] = getrf(x[at])
    return [packed, pivots + 1, infos]


def _row_order(pivots: np.ndarray, rows: int) -> np.ndarray:
    order = np.array(np.broadcast_to(np.arange(rows), (*pivots.shape[:-1], rows)))
    for step in range(pivots.shape[-1]):
        other = pivots[..., step, None] - 1
        chosen = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, order[..., step, None].copy(), -1)
        order[..., step, None] = chosen
    return order


_LU = E.Primitive("lu", _lu_types, _eliminate, multiple=True)
_ROW_ORDER = E.Primitive("row_order", lambda pivots, rows: E.Type((*pivots.shape[:-1], rows), E.INT64), _row_order)


def _permutation(packed: Value, pivots: Value) -> Value:
    """The matrix that undoes the exchanges of rows."""
    if not E.is_integer(pivots.dtype) or pivots.shape[-1:] != (short_side(packed),):
        raise ValueError(f"{pivots.type} cannot be the pivots of matrices of shape {list(packed.shape)}")
    rows = packed.shape[-2]
    order = _ROW_ORDER(E.in_range(pivots, 1, rows + 1, "pivot"), rows=rows)
    return E.cast(E.equal(E.iota((rows, 1), 0), as_row(order)), packed.dtype)


def _triangles(packed: Value) -> tuple[Value, Value]:
    side = short_side(packed)
    lower = tril(E.narrow(packed, -1, 0, side), -1) + identity(packed.shape[-2], side, packed.dtype)
    return lower, triu(E.narrow(packed, -2, 0, side))


@_LU.derivative
@in_adjoints
def _lu_rule(gs: list[Value], ys: list[Value], x: Value) -> Value:
    # The square corner has a formula. What lies below or beside it is a triangular solve away from `x`.
    side, triangles = short_side(x), _triangles(ys[0])
    (lower, below), (upper, beside) = _halves(triangles[0], side, -2), _halves(triangles[1], side, -1)
    top, bottom = _halves(gs[0], side, -2)
    g, g_beside = _halves(top, side, -1)
    g_beside = triangular_solve(adjoint(lower), g_beside)
    g_below = over_adjoint(E.narrow(bottom, -1, 0, side), upper, upper=True)
    g_lower, g_upper = tril(g - E.matmul(g_beside, adjoint(beside)), -1), triu(g - E.matmul(adjoint(below), g_below))
    inner = tril(E.matmul(adjoint(lower), g_lower), -1) + triu(E.matmul(g_upper, adjoint(upper)))
    corner = over_adjoint(triangular_solve(adjoint(lower), inner), upper, upper=True)
    whole = E.concat([corner, g_beside], -1) if x.shape[-1] > side else E.concat([corner, g_below], -2)
    return E.matmul(_permutation(ys[0], ys[1]), whole)


@operator("lu", names={"pivot": "pivots"}, outputs=["Out", "Pivots", "Infos"])
def _lu(x: Value, pivot: bool = True) -> tuple[Value, ...]:
    if not pivot:
        raise ValueError("there is no decomposition without pivoting")
    return tuple(_LU.results(matrices(x)))


@method
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """Both triangles in one matrix, and the row, counted from 1, that each step exchanged with its own.

    `get_infos` adds, for each matrix, the first step whose pivot was zero, or 0 if none was.
    """
    return _lu(x, pivot)[: 3 if get_infos else 2]


@method
@operator("lu_unpack", names={"y": "Pivots"}, outputs=["Pmat", "L", "U"])
def lu_unpack(
    x: Value, y: Value, unpack_ludata: bool = True, unpack_pivots: bool = True, name: str | None = None
) -> tuple[Value, ...]:
    """The permutation and the two triangles, from what `lu` gave. Those not asked for are empty."""
    x, nothing = matrices(x), E.full((0,), 0, E.FLOAT32)
    return _permutation(x, y) if unpack_pivots else nothing, *(_triangles(x) if unpack_ludata else [nothing] * 2)


@operator("lu_solve")
def lu_solve(b: Value, lu: Value, pivots: Value, trans: str = "N", name: str | None = None) -> Value:
    """The solution of `a @ out = b`, from what `lu(a)` gave. "T" transposes `a` first, and "C" also conjugates it."""
    if trans not in ("N", "T", "C"):
        raise ValueError(f"trans must be 'N', 'T' or 'C', got {trans!r}")
    lu = squares(lu)
    permutation = _permutation(lu, pivots)
    if trans == "N":
        return triangular_solve(lu, triangular_solve(lu, product(E.swap_axes(permutation), b), False, False, True))
    lu = E.conjugate(lu) if trans == "C" else lu
    return product(permutation, triangular_solve(lu, triangular_solve(lu, b, transpose=True), False, True, True))
