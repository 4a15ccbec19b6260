"""Hooks into the loops of `paddle.Model`."""

from yuloh.hapi.callbacks import Callback, EarlyStopping, LRScheduler, ModelCheckpoint, ProgBarLogger, ReduceLROnPlateau
from yuloh.hapi.dashboards import VisualDL, WandbCallback

__all__ = [
    "Callback", "ProgBarLogger", "ModelCheckpoint", "LRScheduler", "EarlyStopping", "ReduceLROnPlateau",
    "VisualDL", "WandbCallback",
]  # fmt: skip
