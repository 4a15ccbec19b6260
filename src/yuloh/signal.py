"""Short-time Fourier transforms."""

from yuloh.ops.framing import frame, istft, overlap_add, stft

__all__ = ["frame", "istft", "overlap_add", "stft"]
