"""The default generator's seed, where PyTorch keeps it."""

from yuloh.core.rng import default_generator

__all__ = ["initial_seed"]


def initial_seed() -> int:
    return default_generator.initial_seed()
