"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

from yuloh.compat.nn.functional import linear
from yuloh.compat.nn.layers import Linear
from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer import Constant, XavierNormal
from yuloh.nn.layer.layers import Layer
from yuloh.ops.array import concat, ones, zeros_like
from yuloh.ops.array.arguments import PlaceLike
from yuloh.ops.attention import dropout_inputs, multi_head_attention, split_heads
from yuloh.ops.spatial import pad

__all__ = ["MultiheadAttention"]


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    """A boolean mask says what may not be seen."""
    return (
        mask.astype(like.dtype)
        if mask.is_floating_point()
        else zeros_like(mask, like.dtype).masked_fill(mask, -math.inf)
    )


class MultiheadAttention(Layer):
    """Attention over [length, batch, features], with the three projections in one matrix if their inputs are alike.

    `add_bias_kv` appends a learnt key and value to every sequence, and `add_zero_attn` a key and value of zeros.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: PlaceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(dtype=dtype or self._helper.get_default_dtype())
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"{embed_dim} features do not divide among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self._is_joint = self.kdim == self.vdim == embed_dim

        def new(wanted: bool, *shape: int, start: Any = None) -> Any:
            return self.create_parameter(shape, None, None, len(shape) == 1, start, device) if wanted else None

        self.in_proj_weight = new(self._is_joint, 3 * embed_dim, embed_dim)
        self.in_proj_bias = new(self._is_joint and bias, 3 * embed_dim)
        for part, width in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            setattr(self, f"{part}_proj_weight", new(not self._is_joint, embed_dim, width))
        for part in "qkv":
            setattr(self, f"{part}_proj_bias", new(bias and not self._is_joint, embed_dim))
        self.bias_k, self.bias_v = (new(add_bias_kv, 1, 1, embed_dim, start=XavierNormal()) for _ in "kv")
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            Constant()(self.out_proj.bias)

    def _projections(self, kind: str) -> list[Any]:
        joint = getattr(self, f"in_proj_{kind}")
        return [getattr(self, f"{part}_proj_{kind}") for part in "qkv"] if joint is None else joint.chunk(3)

    def _extended(self, x: Tensor, learnt: Tensor | None) -> Tensor:
        x = x if learnt is None else concat([x, zeros_like(x[:, :1]) + learnt], 1)
        return pad(x, [0, 0, 0, 1, 0, 0]) if self.add_zero_attn else x

    def _mask(self, padding: Tensor | None, pairs: Tensor | None, like: Tensor) -> Tensor | None:
        parts = []
        if padding is not None:
            parts.append(_additive(padding, like).unsqueeze([-2, -3]))
        if pairs is not None:
            parts.append(_additive(pairs if pairs.ndim == 2 else pairs.unflatten(0, [-1, self.num_heads]), like))
        added = (self.bias_k is not None) + self.add_zero_attn
        return pad(sum(parts[1:], parts[0]), [0, added], pad_from_left_axis=False) if parts else None

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result and the weights. `attn_mask` is [queries, keys], or one such for each sample and head."""
        batched, swaps = query.ndim == 3, query.ndim == 3 and not self.batch_first
        inputs = [x.swapaxes(0, 1) if swaps else x if batched else x.unsqueeze(0) for x in (query, key, value)]
        q, k, v = map(linear, inputs, self._projections("weight"), self._projections("bias"))
        if is_causal and attn_mask is None:
            attn_mask = ones([q.shape[1], k.shape[1]], "bool").triu(1)
        heads = (split_heads(x, self.num_heads) for x in (q, *map(self._extended, (k, v), (self.bias_k, self.bias_v))))
        mask, noise = self._mask(key_padding_mask, attn_mask, q), dropout_inputs(self.dropout, self.training)
        joined, *weights = multi_head_attention(*heads, mask, *noise, need_weights)
        results = [self.out_proj(joined), *(each.mean(1) if average_attn_weights else each for each in weights)]
        result, *weights = results if batched else [part.squeeze(0) for part in results]
        return result.swapaxes(0, 1) if swaps else result, weights[0] if weights else None
