"""Limited-memory BFGS, which steers by the loss and so runs in dynamic mode only."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from yuloh.core.conversion import to_tensor
from yuloh.core.mode import CaptureError, current_mode, using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor
from yuloh.ops.array import concat, zeros_like
from yuloh.optimizer.groups import Decay, Parameters
from yuloh.optimizer.optimizer import Clip, Optimizer, Rate

_DECREASE, _CURVATURE = 1e-4, 0.9  # the constants of the Wolfe conditions
_MOST_TRIALS = 25  # in one line search


class Point(NamedTuple):
    length: float  # of the step that leads here
    loss: Tensor
    grad: Tensor


def inner_product(a: Tensor, b: Tensor) -> float:
    return float(a.dot(b))


def strong_wolfe(
    at: Callable[[float], Point], start: Point, direction: Tensor, length: float, trials: int = _MOST_TRIALS
) -> Point:
    """Double the step until an acceptable one is bracketed, then close in (Nocedal and Wright, section 3.5)."""
    slope, best, far = inner_product(start.grad, direction), start._replace(length=0.0), None
    for _ in range(trials):
        point = at(length)
        if not float(point.loss) <= min(float(start.loss) + _DECREASE * length * slope, float(best.loss)):
            far = point
        elif abs(new_slope := inner_product(point.grad, direction)) <= -_CURVATURE * slope:
            return point
        else:
            passed = new_slope * (1 if far is None else far.length - best.length) >= 0
            best, far = point, best if passed else far
        length = 2 * length if far is None else _between(best, far, direction)
    return best


def _between(best: Point, far: Point, direction: Tensor) -> float:
    """The bottom of the parabola through two points, kept away from both."""
    span = far.length - best.length
    fall = -inner_product(best.grad, direction) * span
    bend = float(far.loss) - float(best.loss) + fall
    return best.length + span * (min(max(fall / (2 * bend), 0.1), 0.9) if bend > 0 else 0.5)


def two_loop(history: Sequence[tuple[Tensor, ...]], x: Tensor, first: Callable[[Tensor], Tensor]) -> Tensor:
    """`x` times the inverse Hessian that some steps and changes of gradient suggest, given a first estimate."""
    weights = []
    for step, change in reversed(history):
        weights.append(inner_product(step, x) / inner_product(step, change))
        x = x - change * weights[-1]
    x = first(x)
    for (step, change), weight in zip(history, reversed(weights)):
        x = x + step * (weight - inner_product(change, x) / inner_product(step, change))
    return x


class LBFGS(Optimizer):
    """A quasi-Newton method. `step` takes a function that clears the gradients, runs backward and gives the loss."""

    def __init__(
        self,
        learning_rate: Rate = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn must be None or 'strong_wolfe', got {line_search_fn!r}")
        if self.regularization is not None or grad_clip is not None or self._groups():
            raise ValueError("LBFGS needs the loss's own gradient, so it takes no weight_decay, grad_clip or groups")
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.line_search_fn, self._evaluations = line_search_fn, 0
        self._history: collections.deque[tuple[Tensor, ...]] = collections.deque(maxlen=history_size)  # steps, changes
        self._last: tuple[Tensor, ...] = ()  # the latest step, and the gradient before it

    def _direction(self, grad: Tensor) -> Tensor:
        """The inverse Hessian's estimate times `-grad`, by the two-loop recursion."""
        if self._last and inner_product(self._last[0], change := grad - self._last[1]) > 1e-10:
            self._history.append((self._last[0], change))
        if not self._history:
            return -grad
        step, change = self._history[-1]
        return two_loop(
            self._history, -grad, lambda x: x * (inner_product(step, change) / inner_product(change, change))
        )

    def _trained(self) -> list[Tensor]:
        return [param for param in self._parameters() if not param.stop_gradient]

    def _move_to(self, weights: Tensor) -> None:
        for param, part in zip(self._trained(), weights.split([param.size for param in self._trained()])):
            store(param, part.reshape(param.shape))

    def _evaluate(self, closure: Callable[[], Tensor], length: float) -> Point:
        self._evaluations += 1
        with using_mode(grad=True):
            loss = closure()
        grads = [zeros_like(param) if param.grad is None else param.grad for param in self._trained()]
        return Point(length, loss, concat([grad.flatten() for grad in grads]))

    def _advance(self, closure: Callable[[], Tensor], start: Point, direction: Tensor) -> Point:
        weights = concat([param.flatten() for param in self._trained()])
        length = self.get_lr() * (1 if self._last else min(1, 1 / float(start.grad.abs().sum())))

        def at(length: float) -> Point:
            self._move_to(weights + direction * length)
            return self._evaluate(closure, length)

        point = strong_wolfe(at, start, direction, length) if self.line_search_fn else at(length)
        self._last = direction * point.length, start.grad
        self._move_to(weights + self._last[0])
        return point

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor:
        """Iterate up to `max_iter` times, and give the loss as it was before."""
        if closure is None:
            raise TypeError("LBFGS.step needs a function that computes the loss and its gradients")
        if current_mode().recorder:
            raise CaptureError("LBFGS steers by the value of the loss, so it cannot be part of a program")
        budget = self._evaluations + self.max_eval
        with using_mode(grad=False):
            first = point = self._evaluate(closure, math.nan)
            for _ in range(self.max_iter):
                if not float(point.grad.abs().max()) > self.tolerance_grad:
                    break
                if inner_product(point.grad, direction := self._direction(point.grad)) > -self.tolerance_change:
                    self._last = self._last and (zeros_like(direction), point.grad)
                    break
                before, point = point, self._advance(closure, point, direction)
                progress = min(float(self._last[0].abs().max()), abs(float(point.loss) - float(before.loss)))
                if progress < self.tolerance_change or self._evaluations >= budget:
                    break
        return first.loss

    def _update(self, *arguments: Any) -> None:
        raise NotImplementedError("LBFGS works only through step(closure)")

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"state": {"history": list(self._history), "last": self._last}}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved = state_dict["state"]
        history, last = [tuple(map(to_tensor, pair)) for pair in saved["history"]], tuple(map(to_tensor, saved["last"]))
        super().set_state_dict(state_dict)
        self._history, self._last = collections.deque(history, self._history.maxlen), last
