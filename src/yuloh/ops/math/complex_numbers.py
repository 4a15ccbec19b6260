"""Making complex numbers and taking them apart. A real number counts as one with no imaginary part."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.aliases import aliased
from yuloh.core.mode import current_mode
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.core.views import as_view
from yuloh.engine import Value
from yuloh.ops.math.elementary import ATAN2
from yuloh.ops.math.spellings import unary

__all__ = ["complex", "polar", "real", "imag", "conj", "angle", "isreal", "as_real", "as_complex"]
__all__ += ["view_as_real", "view_as_complex"]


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


@operator("as_real")
def _as_real(x: Value) -> Value:
    if not E.is_complex(x.dtype):
        raise TypeError(f"expected a complex tensor, got {x.dtype}")
    return E.stack([E.real(x), E.imag(x)], -1)


@operator("as_complex")
def _as_complex(x: Value) -> Value:
    if x.shape[-1:] != (2,) or E.is_complex(x.dtype):
        raise ValueError(f"expected real numbers with a last axis of size 2, got {x.type}")
    return E.squeeze(E.make_complex(*E.split(x, [1, 1], -1)), -1)


@method
@aliased
def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """A complex tensor with its two parts along a new last axis. It shares the memory, unless it wants a gradient."""
    return as_view(_as_real(x), x, lambda array: [*array.strides, array.itemsize // 2])


@method
@aliased
def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of `as_real`. Parts that are not neighbours in memory are copied."""
    copy = _as_complex(x)
    if current_mode().recorder or x._data.strides[-1] != x._data.itemsize:
        return copy
    return as_view(copy, x, lambda array: array.strides[:-1])


@method
def view_as_real(input: Tensor) -> Tensor:
    """`as_real`, under PyTorch's name."""
    return as_real(input)


@method
def view_as_complex(input: Tensor) -> Tensor:
    """`as_complex`, under PyTorch's name."""
    return as_complex(input)
