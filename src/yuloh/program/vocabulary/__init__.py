"""Paddle's operators as `append_op` and .pdmodel files spell them, each in terms of the registry's formulas."""

from yuloh.program import arrays, regions
from yuloh.program.vocabulary import (
    array,
    assertion,
    creation,
    detection,
    fused,
    graphs,
    math,
    matrices,
    neural,
    normalization,
    recommendation,
    sequences,
    spatial,
    uncommon,
    updates,
)

__all__ = [
    "array",
    "arrays",
    "assertion",
    "creation",
    "detection",
    "fused",
    "graphs",
    "math",
    "matrices",
    "neural",
    "normalization",
    "recommendation",
    "regions",
    "sequences",
    "spatial",
    "uncommon",
    "updates",
]
