"""The mel scale, decibels, and the matrices that make features of a spectrum."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any

import numpy as np

import yuloh
from yuloh import Tensor, to_tensor
from yuloh.audio.windows import get_window
from yuloh.core.dtype import DTypeLike
from yuloh.io.checks import require

__all__ = [
    "compute_fbank_matrix", "create_dct", "fft_frequencies", "hz_to_mel", "mel_frequencies", "mel_to_hz",
    "power_to_db", "get_window",
]  # fmt: skip

# Slaney's scale is linear up to a knee, and then takes 27 mels for each factor of 6.4.
_KNEE_HZ, _KNEE_MEL, _MELS_PER_LOG = 1000.0, 15.0, 27 / math.log(6.4)


def _library(x: Any) -> ModuleType:
    """Numbers stay numbers, also while a program is being recorded."""
    return yuloh if isinstance(x, Tensor) else np


def hz_to_mel(freq: Any, htk: bool = False) -> Any:
    """A number or a tensor of hertz, in mels: Slaney's, or those of the HTK toolkit."""
    xp, knees = _library(freq), freq / _KNEE_HZ
    if htk:
        return 2595 * xp.log10(1 + freq / 700)
    return xp.where(knees > 1, _KNEE_MEL + xp.log(xp.clip(knees, 1, None)) * _MELS_PER_LOG, knees * _KNEE_MEL)[()]


def mel_to_hz(mel: Any, htk: bool = False) -> Any:
    """The inverse of `hz_to_mel`."""
    if htk:
        return 700 * (10 ** (mel / 2595) - 1)
    xp = _library(mel)
    return _KNEE_HZ * xp.where(mel > _KNEE_MEL, xp.exp((mel - _KNEE_MEL) / _MELS_PER_LOG), mel / _KNEE_MEL)[()]


def _mel_grid(count: int, f_min: float, f_max: float, htk: bool) -> np.ndarray:
    return mel_to_hz(np.linspace(hz_to_mel(float(f_min), htk), hz_to_mel(float(f_max), htk), count), htk)


def _fft_grid(sr: int, n_fft: int) -> np.ndarray:
    return np.linspace(0, sr / 2, n_fft // 2 + 1)


def mel_frequencies(
    n_mels: int = 64, f_min: float = 0.0, f_max: float = 11025.0, htk: bool = False, dtype: DTypeLike = "float32"
) -> Tensor:
    """Frequencies in hertz that lie evenly on the mel scale."""
    return to_tensor(_mel_grid(n_mels, f_min, f_max, htk), dtype)


def fft_frequencies(sr: int, n_fft: int, dtype: DTypeLike = "float32") -> Tensor:
    """The frequency of each bin of a one-sided spectrum. As in Paddle, the last is `sr / 2` even if `n_fft` is odd."""
    return to_tensor(_fft_grid(sr, n_fft), dtype)


def compute_fbank_matrix(
    sr: int,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Triangular filters as [mels, bins]. They have unit area ("slaney"), unit p-norm (a number) or unit height."""
    f_max = sr / 2 if f_max is None else f_max
    require(f_min < f_max, f"f_min must lie below f_max, got {f_min} and {f_max}")
    corners = _mel_grid(n_mels + 2, f_min, f_max, htk)
    filters = np.array([np.interp(_fft_grid(sr, n_fft), corners[i : i + 3], [0, 1, 0]) for i in range(n_mels)])
    if isinstance(norm, str):
        require(norm == "slaney", f"norm must be 'slaney', a number or None, got {norm!r}")
        filters *= 2 / (corners[2:] - corners[:-2])[:, None]
    elif norm is not None:
        filters /= np.linalg.norm(filters, norm, 1, keepdims=True).clip(1e-12)
    return to_tensor(filters, dtype)


def power_to_db(spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0) -> Tensor:
    """Decibels above `ref_value`, with powers of at least `amin`, and at most `top_db` below the greatest of all."""
    require(amin > 0 and ref_value > 0, f"amin and ref_value must be positive, got {amin} and {ref_value}")
    require(top_db is None or top_db >= 0, f"top_db cannot be negative, got {top_db}")
    decibels = 10 * (spect.clip(amin).log10() - math.log10(max(ref_value, amin)))
    return decibels if top_db is None else decibels.maximum(decibels.max() - top_db)


def create_dct(n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: DTypeLike = "float32") -> Tensor:
    """The first columns of the cosine transform of type II, as [n_mels, n_mfcc]."""
    require(norm in ("ortho", None), f"norm must be 'ortho' or None, got {norm!r}")
    orders = np.arange(n_mfcc)
    cosines = np.cos(np.outer(np.arange(n_mels) + 0.5, orders) * (math.pi / n_mels))
    return to_tensor(cosines * (np.sqrt(np.where(orders, 2, 1) / n_mels) if norm else 2), dtype)
