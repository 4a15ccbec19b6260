"""Layers with PyTorch's parameters and layouts."""

from yuloh.compat.nn import functional, layers, transformer
from yuloh.compat.nn.layers import *
from yuloh.compat.nn.transformer import *

__all__ = [*layers.__all__, *transformer.__all__]
