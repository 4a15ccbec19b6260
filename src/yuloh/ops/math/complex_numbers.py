"""Making complex numbers and taking them apart. A real number counts as one with no imaginary part."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.math.elementary import ATAN2
from yuloh.ops.math.spellings import unary

__all__ = ["complex", "polar", "real", "imag", "conj", "angle", "isreal", "as_real", "as_complex"]


@operator("complex", names={"real": "X", "imag": "Y"})
def complex(real: Value, imag: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The complex numbers with these real and imaginary parts."""
    return E.make_complex(real, imag)


@method
@operator("polar")
def polar(abs: Value, angle: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    """The complex number with this modulus and angle."""
    return E.make_complex(abs * E.cos(angle), abs * E.sin(angle))


real = unary("real", E.real, "The real part.")
imag = unary("imag", lambda x: E.imag(x) if E.is_complex(x.dtype) else E.zeros_like(x), "The imaginary part.")
conj = unary("conj", E.conjugate, "The complex conjugate.")
angle = unary("angle", lambda x: ATAN2(imag(x), real(x)), "The angle from the positive real axis, in [-pi, pi].")
isreal = unary("isreal", lambda x: E.equal(imag(x), 0), "Whether each element's imaginary part is zero.")


@method
@operator("as_real")
def as_real(x: Value, name: str | None = None) -> Value:
    """A copy of a complex tensor with the two parts along a new last axis."""
    if not E.is_complex(x.dtype):
        raise TypeError(f"expected a complex tensor, got {x.dtype}")
    return E.stack([E.real(x), E.imag(x)], -1)


@method
@operator("as_complex")
def as_complex(x: Value, name: str | None = None) -> Value:
    """The inverse of `as_real`."""
    if x.shape[-1:] != (2,) or E.is_complex(x.dtype):
        raise ValueError(f"expected real numbers with a last axis of size 2, got {x.type}")
    return E.squeeze(E.make_complex(*E.split(x, [1, 1], -1)), -1)
