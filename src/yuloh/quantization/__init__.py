"""Simulating whole-number arithmetic: while training with `QAT`, or afterwards with `PTQ`."""

from yuloh.quantization import observers, quanters
from yuloh.quantization.config import QuantConfig
from yuloh.quantization.factory import BaseObserver, BaseQuanter, quanter
from yuloh.quantization.quantize import PTQ, QAT

__all__ = ["QuantConfig", "BaseQuanter", "BaseObserver", "quanter", "QAT", "PTQ"]
