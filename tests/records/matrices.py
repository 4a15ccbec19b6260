"""Decompositions, solvers and functions of matrices.

Where vectors are defined only up to a sign or a phase, what is compared is a product that cancels it.
"""

import numpy as np
import scipy.linalg

import paddle
from paddle import linalg
from records import Call, Fixed, Record, integers, normal, uniform

DTYPES = ("float64", "float32", "complex128")
OBLONG = [(Call(normal(2, 3)), ValueError, "square")]
VECTOR = [(Call(normal(3)), ValueError, "expected matrices")]
NOT_FINITE = [(Call(np.full((2, 2), np.nan)), ValueError, "NaN")]


def regular(*shape):
    return normal(*shape) * 0.4 + 2 * np.eye(*shape[-2:])


def h(x):
    return x.conj().mT


def real(dtype):
    return dtype.replace("complex128", "float64")


def as_complex(dtype):
    return "complex64" if dtype == "float32" else "complex128"


def record(function, reference, *samples, **options):
    return Record(function, reference, list(samples), **{"dtypes": DTYPES, "tolerance": 5} | options)


def both(name, formula, ours, theirs, *samples, **options):
    """A record for `formula(function, ...)`, which works on tensors and on arrays."""
    return record(
        lambda *args, **kwargs: formula(ours, *args, **kwargs),
        lambda *args, **kwargs: formula(theirs, *args, **kwargs),
        *samples,
        name=name,
        **options,
    )


def of_hermitian(function, x, **options):
    return function(x + h(x), **options)


def projectors(vectors):
    return vectors[..., :, None, :] * vectors.conj()[..., None, :, :]


def eigenpairs(function, x, **options):
    values, vectors = function(x, **options)
    return values, projectors(vectors)


def singular_triples(function, x, side=2, full_matrices=False):
    u, values, vh = function(x, full_matrices)
    pairs = u[..., :, None, :side] * vh.mT[..., None, :, :side]
    return values, pairs, projectors(u).sum(-1), u[..., side:] @ h(u[..., side:])


def complete_qr(function, x):
    (q, r), side = function(x, "complete"), x.shape[-1]
    return q[..., :side], r, q[..., side:] @ h(q[..., side:])


def solve(a, b, left=True):
    if b.shape == a.shape[:-1] or b.ndim == 1:
        return np.linalg.solve(a if left else a.mT, b[..., None])[..., 0]
    return np.linalg.solve(a, b) if left else b @ np.linalg.inv(a)


def triangular_solve(a, b, upper=True, transpose=False, unitriangular=False):
    a = np.where(np.eye(a.shape[-1]) * unitriangular, 1, np.triu(a) if upper else np.tril(a))
    return np.linalg.solve(a.mT if transpose else a, b)


def from_factor(x, upper):
    return h(x) @ x if upper else x @ h(x)


def lu(x):
    packed, pivots = scipy.linalg.lu_factor(x)
    return packed, (pivots + 1).astype("int32")


def reflections(x, tau):
    q = np.eye(len(x))
    for v, scale in zip((np.tril(x, -1) + np.eye(*x.shape)).T, tau):
        q = q - scale * np.outer(q @ v, v.conj())
    return q[:, : x.shape[1]]


def lstsq(a, b, rcond=None, driver=None):
    solution, errors, rank, values = np.linalg.lstsq(a, b, rcond)
    return [solution, errors, np.int32(rank), values] if driver else [solution, values[:0], np.int32(rank), values[:0]]


def cov(x, rowvar=True, ddof=True, fweights=None, aweights=None):
    return np.cov(x, None, rowvar, ddof=int(ddof), fweights=fweights, aweights=aweights)


def rebuilt(u, values, v):
    return u * values[..., None, :] @ h(v)


SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])

RECORDS = [
    record(
        paddle.inverse,
        np.linalg.inv,
        Call(regular(2, 3, 3)),
        Call(regular(0, 2, 2)),
        errors=[*OBLONG, *VECTOR, (Call(SINGULAR), ValueError, "singular")],
        dtypes=(*DTYPES, "float16"),
    ),
    record(
        linalg.solve,
        solve,
        Call(regular(2, 3, 3), normal(3, 2)),
        Call(regular(3, 3), normal(3)),
        Call(regular(2, 3, 3), normal(2, 3)),
        Call(regular(3, 3), normal(2, 3), left=False),
        errors=[(Call(regular(2, 2), normal(3, 1)), ValueError, "do not fit")],
    ),
    record(
        linalg.triangular_solve,
        triangular_solve,
        Call(regular(3, 3), normal(3, 2)),
        Call(regular(4, 3, 3), normal(3, 2), False, True),
        Call(regular(3, 3), normal(4, 3, 1), False, unitriangular=True),
        Call(regular(2, 3, 3), normal(2, 3, 1), unitriangular=True),
    ),
    record(
        linalg.cholesky_solve,
        lambda b, x, upper=False: np.linalg.solve(from_factor(np.triu(x) if upper else np.tril(x), upper), b),
        Call(normal(3, 2), regular(2, 3, 3)),
        Call(normal(3, 2), regular(3, 3), True),
    ),
    record(
        linalg.cholesky_inverse,
        lambda x, upper=False: np.linalg.inv(from_factor(x, upper)),
        Call(np.tril(regular(3, 3))),
        Call(np.triu(regular(3, 3)), True),
    ),
    both(
        "cholesky",
        of_hermitian,
        paddle.cholesky,
        np.linalg.cholesky,
        Call(regular(2, 3, 3)),
        Call(regular(3, 3), upper=True),
        errors=[(Call(-regular(2, 2)), ValueError, "positive definite")],
    ),
    record(
        linalg.qr,
        lambda *given: tuple(found) if isinstance(found := np.linalg.qr(*given), tuple) else found,
        Call(normal(2, 4, 2)),
        Call(regular(2, 4), "complete"),
        Call(regular(3, 3), "r"),
        errors=[*VECTOR, (Call(normal(2, 2), "raw"), ValueError, "'raw'")],
    ),
    both("complete_qr", complete_qr, linalg.qr, np.linalg.qr, Call(normal(4, 2))),
    record(
        linalg.householder_product,
        reflections,
        Call(normal(4, 3), normal(2)),
        Call(normal(3, 3), np.array([1.2, 0.3, 0])),
        errors=[(Call(normal(2, 3), normal(2)), ValueError, "m >= n")],
    ),
    record(
        linalg.ormqr,
        lambda x, tau, y, left=True, transpose=False: reflections(x, tau) @ y if left else y @ h(reflections(x, tau)),
        Call(normal(3, 3), normal(2), normal(3, 2)),
        Call(normal(3, 3), normal(3), normal(2, 3), False, True),
    ),
    record(
        linalg.lu,
        lu,
        *(Call(regular(*shape)[::-1].copy()) for shape in [(3, 3), (4, 2), (2, 4)]),
        errors=[(Call(normal(2, 2), False), ValueError, "without pivoting")],
    ),
    record(
        lambda x: linalg.lu_unpack(*linalg.lu(x)),
        scipy.linalg.lu,
        Call(normal(2, 4, 3)),
        Call(normal(2, 3)),
        name="lu_unpack",
    ),
    record(
        linalg.lu_solve,
        lambda b, packed, pivots, trans="N": scipy.linalg.lu_solve((packed, pivots - 1), b, "NTC".index(trans)),
        *(Call(normal(3, 2), regular(3, 3), np.array([3, 3, 3], "int32"), trans) for trans in "NTC"),
        errors=[
            (Call(normal(2, 1), regular(2, 2), np.array([3, 2])), ValueError, "pivot 3"),
            (Call(normal(2, 1), regular(2, 2), np.array([1])), ValueError, "pivots"),
        ],
    ),
    both(
        "svd",
        singular_triples,
        linalg.svd,
        np.linalg.svd,
        Call(normal(2, 3, 3), 3),
        Call(normal(2, 3)),
        Call(normal(4, 2), full_matrices=True),
        Call(normal(2, 4), full_matrices=True),
        errors=VECTOR + NOT_FINITE,
        result_dtypes=lambda dtype: [real(dtype), dtype, dtype, dtype],
    ),
    record(linalg.svdvals, np.linalg.svdvals, Call(normal(2, 3, 2)), errors=NOT_FINITE, result_dtypes=real),
    both(
        "eigh",
        lambda function, x, **options: eigenpairs(function, x + h(x), **options),
        linalg.eigh,
        np.linalg.eigh,
        Call(normal(2, 3, 3)),
        Call(normal(2, 2), UPLO="U"),
        errors=[*NOT_FINITE, (Call(normal(2, 2), UPLO="X"), ValueError, "'X'")],
        result_dtypes=lambda dtype: [real(dtype), dtype],
    ),
    both("eigvalsh", of_hermitian, paddle.eigvalsh, np.linalg.eigvalsh, Call(normal(2, 3, 3)), result_dtypes=real),
    both("eig", eigenpairs, linalg.eig, np.linalg.eig, Call(normal(3, 3, 3)), errors=OBLONG, result_dtypes=as_complex),
    record(linalg.eigvals, lambda x: np.linalg.eigvals(x.mT), Call(normal(3, 3)), result_dtypes=as_complex),
    record(linalg.det, np.linalg.det, Call(normal(2, 3, 3)), Call(normal(2, 2)), errors=OBLONG),
    record(linalg.det, np.linalg.det, Call(np.stack([SINGULAR, regular(3, 3)])), derivatives=1, name="singular_det"),
    record(linalg.slogdet, lambda x: np.stack(np.linalg.slogdet(x)), Call(normal(3, 2, 2)), Call(-regular(3, 3))),
    record(
        linalg.matrix_power,
        np.linalg.matrix_power,
        *(Call(regular(3, 2, 2), n) for n in (1, 6, -3)),
        errors=[(Call(normal(2, 2), 0.5), TypeError, "0.5")],
    ),
    record(linalg.matrix_exp, scipy.linalg.expm, Call(normal(2, 3, 3)), Call(normal(2, 2)), errors=OBLONG),
    record(
        linalg.multi_dot,
        np.linalg.multi_dot,
        Call([normal(3, 2), normal(2, 4), normal(4, 2), normal(2, 5)]),
        Call([normal(3), normal(3, 2), normal(2)]),
        errors=[(Call([normal(2, 2)]), ValueError, "two or more")],
    ),
    record(
        linalg.matrix_rank,
        lambda x, tol=None, hermitian=False, rtol=None: np.linalg.matrix_rank(x, tol, hermitian, rtol=rtol),
        Call(np.stack([SINGULAR, regular(3, 3)])),
        Call(np.diag([3.0, -2, 0.5]), 1.0, True),
        Call(np.diag([3.0, -2, 0.5]), rtol=0.8),
        errors=[(Call(normal(2, 2), 1.0, atol=1.0), ValueError, "together")],
        dtypes=DTYPES[:2],
        derivatives=0,
    ),
    record(
        linalg.cond,
        np.linalg.cond,
        Call(normal(3, 2)),
        *(Call(regular(2, 3, 3), p) for p in (-2, 1, "fro", "nuc", -np.inf)),
        errors=[(Call(normal(2, 3), 1), ValueError, "square")],
        result_dtypes=real,
    ),
    record(
        linalg.pinv,
        np.linalg.pinv,
        Call(normal(2, 4, 2)),
        Call(np.eye(2, 3)),
        Call(regular(2, 2) * [[1, 0], [1, 1]], 1e-6),
    ),
    record(
        linalg.lstsq,
        lstsq,
        Call(normal(4, 2), normal(4, 3), driver="gelsd"),
        Call(normal(2, 3), normal(2, 1)),
        errors=[(Call(normal(2, 2), normal(2, 2), driver="qr"), ValueError, "'qr'")],
        result_dtypes=lambda dtype: [dtype, real(dtype), "int32", real(dtype)],
    ),
    record(lambda x: rebuilt(*linalg.svd_lowrank(x, niter=1)), np.array, Call(regular(4, 2)), name="svd_lowrank"),
    record(
        lambda x: rebuilt(*linalg.pca_lowrank(x, 2, niter=1)),
        lambda x: x - x.mean(0),
        Call(regular(4, 2)),
        errors=[(Call(normal(4, 1)), ValueError, "q must")],
        name="pca_lowrank",
    ),
    record(
        linalg.cov,
        cov,
        Call(normal(4)),
        Call(normal(4, 2), False, False),
        Call(normal(2, 4), fweights=integers(1, 4, 4), aweights=uniform(0.5, 2, 4)),
        errors=[
            (Call(normal(2, 2), fweights=np.array([1, -1])), ValueError, "negative"),
            (Call(normal(2, 2), fweights=Fixed([1, 0.5])), ValueError, "whole"),
        ],
        dtypes=DTYPES[:2],
    ),
    record(linalg.corrcoef, np.corrcoef, Call(normal(3, 5)), Call(normal(5, 2), rowvar=False)),
]
