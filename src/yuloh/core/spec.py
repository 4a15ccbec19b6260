"""Everything about a tensor that decides how an operator runs on it, as one interned object."""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

from yuloh.engine.device import Device
from yuloh.engine.dtypes import FLOAT32, FLOAT64, DType
from yuloh.engine.families import Family
from yuloh.engine.forking import lazy_property
from yuloh.engine.graph import Shape, Type, trace
from yuloh.engine.interpreter import Executable
from yuloh.engine.passes import lower


class Spec:
    """Get one from `spec_for`: equal specs are then the same object, and hash by identity."""

    def __init__(self, shape: Shape, dtype: DType, device: Device, requires_grad: bool) -> None:
        self.shape, self.dtype, self.device, self.requires_grad = shape, dtype, device, requires_grad
        self.type = Type(shape, dtype)

    def tracked(self, requires_grad: bool) -> Spec:
        if requires_grad == self.requires_grad:
            return self
        return spec_for(self.shape, self.dtype, self.device, requires_grad)

    @lazy_property
    def is_summed_in_place(self) -> bool:
        """Whether gradients of this type are so large that the ones to come should be added as they are computed."""
        return self.dtype in (FLOAT32, FLOAT64) and math.prod(self.shape) >= 1 << 15

    @lazy_property
    def add(self) -> Executable:
        """Sums two arrays of this type."""
        return _additions.planned(_addition, None, self.device, self.type)


def _addition(device: Device, type: Type) -> Executable:
    return device.compile(lower(trace(lambda a, b: [a + b], [type] * 2)))


_additions = Family()
_specs: weakref.WeakValueDictionary[Any, Spec] = weakref.WeakValueDictionary()


@functools.lru_cache(4096)
def spec_for(shape: Shape, dtype: DType, device: Device, requires_grad: bool) -> Spec:
    return _specs.setdefault((shape, dtype, device, requires_grad), Spec(shape, dtype, device, requires_grad))
