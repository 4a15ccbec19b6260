"""The operators, under the second name that Paddle gives them. Calling this module makes a tensor."""

import sys as _sys
from types import ModuleType as _Module
from typing import Any as _Any

from yuloh.core.conversion import to_tensor
from yuloh.core.mutation import clone
from yuloh.core.tensor import EagerTensor as Tensor
from yuloh.lazy import also_known_as as _also_known_as
from yuloh.lazy import drop_inner_modules as _drop_inner_modules
from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.linalg import __all__ as _MATRIX_FUNCTIONS
from yuloh.ops.array import *
from yuloh.ops.math import *
from yuloh.ops.neural.nucleus import top_p_sampling
from yuloh.tensor.array import *


class _CallableModule(_Module):
    def __call__(self, data: _Any, dtype: _Any = None, device: _Any = None, requires_grad: bool = False) -> Tensor:
        return to_tensor(data, dtype, device, not requires_grad)


_drop_inner_modules(__name__)
_sys.modules[__name__].__class__ = _CallableModule
_also_known_as(
    __name__, "attribute", "creation", "linalg", "logic", "manipulation", "math", "ops", "random", "search", "stat"
)

_HOMES = {
    **dict.fromkeys(_MATRIX_FUNCTIONS, "yuloh.linalg"),
    **dict.fromkeys(["stft", "istft"], "yuloh.signal"),
    **dict.fromkeys(["broadcast_shape", "broadcast_shapes", "create_parameter", "inverse", "reverse"], "yuloh"),
    **dict.fromkeys(["create_tensor", "fill_constant"], "yuloh.static.variables"),
}
__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)
