"""The default programs and their parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.nn import param_attr
from yuloh.program.defaults import default_main_program, default_startup_program, program_guard

__all__ = ["default_main_program", "default_startup_program", "program_guard", "create_parameter"]


def create_parameter(dtype: DTypeLike, shape: Sequence[int], name: str | None = None, **kwargs: Any) -> Tensor:
    """`kwargs` are those of `ParamAttr`, such as `initializer`."""
    return param_attr.create_parameter(shape, dtype, attr=param_attr.ParamAttr(name, **kwargs))
