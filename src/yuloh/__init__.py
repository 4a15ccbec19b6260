"""Yuloh: the PaddlePaddle API, rebuilt in Python around a compiler."""

from math import e, inf, nan, pi
from types import ModuleType as _Module

from yuloh import signal
from yuloh.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import BY_NAME as _DTYPES
from yuloh.core.dtype import dtype
from yuloh.core.mutation import clone
from yuloh.core.place import CPUPlace
from yuloh.core.tensor import EagerTensor as Tensor
from yuloh.core.tensor import Size
from yuloh.device import (
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    XPUPlace,
    get_cudnn_version,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from yuloh.framework.conveniences import *
from yuloh.framework.dtype import *
from yuloh.framework.execution import *
from yuloh.framework.flags import *
from yuloh.framework.io import *
from yuloh.framework.random import *
from yuloh.lazy import drop_inner_modules as _drop_inner_modules
from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.linalg import cholesky, eigvalsh
from yuloh.linalg import inv as inverse
from yuloh.ops.array import *
from yuloh.ops.math import *
from yuloh.ops.neural.torch_style import softmax
from yuloh.ops.synonyms import *

__version__ = "3.3.1"  # the level of Paddle's API, since libraries test it
__git_commit__ = "Unknown"  # as `version.commit`

newaxis = None

bool, uint8, uint16, uint32, uint64 = (_DTYPES[name] for name in ("bool", "uint8", "uint16", "uint32", "uint64"))
int8, int16, int32, int64 = (_DTYPES[f"int{bits}"] for bits in (8, 16, 32, 64))
float16, bfloat16, float32, float64 = (_DTYPES[name] for name in ("float16", "bfloat16", "float32", "float64"))
float8_e4m3fn, float8_e5m2 = _DTYPES["float8_e4m3fn"], _DTYPES["float8_e5m2"]
complex64, complex128 = _DTYPES["complex64"], _DTYPES["complex128"]
short, int, long, half, float, double = int16, int32, int64, float16, float32, float64
cfloat, cdouble = complex64, complex128

_HOMES = {
    **dict.fromkeys(["ParamAttr", "create_parameter"], "yuloh.nn.param_attr"),
    **dict.fromkeys(["Model", "summary", "flops"], "yuloh.hapi"),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "group_norm", "layer_norm"], "yuloh.nn.functional"),
    **dict.fromkeys(["autocast", "is_autocast_enabled", "get_autocast_dtype"], "yuloh.amp"),
    **dict.fromkeys(["get_autocast_cpu_dtype", "get_autocast_gpu_dtype"], "yuloh.amp"),
    **{f"{name}_window": "yuloh.audio.windows" for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")},
    "adaptive_avg_pool1d": "yuloh.nn.functional",
    "LazyGuard": "yuloh.nn.initializer.lazy_init",
    "MmapStorage": "yuloh.framework.mapped",
    "check_shape": "yuloh.base.data_feeder",
    **dict.fromkeys(["async_save", "clear_async_save_task_queue"], "yuloh.framework.background"),
    **dict.fromkeys(["enable_compat", "disable_compat", "use_compat_guard"], "yuloh.compat.proxy"),
    "DataParallel": "yuloh.distributed.parallel",
}
_drop_inner_modules(__name__)
__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)
__all__ = [*_HOMES, *(name for name, item in globals().items() if name[0] != "_" and not isinstance(item, _Module))]
