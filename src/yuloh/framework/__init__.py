"""Settings of the framework as a whole, and saving and loading."""

from yuloh.autograd import no_grad
from yuloh.core.place import CPUPlace
from yuloh.device import CUDAPinnedPlace, CUDAPlace, CustomPlace, XPUPlace
from yuloh.framework import traits as _traits
from yuloh.framework.dtype import *
from yuloh.framework.execution import *
from yuloh.framework.execution import _current_expected_place, in_pir_mode, use_pir_api
from yuloh.framework.flags import *
from yuloh.framework.io import *
from yuloh.framework.random import *
from yuloh.lazy import lazy_attributes as _lazy_attributes

in_dygraph_mode = in_dynamic_or_pir_mode = in_dynamic_mode  # noqa: F405
_current_expected_place_ = _current_expected_place

_HOMES = {
    "ParamAttr": "yuloh.nn.param_attr",
    **dict.fromkeys(["_dygraph_tracer", "convert_np_dtype_to_dtype_", "OpProtoHolder"], "yuloh.base.framework"),
    **dict.fromkeys(["async_save", "clear_async_save_task_queue"], "yuloh.framework.background"),
    "LayerHelper": "yuloh.static.layer_helper",
    **dict.fromkeys(["Variable", "Program", "Block", "Parameter", "dygraph_only"], "yuloh.base.framework"),
}
__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)
