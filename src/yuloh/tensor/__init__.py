"""The operators, under the second name that Paddle gives them. Calling this module makes a tensor."""

import sys as _sys
from types import ModuleType as _Module
from typing import Any as _Any

from yuloh.core.conversion import to_tensor
from yuloh.core.mutation import clone
from yuloh.core.tensor import EagerTensor as Tensor
from yuloh.lazy import drop_inner_modules as _drop_inner_modules
from yuloh.ops.array import *
from yuloh.ops.math import *
from yuloh.tensor.array import *


class _CallableModule(_Module):
    def __call__(self, data: _Any, dtype: _Any = None, device: _Any = None, requires_grad: bool = False) -> Tensor:
        return to_tensor(data, dtype, device, not requires_grad)


_drop_inner_modules(__name__)
_sys.modules[__name__].__class__ = _CallableModule

# Paddle sorts its operators into these modules. Here each of them is the whole namespace.
_FAMILIES = ("attribute", "creation", "linalg", "logic", "manipulation", "math", "random", "search", "stat")
globals().update(dict.fromkeys(_FAMILIES, _sys.modules[__name__]))
_sys.modules.update({f"{__name__}.{family}": _sys.modules[__name__] for family in _FAMILIES})
