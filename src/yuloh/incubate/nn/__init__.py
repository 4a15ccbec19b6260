"""Layers that Paddle fuses by hand. Here the compiler fuses their parts."""

from yuloh.incubate.nn import functional
from yuloh.incubate.nn.layer.fused_dropout_add import FusedDropoutAdd
from yuloh.incubate.nn.layer.fused_linear import FusedLinear
from yuloh.incubate.nn.layer.fused_multi_transformer import FusedMultiTransformer
from yuloh.incubate.nn.layer.fused_transformer import (
    FusedBiasDropoutResidualLayerNorm,
    FusedFeedForward,
    FusedMultiHeadAttention,
    FusedTransformerEncoderLayer,
)

__all__ = [
    "FusedLinear", "FusedDropoutAdd", "FusedBiasDropoutResidualLayerNorm",
    "FusedFeedForward", "FusedMultiHeadAttention", "FusedTransformerEncoderLayer", "FusedMultiTransformer",
]  # fmt: skip
