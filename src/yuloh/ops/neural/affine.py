"""Affine and bilinear maps."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value

__all__ = ["linear", "bilinear"]


@operator("linear")
def linear(x: Value, weight: Value, bias: Value | None = None, name: str | None = None) -> Value:
    """`x @ weight + bias`, with `weight` of shape [in, out]."""
    if bias is None or (weight.ndim > 1 and bias.shape == weight.shape[-1:]):
        return E.matmul(x, weight, bias)
    return E.matmul(x, weight) + bias


@operator("bilinear_tensor_product", names={"x1": "X", "x2": "Y"})
def bilinear(x1: Value, x2: Value, weight: Value, bias: Value | None = None, name: str | None = None) -> Value:
    """For each row and each output `k`, `x1 @ weight[k] @ x2 + bias[k]`."""
    if x1.ndim != 2 or x2.ndim != 2 or x1.shape[0] != x2.shape[0] or weight.shape[1:] != (x1.shape[1], x2.shape[1]):
        raise ValueError(
            f"expected shapes [n, a], [n, b] and [out, a, b], "
            f"got {list(x1.shape)}, {list(x2.shape)} and {list(weight.shape)}"
        )
    products = E.swap_axes(E.reduce_sum(E.matmul(x1, weight) * x2, -1))
    return products if bias is None else products + E.reshape(bias, weight.shape[:1])
