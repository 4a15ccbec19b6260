"""What follows from the singular values: rank, condition, least squares and approximations of low rank."""

from __future__ import annotations

from typing import Any

import ml_dtypes

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.array.matrices import tril
from yuloh.ops.math.formulas import squared_modulus
from yuloh.ops.math.norms import matrix_norm
from yuloh.ops.matrices.factoring import QR
from yuloh.ops.matrices.formulas import (
    adjoint,
    as_column,
    as_row,
    in_adjoints,
    matrices,
    product,
    reciprocal_or_zero,
    short_side,
    squares,
)
from yuloh.ops.matrices.solving import inverse
from yuloh.ops.matrices.spectra import SVD, eigvalsh, svd, svdvals

_DRIVERS = (None, "gelsy", "gels", "gelsd", "gelss")
_USUAL_RANK = 6  # of an approximation, in Paddle


def _significant(values: Value, relative: Operand, absolute: Operand = 0) -> Value:
    """Which singular values exceed both tolerances, each given once or per matrix."""
    largest = E.reduce_max(E.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, 1)]), -1)
    return values > as_column(E.maximum(largest * relative, absolute))


@operator("matrix_rank")
def matrix_rank(
    x: Value,
    tol: Operand | None = None,
    hermitian: bool = False,
    atol: Operand | None = None,
    rtol: Operand | None = None,
    name: str | None = None,
) -> Value:
    """How many singular values exceed both `atol`, also called `tol`, and `rtol` times the largest.

    Without a positive `atol`, `rtol` defaults to the precision of the dtype times the longer side.
    """
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("tol cannot be given together with atol or rtol")
    values = E.absolute(eigvalsh(x)) if hermitian else svdvals(x)
    absolute = next(given for given in (tol, atol, 0) if given is not None)
    if rtol is None:
        usual = E.cast(E.larger(*x.shape[-2:]), values.dtype) * float(ml_dtypes.finfo(values.dtype).eps)
        rtol = 0 if tol is not None else E.where(E.as_value(absolute) > 0, 0, usual)
    return E.reduce_sum(E.cast(_significant(values, rtol, absolute), E.INT64), -1)


@method
@operator("matrix_condition")
def cond(x: Value, p: float | str | None = None, name: str | None = None) -> Value:
    """The `p`-norm of a matrix times that of its inverse. For 2, the default, and -2 it need not be square."""
    if p is None or p in (2, -2):
        return matrix_norm(matrices(x), p or 2) / matrix_norm(x, -float(p or 2))
    return matrix_norm(squares(x), p) * matrix_norm(inverse(x), p)


@E.Composite
def _pseudo_inverse(x: Value, rcond: Value) -> Value:
    u, values, vh = SVD.results(x, full_matrices=False)
    inverses = reciprocal_or_zero(E.where(_significant(values, rcond), values, 0))
    return adjoint(E.matmul(u * as_row(inverses), vh))


@_pseudo_inverse.derivative
@in_adjoints
def _pseudo_inverse_rule(g: Value, y: Value, x: Value, rcond: Value) -> Value:
    # The singular vectors have no derivative where two values are equal, but their product has.
    yh, gh = adjoint(y), adjoint(g)
    left, right = product(gh, y, yh), product(yh, y, gh)
    return left - product(x, y, left) + right - product(right, y, x) - product(yh, g, yh)


@method
@operator("pinv")
def pinv(x: Value, rcond: Operand = 1e-15, hermitian: bool = False, name: str | None = None) -> Value:
    """The Moore-Penrose inverse, without the singular values up to `rcond` times the largest.

    With `hermitian`, only the lower triangle is read.
    """
    x = tril(squares(x)) + adjoint(tril(x, -1)) if hermitian else matrices(x)
    return _pseudo_inverse(x, E.cast(rcond, E.real_dtype(x.dtype)))


@method
@operator("lstsq", outputs=["Solution", "Residuals", "Rank", "SingularValues"])
def lstsq(
    x: Value, y: Value, rcond: Operand | None = None, driver: str | None = None, name: str | None = None
) -> tuple[Value, ...]:
    """The shortest solution that brings `x @ out` nearest to `y`, its squared errors, the rank and the singular values.

    `driver` only decides which are left empty: "gelsy", the default, gives no errors and no values, and "gels",
    which assumes full rank, no rank and no values. There are errors only for more equations than unknowns.
    """
    if driver not in _DRIVERS:
        raise ValueError(f"driver must be one of {list(_DRIVERS[1:])}, got {driver!r}")
    x, y = E.promote(matrices(x), matrices(y))
    values, (rows, columns) = svd(x)[1], x.shape[-2:]
    if rcond is None or driver == "gels":
        precision = 0 if driver == "gels" else 1e-15 if values.dtype == E.FLOAT64 else 1e-7
        rcond = E.cast(E.larger(rows, columns), values.dtype) * precision
    solution, nothing = E.matmul(pinv(x, rcond), y), E.full((0,), 0, values.dtype)
    errors = E.matmul(x, solution) - y
    rank = E.reduce_sum(E.cast(_significant(values, rcond), E.INT32), -1)
    return (
        solution,
        E.reduce_sum(squared_modulus(errors), -2) if driver in _DRIVERS[2:] and rows > columns else nothing,
        E.full((0,), 0, E.INT64) if driver == "gels" else rank,
        values if driver in _DRIVERS[3:] else nothing,
    )


@operator("svd_lowrank", outputs=["U", "S", "V"])
def _svd_lowrank(x: Value, seed: Value, q: int | None, niter: int) -> tuple[Value, ...]:
    x = matrices(x)
    q = E.smaller(_USUAL_RANK, short_side(x)) if q is None else q
    if not 0 <= q <= short_side(x) or niter < 0:
        raise ValueError(f"q must lie in [0, {short_side(x)}] and niter must not be negative, got {q} and {niter}")
    probes = E.sample(_standard_normal, seed, (x.shape[-1], q), x.dtype)
    basis = _basis(E.matmul(x, probes))
    for _ in range(niter):
        basis = _basis(E.matmul(x, _basis(E.matmul(adjoint(x), basis))))
    u, values, vh = svd(E.matmul(adjoint(basis), x))
    return E.matmul(basis, u), values, adjoint(vh)


def _basis(x: Value) -> Value:
    return QR(x, mode="reduced")


def _standard_normal(generator: Any, shape: E.Shape) -> Any:
    return generator.standard_normal(shape)


@method
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None, name: str | None = None
) -> tuple[Tensor, ...]:
    """`u`, `s` and `v` for about the `q` largest singular values of `x - M`, by randomised subspace iteration."""
    return _svd_lowrank(x if M is None else x - M, next_seed(), q, niter)


@method
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, ...]:
    """`svd_lowrank` of samples in rows, less their mean if `center`. The columns of `v` are the principal axes."""
    return svd_lowrank(x, q, niter, x.mean(-2, keepdim=True) if center else None)
