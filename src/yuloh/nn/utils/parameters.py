"""Treating many parameters, or their gradients, as one vector."""

from __future__ import annotations

import math
from collections.abc import Iterable

from yuloh.core.conversion import to_tensor
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor
from yuloh.ops import array

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    return [tensor.grad for tensor in tensors if tensor.grad is not None]


@using_mode(grad=False)
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Returns the norm that they had."""
    if not (gradients := _gradients(parameters)):
        return to_tensor(0.0)
    order = float(norm_type)
    total = array.stack([gradient.norm(order) for gradient in gradients]).norm(order)
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"the gradients cannot be clipped, since their norm of order {order} is {float(total)}")
    factor = (max_norm / (total + 1e-6)).clip(max=1.0)
    for gradient in gradients:
        store(gradient, gradient * factor)
    return total


@using_mode(grad=False)
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to [-clip_value, clip_value], in place."""
    for gradient in _gradients(parameters):
        store(gradient, gradient.clip(-clip_value, clip_value))


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy of all their elements, end to end, as a new leaf."""
    vector = array.concat([parameter.detach().reshape([-1]) for parameter in parameters])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """Overwrite the parameters with consecutive pieces of a vector."""
    parameters = list(parameters)
    for parameter, piece in zip(parameters, array.split(vec.detach(), [parameter.size for parameter in parameters])):
        store(parameter, piece.reshape(parameter.shape))
