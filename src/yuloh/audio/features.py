"""Layers from signals [batch, samples] to features [batch, features, frames]."""

from __future__ import annotations

from typing import Any, TypeAlias

from yuloh import Tensor, matmul
from yuloh.audio.functional import compute_fbank_matrix, create_dct, get_window, power_to_db
from yuloh.core.dtype import DTypeLike
from yuloh.io.checks import require
from yuloh.nn import Layer
from yuloh.signal import stft

__all__ = ["LogMelSpectrogram", "MelSpectrogram", "MFCC", "Spectrogram"]

Window: TypeAlias = str | tuple[Any, ...]


class Spectrogram(Layer):
    """The magnitudes of `signal.stft`, to a power."""

    def __init__(
        self,
        n_fft: int = 512,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 1.0,
        center: bool = True,
        pad_mode: str = "reflect",
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        require(power > 0, f"power must be positive, got {power}")
        self.power, self._framing = power, (n_fft, hop_length, win_length)
        self._center, self._pad_mode = center, pad_mode
        self.register_buffer("fft_window", get_window(window, n_fft if win_length is None else win_length, True, dtype))

    def forward(self, x: Tensor) -> Tensor:
        return stft(x, *self._framing, self.fft_window, self._center, self._pad_mode).abs() ** self.power


class MelSpectrogram(Layer):
    """A `Spectrogram` through the filters of `compute_fbank_matrix`."""

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 2048,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float | None = "slaney",
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        self.n_mels, self.f_min, self.f_max, self.htk, self.norm = n_mels, f_min, f_max, htk, norm
        self._spectrogram = Spectrogram(n_fft, hop_length, win_length, window, power, center, pad_mode, dtype)
        f_max = sr // 2 if f_max is None else f_max
        self.register_buffer("fbank_matrix", compute_fbank_matrix(sr, n_fft, n_mels, f_min, f_max, htk, norm, dtype))

    def forward(self, x: Tensor) -> Tensor:
        return matmul(self.fbank_matrix, self._spectrogram(x))


class LogMelSpectrogram(Layer):
    """A `MelSpectrogram` in decibels."""

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float | None = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        self.ref_value, self.amin, self.top_db = ref_value, amin, top_db
        spectrum = n_fft, hop_length, win_length, window, power, center, pad_mode
        self._melspectrogram = MelSpectrogram(sr, *spectrum, n_mels, f_min, f_max, htk, norm, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return power_to_db(self._melspectrogram(x), self.ref_value, self.amin, self.top_db)


class MFCC(Layer):
    """Mel-frequency cepstral coefficients: the cosine transform of a `LogMelSpectrogram`."""

    def __init__(
        self,
        sr: int = 22050,
        n_mfcc: int = 40,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Window = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float | None = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        require(n_mfcc <= n_mels, f"n_mfcc cannot exceed n_mels, got {n_mfcc} and {n_mels}")
        spectrum, filters = (n_fft, hop_length, win_length, window, power, center, pad_mode), (f_min, f_max, htk, norm)
        self._log_melspectrogram = LogMelSpectrogram(sr, *spectrum, n_mels, *filters, ref_value, amin, top_db, dtype)
        self.register_buffer("dct_matrix", create_dct(n_mfcc, n_mels, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        return matmul(self.dct_matrix, self._log_melspectrogram(x), transpose_x=True)
