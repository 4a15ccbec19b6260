"""Layers that simulate whole-number arithmetic, and linear maps whose weights are stored as whole numbers."""

from yuloh.nn.quant import format, qat, quant_layers, quantized_linear
from yuloh.nn.quant.qat import Stub
from yuloh.nn.quant.quant_layers import QuantStub
from yuloh.nn.quant.quantized_linear import (
    apply_per_channel_scale,
    llm_int8_linear,
    weight_dequantize,
    weight_only_linear,
    weight_quantize,
)

__all__ = ["Stub", "weight_only_linear", "llm_int8_linear", "weight_quantize", "weight_dequantize"]
