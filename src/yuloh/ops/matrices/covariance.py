"""Covariance and correlation of variables, from their samples."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value
from yuloh.ops.matrices.formulas import adjoint, as_column, as_row
from yuloh.ops.requirements import provided


def _weights(given: Value | None, name: str, rows: Value, whole: bool = False) -> Value:
    count, dtype = rows.shape[1], E.real_dtype(rows.dtype)
    if given is None:
        return E.full((count,), 1, dtype)
    if given.shape != (count,):
        raise ValueError(f"{name} must hold a weight for each of {count} samples, got shape {list(given.shape)}")
    given = provided(E.cast(given, dtype), given >= 0, f"{name} must not be negative")
    return provided(given, E.equal(given, E.floor(given)), f"{name} must be whole numbers") if whole else given


@method
@operator("cov")
def cov(
    x: Value,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Value | None = None,
    aweights: Value | None = None,
    name: str | None = None,
) -> Value:
    """The covariances of the rows, or without `rowvar` of the columns; unbiased with `ddof`. One variable gives 0-D.

    `fweights` says how often each sample was seen, and `aweights` how far it is trusted.
    """
    if x.ndim not in (1, 2):
        raise ValueError(f"expected a vector or a matrix, got shape {list(x.shape)}")
    rows = E.inexact(as_row(x) if x.ndim == 1 else x if rowvar or x.shape[0] == 1 else E.swap_axes(x))
    trust = _weights(aweights, "aweights", rows)
    weights = _weights(fweights, "fweights", rows, whole=True) * trust
    total = E.reduce_sum(weights)
    offsets = rows - E.reduce_sum(rows * weights, 1, True) / total
    freedom = E.maximum(total - int(ddof) * E.reduce_sum(weights * trust) / total, 0)
    found = E.matmul(offsets * weights, adjoint(offsets)) / freedom
    return E.reshape(found, ()) if rows.shape[0] == 1 else found


@method
@operator("corrcoef")
def corrcoef(x: Value, rowvar: bool = True, name: str | None = None) -> Value:
    """Pearson's coefficients: `cov` of the variables scaled to unit variance."""
    covariances = cov(x, rowvar)
    if not covariances.ndim:
        return covariances / covariances
    spreads = E.sqrt(E.real(E.diagonal(covariances)))
    found = covariances / as_column(spreads) / as_row(spreads)
    return found if E.is_complex(found.dtype) else E.where(E.absolute(found) > 1, E.sign(found), found)
