"""The two halves of a transformer layer, and attention over padded sequences."""

from __future__ import annotations

import math

from yuloh import Tensor, arange, concat, full, matmul, stack, where
from yuloh.incubate.nn.functional.dense import activated, fused_linear
from yuloh.incubate.nn.functional.norms import normalized
from yuloh.nn import functional as F
from yuloh.ops.attention import additive_mask

__all__ = ["fused_feedforward", "fused_multi_head_attention", "variable_length_memory_efficient_attention"]
__all__ += ["fused_dot_product_attention"]


def refuse_sharding(caller: str, ring_id: int, nranks: int = 1) -> None:
    if ring_id != -1 or nranks != 1:
        raise NotImplementedError(f"(Unimplemented) {caller} cannot be split over ranks; use fleet's parallel layers")


def fused_feedforward(
    x: Tensor,
    linear1_weight: Tensor,
    linear2_weight: Tensor,
    linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None,
    ln1_scale: Tensor | None = None,
    ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None,
    ln2_bias: Tensor | None = None,
    dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5,
    activation: str = "relu",
    ln1_epsilon: float = 1e-5,
    ln2_epsilon: float = 1e-5,
    pre_layer_norm: bool = False,
    training: bool = True,
    mode: str = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    name: str | None = None,
) -> Tensor:
    """Two linear maps and a residual, after the first norm with `pre_layer_norm`, or else before the second."""
    refuse_sharding("fused_feedforward", ring_id)
    y = normalized(x, ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x
    y = F.dropout(
        activated(F.linear(y, linear1_weight, linear1_bias), activation), dropout1_rate, None, training, mode=mode
    )
    y = F.dropout(F.linear(y, linear2_weight, linear2_bias), dropout2_rate, None, training, mode=mode)
    y = x + y if add_residual else y
    return y if pre_layer_norm else normalized(y, ln2_scale, ln2_bias, ln2_epsilon)


def fused_multi_head_attention(
    x: Tensor,
    qkv_weight: Tensor,
    linear_weight: Tensor,
    pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None,
    pre_ln_bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    pre_ln_epsilon: float = 1e-5,
    qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None,
    cache_kv: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5,
    attn_dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    num_heads: int = -1,
    transpose_qkv_wb: bool = False,
    name: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Self-attention over [batch, length, features], with a residual and a norm before or after.

    `qkv_weight` has shape [3, heads, size, features], or with `transpose_qkv_wb` [features, 3 * features]. Given
    `cache_kv` of shape [2, batch, heads, earlier, size], this also returns the longer cache.
    """
    refuse_sharding("fused_multi_head_attention", ring_id)
    if x.ndim != 3 or qkv_weight.ndim != (2 if transpose_qkv_wb else 4) or (transpose_qkv_wb and num_heads < 1):
        raise ValueError(
            f"(InvalidArgument) fused_multi_head_attention: x of shape {list(x.shape)} and qkv_weight of shape "
            f"{list(qkv_weight.shape)} do not suit {transpose_qkv_wb=} and {num_heads=}"
        )
    heads, size = (num_heads, qkv_weight.shape[1] // (3 * num_heads)) if transpose_qkv_wb else qkv_weight.shape[1:3]
    y = normalized(x, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    bias = None if qkv_bias is None else qkv_bias.flatten()
    y = fused_linear(y, qkv_weight.flatten(0, -2), bias, not transpose_qkv_wb)
    query, key, value = y.reshape([0, 0, 3, heads, size]).transpose([2, 0, 3, 1, 4]).unbind()
    if cache_kv is not None:
        cache_kv = concat([cache_kv, stack([key, value])], 3)
        key, value = cache_kv.unbind()
    scores = matmul(query * size**-0.5, key, transpose_y=True)
    weights = F.softmax(scores if attn_mask is None else scores + additive_mask(attn_mask, scores.dtype))
    y = matmul(F.dropout(weights, attn_dropout_rate, None, training, mode=mode), value)
    y = F.linear(y.transpose([0, 2, 1, 3]).flatten(2), linear_weight, linear_bias)
    y = F.dropout(y, dropout_rate, None, training, mode=mode)
    y = x + y if add_residual else y
    y = y if pre_layer_norm else normalized(y, ln_scale, ln_bias, ln_epsilon)
    return y if cache_kv is None else (y, cache_kv)


def variable_length_memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Tensor,
    kv_seq_lens: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    pre_cache_length: int = 0,
) -> Tensor:
    """Attention over [batch, heads, length, size], where each sample has its own lengths. Padding gives zeros."""
    if pre_cache_length:
        raise NotImplementedError(f"(Unimplemented) pre_cache_length must be 0, got {pre_cache_length}")
    queries, keys = (lengths.astype("int64").reshape([-1, 1, 1, 1]) for lengths in (seq_lens, kv_seq_lens))
    visible = arange(key.shape[2]) < keys.clip(1)  # a row that sees no key would be NaN
    visible = visible if mask is None else where(visible, mask, full([], -math.inf, mask.dtype))
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    y = F.scaled_dot_product_attention(q, k, v, visible, is_causal=causal, scale=scale).transpose([0, 2, 1, 3])
    return y.masked_fill((arange(query.shape[2]).unsqueeze(1) >= queries) | (keys == 0), 0)


def fused_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scaling_factor: float | None = None,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """`scaled_dot_product_attention`, except that `is_causal` takes the place of the mask."""
    mask = None if is_causal else attn_mask
    return F.scaled_dot_product_attention(query, key, value, mask, dropout_p, is_causal, training, scale=scaling_factor)
