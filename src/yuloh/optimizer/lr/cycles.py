"""Schedules that rise and fall."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from yuloh.optimizer.lr import checks
from yuloh.optimizer.lr.scheduler import LRScheduler, cosine, linear


class CosineAnnealingDecay(LRScheduler):
    """A cosine wave that reaches `eta_min` after `T_max` epochs."""

    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.T_max, self.eta_min = checks.count("T_max", T_max), float(checks.number("eta_min", eta_min, -math.inf))
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine falls to `eta_min`, the first over `T_0` epochs and each next `T_mult` times as long.

    `step` also takes fractions of an epoch.
    """

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0, self.T_mult, self.eta_min = checks.count("T_0", T_0), checks.count("T_mult", T_mult), eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        self.T_cur, self.T_i = checks.number("epoch", self.last_epoch, high=2**63), self.T_0
        if self.T_mult == 1:
            self.T_cur %= self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        return cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)


class OneCycleLR(LRScheduler):
    """Rise from `max_learning_rate / divide_factor` for `phase_pct` of the steps, then fall to `end_learning_rate`.

    With `three_phase`, a mirror image of the rise comes before the fall.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = checks.count("total_steps", total_steps)
        self.anneal_func = (
            cosine if checks.choice("anneal_strategy", anneal_strategy, "cos", "linear") == "cos" else linear
        )
        start = checks.number("max_learning_rate", max_learning_rate) / checks.number("divide_factor", divide_factor)
        peak = checks.number("phase_pct", phase_pct, high=0.5 if three_phase else 1) * total_steps - 1
        self._corners = [(0.0, start), (peak, max_learning_rate), *([(2 * peak, start)] if three_phase else [])]
        self._corners.append((total_steps - 1, checks.number("end_learning_rate", end_learning_rate)))
        super().__init__(start, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: step {self.last_epoch} is beyond total_steps={self.total_steps}")
        phases = list(itertools.pairwise(self._corners))
        (begin, start), (finish, end) = next((phase for phase in phases if self.last_epoch <= phase[1][0]), phases[-1])
        return self.anneal_func(start, end, (self.last_epoch - begin) / (finish - begin) if finish > begin else 1)


class CyclicLR(LRScheduler):
    """A triangular wave between two rates.

    Its height halves with each cycle in mode "triangular2", and shrinks by `exp_gamma` each step in "exp_range".
    `scale_fn` gives the height instead, from the number of the cycle or, by `scale_mode`, of the iteration.
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.max_lr, self._up = (
            checks.number("max_learning_rate", max_learning_rate),
            checks.count("step_size_up", step_size_up),
        )
        self._down = self._up if step_size_down is None else checks.count("step_size_down", step_size_down)
        self.scale_mode = checks.choice("scale_mode", scale_mode, "cycle", "iterations")
        self.scale_fn = None if scale_fn is None else checks.function("scale_fn", scale_fn)
        self.mode = mode if scale_fn else checks.choice("mode", mode, "triangular", "triangular2", "exp_range")
        self.gamma = checks.number("exp_gamma", exp_gamma)
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        finished, position = divmod(self.last_epoch, self._up + self._down)
        if self.scale_fn:
            height = self.scale_fn(finished + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode == "exp_range":
            height = self.gamma**self.last_epoch
        else:
            height = 0.5**finished if self.mode == "triangular2" else 1
        wave = min(position / self._up, 1 - (position - self._up) / self._down)
        return linear(self.base_lr, self.max_lr, height * wave)
