"""Switching to eager mode."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from yuloh.autograd import grad, no_grad
from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.mode import using_mode
from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor
from yuloh.framework.execution import disable_static as enable_dygraph
from yuloh.framework.execution import enable_static as disable_dygraph
from yuloh.framework.execution import in_dynamic_mode as enabled
from yuloh.program.defaults import program_guard
from yuloh.program.ir import Program
from yuloh.utils import unique_name

__all__ = ["guard", "to_variable", "enabled", "enable_dygraph", "disable_dygraph", "grad", "no_grad"]


@contextlib.contextmanager
def guard(place: Place | str | None = None) -> Iterator[None]:
    """Eager mode for a while, with default programs and a numbering of layers of its own."""
    device = as_place(place).device
    with program_guard(Program(), Program()), unique_name.guard(), using_mode(recorder=None, device=device):
        yield


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: DTypeLike = None) -> Tensor:
    """A tensor as it is, or a new one with a copy of other data."""
    if isinstance(value, Tensor):
        return value
    tensor = to_tensor(value, dtype)
    if name:
        tensor.name = name
    return tensor
