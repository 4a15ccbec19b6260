"""Discrete Fourier transforms: complex to complex, real to half a spectrum, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.engine.dtypes import join
from yuloh.ops.array.arguments import Ints, as_ints
from yuloh.ops.array.slicing import roll

Lengths: TypeAlias = Sequence[int | None] | None  # None leaves a length to the input

# Each normalization says which direction divides by the length. A transposed transform runs the other way.
_OPPOSITES = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _scipy(name: str, x: np.ndarray, **options: Any) -> np.ndarray:
    import scipy.fft

    from yuloh.engine.cpu.threads import thread_count

    return getattr(scipy.fft, name)(x, workers=thread_count() if x.size > 1 << 16 else 1, **options)


def _resized_type(x: Value, axis: int, size: int, dtype: E.DType) -> E.Type:
    return E.Type((*x.shape[:axis], size, *x.shape[axis + 1 :]), dtype)


_COMPLEX = E.Primitive(
    "fft",
    lambda x, **_: E.Type(x.shape, join(x.dtype, E.COMPLEX64)),
    lambda x, axes, norm, forward: _scipy("fftn" if forward else "ifftn", x, axes=axes, norm=norm),
)
_FROM_REAL = E.Primitive(
    "rfft",
    lambda x, axes, norm: _resized_type(x, axes[-1], x.shape[axes[-1]] // 2 + 1, join(x.dtype, E.COMPLEX64)),
    lambda x, axes, norm: _scipy("rfftn", x, axes=axes, norm=norm),
)
_TO_REAL = E.Primitive(
    "irfft",
    lambda x, axes, norm, size: _resized_type(x, axes[-1], size, E.real_dtype(x.dtype)),
    lambda x, axes, norm, size: _scipy("irfftn", x, s=[*(x.shape[a] for a in axes[:-1]), size], axes=axes, norm=norm),
)


def _multiplicity(half: Value, axis: int, size: int) -> Value:
    """How many frequencies of the whole spectrum each of its first half stands for."""
    frequency = E.iota(half.shape, axis)
    return 1 + E.cast((frequency > 0) & (2 * frequency < size), E.real_dtype(half.dtype))


_COMPLEX.derivative(lambda g, y, x, **params: _COMPLEX(g, **params))


@_FROM_REAL.derivative
def _from_real_rule(g: Value, y: Value, x: Value, axes: tuple[int, ...], norm: str) -> Value:
    size = x.shape[axes[-1]]
    return _TO_REAL(E.conjugate(g) / _multiplicity(y, axes[-1], size), axes=axes, norm=_OPPOSITES[norm], size=size)


@_TO_REAL.derivative
def _to_real_rule(g: Value, y: Value, x: Value, axes: tuple[int, ...], norm: str, size: int) -> Value:
    return E.conjugate(_FROM_REAL(g, axes=axes, norm=_OPPOSITES[norm])) * _multiplicity(x, axes[-1], size)


def _geometry(x: Value, axes: Ints | None, lengths: Lengths, norm: str, halved: bool = False) -> dict[int, int]:
    """The length of the signal along each transformed axis. If `halved`, the last of them holds half a spectrum."""
    if norm not in _OPPOSITES:
        raise ValueError(f"norm must be one of {list(_OPPOSITES)}, got {norm!r}")
    if axes is None:
        axes = range(-(x.ndim if lengths is None else len(lengths)), 0)
    order = [E.normalize_axis(axis, x.ndim) for axis in as_ints(axes)]
    if not x.ndim or not order or len(set(order)) < len(order):
        raise ValueError(f"expected distinct axes of shape {list(x.shape)}, got {list(as_ints(axes))}")
    usual = [2 * (x.shape[axis] - 1) if halved and axis == order[-1] else x.shape[axis] for axis in order]
    sizes = [own if size is None else size for size, own in zip(lengths or usual, usual)]
    if len(lengths or usual) != len(order) or any(size < 1 for size in sizes):
        raise ValueError(f"expected a positive length for each of the axes {order}, got {list(lengths or usual)}")
    return dict(zip(order, sizes))


def _resized(x: Value, lengths: dict[int, int]) -> Value:
    """`x` cut off or continued with zeros."""
    return E.pad(E.inexact(x), [(0, lengths.get(axis, size) - size) for axis, size in enumerate(x.shape)])


@operator("fft_c2c")
def transform(x: Value, axes: Ints | None, normalization: str, forward: bool, lengths: Lengths = None) -> Value:
    sizes = _geometry(x, axes, lengths, normalization)
    return _COMPLEX(_resized(x, sizes), axes=tuple(sizes), norm=normalization, forward=forward)


@operator("fft_r2c")
def transform_from_real(
    x: Value, axes: Ints | None, normalization: str, forward: bool, lengths: Lengths = None
) -> Value:
    if E.is_complex(x.dtype):
        raise TypeError(f"expected a real signal, got {x.dtype}")
    sizes = _geometry(x, axes, lengths, normalization)
    half = _FROM_REAL(
        _resized(x, sizes), axes=tuple(sizes), norm=normalization if forward else _OPPOSITES[normalization]
    )
    return half if forward else E.conjugate(half)


@operator("fft_c2r")
def transform_to_real(x: Value, axes: Ints | None, normalization: str, forward: bool, lengths: Lengths = None) -> Value:
    sizes = _geometry(x, axes, lengths, normalization, halved=True)
    last, size = list(sizes.items())[-1]
    half = E.cast(_resized(x, sizes | {last: size // 2 + 1}), join(x.dtype, E.COMPLEX64))
    norm = _OPPOSITES[normalization] if forward else normalization
    return _TO_REAL(E.conjugate(half) if forward else half, axes=tuple(sizes), norm=norm, size=size)


def _shifted(x: Value, axes: Ints | None, direction: int) -> Value:
    chosen: Sequence[int] = E.normalize_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen) if chosen else x


@operator("fftshift")
def fftshift(x: Value, axes: Ints | None = None, name: str | None = None) -> Value:
    """A spectrum with the zero frequency moved to the middle of some axes, by default all."""
    return _shifted(x, axes, 1)


@operator("ifftshift")
def ifftshift(x: Value, axes: Ints | None = None, name: str | None = None) -> Value:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
