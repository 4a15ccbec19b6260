"""Yuloh: the PaddlePaddle API, rebuilt in Python around a compiler."""

import importlib as _importlib
import importlib.util
from typing import Any as _Any

from yuloh.core import tape as _tape
from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import BY_NAME as _DTYPES
from yuloh.core.dtype import dtype
from yuloh.core.mutation import clone
from yuloh.core.place import CPUPlace
from yuloh.core.tensor import Size, Tensor
from yuloh.ops.array import *
from yuloh.ops.math import *

__version__ = "3.3.1"  # the level of Paddle's API, since libraries test it

bool, uint8, uint16, uint32, uint64 = (_DTYPES[name] for name in ("bool", "uint8", "uint16", "uint32", "uint64"))
int8, int16, int32, int64 = (_DTYPES[f"int{bits}"] for bits in (8, 16, 32, 64))
float16, bfloat16, float32, float64 = (_DTYPES[name] for name in ("float16", "bfloat16", "float32", "float64"))
complex64, complex128 = _DTYPES["complex64"], _DTYPES["complex128"]


def __getattr__(name: str) -> _Any:
    """Subpackages load at their first use, which keeps `import paddle` quick."""
    if name.startswith("_") or _importlib.util.find_spec(f"yuloh.{name}") is None:
        raise AttributeError(f"module 'paddle' has no attribute {name!r}")
    return _importlib.import_module(f"yuloh.{name}")
