"""LAPACK in float32. NumPy computes in float64, which takes twice as long, but spares small matrices SciPy's import."""

from __future__ import annotations

import numpy as np

_LEAST_SIDE = 32
_BLOCK = 64  # columns of workspace, which let a factoring work on blocks


def _is_worth_it(a: np.ndarray) -> bool:
    return a.dtype == np.float32 and min(a.shape[-2:]) >= _LEAST_SIDE and a.size > 0


def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if not (_is_worth_it(a) and b.size):
        return np.linalg.solve(a, b)
    from scipy.linalg.lapack import sgesv

    if a.ndim == b.ndim == 2:
        *_, found, failure = sgesv(a, b)
        if failure:
            raise np.linalg.LinAlgError
        return found
    return np.vectorize(solve, signature="(n,n),(n,k)->(n,k)")(a, b)


def inverse(a: np.ndarray) -> np.ndarray:
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype)) if _is_worth_it(a) else np.linalg.inv(a)


def qr(a: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray]:
    if not (_is_worth_it(a) and mode == "reduced"):
        return np.linalg.qr(a, mode)  # type: ignore[call-overload]
    from scipy.linalg.lapack import sgeqrf, sorgqr

    if a.ndim == 2:
        side, room = min(a.shape), _BLOCK * a.shape[1]
        reflectors, scales, *_ = sgeqrf(a, room)
        return sorgqr(reflectors[:, :side], scales, room)[0], np.triu(reflectors[:side])
    return np.vectorize(qr, signature="(m,n),()->(m,k),(k,n)")(a, mode)
