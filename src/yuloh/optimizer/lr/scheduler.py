"""The base of all schedules, and the curves that they share."""

from __future__ import annotations

import math
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.optimizer.lr import checks


def linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class LRScheduler:
    """A learning rate that depends on `last_epoch`. A subclass defines `get_lr`, and calls `__init__` last."""

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr = self.last_lr = float(checks.number("learning_rate", learning_rate))
        self.last_epoch, self.verbose = last_epoch, verbose
        self.step()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """Compute the rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or jump to a given one."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._set((closed_form or self.get_lr)())

    def _set(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """List in `self.keys` the attributes that make up the state."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        state = {key: getattr(self, key) for key in self.keys if hasattr(self, key)}
        return {key: float(item) if isinstance(item, Tensor) else item for key, item in state.items()}

    def set_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"{type(self).__name__}.set_state_dict: the state lacks {', '.join(missing)}")
        for key in self.keys:
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: dict[str, Any]) -> None:
        self.set_state_dict(state_dict)
