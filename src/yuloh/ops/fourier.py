"""Discrete Fourier transforms. Each is a sequence of transforms along one axis, which SciPy computes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Operand, Value
from yuloh.ops.array import roll
from yuloh.ops.array.arguments import Ints, PlaceLike, as_ints, delivered

__all__ = [
    "fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fft2", "ifft2", "rfft2", "irfft2", "hfft2", "ihfft2",
    "fftn", "ifftn", "rfftn", "irfftn", "hfftn", "ihfftn", "fftfreq", "rfftfreq", "fftshift", "ifftshift",
]  # fmt: skip


def _primitive(name: str, size: Callable[[int], int], dtype: Callable[[E.DType], E.DType]) -> E.Primitive:
    """SciPy's transform of a signal of length `n`, without any scaling."""

    def infer(x: Value, axis: int, n: int) -> E.Type:
        return E.Type((*x.shape[:axis], size(n), *x.shape[axis + 1 :]), dtype(x.dtype))

    def compute(x: np.ndarray, axis: int, n: int) -> np.ndarray:
        import scipy.fft

        return getattr(scipy.fft, name)(x, n, axis, "forward" if name.startswith("i") else "backward")

    return E.Primitive(name, infer, compute)


def _complex_dtype(dtype: E.DType) -> E.DType:
    return E.COMPLEX128 if dtype in (E.FLOAT64, E.COMPLEX128) else E.COMPLEX64


_FFT, _IFFT = (_primitive(name, lambda n: n, _complex_dtype) for name in ("fft", "ifft"))
_RFFT = _primitive("rfft", lambda n: n // 2 + 1, _complex_dtype)
_IRFFT = _primitive("irfft", lambda n: n, E.real_dtype)


def _multiplicities(spectrum: Value, axis: int, n: int) -> Value:
    """How often each bin of a one-sided spectrum occurs in the whole one."""
    bins = E.iota(spectrum.shape, axis)
    return E.cast(E.where(E.equal(bins * 2 % n, 0), 1, 2), E.real_dtype(spectrum.dtype))


_FFT.rule = lambda g, y, x, **where: _FFT(g, **where)
_IFFT.rule = lambda g, y, x, **where: _IFFT(g, **where)
_RFFT.rule = lambda g, y, x, **where: _IRFFT(E.conjugate(g) / _multiplicities(y, **where), **where)
_IRFFT.rule = lambda g, y, x, **where: E.conjugate(_RFFT(g, **where)) * _multiplicities(x, **where)


def _resized(x: Value, axis: int, size: int) -> Value:
    return E.pad(x, [(0, size - old if index == axis else 0) for index, old in enumerate(x.shape)])


def _transform(kind: str, x: Value, s: Sequence[int | None] | None, axes: Ints | None, norm: str | None) -> Value:
    if norm not in (None, "backward", "forward", "ortho"):
        raise ValueError(f"norm must be 'backward', 'forward' or 'ortho', got {norm!r}")
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else as_ints(axes)
    axes, s = [E.normalize_axis(axis, x.ndim) for axis in axes], [None] * len(axes) if s is None else s
    if not (x.ndim and axes) or len({*axes}) != len(axes) or len(s) != len(axes):
        raise ValueError(f"expected distinct axes of shape {list(x.shape)} and a length for each, got {axes} and {s}")
    from_real, to_real, inverse = kind in ("rfft", "ihfft"), kind in ("irfft", "hfft"), kind.startswith("i")
    if from_real and E.is_complex(x.dtype):
        raise TypeError(f"expected a real tensor, got {x.dtype}")
    usual = [2 * (x.shape[axis] - 1) if to_real and axis == axes[-1] else x.shape[axis] for axis in axes]
    sizes = [whole if size is None else size for size, whole in zip(s, usual)]
    if any(size < 1 for size in sizes):
        raise ValueError(f"the lengths of the signal must be positive, got {sizes}")

    # The Hermitian transforms are the real ones in the other direction, with the spectrum conjugated.
    is_hermitian, dtype = "h" in kind, _complex_dtype(x.dtype)
    x = E.cast(x, E.real_dtype(dtype) if from_real else dtype)
    x = E.conjugate(x) if is_hermitian and to_real else x
    steps = [(_IFFT if inverse != is_hermitian else _FFT, axis, n) for axis, n in zip(axes, sizes)]
    steps[-1] = (_RFFT if from_real else _IRFFT if to_real else steps[-1][0], axes[-1], sizes[-1])
    for step, axis, n in reversed(steps) if from_real else steps:
        x = step(_resized(x, axis, n // 2 + 1 if step is _IRFFT else n), axis=axis, n=n)
    x = E.conjugate(x) if is_hermitian and from_real else x
    count = E.cast(math.prod(sizes), E.real_dtype(dtype))
    return x / E.sqrt(count) if norm == "ortho" else x / count if inverse != (norm == "forward") else x


def _family(kind: str, what: str) -> list[Callable[..., Any]]:
    """The functions for one axis, for two, and for any number."""

    def one(
        x: Value,
        n: int | None = None,
        axis: int = -1,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Value:
        return _transform(kind, x, [n], axis, norm)

    def two(
        x: Value,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = (-2, -1),
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Value:
        if axes is not None and len(axes) != 2:
            raise ValueError(f"expected two axes, got {list(axes)}")
        return _transform(kind, x, s, axes, norm)

    def many(
        x: Value,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Value:
        return _transform(kind, x, s, axes, norm)

    bodies: dict[str, Any] = {kind: one, f"{kind}2": two, f"{kind}n": many}
    for name, body in bodies.items():
        body.__name__ = body.__qualname__ = name
        body.__doc__ = f"{what} The input is cut, or padded with zeros, to suit a signal of length `n` or shape `s`."
    return [operator(name)(body) for name, body in bodies.items()]


fft, fft2, fftn = _family("fft", "The spectrum of a signal.")
ifft, ifft2, ifftn = _family("ifft", "The signal that has a spectrum.")
rfft, rfft2, rfftn = _family("rfft", "The spectrum of a real signal, without the last axis's negative frequencies.")
irfft, irfft2, irfftn = _family("irfft", "The real signal that has a one-sided spectrum.")
hfft, hfft2, hfftn = _family("hfft", "The real spectrum of a Hermitian signal, given its first half.")
ihfft, ihfft2, ihfftn = _family("ihfft", "The first half of the Hermitian signal that has a real spectrum.")


@operator("fftfreq")
def _frequencies(d: Operand, n: int, dtype: DTypeLike, one_sided: bool) -> Value:
    if n < 1:
        raise ValueError(f"n must be positive, got {n}")
    bins = E.iota((n // 2 + 1,)) if one_sided else (E.iota((n,)) + n // 2) % n - n // 2
    return E.cast(E.cast(bins, E.FLOAT64) / (d * n), numpy_dtype(dtype))


def _frequency_function(name: str, one_sided: bool) -> Callable[..., Tensor]:
    def frequencies(
        n: int,
        d: float = 1.0,
        dtype: DTypeLike = None,
        name: str | None = None,
        *,
        out: Tensor | None = None,
        device: PlaceLike = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """The frequency of each bin of the transform of `n` samples that lie `d` apart."""
        return delivered(_frequencies(d, n, dtype, one_sided), out, device, requires_grad)

    frequencies.__name__ = frequencies.__qualname__ = name
    return frequencies


fftfreq, rfftfreq = _frequency_function("fftfreq", False), _frequency_function("rfftfreq", True)


def _shifted(x: Value, axes: Ints | None, direction: int) -> Value:
    axes = E.normalize_axes(axes, x.ndim)
    return roll(x, tuple(direction * (x.shape[axis] // 2) for axis in axes), axes)


@operator("fftshift")
def fftshift(x: Value, axes: Ints | None = None, name: str | None = None) -> Value:
    """A spectrum with the zero frequency moved to the middle."""
    return _shifted(x, axes, 1)


@operator("ifftshift")
def ifftshift(x: Value, axes: Ints | None = None, name: str | None = None) -> Value:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
