"""Descriptions of parameters."""

from yuloh.nn.param_attr import ParamAttr, WeightNormParamAttr

__all__ = ["ParamAttr", "WeightNormParamAttr"]
