"""Determinants, powers, exponentials and chains of products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value
from yuloh.ops.matrices.formulas import as_factor, identity, lapack, per_matrix, product, same_type, squares
from yuloh.ops.matrices.solving import inverse


def _cofactors(x: np.ndarray, determinants: np.ndarray) -> np.ndarray:
    """The derivative of the determinant. A singular matrix has one too, which its singular values give."""
    if determinants.all():
        return determinants[..., None, None] * np.linalg.inv(x).mT
    found, singular = np.empty(x.shape, x.dtype), determinants == 0
    found[~singular] = determinants[~singular, None, None] * np.linalg.inv(x[~singular]).mT
    u, values, vh = np.linalg.svd(x[singular])
    others = np.where(np.eye(x.shape[-1], dtype=bool), 1, values[:, None]).prod(-1)
    found[singular] = np.linalg.det(u @ vh)[:, None, None] * (u * others[:, None] @ vh).conj()
    return found


_FAILURE = "the determinant could not be found"
_COFACTORS = E.Primitive("cofactors", lambda x, _: same_type(x), lapack(_cofactors, _FAILURE))
_DET = E.Primitive("det", per_matrix, lapack(np.linalg.det, _FAILURE))
_DET.derivative(lambda g, y, x: as_factor(g) * _COFACTORS(x, E.stop_gradient(y)))
_SLOGDET = E.Primitive(
    "slogdet",
    lambda x: [per_matrix(x), per_matrix(x, dtype=E.real_dtype(x.dtype))],
    lapack(np.linalg.slogdet, _FAILURE),
    multiple=True,
)


@_COFACTORS.derivative
def _cofactors_rule(g: Value, y: Value, x: Value, determinants: Value) -> Value:
    transposed = E.swap_axes(inverse(x))
    return E.reduce_sum(g * y, (-2, -1), True) * transposed - product(y, E.swap_axes(g), transposed)


@_SLOGDET.derivative
def _slogdet_rule(gs: list[Value | None], ys: list[Value], x: Value) -> Value:
    g = E.zeros_like(ys[1]) if gs[1] is None else gs[1]
    if gs[0] is not None and E.is_complex(x.dtype):
        g = E.make_complex(g, E.imag(gs[0] * ys[0]))
    return as_factor(g) * E.swap_axes(inverse(E.where(as_factor(E.equal(ys[0], 0)), math.nan, x)))


@operator("determinant", names={"x": "Input"})
def det(x: Value, name: str | None = None) -> Value:
    """The determinant of each matrix."""
    return _DET(squares(x))


@operator("slogdet_v2", outputs=["Sign", "Logdet"])
def sign_and_logarithm(x: Value) -> tuple[Value, ...]:
    return tuple(_SLOGDET.results(squares(x)))


@method
@operator("slogdeterminant", names={"x": "Input"})
def slogdet(x: Value, name: str | None = None) -> Value:
    """The sign of the determinant and the logarithm of its modulus, stacked along a new first axis."""
    return E.stack(sign_and_logarithm(x))


@method
@operator("matrix_power")
def matrix_power(x: Value, n: int, name: str | None = None) -> Value:
    """The product of `n` copies of a matrix, or of its inverse if `n` is negative."""
    x = squares(x)
    if not isinstance(n, int):
        raise TypeError(f"n must be an integer, got {n!r}")
    if n == 0:
        return E.broadcast_to(identity(x.shape[-1], x.shape[-1], x.dtype), x.shape)
    result = base = inverse(x) if n < 0 else x
    for digit in f"{abs(n):b}"[1:]:
        result = product(result, result, *[base] * int(digit))
    return result


def _exponential(x: np.ndarray) -> np.ndarray:
    from scipy.linalg import expm

    return expm(x)


_EXPONENTIAL = E.Primitive("matrix_exp", same_type, _exponential)


@_EXPONENTIAL.derivative
def _exponential_rule(g: Value, y: Value, x: Value) -> Value:
    # The exponential of [[a, g], [0, a]] holds, at its top right, the derivative at `a` in the direction `g`.
    a, side = E.swap_axes(x), x.shape[-1]
    blocks = E.concat([E.concat([a, g], -1), E.concat([E.zeros_like(a), a], -1)], -2)
    return E.narrow(E.narrow(_EXPONENTIAL(blocks), -2, 0, side), -1, side, side)


@operator("matrix_exp")
def matrix_exp(x: Value, name: str | None = None) -> Value:
    """The sum over all k of `matrix_power(x, k) / k!`."""
    return _EXPONENTIAL(squares(x)) if x.ndim else E.exp(x)


@method
@operator("multi_dot")
def multi_dot(x: Sequence[Value], name: str | None = None) -> Value:
    """The product of a chain of matrices, in the cheapest order. Either end may be a vector."""
    if len(x) < 2 or any(m.ndim != 2 for m in x[1:-1]) or not {x[0].ndim, x[-1].ndim} <= {1, 2}:
        raise ValueError(f"expected two or more matrices, got shapes {[list(m.shape) for m in x]}")
    edges = [math.prod(x[0].shape[:-1]), *(m.shape[0] for m in x[1:]), math.prod(x[-1].shape[1:])]
    sizes = list(map(E.estimate, edges))

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The least number of multiplications for a part of the chain, and where to cut it."""
        options = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + sizes[start] * sizes[cut] * sizes[stop], cut)
            for cut in range(start + 1, stop)
        )
        return min(options, default=(0, start))

    def chain(start: int, stop: int) -> Value:
        cut = cheapest(start, stop)[1]
        return x[start] if cut == start else E.matmul(chain(start, cut), chain(cut, stop))

    return chain(0, len(x))
