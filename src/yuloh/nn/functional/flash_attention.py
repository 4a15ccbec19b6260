"""The calls of FlashAttention, for inputs of shape [batch, length, heads, size]. Here they do form the scores.

With `causal`, the last query is level with the last key. A query that sees no key gives zeros.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.nn.attention import SDPBackend, sdpa_kernel
from yuloh.ops import array
from yuloh.ops.attention import dropout_inputs, scaled_dot_product_attention
from yuloh.ops.masked_attention import banded_attention, packed_attention, packed_logsumexp

__all__ = [
    "flash_attention", "flash_attn_qkvpacked", "flash_attn_unpadded", "flashmask_attention",
    "scaled_dot_product_attention", "sdp_kernel", "flash_attn_varlen_qkvpacked", "flash_attention_v3_varlen",
]  # fmt: skip


def _dropout(rate: float, training: bool, fixed_seed_offset: Tensor | None, rng_name: str) -> tuple[Any, Any]:
    if rate and training and (fixed_seed_offset is not None or rng_name):
        raise NotImplementedError("(Unimplemented) attention's dropout has no generator of its own; use paddle.seed")
    return dropout_inputs(rate, training)


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The result of attention, and with `return_softmax` its weights."""
    noise = _dropout(dropout, training, fixed_seed_offset, rng_name)
    return banded_attention(query, key, value, None, *noise, softmax_scale, causal, None, return_softmax)


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` for [batch, length, parts, heads, size]. The last two parts are the key and the value."""
    query, key, value = qkv[:, :, :-2].flatten(2, 3), qkv[:, :, -2], qkv[:, :, -1]
    noise = _dropout(dropout, training, fixed_seed_offset, rng_name)
    return banded_attention(query, key, value, None, *noise, None, causal, None, return_softmax)


def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` for sequences packed end to end as [positions, heads, size], given their cumulative lengths."""
    noise = _dropout(dropout, training, fixed_seed_offset, rng_name)
    return packed_attention(query, key, value, cu_seqlens_q, cu_seqlens_k, *noise, scale, causal, return_softmax)


def flash_attention_v3_varlen(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> tuple[Tensor, Tensor]:
    """The result of `flash_attn_unpadded`, and the log-sum-exp of the scores as float32 [heads, positions]."""
    others = seqused_q, seqused_k, qv, q_descale, k_descale, v_descale
    if softcap or max(window_size) >= 0 or any(item is not None for item in others):
        raise NotImplementedError(
            "(Unimplemented) flash_attention_v3_varlen takes no seqused, qv, descale, window_size or softcap"
        )
    starts, scale = (cu_seqlens_q, cu_seqlens_k), query.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
    result, _ = packed_attention(query, key, value, *starts, None, None, scale, causal, False)
    return result, packed_logsumexp(*(x.detach().to("float32") for x in (query, key)), *starts, scale, causal)


def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attn_unpadded` for [positions, parts, heads, size]. The last two parts are the key and the value.

    With `varlen_padded`, each sequence is padded to the greatest length, and its padding gives zeros.
    """
    parts, starts = (qkv[:, :-2].flatten(1, 2), qkv[:, -2], qkv[:, -1]), [cu_seqlens_q, cu_seqlens_k]
    if varlen_padded:  # each stretch of padding becomes a sequence: of queries that have no keys, then of such keys
        for side, (lengths, room) in enumerate(
            [(cu_seqlens_q.diff(), max_seqlen_q), (cu_seqlens_k.diff(), max_seqlen_k)]
        ):
            spare, none = room - lengths, array.zeros_like(lengths)
            sizes = array.stack([lengths, none, spare] if side else [lengths, spare, none], 1).flatten()
            starts[side] = array.concat([none[:1], sizes]).cumsum()
    noise = _dropout(dropout, training, fixed_seed_offset, rng_name)
    return packed_attention(*parts, *starts, *noise, scale, causal, return_softmax)


def sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_csr_offset: Tensor,
    sparse_csr_columns: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`sparse.nn.functional.attention` on [batch, heads, length, size], given each head's pairs in CSR form."""
    from yuloh import sparse  # it builds on this package

    (batch, heads, length, _), columns = query.shape, sparse_csr_columns.flatten()
    shape = [batch * heads, length, key.shape[2]]
    pairs = sparse.sparse_csr_tensor(sparse_csr_offset.flatten(), columns, array.ones_like(columns), shape)
    return sparse.nn.functional.attention(query, key, value, pairs, key_padding_mask, attn_mask)


def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | Sequence[int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Tensor:
    """Attention in which `startend_row_indices`, [batch, heads, keys, bounds], hides each key from some queries.

    With `causal` those are the queries from the first bound on, up to the second if there is one. Otherwise two
    bounds hide all but those from the second up to the first, and four are two ranges to hide. `window_size` says
    how many keys a query sees before and after its own.
    """
    if return_softmax_lse or return_seed_offset or block_mask is not None:
        raise NotImplementedError("(Unimplemented) flashmask_attention gives only its result, and takes no block_mask")
    noise = _dropout(dropout, training, fixed_seed_offset, rng_name)
    window = (window_size, window_size) if isinstance(window_size, int) else window_size
    return banded_attention(query, key, value, startend_row_indices, *noise, softmax_scale, causal, window, False)[0]


def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> contextlib.AbstractContextManager[None]:
    """`sdpa_kernel`, with a switch for each implementation."""
    switches = enable_math, enable_flash, enable_mem_efficient
    return sdpa_kernel([SDPBackend(number) for number, allowed in enumerate(switches) if allowed])
