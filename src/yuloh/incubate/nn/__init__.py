"""Layers that Paddle fuses by hand. Here the compiler fuses their parts."""

from yuloh.incubate.nn.layer.fused_linear import FusedLinear

__all__ = ["FusedLinear"]
