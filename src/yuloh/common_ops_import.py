"""What libraries import to write layer functions of their own."""

from yuloh.base import core
from yuloh.base.core import VarDesc
from yuloh.base.data_feeder import check_dtype, check_type, check_variable_and_dtype, convert_dtype
from yuloh.base.framework import (
    OpProtoHolder,
    Variable,
    convert_np_dtype_to_dtype_,
    default_main_program,
    device_guard,
    dygraph_only,
    in_dygraph_mode,
)
from yuloh.nn.param_attr import ParamAttr
from yuloh.static.layer_helper import LayerHelper

__all__ = [
    "LayerHelper", "OpProtoHolder", "ParamAttr", "VarDesc", "Variable", "check_dtype", "check_type",
    "check_variable_and_dtype", "convert_dtype", "convert_np_dtype_to_dtype_", "core", "default_main_program",
    "device_guard", "dygraph_only", "in_dygraph_mode",
]  # fmt: skip
