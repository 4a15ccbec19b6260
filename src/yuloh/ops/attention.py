"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.errors import Unmet
from yuloh.core.operator import operator
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.engine import Operand, Value

__all__ = ["scaled_dot_product_attention"]


def dropout_inputs(p: float, training: bool) -> tuple[int | None, float | None]:
    """The seed and the rate for an attention operator, or None for both if nothing is to be dropped."""
    if not 0 <= p <= 1:
        raise ValueError(f"(InvalidArgument) the dropout rate of attention must lie in [0, 1], got {p}")
    return (next_seed(), float(p)) if training and p else (None, None)


def attend(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    seed: Value | None,
    rate: Operand | None,
    scale: float | None = None,
    is_causal: bool = False,
) -> tuple[Value, Value]:
    """The result and the weights, for inputs of shape [batch, heads, length, size]."""
    if not all(item.ndim == 4 for item in (query, key, value)):
        raise ValueError(f"expected heads with 4 axes, got ranks {query.ndim}, {key.ndim} and {value.ndim}")
    (heads, length, size), (groups, sources, key_size) = query.shape[1:], key.shape[1:]
    if key_size != size or value.shape[1:3] != (groups, sources) or not groups or heads % groups:
        given = ", ".join(str(list(item.shape[1:])) for item in (query, key, value))
        raise Unmet(f"the [heads, length, size] of query, key and value do not match: {given}")

    def product(rows: Value, other: Value) -> Value:
        # The heads that share a key are more rows of one product, so that keys and values are not repeated.
        result = E.matmul(E.reshape(rows, (rows.shape[0], groups, heads // groups * length, rows.shape[3])), other)
        return E.reshape(result, (result.shape[0], heads, length, result.shape[3]))

    scores = product(query, E.swap_axes(key)) * (1 / math.sqrt(size or 1) if scale is None else scale)
    if mask is not None:
        if E.broadcast_shapes(mask.shape, scores.shape) != scores.shape:
            raise ValueError(f"a mask of shape {list(mask.shape)} does not fit scores of shape {list(scores.shape)}")
        scores = E.where(mask, scores, -math.inf) if mask.dtype == E.BOOL else scores + E.cast(mask, scores.dtype)
    if is_causal:
        scores = E.where(E.iota(scores.shape, 3) <= E.iota(scores.shape, 2), scores, -math.inf)
    weights = E.softmax(scores)
    if seed is not None and rate is not None:
        gain = E.cast(1 / E.where(E.equal(rate, 1), 1, 1 - rate), weights.dtype)
        weights = E.where(E.noise(seed, weights.shape) >= rate, weights * gain, 0)
    return product(weights, value), weights


@operator("scaled_dot_product_attention")
def _scaled_dot_product_attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    seed: Value | None,
    dropout_p: Operand | None,
    scale: float | None,
    is_causal: bool,
    enable_gqa: bool,
) -> Value:
    if query.ndim not in (3, 4) or not query.ndim == key.ndim == value.ndim:
        shapes = ", ".join(str(list(item.shape)) for item in (query, key, value))
        raise ValueError(f"query, key and value must have axes [batch, length, heads, size], got {shapes}")
    if not enable_gqa and query.shape[-2] != key.shape[-2]:
        raise Unmet(f"{query.shape[-2]} query heads can share {key.shape[-2]} key heads only with enable_gqa")
    q, k, v = (E.swap_axes(x if x.ndim == 4 else E.expand_dims(x, 0), 1, 2) for x in (query, key, value))
    result = E.swap_axes(attend(q, k, v, attn_mask, seed, dropout_p, scale, is_causal)[0], 1, 2)
    return result if query.ndim == 4 else E.squeeze(result, 0)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: Any = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """softmax(query keyᵀ scale + mask) value, for inputs of shape [batch, length, heads, size].

    The mask broadcasts to [batch, heads, queries, keys]; a boolean one says which keys may be seen. With `is_causal`,
    query i sees only keys 0 to i. Consecutive query heads may share a key head. Every `backend` is the same here.
    """
    seed, rate = dropout_inputs(dropout_p, training)
    return _scaled_dot_product_attention(query, key, value, attn_mask, seed, rate, scale, is_causal, enable_gqa)


@operator("additive_mask")
def additive_mask(mask: Value, dtype: DTypeLike) -> Value:
    """A mask to add to scores. A boolean or integer one gives 0 for one, and a large negative number for zero."""
    dtype = numpy_dtype(dtype)
    if E.is_floating(mask.dtype):
        return E.cast(mask, dtype)
    return (E.cast(mask, dtype) - 1) * (1e4 if dtype == E.FLOAT16 else 1e9)  # float16 ends at 65504


@operator("split_heads", view=True)
def split_heads(x: Value, heads: int) -> Value:
    """[batch, length, heads * size] as [batch, heads, length, size]."""
    if x.ndim != 3 or x.shape[2] % heads:
        raise ValueError(f"expected shape [batch, length, a multiple of {heads}], got {list(x.shape)}")
    return E.swap_axes(E.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), 1, 2)


@operator("multi_head_attention", outputs=["Out", "Weights"])
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    seed: Value | None,
    dropout: Operand | None,
    need_weights: bool,
) -> list[Value]:
    """Attention over what `split_heads` gives, with the heads joined again, and the weights if they are needed."""
    mask = None if attn_mask is None else additive_mask(attn_mask, query.dtype)
    result, weights = attend(query, key, value, mask, seed, dropout)
    batch, heads, length, size = result.shape
    joined = E.reshape(E.swap_axes(result, 1, 2), (batch, length, heads * size))
    return [joined, weights] if need_weights else [joined]
