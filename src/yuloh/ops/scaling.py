"""Measuring and rescaling gradients, for clipping and for loss scaling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value

__all__ = ["squared_l2_norm", "clip_factor", "clip_by_norm", "check_finite_and_unscale"]


@operator("squared_l2_norm")
def squared_l2_norm(x: Value) -> Value:
    """The sum of the squares, in at least float32, since float16 overflows at a norm of 256."""
    x = E.absolute(x) if E.is_complex(x.dtype) else E.cast(x, E.FLOAT32) if x.dtype in E.HALVES else x
    return E.reduce_sum(x * x)


@operator("clip_factor")
def clip_factor(squared_norms: Sequence[Value], max_norm: Operand) -> Value:
    """What to multiply some tensors by, so that their joint norm is at most `max_norm`."""
    norm = E.sqrt(E.reduce_sum(E.stack(E.promote(*squared_norms))))
    limit = E.reshape(E.cast(max_norm, norm.dtype), ())
    return E.where(norm <= limit, 1, limit / norm)


@operator("clip_by_norm")
def clip_by_norm(x: Value, max_norm: Operand, name: str | None = None) -> Value:
    """`x`, scaled down to an L2 norm of `max_norm` if its own is greater."""
    return E.cast(x * clip_factor([squared_l2_norm(x)], max_norm), x.dtype)


@operator("check_finite_and_unscale", outputs=["Out", "FoundInfinite"], updates=["x", "found_infinite"])
def check_finite_and_unscale(x: Value, scale: Operand, found_infinite: Value) -> tuple[Value, Value]:
    """Divide `x` by `scale` in place, and set `found_infinite` if it holds an infinity or a NaN."""
    return x / scale, found_infinite | ~E.reduce_min(E.absolute(x) < math.inf)
