"""The layers that `paddle.quantization` puts into a model."""

from yuloh.nn.quant import format, qat
from yuloh.nn.quant.qat import Stub

__all__ = ["Stub"]
