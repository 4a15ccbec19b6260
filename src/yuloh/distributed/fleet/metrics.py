"""Metrics over all the workers, each of which must ask. An input is an array, or a stored variable or its name."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from yuloh.distributed.ps.util import util as default_util
from yuloh.program.scope import Scope, global_scope

__all__ = ["sum", "max", "min", "auc", "mae", "rmse", "mse", "acc"]


def _combined(item: Any, mode: str, scope: Scope | None, util: Any) -> np.ndarray:
    if isinstance(name := getattr(item, "name", item) if hasattr(item, "block") else item, str):
        if (found := (scope or global_scope()).find_var(name)) is None:
            raise ValueError(f"(NotFound) the scope has no variable {name}; it must be persistable")
        item = found.get_tensor()
    return (util or default_util).all_reduce(np.array(item), mode)


def sum(input: Any, scope: Scope | None = None, util: Any = None) -> np.ndarray:
    """The workers' sum, element by element."""
    return _combined(input, "sum", scope, util)


def max(input: Any, scope: Scope | None = None, util: Any = None) -> np.ndarray:
    """The workers' maximum, element by element."""
    return _combined(input, "max", scope, util)


def min(input: Any, scope: Scope | None = None, util: Any = None) -> np.ndarray:
    """The workers' minimum, element by element."""
    return _combined(input, "min", scope, util)


def auc(stat_pos: Any, stat_neg: Any, scope: Scope | None = None, util: Any = None) -> float:
    """The area under the ROC curve, from the counts that `static.auc` keeps. It is 0.5 while a class is missing."""
    hits, misses = (sum(counts, scope, util).ravel()[::-1].astype(float) for counts in (stat_pos, stat_neg))
    pairs = hits.sum() * misses.sum()
    return float(misses @ (hits.cumsum() - hits / 2) / pairs) if pairs else 0.5


def acc(correct: Any, total: Any, scope: Scope | None = None, util: Any = None) -> float:
    """The share of all samples that are correct."""
    return sum(correct, scope, util).item() / sum(total, scope, util).item()


def mae(abserr: Any, total_ins_num: Any, scope: Scope | None = None, util: Any = None) -> float:
    """The mean absolute error, from each worker's sum and number of samples."""
    return acc(abserr, total_ins_num, scope, util)


def mse(sqrerr: Any, total_ins_num: Any, scope: Scope | None = None, util: Any = None) -> float:
    """The mean squared error, from each worker's sum and number of samples."""
    return acc(sqrerr, total_ins_num, scope, util)


def rmse(sqrerr: Any, total_ins_num: Any, scope: Scope | None = None, util: Any = None) -> float:
    """The root of `mse`."""
    return math.sqrt(mse(sqrerr, total_ins_num, scope, util))
