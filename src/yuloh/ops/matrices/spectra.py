"""Singular values, eigenvalues and their vectors.

Vectors of equal values have no derivative within the space that they share. That part of a gradient is zero here.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.engine.dtypes import join
from yuloh.ops.array.matrices import diag_embed
from yuloh.ops.matrices.formulas import (
    adjoint,
    as_column,
    as_row,
    in_adjoints,
    lapack,
    leading_columns,
    matrices,
    per_matrix,
    product,
    reciprocal_or_zero,
    same_type,
    short_side,
    squares,
)
from yuloh.ops.matrices.solving import inverse


def _iteration(name: str, infer: Any, function: Any, multiple: bool = True) -> E.Primitive:
    return E.Primitive(name, infer, lapack(function, "the iteration did not converge", finite=True), multiple=multiple)


def _values_type(x: Value, **_: Any) -> E.Type:
    return per_matrix(x, short_side(x), dtype=E.real_dtype(x.dtype))


def _over_gaps(x: Value, values: Value) -> Value:
    """Each element over the value of its column less that of its row."""
    return x * reciprocal_or_zero(as_row(values) - as_column(values))


def _turning(g: Value, vectors: Value) -> Value:
    """The part of a cotangent that turns orthonormal columns among themselves."""
    inner = E.matmul(adjoint(vectors), g)
    return inner - adjoint(inner)


def _svd_types(x: Value, full_matrices: bool) -> list[E.Type]:
    rows, columns = x.shape[-2:]
    left, right = (rows, columns) if full_matrices else (short_side(x),) * 2
    return [per_matrix(x, rows, left), _values_type(x), per_matrix(x, right, columns)]


SVD = _iteration("svd", _svd_types, np.linalg.svd)
_SVDVALS = _iteration("svdvals", _values_type, np.linalg.svdvals, multiple=False)


@SVD.derivative
@in_adjoints
def _svd_rule(gs: list[Value], ys: list[Value], x: Value, full_matrices: bool) -> Value:
    values, side = ys[1], short_side(x)
    (gu, u), (gv, v) = leading_columns(gs[0], ys[0], side), leading_columns(adjoint(gs[2]), adjoint(ys[2]), side)
    left, right, inverses = _turning(gu, u), _turning(gv, v), reciprocal_or_zero(values)
    inner = _over_gaps(left * as_row(values) + as_column(values) * right, values * values)
    inner += diag_embed(gs[1] + E.diagonal(left) * inverses * 0.5)  # the second term is the phase of a complex pair

    def outward(g: Value, vectors: Value) -> Value:
        return (g - product(vectors, adjoint(vectors), g)) * as_row(inverses)

    total = product(u, inner, adjoint(v))
    if x.shape[-2] > side:
        return total + E.matmul(outward(gu, u), adjoint(v))
    return total + E.matmul(u, adjoint(outward(gv, v))) if x.shape[-1] > side else total


@_SVDVALS.derivative
@in_adjoints
def _svdvals_rule(g: Value, y: Value, x: Value) -> Value:
    u, _, vh = SVD.results(x, full_matrices=False)
    return E.matmul(u * as_row(g), vh)


@operator("svd", outputs=["U", "S", "VH"])
def svd(
    x: Value, full_matrices: bool = False, name: str | None = None, *, out: tuple[Tensor, ...] | None = None
) -> tuple[Value, ...]:
    """`u`, `s` and `vh` for which `x = u @ diag(s) @ vh`, largest values first. `full_matrices` makes both square."""
    return tuple(SVD.results(matrices(x), full_matrices=full_matrices))


@operator("svdvals")
def svdvals(x: Value, name: str | None = None) -> Value:
    """The singular values, largest first."""
    return _SVDVALS(matrices(x))


_EIGH = _iteration("eigh", lambda x, UPLO: [_values_type(x), same_type(x)], np.linalg.eigh)
_EIGVALSH = _iteration("eigvalsh", _values_type, np.linalg.eigvalsh, multiple=False)


@_EIGH.derivative
@in_adjoints
def _eigh_rule(gs: list[Value], ys: list[Value], x: Value, UPLO: str) -> Value:
    values, vectors = ys
    return product(vectors, _over_gaps(_turning(gs[1], vectors) * 0.5, values) + diag_embed(gs[0]), adjoint(vectors))


@_EIGVALSH.derivative
@in_adjoints
def _eigvalsh_rule(g: Value, y: Value, x: Value, UPLO: str) -> Value:
    vectors = _EIGH.results(x, UPLO=UPLO)[1]
    return E.matmul(vectors * as_row(g), adjoint(vectors))


def _triangle(name: str) -> str:
    if name not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', got {name!r}")
    return name


@operator("eigh", outputs=["Eigenvalues", "Eigenvectors"])
def eigh(x: Value, UPLO: str = "L", name: str | None = None) -> tuple[Value, ...]:
    """The rising eigenvalues of a Hermitian matrix, of which one triangle is read, and its eigenvectors as columns."""
    return tuple(_EIGH.results(squares(x), UPLO=_triangle(UPLO)))


@method
@operator("eigvalsh", outputs=["Eigenvalues"])
def eigvalsh(x: Value, UPLO: str = "L", name: str | None = None) -> Value:
    """The eigenvalues alone of `eigh`."""
    return _EIGVALSH(squares(x), UPLO=_triangle(UPLO))


def _eig_types(x: Value) -> list[E.Type]:
    side, dtype = x.shape[-1], join(x.dtype, E.COMPLEX64)
    return [per_matrix(x, side, dtype=dtype), per_matrix(x, side, side, dtype=dtype)]


def _eig(x: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(part.astype(join(x.dtype, E.COMPLEX64)) for part in np.linalg.eig(x))  # real, if they can be


_EIG = _iteration("eig", _eig_types, _eig)


@_EIG.derivative
@in_adjoints
def _eig_rule(gs: list[Value], ys: list[Value], x: Value) -> Value:
    values, vectors, rows = ys[0], ys[1], adjoint(ys[1])
    inner = E.matmul(rows, gs[1])
    inner -= E.matmul(rows, vectors) * as_row(E.real(E.diagonal(inner)))  # the vectors keep their length
    return product(inverse(rows), _over_gaps(inner, E.conjugate(values)) + diag_embed(gs[0]), rows)


@method
@operator("eig", outputs=["Eigenvalues", "Eigenvectors"])
def eig(x: Value, name: str | None = None) -> tuple[Value, ...]:
    """The complex eigenvalues of any square matrix, and its eigenvectors as columns of unit length."""
    return tuple(_EIG.results(squares(x)))


@method
@operator("eigvals")
def eigvals(x: Value, name: str | None = None) -> Value:
    """The eigenvalues alone of `eig`, though perhaps in another order."""
    return eig(E.swap_axes(squares(x)))[0]  # the transpose gives Paddle's order
