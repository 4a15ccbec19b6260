"""Discrete Fourier transforms.

`n` or `s` gives the length of the signal along each axis, to which the input is cut or padded. `norm` names the
direction that divides by the length; with "ortho" both divide by its root. A real signal has a Hermitian spectrum,
and the other way round, of which only the first half of the last axis is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.framework.dtype import get_default_dtype
from yuloh.ops.array import arange
from yuloh.ops.array.arguments import PlaceLike, delivered
from yuloh.ops.fourier import Lengths, fftshift, ifftshift, transform, transform_from_real, transform_to_real

__all__ = [
    "fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "rfft", "rfft2", "rfftn", "irfft", "irfft2", "irfftn",
    "hfft", "hfft2", "hfftn", "ihfft", "ihfft2", "ihfftn", "fftfreq", "rfftfreq", "fftshift", "ifftshift",
]  # fmt: skip


def _family(stem: str, operator: Callable[..., Tensor], forward: bool, summary: str) -> list[Callable[..., Tensor]]:
    """One transform over one axis, over two and over any number."""

    def over_any(
        x: Tensor,
        s: Lengths = None,
        axes: Sequence[int] | None = None,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return delivered(operator(x, axes, norm or "backward", forward, s), out, None, False)

    def over_two(
        x: Tensor,
        s: Sequence[int] | None = None,
        axes: Sequence[int] = (-2, -1),
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        if axes is not None and len(axes) != 2:
            raise ValueError(f"(InvalidArgument) {stem}2: expected two axes, got {list(axes)}")
        return over_any(x, s, axes, norm, out=out)

    def over_one(
        x: Tensor,
        n: int | None = None,
        axis: int = -1,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return over_any(x, [n], [-1 if axis is None else axis], norm, out=out)

    members: list[Any] = [over_one, over_two, over_any]
    for member, suffix, where in zip(members, ("", "2", "n"), ("one axis", "two axes", "some axes, by default all")):
        member.__name__ = member.__qualname__ = stem + suffix
        member.__doc__ = f"{summary}, along {where}."
    return list(map(aliased, members))


fft, fft2, fftn = _family("fft", transform, True, "The spectrum of a signal")
ifft, ifft2, ifftn = _family("ifft", transform, False, "The signal that has a spectrum")
rfft, rfft2, rfftn = _family("rfft", transform_from_real, True, "Half the spectrum of a real signal")
irfft, irfft2, irfftn = _family("irfft", transform_to_real, False, "The real signal, from half its spectrum")
hfft, hfft2, hfftn = _family("hfft", transform_to_real, True, "The real spectrum, from half a Hermitian signal")
ihfft, ihfft2, ihfftn = _family("ihfft", transform_from_real, False, "Half the signal that has a real spectrum")


def _frequencies(cycles: Tensor, n: int, d: float, dtype: DTypeLike) -> Tensor:
    if n < 1 or d == 0:
        raise ValueError(f"(InvalidArgument) expected some samples that lie apart, got {n} and {d}")
    return (cycles.astype("float64") / (n * d)).astype(dtype or get_default_dtype())


def fftfreq(
    n: int,
    d: float = 1.0,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each element that `fft` gives for `n` samples, `d` apart."""
    return delivered(_frequencies(ifftshift(arange(n) - n // 2), n, d, dtype), out, device, requires_grad)


def rfftfreq(
    n: int,
    d: float = 1.0,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each element that `rfft` gives for `n` samples, `d` apart."""
    return delivered(_frequencies(arange(n // 2 + 1), n, d, dtype), out, device, requires_grad)
