"""Optimizers, and in `lr` their learning-rate schedules."""

from yuloh.lazy import also_known_as as _also_known_as
from yuloh.optimizer import adamw, lr
from yuloh.optimizer.adam import Adam, Adamax, AdamW, Lamb
from yuloh.optimizer.adaptive import Adadelta, Adagrad, RMSProp
from yuloh.optimizer.lbfgs import LBFGS
from yuloh.optimizer.optimizer import Optimizer
from yuloh.optimizer.sgd import SGD, Momentum
from yuloh.optimizer.variants import ASGD, NAdam, RAdam, Rprop

__all__ = [
    "Optimizer", "SGD", "Momentum", "Adam", "AdamW", "Adamax", "Lamb", "Adagrad", "RMSProp", "Adadelta", "NAdam",
    "RAdam", "Rprop", "ASGD", "LBFGS",
]  # fmt: skip

_also_known_as(
    __name__, "adadelta", "adagrad", "adamax", "asgd", "lamb", "momentum", "nadam", "radam", "rmsprop", "rprop"
)
