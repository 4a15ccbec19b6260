"""Transformer layers with the parameters of Paddle's fused ones, so that their checkpoints load."""

from __future__ import annotations

from typing import Any

from yuloh import Tensor
from yuloh.incubate.nn import functional as F
from yuloh.incubate.nn.functional.transformer import refuse_sharding
from yuloh.nn import Layer
from yuloh.nn.initializer import Constant


def _norm(layer: Layer, size: int, scale_attr: Any, bias_attr: Any, is_used: bool = True) -> tuple[Any, Any]:
    if not is_used:
        return None, None
    scale = layer.create_parameter([size], scale_attr, default_initializer=Constant(1.0))
    return scale, layer.create_parameter([size], bias_attr, is_bias=True)


def _linear(layer: Layer, inputs: int, outputs: int, weight_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
    weight = layer.create_parameter([inputs, outputs], weight_attr)
    return weight, layer.create_parameter([outputs], bias_attr, is_bias=True)


class FusedBiasDropoutResidualLayerNorm(Layer):
    """`fused_bias_dropout_residual_layer_norm` with learned parameters."""

    def __init__(
        self,
        embed_dim: int,
        dropout_rate: float = 0.5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.embed_dim, self.dropout_rate, self._epsilon, self.name = embed_dim, dropout_rate, epsilon, name
        self.linear_bias = self.create_parameter([embed_dim], bias_attr, is_bias=True)
        self.ln_scale, self.ln_bias = _norm(self, embed_dim, weight_attr, bias_attr)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return F.fused_bias_dropout_residual_layer_norm(
            x, residual, self.linear_bias, self.ln_scale, self.ln_bias, self.dropout_rate, self._epsilon, self.training
        )


class FusedMultiHeadAttention(Layer):
    """`fused_multi_head_attention` with learned parameters. The query attends to itself."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout_rate: float = 0.5,
        attn_dropout_rate: float = 0.5,
        kdim: int | None = None,
        vdim: int | None = None,
        normalize_before: bool = False,
        need_weights: bool = False,
        qkv_weight_attr: Any = None,
        qkv_bias_attr: Any = None,
        linear_weight_attr: Any = None,
        linear_bias_attr: Any = None,
        pre_ln_scale_attr: Any = None,
        pre_ln_bias_attr: Any = None,
        ln_scale_attr: Any = None,
        ln_bias_attr: Any = None,
        epsilon: float = 1e-5,
        nranks: int = 1,
        ring_id: int = -1,
        transpose_qkv_wb: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse_sharding("FusedMultiHeadAttention", ring_id, nranks)
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"(InvalidArgument) {embed_dim=} must be a positive multiple of {num_heads=}")
        if need_weights or {kdim, vdim} - {None, embed_dim}:
            raise ValueError("(InvalidArgument) for need_weights, or another kdim or vdim, use nn.MultiHeadAttention")
        self.embed_dim, self.num_heads, self.head_dim, self.name = embed_dim, num_heads, embed_dim // num_heads, name
        self.dropout_rate, self.attn_dropout_rate, self._epsilon = dropout_rate, attn_dropout_rate, epsilon
        self.normalize_before, self.transpose_qkv_wb = normalize_before, transpose_qkv_wb
        outputs = [3 * embed_dim] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [embed_dim, *outputs] if transpose_qkv_wb else [*outputs, embed_dim]
        self.qkv_weight = self.create_parameter(shape, qkv_weight_attr)
        self.qkv_bias = self.create_parameter(outputs, qkv_bias_attr, is_bias=True)
        self.linear_weight, self.linear_bias = _linear(self, embed_dim, embed_dim, linear_weight_attr, linear_bias_attr)
        self.pre_ln_scale, self.pre_ln_bias = _norm(
            self, embed_dim, pre_ln_scale_attr, pre_ln_bias_attr, normalize_before
        )
        self.ln_scale, self.ln_bias = _norm(self, embed_dim, ln_scale_attr, ln_bias_attr, not normalize_before)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Any:
        if any(other is not None and other is not query for other in (key, value)):
            raise ValueError("(InvalidArgument) FusedMultiHeadAttention: key and value can only be the query itself")
        return F.fused_multi_head_attention(
            query, self.qkv_weight, self.linear_weight, self.normalize_before,
            self.pre_ln_scale, self.pre_ln_bias, self.ln_scale, self.ln_bias, self._epsilon,
            self.qkv_bias, self.linear_bias, cache, attn_mask, self.dropout_rate, self.attn_dropout_rate,
            self._epsilon, self.training, num_heads=self.num_heads, transpose_qkv_wb=self.transpose_qkv_wb,
        )  # fmt: skip


class FusedFeedForward(Layer):
    """`fused_feedforward` with learned parameters."""

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        epsilon: float = 1e-5,
        activation: str = "relu",
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        linear1_weight_attr: Any = None,
        linear1_bias_attr: Any = None,
        linear2_weight_attr: Any = None,
        linear2_bias_attr: Any = None,
        ln1_scale_attr: Any = None,
        ln1_bias_attr: Any = None,
        ln2_scale_attr: Any = None,
        ln2_bias_attr: Any = None,
        nranks: int = 1,
        ring_id: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse_sharding("FusedFeedForward", ring_id, nranks)
        self._dropout_rates = dropout_rate if act_dropout_rate is None else act_dropout_rate, dropout_rate
        self._act_method, self._normalize_before, self._epsilon, self.name = activation, normalize_before, epsilon, name
        first = _linear(self, d_model, dim_feedforward, linear1_weight_attr, linear1_bias_attr)
        second = _linear(self, dim_feedforward, d_model, linear2_weight_attr, linear2_bias_attr)
        (self._linear1_weight, self._linear1_bias), (self._linear2_weight, self._linear2_bias) = first, second
        self._ln1_scale, self._ln1_bias = _norm(self, d_model, ln1_scale_attr, ln1_bias_attr, normalize_before)
        self._ln2_scale, self._ln2_bias = _norm(self, d_model, ln2_scale_attr, ln2_bias_attr, not normalize_before)

    def forward(self, src: Tensor, cache: Any = None) -> Tensor:
        """Positions do not interact here, so `cache` has nothing to add."""
        return F.fused_feedforward(
            src, self._linear1_weight, self._linear2_weight, self._linear1_bias, self._linear2_bias,
            self._ln1_scale, self._ln1_bias, self._ln2_scale, self._ln2_bias, *self._dropout_rates,
            self._act_method, self._epsilon, self._epsilon, self._normalize_before, self.training,
        )  # fmt: skip


class FusedTransformerEncoderLayer(Layer):
    """`FusedMultiHeadAttention`, then `FusedFeedForward`. `weight_attr` and `bias_attr` may give one for each."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        activation: str = "relu",
        attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        weights, biases = (attr if isinstance(attr, list | tuple) else [attr] * 2 for attr in (weight_attr, bias_attr))
        first, second = zip(weights, biases, strict=True)
        self.normalize_before = normalize_before
        self.fused_attn = FusedMultiHeadAttention(
            d_model, nhead, dropout_rate, dropout_rate if attn_dropout_rate is None else attn_dropout_rate,
            None, None, normalize_before, False, *first * 4,
        )  # fmt: skip
        self.ffn = FusedFeedForward(
            d_model, dim_feedforward, dropout_rate, 1e-5, activation, act_dropout_rate, normalize_before, *second * 2
        )

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Tensor | None = None) -> Any:
        attended = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(attended) if cache is None else (self.ffn(attended[0]), attended[1])
