"""Inverses, and systems of equations with one solution."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.array.matrices import tril, triu
from yuloh.ops.matrices import single_precision
from yuloh.ops.matrices.formulas import adjoint, as_column, in_adjoints, lapack, matrices, product, same_type, squares

_SINGULAR = "the matrix is singular, so it is not invertible"


def _solution_type(a: Value, b: Value, **_: Any) -> E.Type:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"matrices of shape {list(a.shape)} do not fit right-hand sides of shape {list(b.shape)}")
    return E.Type((*E.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), a.dtype)


_INVERSE = E.Primitive("inverse", same_type, lapack(single_precision.inverse, _SINGULAR))
_INVERSE.derivative(lambda g, y, x: -product(E.swap_axes(y), g, E.swap_axes(y)))
_SOLVE = E.Primitive("solve", _solution_type, lapack(single_precision.solve, _SINGULAR))


@_SOLVE.derivative
def _solve_rule(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    g = _SOLVE(E.swap_axes(a), g)
    return -E.matmul(g, E.swap_axes(y)), g


@functools.cache
def _triangular_solver(dtype: E.DType) -> Any:
    from scipy.linalg import get_blas_funcs

    return get_blas_funcs("trsm", dtype=dtype)


def _substitute(a: np.ndarray, b: np.ndarray, upper: bool, unit: bool) -> np.ndarray:
    """Solve row by row for all matrices at once, or matrix by matrix, whichever takes fewer steps."""
    if a.ndim == b.ndim == 2 and b.size:
        # BLAS is column-major, so it gets the transposed equations.
        return _triangular_solver(a.dtype)(1, a.T, b.T, side=1, lower=upper, diag=unit).T
    batch, side = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]
    found = np.array(np.broadcast_to(b, (*batch, *b.shape[-2:])), order="C")
    if found.size and math.prod(batch) < side:
        a = np.broadcast_to(a, (*batch, side, side))
        for at in np.ndindex(batch):
            found[at] = _substitute(a[at], found[at], upper, unit)
        return found
    for row in reversed(range(side)) if upper else range(side):
        known = slice(row + 1, None) if upper else slice(row)
        found[..., row, None, :] -= a[..., row, None, known] @ found[..., known, :]
        if not unit:
            found[..., row, :] /= a[..., row, row, None]
    return found


_SUBSTITUTE = E.Primitive("substitute", _solution_type, _substitute)


@_SUBSTITUTE.derivative
@in_adjoints
def _substitute_rule(g: Value, y: Value, a: Value, b: Value, upper: bool, unit: bool) -> tuple[Value, Value]:
    g = _SUBSTITUTE(adjoint(a), g, upper=not upper, unit=unit)
    whole = -E.matmul(g, adjoint(y))
    return triu(whole, int(unit)) if upper else tril(whole, -int(unit)), g


@method
@operator("inverse", names={"x": "Input"}, outputs=["Output"])
def inverse(x: Value, name: str | None = None) -> Value:
    """The inverse of each matrix. A singular one raises ValueError."""
    return _INVERSE(squares(x))


@method
@operator("solve")
def solve(x: Value, y: Value, left: bool = True, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The solution of `x @ out = y`, or without `left` of `out @ x = y`.

    `y` holds vectors if it has one axis, or the shape of `x` without its last axis.
    """
    x, y = E.promote(squares(x), y)
    a = x if left else E.swap_axes(x)
    if y.ndim == 1 or (left and y.shape == x.shape[:-1]):
        return E.squeeze(_SOLVE(a, as_column(y)), -1)
    return _SOLVE(a, matrices(y)) if left else E.swap_axes(_SOLVE(a, E.swap_axes(matrices(y))))


@operator("triangular_solve")
def triangular_solve(
    x: Value,
    y: Value,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Value:
    """`solve`, reading only one triangle of `x`. With `unitriangular` its diagonal counts as ones."""
    x, y = E.promote(squares(x), matrices(y))
    return _SUBSTITUTE(E.swap_axes(x) if transpose else x, y, upper=upper != transpose, unit=unitriangular)


def over_adjoint(y: Value, triangle: Value, upper: bool) -> Value:
    """`y` times the inverse of a triangular matrix's conjugate transpose."""
    return adjoint(triangular_solve(triangle, adjoint(y), upper))


@method
@operator("cholesky_solve")
def cholesky_solve(x: Value, y: Value, upper: bool = False, name: str | None = None) -> Value:
    """The solution of `a @ out = x`, where `y` is the Cholesky factor of `a`."""
    lower = adjoint(squares(y)) if upper else y
    halfway = triangular_solve(lower, x, upper=False)
    return triangular_solve(adjoint(lower), halfway)


@method
@operator("cholesky_inverse")
def cholesky_inverse(x: Value, upper: bool = False, name: str | None = None) -> Value:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    root = inverse(x) if upper else adjoint(inverse(x))
    return E.matmul(root, adjoint(root))
