"""Products of a function's Jacobian with vectors, without forming the matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh.autograd.grad_mode import enable_grad, is_grad_enabled
from yuloh.autograd.gradients import grad
from yuloh.core.mutation import clone
from yuloh.core.tensor import Tensor
from yuloh.lists import as_list
from yuloh.ops.array import ones_like, zeros_like

__all__ = ["jvp", "vjp"]


def nested_like(model: Any, tensors: list[Tensor]) -> Any:
    return tensors[0] if isinstance(model, Tensor) else tuple(tensors)


def stand_ins(tensors: Tensor | Sequence[Tensor]) -> list[Tensor]:
    """Stand-ins that want a gradient, and are distinct even if one tensor is given twice."""
    return [x.detach().requires_grad_() if x.stop_gradient else clone(x) for x in as_list(tensors)]


def pulled_back(ys: list[Tensor], xs: list[Tensor], vectors: Any, create_graph: bool) -> list[Tensor]:
    found = grad(ys, xs, vectors, retain_graph=True, create_graph=create_graph, allow_unused=True)
    return [zeros_like(x) if part is None else part for part, x in zip(found, xs)]


def vjp(func: Callable[..., Any], xs: Tensor | Sequence[Tensor], v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the gradient for each of `xs` when that of the results is `v`, by default ones."""
    recording = is_grad_enabled()
    with enable_grad():
        inputs = stand_ins(xs)
        ys = func(*inputs)
        return ys, nested_like(xs, pulled_back(as_list(ys), inputs, v, recording))


def jvp(func: Callable[..., Any], xs: Tensor | Sequence[Tensor], v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and how fast each result changes as `xs` move along `v`, by default ones."""
    recording = is_grad_enabled()
    with enable_grad():
        inputs = stand_ins(xs)
        ys = func(*inputs)
        # A gradient is linear in what it starts from, so differentiating it by that transposes the Jacobian again.
        probes = stand_ins([ones_like(y) for y in as_list(ys)])
        gradients = pulled_back(as_list(ys), inputs, probes, True)
        return ys, nested_like(ys, pulled_back(gradients, probes, v, recording))
