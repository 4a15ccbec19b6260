"""Transformers that generate a token at a time, from a cache [2, batch, heads, positions, size] of keys and values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from yuloh import Tensor, arange, full, stack, where
from yuloh.incubate.nn.functional.dense import activated, fused_linear, plus, refuse_quantization
from yuloh.incubate.nn.functional.norms import fused_rms_norm, normalized
from yuloh.incubate.nn.functional.transformer import refuse_sharding
from yuloh.nn import functional as F
from yuloh.ops.attention import additive_mask

__all__ = ["blha_get_max_len", "fused_multi_transformer", "masked_multihead_attention"]

Tensors = Sequence[Any]  # one for each layer. Biases may be None


def _refuse(caller: str, **arguments: Any) -> None:
    if given := [name for name, item in arguments.items() if item is not None]:
        raise NotImplementedError(f"(Unimplemented) {caller} takes no {given[0]}")


def _next_token(
    query: Tensor, key: Tensor, value: Tensor, cache: Tensor, places: Tensor, mask: Tensor | None
) -> Tensor:
    """Put one key and value, [batch, 1, heads, size], at each sample's place in the cache, and attend up to there."""
    cache.transpose([1, 3, 0, 2, 4])[arange(cache.shape[1]), places] = stack([key[:, 0], value[:, 0]], 1).detach()
    reach = cache.shape[3] if mask is None else min(mask.shape[-1], cache.shape[3])
    visible = arange(reach) <= places.reshape([-1, 1, 1, 1])
    if mask is not None:
        visible = where(visible, additive_mask(mask[..., :reach], query.dtype), -math.inf)
    keys, values = cache[:, :, :, :reach].transpose([0, 1, 3, 2, 4]).unbind()
    return F.scaled_dot_product_attention(query, keys, values, visible)


def masked_multihead_attention(
    x: Tensor,
    cache_kv: Tensor | None = None,
    bias: Tensor | None = None,
    src_mask: Tensor | None = None,
    cum_offsets: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
    rotary_tensor: Tensor | None = None,
    beam_cache_offset: Tensor | None = None,
    qkv_out_scale: Tensor | None = None,
    out_shift: Tensor | None = None,
    out_smooth: Tensor | None = None,
    seq_len: int = 1,
    rotary_emb_dims: int = 0,
    use_neox_rotary_style: bool = False,
    compute_dtype: str = "default",
    out_scale: float = -1,
    quant_round_type: int = 1,
    quant_max_bound: float = 127.0,
    quant_min_bound: float = -127.0,
) -> tuple[Tensor, Tensor]:
    """Attention for one more token, given as [batch, 3 * heads * size], and the cache, into which it is written.

    Its place is `sequence_lengths`, or else the last that `src_mask` [batch, 1, 1, positions] covers.
    """
    caller = "masked_multihead_attention"
    refuse_quantization(caller, out_scale, qkv_out_scale, out_shift, out_smooth)
    _refuse(caller, cum_offsets=cum_offsets, rotary_tensor=rotary_tensor, beam_cache_offset=beam_cache_offset)
    if sequence_lengths is None and src_mask is not None:
        sequence_lengths = full([1], src_mask.shape[-1] - 1, "int64")
    if cache_kv is None or sequence_lengths is None:
        raise ValueError(f"(InvalidArgument) {caller} needs cache_kv, and src_mask or sequence_lengths")
    parts = plus(x, None if bias is None else bias.flatten()).reshape([0, 1, -1, cache_kv.shape[4]]).chunk(3, 2)
    return _next_token(*parts, cache_kv, sequence_lengths.flatten(), src_mask).flatten(1), cache_kv  # type: ignore[call-arg]


def blha_get_max_len(seq_lens_encoder: Tensor, seq_lens_decoder: Tensor, batch_size: Tensor) -> tuple[Tensor, Tensor]:
    """The greatest of each kind of length, among as many samples as `batch_size` has rows."""
    encoded, decoded = (
        x.flatten()[: batch_size.shape[0]].max(keepdim=True) for x in (seq_lens_encoder, seq_lens_decoder)
    )
    return encoded, decoded


def fused_multi_transformer(
    x: Tensor,
    ln_scales: Tensors,
    ln_biases: Tensors | None,
    qkv_weights: Tensors,
    qkv_biases: Tensors | None,
    linear_weights: Tensors,
    linear_biases: Tensors | None,
    ffn_ln_scales: Tensors,
    ffn_ln_biases: Tensors | None,
    ffn1_weights: Tensors,
    ffn1_biases: Tensors | None,
    ffn2_weights: Tensors,
    ffn2_biases: Tensors | None,
    pre_layer_norm: bool = True,
    epsilon: float = 1e-5,
    residual_alpha: float = 1.0,
    cache_kvs: Tensors | None = None,
    beam_offset: Tensor | None = None,
    pre_caches: Tensors | None = None,
    seq_lens: Tensor | None = None,
    rotary_embs: Tensor | None = None,
    time_step: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.0,
    rotary_emb_dims: int = 0,
    activation: str = "gelu",
    training: bool = False,
    mode: str = "upscale_in_train",
    trans_qkvw: bool = True,
    ring_id: int = -1,
    norm_type: str = "layernorm",
    use_neox_rotary_style: bool = False,
    gqa_group_size: int = -1,
    name: str | None = None,
) -> Tensor | tuple[Tensor, Tensors]:
    """A stack of transformer layers over [batch, length, features], and their caches if any are given.

    Without `time_step`, `x` is the prompt and fills the start of each cache. With it, `x` is the token at that place.
    A weight for the queries, keys and values is [3, heads, size, features], or without `trans_qkvw` has the features
    first. With `gqa_group_size` heads of keys and of values, all the heads lie along one axis.
    """
    caller = "fused_multi_transformer"
    refuse_sharding(caller, ring_id)
    _refuse(caller, beam_offset=beam_offset, pre_caches=pre_caches, seq_lens=seq_lens, rotary_embs=rotary_embs)
    if norm_type not in ("layernorm", "rmsnorm") or (time_step is not None and (not cache_kvs or x.shape[1] > 1)):
        raise ValueError(
            f"(InvalidArgument) {caller}: expected layernorm or rmsnorm, and with time_step caches and one token"
        )

    def of(tensors: Tensors | None) -> Any:
        return tensors[layer] if tensors else None

    def norm(y: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
        if norm_type == "layernorm":
            return normalized(y, scale, bias, epsilon)
        return fused_rms_norm(y, scale, bias, epsilon, y.ndim - 1)[0]

    def dropped(y: Tensor) -> Tensor:
        return F.dropout(y, dropout_rate, training=training, mode=mode)

    def attention(y: Tensor) -> Tensor:
        weight, bias, cache = of(qkv_weights), of(qkv_biases), of(cache_kvs)
        matrix, size = (
            (weight.flatten(0, -2), weight.shape[-2]) if trans_qkvw else (weight.flatten(1), weight.shape[-1])
        )
        heads = fused_linear(y, matrix, None if bias is None else bias.flatten(), trans_qkvw).unflatten(2, [-1, size])
        groups = gqa_group_size if gqa_group_size > 0 else heads.shape[2] // 3
        query, key, value = heads.split([-1, groups, groups], 2)
        if time_step is not None:
            y = _next_token(query, key, value, cache, time_step.flatten(), attn_mask)
        else:
            if cache is not None:
                cache[:, :, :, : key.shape[1]] = stack([key, value]).transpose(2, 3).detach()
            y = F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_rate, False, training)
        return F.linear(y.flatten(2), of(linear_weights), of(linear_biases))

    def feedforward(y: Tensor) -> Tensor:
        y = dropped(activated(F.linear(y, of(ffn1_weights), of(ffn1_biases)), activation))
        return F.linear(y, of(ffn2_weights), of(ffn2_biases))

    for layer in range(len(qkv_weights)):  # noqa: B007 - `of` reads it
        for half, scales, biases in [(attention, ln_scales, ln_biases), (feedforward, ffn_ln_scales, ffn_ln_biases)]:
            x = x * residual_alpha + dropped(half(norm(x, of(scales), of(biases)) if pre_layer_norm else x))
            x = x if pre_layer_norm else norm(x, of(scales), of(biases))
    return x if cache_kvs is None else (x, cache_kvs)
