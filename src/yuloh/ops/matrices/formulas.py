"""What the operators on matrices share: checks, small formulas and calls into LAPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.engine import Value


def matrices(x: Value) -> Value:
    """`x`, checked and as floating or complex numbers."""
    if x.ndim < 2:
        raise ValueError(f"expected matrices, got shape {list(x.shape)}")
    return E.inexact(x)


def squares(x: Value) -> Value:
    if matrices(x).shape[-2] != x.shape[-1]:
        raise ValueError(f"expected square matrices, got shape {list(x.shape)}")
    return E.inexact(x)


def same_type(x: Value, **_: Any) -> E.Type:
    return E.Type(x.shape, x.dtype)


def per_matrix(x: Value, *sizes: int, dtype: E.DType | None = None) -> E.Type:
    """The type of a result that has these sizes for each matrix of `x`."""
    return E.Type((*x.shape[:-2], *sizes), x.dtype if dtype is None else dtype)


def short_side(x: Value) -> int:
    return E.smaller(*x.shape[-2:])


def adjoint(x: Value) -> Value:
    return E.swap_axes(E.conjugate(x))


def product(first: Value, *others: Value) -> Value:
    return E.matmul(first, product(*others)) if others else first


def identity(rows: int, columns: int, dtype: E.DType) -> Value:
    return E.cast(E.equal(E.iota((rows, columns), 0), E.iota((rows, columns), 1)), dtype)


def as_row(vector: Value) -> Value:
    return E.expand_dims(vector, -2)


def as_column(vector: Value) -> Value:
    return E.expand_dims(vector, -1)


def as_factor(number: Value) -> Value:
    """One number per matrix, ready to multiply the matrices."""
    return as_column(as_column(number))


def reciprocal_or_zero(x: Value) -> Value:
    zero = E.equal(x, 0)
    return E.where(zero, 0, 1 / E.where(zero, 1, x))


def in_adjoints(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a derivative as textbooks write it, with conjugate transposes, to the engine's plain cotangents.

    The rule gets zeros in place of a missing cotangent.
    """

    def adapted(g: Any, y: Any, *inputs: Value, **params: Any) -> list[Value]:
        if isinstance(g, list):
            g = [E.zeros_like(result) if part is None else E.conjugate(part) for part, result in zip(g, y)]
        parts = rule(g if isinstance(g, list) else E.conjugate(g), y, *inputs, **params)
        return [E.conjugate(part) for part in ([parts] if isinstance(parts, Value) else parts)]

    return adapted


def leading_columns(g: Value, basis: Value, count: int) -> tuple[Value, Value]:
    """The first columns of an orthonormal basis, after their cotangent.

    The others matter only through the space that they span, which the first ones decide.
    """
    if basis.shape[-1] == count:
        return g, basis
    (g, g_rest), (basis, rest) = (E.split(x, [count, x.shape[-1] - count], -1) for x in (g, basis))
    return g - product(rest, adjoint(g_rest), basis), basis


def lapack(function: Callable[..., Any], failure: str, finite: bool = False) -> Callable[..., Any]:
    """A function of `numpy.linalg` that fails with a plain ValueError, and gives arrays where it gave scalars."""

    def compute(*arrays: np.ndarray, **params: Any) -> Any:
        if finite and not np.isfinite(arrays[0]).all():  # an iteration may never return from these
            raise ValueError("the matrix has infinite or NaN elements")
        try:
            found = function(*arrays, **params)
        except np.linalg.LinAlgError:
            raise ValueError(failure) from None
        return list(map(np.asarray, found)) if isinstance(found, tuple) else np.asarray(found)

    return compute
