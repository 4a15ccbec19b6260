"""Layers for recommendation models."""

from __future__ import annotations

from yuloh.core.mutation import store
from yuloh.core.names import unique_name
from yuloh.core.rng import next_seed
from yuloh.core.tensor import Tensor
from yuloh.framework.execution import in_dynamic_mode
from yuloh.ops import recommendation
from yuloh.program.persistent import persistent_variable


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
