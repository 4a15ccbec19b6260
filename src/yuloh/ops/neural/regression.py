"""Losses for predicted quantities."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.neural.formulas import bounded, reduced, square

__all__ = ["square_error_cost", "mse_loss", "l1_loss", "smooth_l1_loss", "poisson_nll_loss", "gaussian_nll_loss"]


@operator("square_error_cost")
def square_error_cost(input: Value, label: Value) -> Value:
    """The squared difference of each element."""
    return square(input - label)


@operator("mse_loss")
def mse_loss(input: Value, label: Value, reduction: str = "mean", name: str | None = None) -> Value:
    """The squared difference."""
    return reduced(square(input - label), reduction)


@operator("l1_loss")
def l1_loss(input: Value, label: Value, reduction: str = "mean", name: str | None = None) -> Value:
    """The absolute difference."""
    return reduced(E.absolute(input - label), reduction)


@operator("huber_loss", names={"input": "X", "label": "Y"})
def smooth_l1_loss(
    input: Value,
    label: Value,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Value:
    """Half the squared difference up to `delta`, and linear beyond. Without `is_huber`, that divided by `delta`."""
    if delta < 0:
        raise ValueError(f"delta cannot be negative, got {delta}")
    error = input - label
    distance = E.absolute(error)
    if not is_huber and delta == 0:
        return reduced(distance, reduction)
    losses = E.where(distance <= delta, 0.5 * square(error), delta * (distance - 0.5 * delta))
    return reduced(losses if is_huber else losses / delta, reduction)


@operator("poisson_nll_loss")
def poisson_nll_loss(
    input: Value,
    label: Value,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-08,
    reduction: str = "mean",
    name: str | None = None,
) -> Value:
    """The negative log-likelihood of counts, given rates or their logarithms. `full` adds Stirling's log(label!)."""
    if epsilon <= 0:
        raise ValueError(f"epsilon must be positive, got {epsilon}")
    input, label = E.promote(input, label)
    losses = E.exp(input) - label * input if log_input else input - label * E.log(input + epsilon)
    if full:
        count = E.where(label > 1, label, 1)
        losses = losses + E.where(label > 1, count * E.log(count) - count + 0.5 * E.log(math.tau * count), 0)
    return reduced(losses, reduction)


@operator("gaussian_nll_loss")
def gaussian_nll_loss(
    input: Value,
    label: Value,
    variance: Value,
    full: bool = False,
    epsilon: float = 1e-06,
    reduction: str = "mean",
    name: str | None = None,
) -> Value:
    """The negative log-likelihood under normals with means `input`. `full` adds the constant term.

    `variance` may lack the last axis. It is raised to at least `epsilon`, which its gradient does not see.
    """
    if variance.shape not in (input.shape, input.shape[:-1], (*input.shape[:-1], 1)):
        raise ValueError(f"a variance of shape {list(variance.shape)} does not fit means of shape {list(input.shape)}")
    variance = bounded(variance, low=0, high=math.inf, what="variance")
    variance = variance if variance.ndim == input.ndim else E.expand_dims(variance, -1)
    variance = variance + E.stop_gradient(E.maximum(epsilon - variance, 0))
    losses = 0.5 * (E.log(variance) + square(input - label) / variance)
    return reduced(losses + 0.5 * math.log(math.tau) if full else losses, reduction)
