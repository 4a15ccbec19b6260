"""The optimizers' update rules. Each is one operator that overwrites a parameter and its accumulators.

They share some optional inputs. `decay` is an L2 coefficient, which adds `decay * param` to the gradient.
`master_param` is a float32 copy of a half-precision parameter: it takes the update, and the parameter is rounded
from it. With `rows`, the gradient holds those rows alone, and no other row is read or written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value

__all__ = ["sgd", "momentum", "adam", "adamw", "adagrad", "rmsprop", "adadelta", "adamax", "lamb"]


class Step:
    """One update in the making. It reads in at least float32, and `weights` and `grad` are ready for the rule."""

    def __init__(
        self,
        param: Value,
        grad: Value,
        master: Value | None,
        decay: Operand | None = None,
        rows: Value | None = None,
        rescale: Operand | None = None,
    ) -> None:
        if not E.is_floating(param.dtype):
            raise TypeError(f"a parameter must be floating-point, got {param.dtype}")
        self._param, self._master, self._rows = param, master, rows
        self.dtype = E.FLOAT32 if param.dtype in E.HALVES else param.dtype
        self.weights = self.read(param if master is None else master)
        if grad.shape != self.weights.shape:
            raise ValueError(f"the gradient has shape {list(grad.shape)}, expected {list(self.weights.shape)}")
        self.grad = E.cast(grad, self.dtype)
        if rescale is not None:
            self.grad *= self.scalar(rescale)
        if decay is not None:
            self.grad += self.scalar(decay) * self.weights

    def scalar(self, x: Operand) -> Value:
        # Rounding a beta before use makes `1 - beta` cancel exactly against its stored power.
        return E.reshape(E.cast(x, self.dtype), ())

    def read(self, x: Value) -> Value:
        if x.shape != self._param.shape:
            raise ValueError(f"an accumulator has shape {list(x.shape)}, and its parameter {list(self._param.shape)}")
        return E.cast(x if self._rows is None else E.gather(x, [self._rows]), self.dtype)

    def average(self, x: Value, sample: Value, rate: Operand) -> Value:
        """The accumulator `x` as an exponential moving average, after one more sample."""
        rate = self.scalar(rate)
        return rate * self.read(x) + (1 - rate) * sample

    def written(self, x: Value | None, new: Value) -> Value | None:
        if x is None:
            return None
        return new if self._rows is None else E.scatter(x, [self._rows], new)

    def descended(self, change: Value) -> list[Value | None]:
        """The new parameter and the new master copy."""
        new = self.weights - change
        return [self.written(self._param, new), self.written(self._master, new)]


def rule(name: str, *accumulators: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    updates = ["param", "master_param", *accumulators]
    return operator(name, outputs=[f"{slot.title().replace('_', '')}Out" for slot in updates], updates=updates)


@rule("sgd")
def sgd(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
    rows: Value | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay, rows)
    return step.descended(step.scalar(learning_rate) * step.grad)


@rule("momentum", "velocity")
def momentum(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    velocity: Value,
    mu: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
    rescale_grad: Operand | None = None,
    use_nesterov: bool = False,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay, rescale=rescale_grad)
    velocity = step.scalar(mu) * step.read(velocity) + step.grad
    direction = step.grad + step.scalar(mu) * velocity if use_nesterov else velocity
    return [*step.descended(step.scalar(learning_rate) * direction), velocity]


_MOMENTS = ("moment1", "moment2", "moment2_max", "beta1_pow", "beta2_pow")


def _adam_direction(
    step: Step, rate: Operand, state: Sequence[Any], beta1: Operand, beta2: Operand, epsilon: Operand
) -> tuple[Value, list[Value | None]]:
    """`rate` times the bias-corrected ratio of the moments, and the new values of `_MOMENTS`."""
    moment1, moment2, moment2_max, beta1_pow, beta2_pow = state
    first = step.average(moment1, step.grad, beta1)
    second = peak = step.average(moment2, step.grad * step.grad, beta2)
    if moment2_max is not None:
        peak = E.maximum(step.read(moment2_max), second)
    power1, power2 = step.scalar(beta1_pow), step.scalar(beta2_pow)
    correction = E.sqrt(1 - power2)
    factor = step.scalar(rate) * correction / (1 - power1)
    moments = [step.written(moment1, first), step.written(moment2, second), step.written(moment2_max, peak)]
    powers = [power1 * step.scalar(beta1), power2 * step.scalar(beta2)]
    return factor * (first / (E.sqrt(peak) + step.scalar(epsilon) * correction)), [*moments, *powers]


@rule("adam", *_MOMENTS)
def adam(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment1: Value,
    moment2: Value,
    beta1_pow: Value,
    beta2_pow: Value,
    beta1: Operand,
    beta2: Operand,
    epsilon: Operand,
    moment2_max: Value | None = None,
    decay: Operand | None = None,
    master_param: Value | None = None,
    rows: Value | None = None,
) -> Sequence[Value | None]:
    """With `moment2_max`, this is AMSGrad."""
    step = Step(param, grad, master_param, decay, rows)
    state = [moment1, moment2, moment2_max, beta1_pow, beta2_pow]
    change, state = _adam_direction(step, learning_rate, state, beta1, beta2, epsilon)
    return [*step.descended(change), *state]


@rule("adamw", *_MOMENTS)
def adamw(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment1: Value,
    moment2: Value,
    beta1_pow: Value,
    beta2_pow: Value,
    beta1: Operand,
    beta2: Operand,
    epsilon: Operand,
    moment2_max: Value | None = None,
    decay: Operand | None = None,
    master_param: Value | None = None,
    rows: Value | None = None,
    coeff: Operand = 0.01,
) -> Sequence[Value | None]:
    """Adam, with the weights also shrinking by `learning_rate * coeff`, unseen by the moments."""
    step = Step(param, grad, master_param, decay, rows)
    state = [moment1, moment2, moment2_max, beta1_pow, beta2_pow]
    change, state = _adam_direction(step, learning_rate, state, beta1, beta2, epsilon)
    return [*step.descended(change + step.scalar(learning_rate) * step.scalar(coeff) * step.weights), *state]


@rule("lamb", "moment1", "moment2", "beta1_pow", "beta2_pow")
def lamb(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment1: Value,
    moment2: Value,
    beta1_pow: Value,
    beta2_pow: Value,
    beta1: Operand,
    beta2: Operand,
    epsilon: Operand,
    weight_decay: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
    always_adapt: bool = False,
) -> Sequence[Value | None]:
    """AdamW's direction, rescaled to the norm of the weights where they decay or `always_adapt` is set."""
    step = Step(param, grad, master_param, decay)
    state = [moment1, moment2, None, beta1_pow, beta2_pow]
    direction, (first, second, _, *powers) = _adam_direction(step, 1, state, beta1, beta2, epsilon)
    direction += step.scalar(weight_decay) * step.weights
    reach, length = (E.sqrt(E.reduce_sum(x * x)) for x in (step.weights, direction))
    adapts = (reach > 0) & (length > 0) & ((step.scalar(weight_decay) > 0) | always_adapt)
    rate = step.scalar(learning_rate) * E.where(adapts, reach / length, 1)
    return [*step.descended(rate * direction), first, second, *powers]


@rule("adamax", "moment", "inf_norm", "beta1_pow")
def adamax(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment: Value,
    inf_norm: Value,
    beta1_pow: Value,
    beta1: Operand,
    beta2: Operand,
    epsilon: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay)
    moment, power = step.average(moment, step.grad, beta1), step.scalar(beta1_pow)
    inf_norm = E.maximum(E.absolute(step.grad), step.scalar(beta2) * step.read(inf_norm) + step.scalar(epsilon))
    change = step.scalar(learning_rate) / (1 - power) * (moment / inf_norm)
    return [*step.descended(change), moment, inf_norm, power * step.scalar(beta1)]


@rule("adagrad", "moment")
def adagrad(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment: Value,
    epsilon: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
    rows: Value | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay, rows)
    total = step.read(moment) + step.grad * step.grad
    change = step.scalar(learning_rate) * step.grad / (E.sqrt(total) + step.scalar(epsilon))
    return [*step.descended(change), step.written(moment, total)]


@rule("rmsprop", "moment", "mean_square", "mean_grad")
def rmsprop(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment: Value,
    mean_square: Value,
    mean_grad: Value,
    rho: Operand,
    epsilon: Operand,
    momentum: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
    centered: bool = False,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay)
    mean_square = step.average(mean_square, step.grad * step.grad, rho)
    mean = step.average(mean_grad, step.grad, rho) if centered else None
    # Under a steady gradient, rounding can take the difference below zero.
    variance = mean_square if mean is None else E.maximum(mean_square - mean * mean, 0)
    push = step.scalar(learning_rate) * step.grad / E.sqrt(variance + step.scalar(epsilon))
    moment = step.scalar(momentum) * step.read(moment) + push
    return [*step.descended(moment), moment, mean_square, mean]


@rule("adadelta", "avg_squared_grad", "avg_squared_update")
def adadelta(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    avg_squared_grad: Value,
    avg_squared_update: Value,
    rho: Operand,
    epsilon: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay)
    squares, floor = step.average(avg_squared_grad, step.grad * step.grad, rho), step.scalar(epsilon)
    update = E.sqrt((step.read(avg_squared_update) + floor) / (squares + floor)) * step.grad
    updates = step.average(avg_squared_update, update * update, rho)
    return [*step.descended(step.scalar(learning_rate) * update), squares, updates]
