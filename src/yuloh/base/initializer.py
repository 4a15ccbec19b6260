"""The default initializer of all layers."""

from yuloh.nn.initializer import set_global_initializer

__all__ = ["set_global_initializer"]
