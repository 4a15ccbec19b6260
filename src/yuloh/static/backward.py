"""Adding the backward pass to a program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from yuloh.core.parameter import Trainable
from yuloh.core.tensor import Tensor
from yuloh.decomposition.decomp import decompose_as_switched
from yuloh.program.backward import append_gradients
from yuloh.program.ir import Block, Role
from yuloh.program.variable import Variable


def _variables(items: Any, block: Block, what: str) -> list[Variable]:
    found = list(items) if isinstance(items, list | tuple | set) else [items]
    if strays := [item for item in found if not isinstance(item, Tensor | str)]:
        raise TypeError(f"{what} takes variables and their names, got {type(strays[0]).__name__}")
    variable = block.program.recorder.variable
    return [block._var_recursive(item) if isinstance(item, str) else variable(item, block) for item in found]


def _block_of(target: Any, what: str) -> Block:
    if not isinstance(target, Variable):
        raise TypeError(f"{what} must be a Variable, got {type(target).__name__}")
    return target.block.program.current_block()


def append_backward(
    loss: Variable,
    parameter_list: Iterable[Variable | str] | None = None,
    no_grad_set: Iterable[Variable | str] | None = None,
    callbacks: Sequence[Callable[..., None]] | None = None,
    checkpoints: Iterable[Variable | str] | None = None,
    distop_context: None = None,
) -> list[tuple[Variable, Variable]]:
    """Append the gradient operators of `loss`, and give each trainable parameter that it reaches with its gradient.

    Every variable on the way that does not stop gradients gets one too, named like `x@GRAD`. With `checkpoints`,
    the values between them are not kept for the backward pass, which computes them again.
    """
    if distop_context is not None:
        raise NotImplementedError("(Unimplemented) append_backward: a program cannot be spread over devices")
    block = _block_of(loss, "loss")
    variables = block.program.global_block().vars.values()
    if parameter_list is None:
        parameter_list = [var for var in variables if isinstance(var, Trainable) or isinstance(var.tensor, Trainable)]
    parameters = _variables(list(parameter_list), block, "parameter_list")
    barriers = {var.name for var in _variables(no_grad_set or (), block, "no_grad_set")}
    inputs = [var for var in variables if (var.is_data or var.is_leaf) and not var.stop_gradient]
    kept = {var.name for var in _variables(list(checkpoints or ()), block, "checkpoints")}
    found = append_gradients([loss], [*parameters, *inputs], None, barriers, kept, callbacks or ())
    decompose_as_switched(block, Role.Backward)
    return [(parameter, gradient) for parameter, gradient in zip(parameters, found) if gradient is not None]


def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: Variable | Sequence[Variable | None] | None = None,
    no_grad_set: Iterable[Variable | str] | None = None,
) -> list[Variable | None]:
    """Append what computes the gradient of the targets for each input. It can be differentiated in turn."""
    block = _block_of(targets[0] if isinstance(targets, list | tuple) else targets, "a target")
    targets, inputs = _variables(targets, block, "targets"), _variables(inputs, block, "inputs")
    seeds = [target_gradients] if isinstance(target_gradients, Variable) else target_gradients
    if seeds is not None and len(seeds) != len(targets):
        raise ValueError(f"there are {len(targets)} targets but {len(seeds)} target_gradients")
    barriers = {var.name for var in _variables(no_grad_set or (), block, "no_grad_set")}
    found = append_gradients(targets, inputs, seeds, barriers)
    decompose_as_switched(block, Role.Backward)
    return found
