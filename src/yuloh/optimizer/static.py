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
from yuloh.program.defaults import default_main_program, default_startup_program, program_guard, recording_into
from yuloh.program.ir import OpDesc, Program, Role
from yuloh.program.scope import global_scope
from yuloh.program.variable import Variable


@contextlib.contextmanager
def optimizing(program: Program, startup_program: Program | None = None) -> Iterator[list[OpDesc]]:
    """Add operators to a program as its optimizer. They are in the list once this ends."""
    ops, added = program.current_block().ops, list[OpDesc]()
    start = len(ops)
    with program_guard(program, startup_program), recording_into(program), program.in_role(Role.Optimize):
        yield added
    added += ops[start:]


def persistent(name: str, shape: Sequence[int], dtype: DTypeLike, value: Any) -> Variable:
    """A persistable variable of the default program, which starts as a number or as a tensor's elements."""
    var, first = (
        program.global_block().create_var(name, shape, dtype, persistable=True, stop_gradient=True)
        for program in (default_main_program(), default_startup_program())
    )
    if isinstance(value, Variable) and not value.is_stored:  # the startup program cannot know it
        store(var, where(var.isnan(), value.astype(var.dtype), var))
        value = math.nan
    if isinstance(value, Tensor):
        with recording_into(first.block.program):
            store(first, value)
    else:
        attrs = {"shape": list(shape), "dtype": var.dtype, "value": float(value)}
        first.block.append_op("fill_constant", outputs={"Out": first}, attrs=attrs)
    return var


def new_state(stem: str, shape: Sequence[int], dtype: DTypeLike, value: Any, param: Any) -> Variable:
    var = persistent(unique_name(stem), shape, dtype, value)
    if var.sizes == param.sizes:
        var.layout = default_startup_program().global_block().var(var.name).layout = param.layout
    return var


def new_rate(first: float, dtype: DTypeLike, override: Callable[[], float | None]) -> Variable:
    var = persistent(unique_name("learning_rate"), (), dtype, first)
    var.override = override
    return var


def held(var: Any) -> Tensor:
    """The tensor that a stored variable has in the current scope."""
    if var.tensor is not None:
        return var.tensor
    if (found := global_scope().find_var(var.name)) is None or (tensor := found.get_tensor().tensor) is None:
        raise RuntimeError(f"(PreconditionNotMet) {var.name} is not initialized. Run the startup program first")
    tensor.name = var.name
    return tensor
