"""Optimizers that work through another one, or beside it."""

from yuloh.incubate.optimizer.averaging import LookAhead, ModelAverage
from yuloh.incubate.optimizer.lars_momentum import LarsMomentumOptimizer
from yuloh.lazy import also_known_as as _also_known_as
from yuloh.lazy import lazy_attributes as _lazy_attributes
from yuloh.optimizer import LBFGS

_HOMES = dict.fromkeys(["RecomputeOptimizer", "GradientMergeOptimizer"], f"{__name__}.wrappers")
__getattr__, __dir__ = _lazy_attributes(__name__, _HOMES)
__all__ = ["LBFGS", "LarsMomentumOptimizer", "LookAhead", "ModelAverage", *_HOMES]
_also_known_as(__name__, "gradient_merge", "lookahead", "modelaverage", "recompute")
