"""What optimizers need of programs. It loads only when one meets a program's variables."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.tensor import Tensor
from yuloh.ops.array import where
from yuloh.program.defaults import program_guard, recording_into
from yuloh.program.ir import OpDesc, Program, Role
from yuloh.program.persistent import persistent_variable
from yuloh.program.state import held
from yuloh.program.variable import Variable


@contextlib.contextmanager
def optimizing(program: Program, startup_program: Program | None = None) -> Iterator[list[OpDesc]]:
    """Add operators to a program as its optimizer. They are in the list once this ends."""
    ops, added = program.current_block().ops, list[OpDesc]()
    start = len(ops)
    with (
        recording_into(program),  # outermost, so that a capture gets its own recorder back
        program_guard(program, startup_program),
        program.in_role(Role.Optimize),
    ):
        yield added
    added += ops[start:]


def new_state(stem: str, shape: Sequence[int], dtype: DTypeLike, value: Any, param: Any) -> Variable:
    """A persistable variable that starts as a number or a tensor, and is laid out like a parameter of its shape."""
    name, layout = unique_name(stem), param.layout if tuple(shape) == param.sizes else None
    if not isinstance(value, Tensor):
        return persistent_variable(name, shape, dtype, value, layout)
    if not isinstance(value, Variable) or value.is_stored:
        return persistent_variable(name, shape, dtype, lambda var, block: store(var, value), layout)
    var = persistent_variable(name, shape, dtype, math.nan, layout)  # only the first run can know the value
    store(var, where(var.isnan(), value.astype(var.dtype), var))
    return var


def new_rate(first: float, dtype: DTypeLike, override: Callable[[], float | None]) -> Variable:
    var = persistent_variable(unique_name("learning_rate"), (), dtype, first)
    var.override = override
    return var


def stored_tensor(var: Any) -> Tensor:
    """The tensor that a stored variable has in the current scope."""
    if (tensor := held(var)) is None:
        raise RuntimeError(f"(PreconditionNotMet) {var.name} is not initialized. Run the startup program first")
    if var.tensor is None:
        tensor.name = var.name
    return tensor
