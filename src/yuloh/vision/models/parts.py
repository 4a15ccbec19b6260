"""Small pieces that several classifiers share."""

from yuloh import ParamAttr, nn


def uniform(fan_in: float) -> ParamAttr:
    """A parameter that starts within one over the root of `fan_in`."""
    return ParamAttr(initializer=nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5))


def dropout(p: float) -> nn.Layer:
    """The older kind of dropout, which the published weights were trained with."""
    return nn.Dropout(p, mode="downscale_in_infer")
