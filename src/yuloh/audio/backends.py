"""Reading and writing WAV files of whole-numbered samples."""

from __future__ import annotations

import contextlib
import io
import os
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from yuloh import Tensor, to_tensor
from yuloh.formats.files import replacing
from yuloh.io.checks import require

__all__ = ["get_current_backend", "list_available_backends", "set_backend"]

File = str | os.PathLike[str] | BinaryIO

_BACKEND = "wave_backend"


def get_current_backend() -> str:
    """The name of what reads and writes sound files."""
    return _BACKEND


def list_available_backends() -> list[str]:
    """The names that `set_backend` takes. There is one."""
    return [_BACKEND]


def set_backend(backend_name: str) -> None:
    """Choose what reads and writes sound files. Only "wave_backend" exists."""
    if backend_name != _BACKEND:
        raise NotImplementedError(f"(Unimplemented) the only audio backend is {_BACKEND!r}, got {backend_name!r}")


@dataclass
class AudioInfo:
    """What the header of a sound file says."""

    sample_rate: int  # per second
    num_samples: int  # in each channel
    num_channels: int
    bits_per_sample: int
    encoding: str


@contextlib.contextmanager
def _opened(file: File) -> Iterator[wave.Wave_read]:
    try:
        with wave.open(os.fspath(file) if isinstance(file, os.PathLike) else file, "rb") as sound:
            yield sound
    except (wave.Error, EOFError) as error:
        raise NotImplementedError(f"cannot read {file} as a PCM WAV file: {str(error) or 'it ends early'}") from error


def info(filepath: File) -> AudioInfo:
    """The sample rate, length, channels and sample format of a WAV file."""
    with _opened(filepath) as sound:
        channels, width, rate, frames, *_ = sound.getparams()
    return AudioInfo(rate, frames, channels, 8 * width, "PCM_S" if width > 1 else "PCM_U")


def load(
    filepath: File, frame_offset: int = 0, num_frames: int = -1, normalize: bool = True, channels_first: bool = True
) -> tuple[Tensor, int]:
    """The samples as float32, in [-1, 1) or else as the whole numbers of the file, and how many make a second."""
    require(frame_offset >= 0 and num_frames >= -1, f"cannot read {num_frames} frames from frame {frame_offset}")
    with _opened(filepath) as sound:
        channels, width, rate, frames, *_ = sound.getparams()
        sound.setpos(min(frame_offset, frames))
        content = sound.readframes(frames if num_frames == -1 else num_frames)
        if width > 4 or len(content) % (channels * width):
            raise wave.Error(f"{len(content)} bytes are not frames of {channels} samples of at most 32 bits")
    # Each sample becomes the top of an int32. Only 8-bit ones are stored without a sign.
    octets = np.frombuffer(content, np.uint8).reshape(-1, width) ^ np.uint8(128 * (width == 1))
    tops = np.pad(octets, [(0, 0), (4 - width, 0)]).view("<i4").reshape(-1, channels)
    samples = tops / 2.0 ** (31 if normalize else 32 - 8 * width)
    return to_tensor(samples.T if channels_first else samples, "float32"), rate


def save(
    filepath: File,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Write 16-bit samples. Floating ones are taken to lie in [-1, 1], and louder ones are clipped."""
    require(src.ndim == 2, f"expected channels and frames, got shape {list(src.shape)}")
    require(bits_per_sample in (None, 16), f"bits_per_sample must be 16, got {bits_per_sample}")
    require(encoding in (None, "PCM_S", "PCM_16", "PCM16"), f"the encoding must be 'PCM_S', got {encoding!r}")
    samples = (src.T if channels_first else src).astype("float64").numpy() * (2**15 if src.is_floating_point() else 1)
    require(not np.isnan(samples).any(), "the sound holds NaN")
    require(0 < samples.shape[1] < 2**15, f"{samples.shape[1]} channels do not fit a WAV file; see channels_first")
    require(sample_rate >= 1, f"sample_rate must be positive, got {sample_rate}")
    content = io.BytesIO()
    with wave.open(content, "wb") as sound:
        sound.setparams((samples.shape[1], 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes(samples.clip(-(2**15), 2**15 - 1).astype(np.int16).tobytes())
    with replacing(filepath) if isinstance(filepath, str | os.PathLike) else contextlib.nullcontext(filepath) as stream:
        stream.write(content.getbuffer())
