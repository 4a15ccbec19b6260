"""Reading and writing the elements of a program's stored variables between runs."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from yuloh.core.conversion import as_array, to_tensor
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.parameter import Trainable
from yuloh.core.tensor import Tensor, wrap
from yuloh.core.views import lay_out
from yuloh.program.ir import Program
from yuloh.program.persistent import initialize
from yuloh.program.scope import Scope, global_scope
from yuloh.program.variable import Kind, Variable


def held(var: Variable, scope: Scope | None = None) -> Tensor | None:
    """The very tensor that holds a variable's elements, if it has any."""
    if var.tensor is not None:
        return var.tensor
    return found.get_tensor().tensor if (found := (scope or global_scope()).find_var(var.name)) else None


def hold(var: Variable, tensor: Tensor, scope: Scope) -> None:
    """Make this tensor the one that holds them."""
    if var.layout is not None and len(var.layout) == tensor.ndim:
        lay_out(tensor, var.layout)
    (scope.find_var(var.name) or scope.var(var.name)).get_tensor().tensor = tensor


def value_of(var: Variable, scope: Scope | None = None) -> Tensor:
    """A copy of the elements, which later runs leave alone."""
    if (tensor := held(var, scope)) is None:
        raise ValueError(f"(NotFound) {var.name} has no value. Run the startup program or load the parameters first")
    copy = wrap(as_array(tensor))
    copy.name = var.name
    return copy


def checked(var: Variable, value: Any) -> Tensor:
    """A copy of a value, which must suit the variable."""
    typed = value._held() if isinstance(value, DenseTensor) else value
    tensor = wrap(as_array(typed, None if hasattr(typed, "dtype") else var.dtype))
    if not var.admits(tensor):
        raise ValueError(f"(InvalidArgument) {var.name} is {var._spec.type}, but its new value is {tensor._spec.type}")
    return tensor


def restore(variables: Iterable[Variable], values: Mapping[str, Any], scope: Scope | None = None) -> None:
    """Give each variable the value of its name. Nothing changes unless all of them suit."""
    with using_mode(recorder=None):
        for var, new in [(var, checked(var, values[var.name])) for var in variables]:
            if (old := held(var, scope)) is not None and old._spec.type == new._spec.type:
                store(old, new)
            else:
                hold(var, new, scope or global_scope())


def set_value(var: Variable, value: Any, scope: Scope | None = None) -> None:
    """A value that is set before the startup program has run is also the one that it will give."""
    is_early = var.initial is not None and held(var, scope) is None
    restore([var], {var.name: value}, scope)
    if is_early:
        assert var.initial is not None
        initialize(var, lambda: to_tensor(value_of(var, scope).numpy()), var.initial.block)


def set_state(program: Program, state: Mapping[str, Any], scope: Scope | None = None) -> None:
    variables = [var for var in persistables(program) if var.name in state]
    restore(variables, state, scope)
    if unused := state.keys() - {var.name for var in variables}:
        warnings.warn(f"The program has no persistable variable named {', '.join(sorted(unused))}.", stacklevel=3)


def persistables(program: Program, mode: str = "all") -> list[Variable]:
    """The parameters for "param", the other variables that outlive a run for "opt", or both."""
    if (wanted := {"param": [True], "opt": [False], "all": [True, False]}.get(mode)) is None:
        raise ValueError(f"mode must be 'param', 'opt' or 'all', got {mode!r}")
    return [
        var
        for var in program.list_vars()
        if (var.persistable or getattr(var.tensor, "persistable", False))
        and var.kind is Kind.DENSE_TENSOR
        and any(isinstance(item, Trainable) for item in (var, var.tensor)) in wanted
    ]
