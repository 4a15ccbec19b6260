"""Minimizing a function of one vector by quasi-Newton methods. They steer by its values, so they run eagerly."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from yuloh import Tensor, enable_grad, eye, grad, linalg, to_tensor
from yuloh.lazy import also_known_as as _also_known_as
from yuloh.optimizer.lbfgs import Point, inner_product, strong_wolfe, two_loop

__all__ = ["minimize_bfgs", "minimize_lbfgs"]

Objective = Callable[[Tensor], Tensor]


class _Descent:
    """A position, and line searches from it."""

    def __init__(self, objective: Objective, position: Tensor, dtype: str, line_search_fn: str) -> None:
        if dtype not in ("float32", "float64") or position.ndim != 1:
            raise ValueError(
                f"(InvalidArgument) expected a float32 or float64 vector, got {dtype} {list(position.shape)}"
            )
        if line_search_fn != "strong_wolfe":
            raise NotImplementedError(f"(Unimplemented) line_search_fn must be 'strong_wolfe', got {line_search_fn!r}")
        self.objective, self.position, self.calls = objective, position.detach().cast(dtype), 0
        self.point = self._at(self.position, 0.0)

    @enable_grad()
    def _at(self, direction: Tensor, length: float) -> Point:
        self.calls += 1
        x = (self.position + direction * length).requires_grad_()
        value = self.objective(x)
        return Point(length, value.detach(), grad(value, x)[0].detach())

    def run(
        self,
        inverse_hessian: Callable[[Tensor], Tensor],
        learn: Callable[[Tensor, Tensor], Any],
        iterations: int,
        tolerances: tuple[float, float],
        trials: int,
        length: float,
    ) -> tuple[Tensor, ...]:
        """`learn` gets each step and the change that it made to the gradient."""
        converged = _largest(self.point.grad) < tolerances[0]
        for _ in range(iterations):
            if converged:
                break
            before, direction = self.point, inverse_hessian(-self.point.grad)
            self.point = strong_wolfe(functools.partial(self._at, direction), before, direction, length, trials)
            step, change = direction * self.point.length, self.point.grad - before.grad
            self.position = self.position + step
            converged = _largest(self.point.grad) < tolerances[0] or _largest(direction) < tolerances[1]
            if not self.point.length:
                break
            if inner_product(step, change) > 0:  # or else the estimate would not stay positive definite
                learn(step, change)
        return to_tensor([converged]), to_tensor([self.calls]), self.position, self.point.loss, self.point.grad


def _largest(x: Tensor) -> float:
    return float(x.abs().max())


def _checked(estimate: Tensor, dtype: str) -> Tensor:
    if not (estimate.allclose(estimate.T) and linalg.eigvalsh(estimate).min() > 0):
        raise ValueError("(InvalidArgument) initial_inverse_hessian_estimate must be symmetric and positive definite")
    return estimate.detach().cast(dtype)


def minimize_bfgs(
    objective_func: Objective,
    initial_position: Tensor,
    max_iters: int = 50,
    tolerance_grad: float = 1e-7,
    tolerance_change: float = 1e-9,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Gives whether it converged, the number of calls, and the last position, value, gradient and inverse Hessian."""
    descent, given = _Descent(objective_func, initial_position, dtype, line_search_fn), initial_inverse_hessian_estimate
    estimate = eye(len(initial_position), dtype=dtype) if given is None else _checked(given, dtype)

    def learn(step: Tensor, change: Tensor) -> None:
        nonlocal estimate
        curvature, image = inner_product(step, change), estimate @ change
        half = (step * ((1 + inner_product(change, image) / curvature) / 2) - image).outer(step / curvature)
        estimate = estimate + half + half.T

    limits = max_iters, (tolerance_grad, tolerance_change), max_line_search_iters, initial_step_length
    return *descent.run(lambda x: estimate @ x, learn, *limits), estimate


def minimize_lbfgs(
    objective_func: Objective,
    initial_position: Tensor,
    history_size: int = 100,
    max_iters: int = 50,
    tolerance_grad: float = 1e-8,
    tolerance_change: float = 1e-8,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Like `minimize_bfgs`, but it keeps the last `history_size` steps in place of a matrix, and returns none."""
    descent, given = _Descent(objective_func, initial_position, dtype, line_search_fn), initial_inverse_hessian_estimate
    first = (lambda x: x) if given is None else _checked(given, dtype).matmul
    history: collections.deque[tuple[Tensor, ...]] = collections.deque(maxlen=history_size)
    limits = max_iters, (tolerance_grad, tolerance_change), max_line_search_iters, initial_step_length
    return descent.run(lambda x: two_loop(history, x, first), lambda *pair: history.append(pair), *limits)


_also_known_as(__name__, "bfgs", "lbfgs")
