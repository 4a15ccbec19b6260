"""Window functions, from SciPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh import Tensor, to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.ops.array.arguments import PlaceLike


def _samples(window: str | tuple[Any, ...], length: int, periodic: bool) -> np.ndarray:
    from scipy import signal

    return signal.get_window(window, length, bool(periodic)) if length else np.zeros(0)


def get_window(
    window: str | tuple[Any, ...], win_length: int, fftbins: bool = True, dtype: DTypeLike = "float64"
) -> Tensor:
    """A window by its name, or by its name and parameters: ("gaussian", 7). Without `fftbins` it is symmetric."""
    return to_tensor(_samples(window, win_length, fftbins), dtype)


def _tensor(samples: np.ndarray, dtype: DTypeLike, device: PlaceLike, requires_grad: bool) -> Tensor:
    return to_tensor(samples, dtype or "float32", device, not requires_grad)


def _plain(name: str) -> Callable[..., Tensor]:
    def window(
        window_length: int,
        periodic: bool = True,
        *,
        dtype: DTypeLike = "float32",
        layout: str | None = None,
        device: PlaceLike = None,
        pin_memory: bool = False,
        requires_grad: bool = False,
    ) -> Tensor:
        return _tensor(_samples(name, window_length, periodic), dtype, device, requires_grad)

    window.__name__ = window.__qualname__ = f"{name}_window"
    window.__doc__ = f"The {name.title()} window: one period of it, or else symmetric."
    return window


bartlett_window, blackman_window, hann_window = map(_plain, ("bartlett", "blackman", "hann"))


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike = "float32",
    layout: str | None = None,
    device: PlaceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """`alpha - beta * cos`, over one period."""
    return _tensor(_samples(("general_cosine", [alpha, beta]), window_length, periodic), dtype, device, requires_grad)


def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DTypeLike = "float32",
    layout: str | None = None,
    device: PlaceLike = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
) -> Tensor:
    """The Kaiser window, which narrows as `beta` grows."""
    return _tensor(_samples(("kaiser", beta), window_length, periodic), dtype, device, requires_grad)
