"""Layers that Paddle has for XPU alone. Here they run on any device."""

from yuloh.incubate.xpu.resnet_block import ResNetBasicBlock

__all__ = ["ResNetBasicBlock"]
