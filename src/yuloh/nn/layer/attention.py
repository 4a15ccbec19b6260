"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from yuloh.core.tensor import Tensor
from yuloh.nn.layer import common
from yuloh.nn.layer.layers import Layer
from yuloh.ops import array
from yuloh.ops.array.attributes import shape_at_run_time
from yuloh.ops.attention import dropout_inputs, multi_head_attention, split_heads


class MultiHeadAttention(Layer):
    """Attention between learned projections, for inputs of shape [batch, length, features]."""

    class Cache(NamedTuple):
        """The keys and values of earlier steps, in shape [batch, heads, length, size]. Each call adds its own."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are projected once and then used in place of the given ones."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            raise AssertionError(f"embed_dim must be a positive multiple of num_heads, got {embed_dim} and {num_heads}")
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            common.Linear(size, embed_dim, weight_attr, bias_attr)
            for size in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, in shape [batch, heads, length, size]."""
        return split_heads(self.k_proj(key), self.num_heads), split_heads(self.v_proj(value), self.num_heads)

    def gen_cache(self, key: Tensor, value: Any = None, type: type = Cache) -> Any:
        """A StaticCache of the projections; or a Cache, which is empty unless `value` is given too."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is None:
            shape = [shape_at_run_time(key)[0], self.num_heads, 0, self.head_dim]
            key, value = (array.zeros(shape, key.dtype) for _ in range(2))
        return self.Cache(key, value)

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> tuple[Any, ...]:
        q = split_heads(self.q_proj(query), self.num_heads)
        k, v = cache if isinstance(cache, self.StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(array.concat([cache.k, k], 2), array.concat([cache.v, v], 2))
        return (q, k, v) if cache is None else (q, k, v, cache)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result; followed by the weights if `need_weights`, and by the new cache if one was given.

        The key and the value default to the query. A floating mask is added to the scores, and any other hides the
        keys where it is zero.
        """
        key, value = query if key is None else key, query if value is None else value
        q, k, v, *extras = self._prepare_qkv(query, key, value, cache)
        seed, rate = dropout_inputs(self.dropout, self.training)
        joined, *weights = multi_head_attention(q, k, v, attn_mask, seed, rate, self.need_weights)
        result = self.out_proj(joined)
        return (result, *weights, *extras) if weights or extras else result
