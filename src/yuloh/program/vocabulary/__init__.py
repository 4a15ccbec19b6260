"""Paddle's operators as `append_op` and .pdmodel files spell them, each in terms of the registry's formulas."""

from yuloh.program import regions
from yuloh.program.vocabulary import creation, math, neural

__all__ = ["creation", "math", "neural", "regions"]
