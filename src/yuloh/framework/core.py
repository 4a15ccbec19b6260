"""The names that libraries take from Paddle's native module."""

from __future__ import annotations

from types import SimpleNamespace

from yuloh.core.dtype import BY_NAME
from yuloh.core.dtype import dtype as DataType
from yuloh.core.place import CPUPlace, Place
from yuloh.core.rng import Generator, default_generator
from yuloh.core.tensor import EagerTensor
from yuloh.decomposition import switches
from yuloh.decomposition.switches import *  # noqa: F403
from yuloh.device import (
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    XPUPlace,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from yuloh.device.cuda import device_count as get_cuda_device_count

__all__ = [
    "DataType",
    "VarDesc",
    "Generator",
    "default_cpu_generator",
    "eager",
    "size_of_dtype",
    "get_cuda_device_count",
    "Place",
    "CPUPlace",
    "CUDAPlace",
    "CUDAPinnedPlace",
    "CustomPlace",
    "XPUPlace",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
]
__all__ += switches.__all__

eager = SimpleNamespace(Tensor=EagerTensor)


class VarDesc:
    # As in Paddle 2.6, `VarType.FP32` is `paddle.float32`, so that comparing a dtype with it means something.
    VarType = SimpleNamespace(
        **{name.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP"): item for name, item in BY_NAME.items()}
    )


def default_cpu_generator() -> Generator:
    return default_generator


def size_of_dtype(dtype: DataType) -> int:
    return dtype.itemsize
