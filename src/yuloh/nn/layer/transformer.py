"""The Transformer of Vaswani et al. (2017), and its parts."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.nn import functional as F
from yuloh.nn.layer import common, norm
from yuloh.nn.layer.attention import MultiHeadAttention
from yuloh.nn.layer.container import LayerList
from yuloh.nn.layer.layers import Layer
from yuloh.nn.param_attr import ParamAttr
from yuloh.ops import array
from yuloh.ops.attention import additive_mask

__all__ = [
    "MultiHeadAttention", "TransformerEncoderLayer", "TransformerEncoder", "TransformerDecoderLayer",
    "TransformerDecoder", "Transformer",
]  # fmt: skip


def _convert_attention_mask(attn_mask: Tensor | None, dtype: DTypeLike) -> Tensor | None:
    """A mask of any dtype as one of `dtype` to add to the scores."""
    return attn_mask if attn_mask is None or attn_mask.dtype is dtype else additive_mask(attn_mask, dtype)


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    """A ParamAttr, or False, for each of `n` parts. A single name is numbered."""
    attr = ParamAttr._to_attr(param_attr)
    if not isinstance(attr, list):
        return [attr and dataclasses.replace(attr, name=attr.name and f"{attr.name}_{index}") for index in range(n)]
    if len(attr) != n:
        raise AssertionError(f"expected {n} parameter attributes, got {len(attr)}")
    return attr


class _Block(Layer):
    """Attention and then a feed-forward network, each in a residual branch with a norm before or after it."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        self._config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        if dim_feedforward <= 0:
            raise AssertionError(f"dim_feedforward must be positive, got {dim_feedforward}")
        branches = len(self._attentions) + 1
        weights, biases = (_convert_param_attr_to_list(attr, branches) for attr in (weight_attr, bias_attr))
        attn_dropout, act_dropout = (dropout if rate is None else rate for rate in (attn_dropout, act_dropout))
        self.normalize_before, self.activation = normalize_before, getattr(F, activation)

        for name, weight, bias in zip(self._attentions, weights, biases):
            setattr(self, name, MultiHeadAttention(d_model, nhead, attn_dropout, weight_attr=weight, bias_attr=bias))
        self.linear1 = common.Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = common.Dropout(act_dropout)
        self.linear2 = common.Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for index in range(branches):
            setattr(self, f"norm{index + 1}", norm.LayerNorm(d_model, layer_norm_eps))
        for index in range(branches):
            setattr(self, f"dropout{index + 1}", common.Dropout(dropout))

    def _attend(
        self, attention: Layer, norm: Layer, dropout: Layer, x: Tensor, memory: Tensor | None, mask: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        """A branch that attends to `memory`, or else to `x` itself, and the new cache."""
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        if cache is None:
            change = attention(query, source, source, mask)
        else:
            change, cache = attention(query, source, source, mask, cache)
        return self._merge(x, dropout(change), norm), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        return self._merge(x, dropout(self.linear2(self.dropout(hidden))), norm)

    def _merge(self, x: Tensor, change: Tensor, norm: Layer) -> Tensor:
        return x + change if self.normalize_before else norm(x + change)


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network. `weight_attr` and `bias_attr` may list one for each."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        src, new_cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        src = self._feed_forward(self.norm2, self.dropout2, src)
        return src if cache is None else (src, new_cache)

    def gen_cache(self, src: Tensor) -> Any:
        return self.self_attn.gen_cache(src, type=self.self_attn.Cache)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to `memory` and a feed-forward network. The attrs may list one for each."""

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        growing, static = cache or (None, None)
        tgt, growing = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, growing)
        tgt, static = self._attend(self.cross_attn, self.norm2, self.dropout2, tgt, memory, memory_mask, static)
        tgt = self._feed_forward(self.norm3, self.dropout3, tgt)
        return tgt if cache is None else (tgt, (growing, static))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        growing = self.self_attn.gen_cache(memory, type=self.self_attn.Cache)
        return growing, self.cross_attn.gen_cache(memory, memory, type=self.cross_attn.StaticCache)


class _Stack(Layer):
    """A block, more that are built like it but start from their own weights, and perhaps a last norm."""

    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList([type(first)(**first._config) if index else first for index in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, arguments: tuple[Any, ...], masks: dict[str, Any], cache: Any) -> Any:
        masks = {name: _convert_attention_mask(mask, x.dtype) for name, mask in masks.items()}
        caches = []
        for index, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *arguments, **masks)
            else:
                x, new_cache = layer(x, *arguments, **masks, cache=cache[index])
                caches.append(new_cache)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`num_layers` layers like `encoder_layer`, and then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._through(src, (), {"src_mask": src_mask}, cache)

    def gen_cache(self, src: Tensor) -> list[Any]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`num_layers` layers like `decoder_layer`, and then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._through(tgt, (memory,), {"tgt_mask": tgt_mask, "memory_mask": memory_mask}, cache)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer; or with `do_zip`, all the first ones and all the second ones."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _shared_out(attr: Any) -> tuple[Any, Any]:
    """The attrs for an encoder layer and for a decoder layer."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    if len(attr) not in (1, 2, 3):
        raise ValueError(f"expected 1, 2 or 3 parameter attributes, got {len(attr)}")
    return [attr[0], attr[-1]], [attr[0], attr[1 if len(attr) == 3 else 0], attr[-1]]


class Transformer(Layer):
    """An encoder and a decoder.

    `weight_attr` and `bias_attr` may list two, for attention and the feed-forward network, or three, for
    self-attention, attention to the encoder and the feed-forward network.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead
        settings = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout, normalize_before
        weights, biases = _shared_out(weight_attr), _shared_out(bias_attr)
        if custom_encoder is None:
            first: Layer = TransformerEncoderLayer(*settings, weights[0], biases[0])
            custom_encoder = TransformerEncoder(first, num_encoder_layers, norm.LayerNorm(d_model))
        if custom_decoder is None:
            first = TransformerDecoderLayer(*settings, weights[1], biases[1])
            custom_decoder = TransformerDecoder(first, num_decoder_layers, norm.LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        masks = [_convert_attention_mask(mask, src.dtype) for mask in (src_mask, tgt_mask, memory_mask)]
        return self.decoder(tgt, self.encoder(src, src_mask=masks[0]), tgt_mask=masks[1], memory_mask=masks[2])

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """The mask that hides later positions: minus infinity above the diagonal, and zero elsewhere."""
        return array.triu(array.full([length, length], -math.inf), 1)
