"""Layer functions outside the settled API."""

from yuloh.incubate.layers.nn import shuffle_batch

__all__ = ["shuffle_batch"]
