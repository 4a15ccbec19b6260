"""Shuffling a batch, and a batch norm with a residual."""

from __future__ import annotations

from typing import Any

from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.framework.execution import in_dynamic_mode
from yuloh.incubate.nn.functional.dense import activated
from yuloh.ops import recommendation
from yuloh.program.persistent import persistent_variable
from yuloh.static.nn.normalization import batch_norm


def shuffle_batch(x: Tensor, seed: int | Tensor | None = None) -> Tensor:
    """The vectors along the last axis in a random order, across all the other axes.

    In a program, a number seeds the first run, and a persistable seed moves on with each run.
    """
    if isinstance(seed, int) and not in_dynamic_mode():
        seed = persistent_variable(unique_name("shuffle_batch_seed"), [1], "int64", seed)
    shuffled, _ = recommendation.shuffle_batch(x, next_seed() if seed is None else seed)
    if isinstance(seed, Tensor) and seed.persistable:
        store(seed, seed + 1)
    return shuffled


def fused_bn_add_act(
    x: Tensor,
    y: Tensor,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`act(batch_norm(x) + y)` with the channels last and new parameters. As in Paddle, `act` defaults to ReLU."""
    normalized = batch_norm(
        x,
        None,
        False,
        momentum,
        epsilon,
        param_attr,
        bias_attr,
        "NHWC",
        False,
        name,
        moving_mean_name,
        moving_variance_name,
    )
    return activated(normalized + y, act or "relu")
