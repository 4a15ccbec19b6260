"""Signals cut into frames, and their short-time Fourier transforms."""

import numpy as np

import paddle
from records import Call, Record, normal, uniform

REALS = ("float64", "float32")


def as_complex(dtype):
    return "complex64" if dtype == "float32" else "complex128"


def frame(x, width, hop, axis=-1):
    starts = range(0, x.shape[axis] - width + 1, hop)
    return np.stack([x.take(range(start, start + width), axis) for start in starts], axis)


def overlap_add(x, hop, axis=-1):
    frames = x.T if axis else x
    total = np.zeros(((len(frames) - 1) * hop + frames.shape[1], *frames.shape[2:]), x.dtype)
    for index, part in enumerate(frames):
        total[index * hop : index * hop + len(part)] += part
    return total.T if axis else total


def taper(n_fft, length, window):
    window = np.ones(length or n_fft) if window is None else window
    return np.pad(window, ((n_fft - len(window)) // 2, (n_fft - len(window) + 1) // 2))[:, None]


def stft(x, n_fft, hop=None, length=None, window=None, center=True, mode="reflect", normalized=False, onesided=None):
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2 * center,) * 2], mode)
    frames = frame(x, n_fft, hop or n_fft // 4) * taper(n_fft, length, window)
    spectrum = np.fft.fft if np.iscomplexobj(x) or onesided is False else np.fft.rfft
    return spectrum(frames, axis=-2, norm="ortho" if normalized else None)


def istft(x, n_fft, hop, win_length=None, window=None, center=True, normalized=False, onesided=True, length=None):
    weights = taper(n_fft, win_length, window)
    frames = np.fft.irfft(x, n_fft, -2, "ortho" if normalized else None) * weights
    signal = overlap_add(frames, hop) / overlap_add(np.tile(weights**2, x.shape[-1]), hop)
    edge = n_fft // 2 * center
    return signal[..., edge : edge + length if length else signal.shape[-1] - edge]


RECORDS = [
    Record(
        paddle.signal.frame,
        frame,
        [Call(normal(2, 8), 3, 2), Call(normal(7, 2), 2, 3, 0), Call(normal(4), 4, 1, 0)],
        errors=[(Call(normal(3), 4, 1), ValueError, "no frames"), (Call(normal(3, 3), 2, 1, 1), ValueError, "axis 1")],
    ),
    Record(
        paddle.signal.overlap_add,
        overlap_add,
        [Call(normal(2, 5, 3), 2), Call(normal(3, 2, 2), 3, 0)],
        errors=[(Call(normal(2, 2), 0), ValueError, "positive")],
    ),
    Record(
        paddle.signal.stft,
        stft,
        [
            Call(normal(2, 9), 4),
            Call(normal(11), 5, 2, 2, uniform(0.5, 1, 2), True, "constant", True, False),
            Call(normal(9), 4, 3, center=False),
        ],
        errors=[(Call(normal(9), 4, window=normal(3)), ValueError, "window of shape")],
        dtypes=(*REALS, "complex128"),
        result_dtypes=as_complex,
    ),
    Record(
        lambda re, im, *rest, **options: paddle.signal.istft(paddle.complex(re, im), *rest, **options),
        lambda re, im, *rest, **options: istft(re + 1j * im, *rest, **options),
        [
            Call(normal(2, 3, 4), normal(2, 3, 4), 4, 2),
            Call(normal(3, 4), normal(3, 4), 5, 1, 5, uniform(0.5, 1, 5), False, True, length=6),
        ],
        errors=[
            (Call(normal(3, 4), normal(3, 4), 4, 3, 2), ValueError, "NOLA"),
            (Call(normal(4, 4), normal(4, 4), 4, 2), ValueError, "does not fit"),
        ],
        dtypes=REALS,
        name="istft",
    ),
]
