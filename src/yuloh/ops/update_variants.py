"""The rarer update rules, and those that average the weights. `updates` describes the inputs that they share."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Operand, Value
from yuloh.ops.updates import Step, rule

__all__ = ["nadam", "radam", "rprop", "asgd", "lars_momentum", "lookahead", "average_accumulates"]

_SPILL_EVERY = 16384  # steps after which a sum moves to another, before rounding swallows what is added to it


def _exact(*scalars: Operand) -> list[Value]:
    """In float64, since `1 - beta ** step` cancels."""
    return [E.reshape(E.cast(x, E.FLOAT64), ()) for x in scalars]


@rule("nadam", "moment1", "moment2", "mu_product", "steps")
def nadam(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment1: Value,
    moment2: Value,
    mu_product: Value,
    steps: Value,
    beta1: Operand,
    beta2: Operand,
    epsilon: Operand,
    momentum_decay: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay)
    first, second = step.average(moment1, step.grad, beta1), step.average(moment2, step.grad * step.grad, beta2)
    t, b1, b2, psi, product = _exact(steps + 1, beta1, step.scalar(beta2), momentum_decay, mu_product)
    mu, next_mu = (b1 * (1 - E.power(0.96, time * psi) / 2) for time in (t, t + 1))
    product *= mu
    ahead = step.scalar(next_mu / (1 - product * next_mu)) * first + step.scalar((1 - mu) / (1 - product)) * step.grad
    size = E.sqrt(second / step.scalar(1 - E.power(b2, t))) + step.scalar(epsilon)
    return [*step.descended(step.scalar(learning_rate) * ahead / size), first, second, product, steps + 1]


@rule("lars_momentum", "velocity")
def lars_momentum(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    velocity: Value,
    mu: Operand,
    lars_coeff: Operand,
    lars_weight_decay: Operand,
    epsilon: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
    rescale_grad: Operand | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay, rescale=rescale_grad)
    size, slope = (E.sqrt(E.reduce_sum(x * x)) for x in (step.weights, step.grad))
    shrinkage = step.scalar(lars_weight_decay)
    trust = step.scalar(lars_coeff) * size / (slope + shrinkage * size + step.scalar(epsilon))
    rate = step.scalar(learning_rate) * E.where((size > 0) & (slope > 0) & (shrinkage > 0), trust, 1)
    velocity = step.scalar(mu) * step.read(velocity) + rate * (step.grad + shrinkage * step.weights)
    return [*step.descended(velocity), velocity]


@rule("radam", "moment1", "moment2", "steps")
def radam(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    moment1: Value,
    moment2: Value,
    steps: Value,
    beta1: Operand,
    beta2: Operand,
    epsilon: Operand,
    decay: Operand | None = None,
    master_param: Value | None = None,
) -> Sequence[Value | None]:
    step = Step(param, grad, master_param, decay)
    first, second = step.average(moment1, step.grad, beta1), step.average(moment2, step.grad * step.grad, beta2)
    t, b1, b2 = _exact(steps + 1, step.scalar(beta1), step.scalar(beta2))
    power, limit = E.power(b2, t), 2 / (1 - b2) - 1
    samples = limit - 2 * t * power / (1 - power)
    rectifier = E.sqrt((1 - power) * (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples))
    gain = E.where(samples > 5, step.scalar(rectifier) / (E.sqrt(second) + step.scalar(epsilon)), 1)
    rate = step.scalar(learning_rate) / step.scalar(1 - E.power(b1, t))
    return [*step.descended(rate * first * gain), first, second, steps + 1]


@rule("rprop", "prev", "learning_rate")
def rprop(
    param: Value,
    grad: Value,
    prev: Value,
    learning_rate: Value,
    learning_rate_range: Sequence[float],
    etas: Sequence[float],
    decay: Operand | None = None,
    master_param: Value | None = None,
) -> Sequence[Value | None]:
    step, (least, most), (shrink, grow) = Step(param, grad, master_param, decay), learning_rate_range, etas
    agreement, rates = E.sign(step.grad) * E.sign(step.read(prev)), step.read(learning_rate)
    rates = E.where(agreement > 0, rates * grow, E.where(agreement < 0, rates * shrink, rates))
    rates, grad = E.minimum(E.maximum(rates, least), most), E.where(agreement < 0, 0, step.grad)
    return [*step.descended(E.sign(grad) * rates), grad, rates]


@rule("asgd", "total", "recent", "steps")
def asgd(
    param: Value,
    grad: Value,
    learning_rate: Operand,
    total: Value,
    recent: Value,
    steps: Value,
    decay: Operand | None = None,
    master_param: Value | None = None,
) -> Sequence[Value | None]:
    """`recent` stacks the last few gradients, and `total` is their sum."""
    step, count = Step(param, grad, master_param, decay), recent.shape[0]
    oldest = E.reshape(steps, ()) % count
    total = step.read(total) - step.read(E.gather(recent, [oldest])) + step.grad
    rate = step.scalar(learning_rate) / step.scalar(E.minimum(steps + 1, count))
    return [*step.descended(rate * total), total, E.scatter(recent, [oldest], step.grad), steps + 1]


@rule("lookahead", "slow", "steps")
def lookahead(
    param: Value, slow: Value, steps: Value, alpha: Operand, k: int, master_param: Value | None = None
) -> Sequence[Value | None]:
    """Every `k` steps, move `slow` by `alpha` towards the parameter, and the parameter back to it."""
    step, count = Step(param, param, master_param), E.reshape(steps, ()) + 1
    due, slow = E.equal(count % k, 0), E.where(E.equal(count, 1), step.weights, step.read(slow))
    slow = E.where(due, slow + step.scalar(alpha) * (step.weights - slow), slow)
    new = E.where(due, slow, step.weights)
    return [new, step.written(master_param, new), slow, count]


@operator("average_accumulates", updates=["sum_1", "sum_2", "sum_3", "count", "old_count", "steps"])
def average_accumulates(
    param: Value,
    sum_1: Value,
    sum_2: Value,
    sum_3: Value,
    count: Value,
    old_count: Value,
    steps: Value,
    average_window: float,
    min_average_window: int,
    max_average_window: int,
) -> Sequence[Value]:
    """The first two sums hold the `count` values of this window, and the third the `old_count` of the last."""
    count, steps = E.reshape(count, ()) + 1, E.reshape(steps, ()) + 1
    window = E.minimum(E.cast(E.cast(steps, E.FLOAT64) * average_window, E.INT64), max_average_window)
    ends, spills = count >= E.maximum(window, min_average_window), E.equal(steps % _SPILL_EVERY, 0)
    sum_1 += E.cast(param, sum_1.dtype)
    both = sum_1 + sum_2
    sums = E.where(ends | spills, 0, sum_1), E.where(ends, 0, E.where(spills, both, sum_2)), E.where(ends, both, sum_3)
    return [*sums, E.where(ends, 0, count), E.where(ends, count, old_count), steps]
