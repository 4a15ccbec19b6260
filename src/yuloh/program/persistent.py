"""Variables that outlive a run: the main program uses them, and the startup program gives them their first values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from yuloh.core.dtype import DTypeLike
from yuloh.core.mode import using_mode
from yuloh.core.tensor import Tensor
from yuloh.ops.array import full
from yuloh.program.defaults import default_main_program, default_startup_program
from yuloh.program.ir import Block, Role
from yuloh.program.variable import Variable

# Called with a variable and the block to which it should add what initializes that variable.
Filler = Callable[[Any, Any], Any]


@contextlib.contextmanager
def recording_startup(block: Block | None = None) -> Iterator[Block]:
    """Add operators to the default startup program, or to the program of `block`."""
    program = default_startup_program() if block is None else block.program
    with using_mode(recorder=program.recorder, grad=False, casting=None), program.in_role(Role.Forward):
        yield program.current_block()


def initialize(var: Variable, make: Callable[[], Tensor], block: Block | None = None) -> None:
    """Record `make`, and have its last operator write straight into the variable."""
    with recording_startup(block) as block:
        target, result = block.program.recorder.variable(var), make()
        if (earlier := target.op) in block.ops and not any(target.name in op.reads for op in block.ops):
            block._remove_op(earlier.idx)  # nothing could ever see what it wrote
        result.op._rename_output(result.name, target.name)
        block._remove_var(result.name)
        target.op = result.op


def _constant(value: complex) -> Filler:
    return lambda var, block: initialize(var, lambda: full(var.sizes, value, var.dtype), block)


def add_to_startup(var: Variable, initializer: Filler) -> None:
    """Programs that share a startup program share the variable too, which is initialized only once."""
    with recording_startup() as block:
        var.initial = twin = block.program.recorder.variable(var)
        if twin._spec.type != var._spec.type:
            raise ValueError(
                f"(InvalidArgument) the startup program already has {var.name} as {twin._spec.type}, "
                f"not {var._spec.type}"
            )
        if twin.op is None:
            start = len(block.ops)
            initializer(twin, block)
            first = next((op for op in block.ops[start:] if var.name in op.reads + op.output_arg_names), None)
            if first is None or var.name in first.reads:  # it writes in place, so there must be a place
                _constant(0)(twin, block)
                block.ops.insert(start, block.ops.pop())


def persistent_variable(
    name: str,
    shape: Sequence[int],
    dtype: DTypeLike,
    initializer: Filler | complex,
    layout: tuple[int, ...] | None = None,
) -> Variable:
    """A persistable variable of the default main program, which the default startup program initializes.

    A number stands for a constant. `layout` is the order of axes in memory, such as another variable's.
    """
    var = default_main_program().global_block().create_var(name, shape, dtype, persistable=True, stop_gradient=True)
    var.layout = layout
    add_to_startup(var, initializer if callable(initializer) else _constant(initializer))
    return var


def static_parameter(name: str, shape: Sequence[int], dtype: DTypeLike, initializer: Filler) -> Variable:
    """Like `persistent_variable`. A name that is used again gives the same parameter."""
    parameter = default_main_program().global_block().create_parameter(shape, dtype, name)
    add_to_startup(parameter, initializer)
    return parameter
