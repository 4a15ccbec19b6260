"""Learning-rate schedules. Call `step()` to advance one, after each epoch or each batch."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from yuloh.core.tensor import Tensor

__all__ = [
    "LRScheduler", "NoamDecay", "PiecewiseDecay", "NaturalExpDecay", "InverseTimeDecay", "PolynomialDecay",
    "LinearWarmup", "ExponentialDecay", "MultiStepDecay", "StepDecay", "LambdaDecay", "ReduceOnPlateau",
    "CosineAnnealingDecay", "MultiplicativeDecay", "OneCycleLR", "CyclicLR", "LinearLR", "CosineAnnealingWarmRestarts",
]  # fmt: skip


def _number(name: str, value: Any, low: float = 0, high: float = math.inf) -> Any:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must lie in [{low}, {high}], got {value}")
    return value


def _count(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    return _number(name, value, low=1)


def _shrinking(name: str, value: float) -> float:
    if _number(name, value) >= 1:
        raise ValueError(f"{name} must be less than 1, got {value}")
    return value


def _choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def _function(name: str, value: Callable[[Any], float]) -> Callable[[Any], float]:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {type(value).__name__}")
    return value


def _linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class LRScheduler:
    """A learning rate that depends on `last_epoch`. A subclass defines `get_lr`, and calls `__init__` last."""

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr = self.last_lr = float(_number("learning_rate", learning_rate))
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


class NoamDecay(LRScheduler):
    """A linear rise for `warmup_steps`, then a fall as the inverse square root, all scaled by `d_model ** -0.5`."""

    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.d_model, self.warmup_steps = _number("d_model", d_model, 1), _number("warmup_steps", warmup_steps, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rise, fall = self.last_epoch * self.warmup_steps**-1.5, max(self.last_epoch, 1) ** -0.5
        return self.base_lr * self.d_model**-0.5 * min(rise, fall)


class PiecewiseDecay(LRScheduler):
    """`values[i]` until epoch `boundaries[i]`, and the last value from then on."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not 0 < len(boundaries) < len(values):
            raise ValueError(f"expected some boundaries and one more value, got {len(boundaries)} and {len(values)}")
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        ahead = (value for boundary, value in zip(self.boundaries, self.values) if self.last_epoch < boundary)
        return next(ahead, self.values[-1])


class _GammaDecay(LRScheduler):
    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = _number("gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)


class NaturalExpDecay(_GammaDecay):
    """`learning_rate * exp(-gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_GammaDecay):
    """`learning_rate / (1 + gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class ExponentialDecay(_GammaDecay):
    """`learning_rate * gamma ** epoch`."""

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class StepDecay(LRScheduler):
    """Multiply by `gamma` every `step_size` epochs."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.step_size, self.gamma = _count("step_size", step_size), _shrinking("gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(LRScheduler):
    """Multiply by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if any(earlier >= later for earlier, later in itertools.pairwise(milestones)):
            raise ValueError(f"milestones must increase, got {list(milestones)}")
        self.milestones, self.gamma = milestones, _shrinking("gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class PolynomialDecay(LRScheduler):
    """Fall to `end_lr` over `decay_steps`. With `cycle`, the span grows by `decay_steps` whenever it runs out."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps, self.power = _count("decay_steps", decay_steps), _number("power", power)
        self.end_lr, self.cycle = end_lr, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        remaining = max(1 - self.last_epoch / (spans * self.decay_steps), 0)
        return _linear(self.end_lr, self.base_lr, remaining**self.power)


class LinearLR(LRScheduler):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor` over `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = _number("total_steps", total_steps, 1)
        self.start_factor = _number("start_factor", start_factor, high=1)
        self.end_factor = _number("end_factor", end_factor, high=1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * _linear(self.start_factor, self.end_factor, min(self.last_epoch / self.total_steps, 1))


class LinearWarmup(LRScheduler):
    """Go from `start_lr` to `end_lr` over `warmup_steps`, then follow `learning_rate`, a number or a schedule."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.learning_rate = learning_rate
        if not isinstance(learning_rate, LRScheduler):
            _number("learning_rate", learning_rate)
        self.warmup_steps, self.start_lr, self.end_lr = _number("warmup_steps", warmup_steps), start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return _linear(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().set_state_dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(epoch)`."""

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.lr_lambda = _function("lr_lambda", lr_lambda)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """Multiply by `lr_lambda(epoch)` at each epoch from 1 on."""

    _known = (0, 1.0)  # an epoch, and the product up to it

    def get_lr(self) -> float:
        since, product = self._known if self._known[0] <= self.last_epoch else (0, 1.0)
        product = math.prod(map(self.lr_lambda, range(since + 1, self.last_epoch + 1)), start=product)
        self._known = self.last_epoch, product
        return self.base_lr * product


class ReduceOnPlateau(LRScheduler):
    """Multiply by `factor` when a metric has gone more than `patience` epochs without improving by `threshold`."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode = _choice("mode", mode.lower(), "min", "max")
        self.threshold_mode = _choice("threshold_mode", threshold_mode.lower(), "rel", "abs")
        self.factor, self.patience, self.threshold = _shrinking("factor", factor), patience, threshold
        self.cooldown, self.min_lr, self.epsilon, self.verbose = cooldown, min_lr, epsilon, verbose
        self.base_lr = self.last_lr = float(_number("learning_rate", learning_rate))
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def get_lr(self) -> float:
        return self.last_lr

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take in this epoch's metric: a number, or a tensor or array of one element."""
        metric = float(metrics.item() if hasattr(metrics, "item") else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        if self.best is None or self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            if self.last_lr - (reduced := max(self.last_lr * self.factor, self.min_lr)) > self.epsilon:
                self._set(reduced)

    def _is_better(self, current: float, best: float) -> bool:
        margin = self.threshold * (abs(best) if self.threshold_mode == "rel" else 1)
        return current < best - margin if self.mode == "min" else current > best + margin


class CosineAnnealingDecay(LRScheduler):
    """A cosine wave that reaches `eta_min` after `T_max` epochs."""

    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.T_max, self.eta_min = _count("T_max", T_max), float(_number("eta_min", eta_min, -math.inf))
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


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
        self.T_0, self.T_mult, self.eta_min = _count("T_0", T_0), _count("T_mult", T_mult), eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        self.T_cur, self.T_i = _number("epoch", self.last_epoch, high=2**63), self.T_0
        if self.T_mult == 1:
            self.T_cur %= self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        return _cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)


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
        self.total_steps = _count("total_steps", total_steps)
        self.anneal_func = _cosine if _choice("anneal_strategy", anneal_strategy, "cos", "linear") == "cos" else _linear
        start = _number("max_learning_rate", max_learning_rate) / _number("divide_factor", divide_factor)
        peak = _number("phase_pct", phase_pct, high=0.5 if three_phase else 1) * total_steps - 1
        self._corners = [(0.0, start), (peak, max_learning_rate), *([(2 * peak, start)] if three_phase else [])]
        self._corners.append((total_steps - 1, _number("end_learning_rate", end_learning_rate)))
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
        self.max_lr, self._up = _number("max_learning_rate", max_learning_rate), _count("step_size_up", step_size_up)
        self._down = self._up if step_size_down is None else _count("step_size_down", step_size_down)
        self.scale_mode = _choice("scale_mode", scale_mode, "cycle", "iterations")
        self.scale_fn = None if scale_fn is None else _function("scale_fn", scale_fn)
        self.mode = mode if scale_fn else _choice("mode", mode, "triangular", "triangular2", "exp_range")
        self.gamma = _number("exp_gamma", exp_gamma)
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
        return _linear(self.base_lr, self.max_lr, height * wave)
