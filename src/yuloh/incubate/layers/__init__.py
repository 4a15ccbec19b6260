"""Layer functions outside the settled API."""

from yuloh.incubate.layers.nn import fused_bn_add_act, shuffle_batch

__all__ = ["fused_bn_add_act", "shuffle_batch"]
