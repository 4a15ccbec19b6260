"""Simulating whole-number arithmetic: while training with `QAT`, or afterwards with `PTQ`."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.quantization import observers, quanters
from yuloh.quantization.config import QuantConfig
from yuloh.quantization.factory import BaseObserver, BaseQuanter, quanter
from yuloh.quantization.quantize import PTQ, QAT

__all__ = ["QuantConfig", "BaseQuanter", "BaseObserver", "quanter", "QAT", "PTQ"]
_also_known_as(__name__, "base_observer", "base_quanter", "ptq", "qat")
