"""Optimizers, and in `lr` their learning-rate schedules."""

from yuloh.optimizer import adamw, lr
from yuloh.optimizer.adam import Adam, Adamax, AdamW, Lamb
from yuloh.optimizer.adaptive import Adadelta, Adagrad, RMSProp
from yuloh.optimizer.optimizer import Optimizer
from yuloh.optimizer.sgd import SGD, Momentum

__all__ = ["Optimizer", "SGD", "Momentum", "Adam", "AdamW", "Adamax", "Lamb", "Adagrad", "RMSProp", "Adadelta"]
