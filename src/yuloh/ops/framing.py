"""Signals as overlapping frames, and the short-time Fourier transform."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import Unmet
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value
from yuloh.ops.fourier import transform, transform_from_real, transform_to_real
from yuloh.ops.math.formulas import squared_modulus
from yuloh.ops.requirements import provided
from yuloh.ops.spatial.padding import pad

_LEAST_COVER = 1e-11  # the squared windows over a sample must add up to more, for it to be recovered


def _frames(x: np.ndarray, width: int, hop: int) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(x, width, -1)[..., ::hop, :].copy()


def _overlap(frames: np.ndarray, hop: int) -> np.ndarray:
    """Pieces of one hop each never overlap from frame to frame, so they are added for all frames at once."""
    *batch, count, width = frames.shape
    pieces = -(-width // hop)
    total = np.zeros((*batch, count + pieces - 1, hop), frames.dtype)
    for index in range(pieces):
        piece = frames[..., index * hop : (index + 1) * hop]
        total[..., index : index + count, : piece.shape[-1]] += piece
    return np.ascontiguousarray(total.reshape(*batch, total.shape[-2] * hop)[..., : (count - 1) * hop + width])


def _frames_type(x: Value, width: int, hop: int) -> E.Type:
    if hop < 1 or not 0 < width <= x.shape[-1]:
        raise ValueError(f"a signal of length {x.shape[-1]} has no frames of length {width} that are {hop} apart")
    return E.Type((*x.shape[:-1], (x.shape[-1] - width) // hop + 1, width), x.dtype)


def _overlap_type(frames: Value, hop: int) -> E.Type:
    *batch, count, width = frames.shape
    if hop < 1 or count < 1:
        raise ValueError(f"expected some frames and a positive hop_length, got {count} and {hop}")
    return E.Type((*batch, (count - 1) * hop + width), frames.dtype)


def _padded(x: Value, before: int, after: int) -> Value:
    return E.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])


_FRAMES = E.Primitive("frames", _frames_type, _frames, exact=True)
_OVERLAP = E.Primitive("overlap", _overlap_type, _overlap)
_FRAMES.derivative(lambda g, y, x, width, hop: _padded(_OVERLAP(g, hop=hop), 0, (x.shape[-1] - width) % hop))
_OVERLAP.derivative(lambda g, y, frames, hop: _FRAMES(g, width=frames.shape[-1], hop=hop))


def _check_end(x: Value, axis: int, least_rank: int) -> None:
    if axis not in (0, -1) or x.ndim < least_rank:
        raise ValueError(f"expected axis 0 or -1 of at least {least_rank}, got axis {axis} of shape {list(x.shape)}")


@operator("frame")
def frame(x: Value, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None) -> Value:
    """The last axis as [frame_length, frames], or the first as [frames, frame_length]."""
    _check_end(x, axis, 1)
    frames = _FRAMES(E.move_axis(x, axis, -1), width=frame_length, hop=hop_length)
    return E.swap_axes(frames) if axis else E.move_axis(E.move_axis(frames, -1, 0), -1, 0)


@operator("overlap_add")
def overlap_add(x: Value, hop_length: int, axis: int = -1, name: str | None = None) -> Value:
    """The sum of frames, each put back where `frame` took it from."""
    _check_end(x, axis, 2)
    frames = E.swap_axes(x) if axis else E.move_axis(E.move_axis(x, 0, -1), 0, -1)
    return E.move_axis(_OVERLAP(frames, hop=hop_length), -1, axis)


def _taper(window: Value | None, length: int | None, n_fft: int, dtype: E.DType) -> Value:
    """The window, by default ones, in the middle of a frame."""
    length = n_fft if length is None else length
    if not 0 < length <= n_fft:
        raise ValueError(f"win_length must lie in (0, n_fft], got {length} and n_fft {n_fft}")
    window = E.full((length,), 1, E.real_dtype(dtype)) if window is None else window
    if window.shape != (length,):
        raise Unmet(f"expected a window of shape [{length}], got {list(window.shape)}")
    return _padded(window, (n_fft - length) // 2, (n_fft - length + 1) // 2)


@method
@operator("stft")
def stft(
    x: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Value:
    """The spectra of windowed frames, as [..., frequencies, frames]. By default the hop is a quarter of a frame.

    `center` pads the signal so that frame t has its middle at sample t * hop. Of a real signal's frequencies,
    only the first half is given unless `onesided` is false.
    """
    _check_end(x, -1, 1)
    x = E.inexact(x)
    taper = _taper(window, win_length, n_fft, x.dtype)
    if center:
        x = pad(x, [n_fft // 2] * 2, pad_mode)
    frames = _FRAMES(x, width=n_fft, hop=n_fft // 4 if hop_length is None else hop_length) * taper
    if onesided and E.is_complex(frames.dtype):
        raise ValueError("the spectrum of a complex signal or window cannot be onesided")
    whole = E.is_complex(frames.dtype) or onesided is False
    return E.swap_axes((transform if whole else transform_from_real)(frames, -1, _norm(normalized), True))


def _norm(normalized: bool) -> str:
    return "ortho" if normalized else "backward"


@method
@operator("istft")
def istft(
    x: Value,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Value | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Value:
    """The signal whose `stft` is nearest to `x`, or at most its first `length` samples."""
    if not E.is_complex(x.dtype):
        raise TypeError(f"expected complex spectra, got {x.dtype}")
    if x.ndim < 2 or x.shape[-2] != (n_fft // 2 + 1 if onesided else n_fft):
        raise ValueError(f"shape {list(x.shape)} does not fit n_fft {n_fft} with onesided={onesided}")
    taper = _taper(window, win_length, n_fft, x.dtype)
    if onesided if return_complex else E.is_complex(taper.dtype):
        raise ValueError("a complex signal needs return_complex=True and onesided=False")
    hop = n_fft // 4 if hop_length is None else hop_length
    invert = transform if return_complex else transform_to_real
    frames = invert(E.swap_axes(x), -1, _norm(normalized), False, [n_fft]) * E.conjugate(taper)
    signal = _OVERLAP(frames, hop=hop)
    cover = _OVERLAP(E.broadcast_to(squared_modulus(taper), frames.shape[-2:]), hop=hop)
    start = n_fft // 2 if center else 0
    kept = cover.size - 2 * start if length is None else E.smaller(length, cover.size - start)
    signal, cover = (E.narrow(part, -1, start, kept) for part in (signal, cover))
    return signal / provided(cover, cover > _LEAST_COVER, "the windows leave gaps: the NOLA condition fails")
