"""Matrix multiplication."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.engine.graph import Node, Primitive, Type, Value
from yuloh.engine.primitives.elementwise import broadcast_shapes, promote
from yuloh.engine.primitives.movement import TRANSPOSE, expand_dims, reshape, squeeze, swap_axes

__all__ = ["matmul"]


def _infer(a: Value, b: Value) -> Type:
    return Type((*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), a.dtype)


def _shortcut(node: Node) -> Callable[..., Any] | None:
    return np.ndarray.dot if node.outputs[0].ndim == 2 else None


MATMUL = Primitive("matmul", _infer, np.matmul, shortcut=_shortcut)


@MATMUL.derivative
def _rule(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    def product(like: Value, left: Value, right: Value) -> Value:
        # The gradient of a transposed weight should lie in memory as the weight does.
        if like.ndim == 2 and like.made_by(TRANSPOSE):
            return swap_axes(MATMUL(swap_axes(right), swap_axes(left)))
        return MATMUL(left, right)

    return product(a, g, swap_axes(b)), product(b, swap_axes(a), g)


def matmul(a: Value, b: Value, addend: Value | None = None) -> Value:
    """The product as NumPy defines it, plus `addend` if given, which must be a vector of the result's columns."""
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    a, b = promote(a, b)
    if b.ndim == 1:
        return squeeze(matmul(a, expand_dims(b, 1), addend), -1)
    if a.ndim == 1:
        return squeeze(matmul(expand_dims(a, 0), b, addend), -2)
    is_shared = a.ndim >= b.ndim > 2 and b.shape[:-2] == (1,) * (b.ndim - 2) != a.shape[-b.ndim : -2]
    if is_shared and not a.made_by(TRANSPOSE):  # whose rows could be merged only by a copy
        b = reshape(b, b.shape[-2:])
    if a.ndim > 2 and b.ndim == 2:
        # One tall product, which also makes the gradient of `b` one product instead of a sum of many.
        rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
        return reshape(matmul(rows, b, addend), (*a.shape[:-1], b.shape[1]))
    return MATMUL(a, b) if addend is None else MATMUL(a, b) + addend
