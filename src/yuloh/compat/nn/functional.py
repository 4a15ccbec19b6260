"""Functions of neural networks, with PyTorch's parameters and layouts."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.tensor import Tensor
from yuloh.nn import functional as F
from yuloh.ops.neural.torch_style import softmax
from yuloh.ops.spatial.geometry import Sizes

__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


def pad(input: Tensor, pad: Sequence[int] | Tensor, mode: str = "constant", value: float = 0.0) -> Tensor:
    """Extend the edges, by widths that always run from the last axis backward."""
    return F.pad(input, pad, mode, value, pad_from_left_axis=False)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight of shape [out, in]."""
    return F.linear(input, weight.T, bias)


def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """Sliding patches as columns."""
    return F.unfold(input, kernel_size, stride, padding, dilation)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention for inputs of shape [batch, heads, length, size]."""
    query, key, value = (x.swapaxes(-3, -2) for x in (query, key, value))
    result = F.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return result.swapaxes(-3, -2)
