"""Layers with PyTorch's parameters and layouts."""

from yuloh.compat.nn import functional
from yuloh.compat.nn.layers import *
from yuloh.compat.nn.transformer import *
