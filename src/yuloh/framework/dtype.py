"""The default dtype, and the limits of each dtype."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from yuloh.core.aliases import aliased
from yuloh.core.dtype import DTypeLike, as_dtype, numpy_dtype, set_default
from yuloh.core.operator import forget_plans
from yuloh.engine.dtypes import is_inexact

__all__ = ["get_default_dtype", "set_default_dtype", "finfo", "iinfo"]


def get_default_dtype() -> str:
    """The name of the dtype that Python floats and new parameters take."""
    return numpy_dtype(None).name


def set_default_dtype(d: DTypeLike) -> None:
    """Choose float16, bfloat16, float32 or float64 as the default dtype."""
    before = get_default_dtype()
    set_default(d)
    if get_default_dtype() != before:
        forget_plans()


class _Limits:
    def __repr__(self) -> str:
        fields = (f"{name}={item:{'g' if isinstance(item, float) else ''}}" for name, item in vars(self).items())
        return f"paddle.{type(self).__name__}({', '.join(fields)})"


class iinfo(_Limits):
    """The range of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        if (kind := as_dtype(dtype).numpy).kind not in "iu":
            raise ValueError(f"(InvalidArgument) iinfo: {kind} is not an integer dtype")
        limits = np.iinfo(kind)
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, kind.name


class finfo(_Limits):
    """The range and precision of a floating dtype, or of the parts of a complex one."""

    @aliased
    def __init__(self, dtype: DTypeLike) -> None:
        if not is_inexact(kind := numpy_dtype(dtype)):
            raise ValueError(f"(InvalidArgument) finfo: {kind} is not a floating or complex dtype")
        limits = ml_dtypes.finfo(kind)
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.resolution = 10.0**-limits.precision
        self.smallest_normal = self.tiny = float(limits.smallest_normal)
        self.bits, self.dtype = limits.bits, limits.dtype.name
