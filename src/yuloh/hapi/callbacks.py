"""Hooks into the loops of `Model`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh.distributed import get_rank
from yuloh.hapi.progressbar import ProgressBar
from yuloh.optimizer import lr

Logs = dict[str, Any] | None


class Callback:
    """A subclass overrides the events that concern it. `logs` holds the latest loss and the metrics so far."""

    def __init__(self) -> None:
        self.model: Any = None
        self.params: dict[str, Any] = {}

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_begin(self, logs: Logs = None) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None: ...
    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None: ...
    def on_train_batch_end(self, step: int, logs: Logs = None) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None: ...
    def on_train_end(self, logs: Logs = None) -> None: ...

    def on_eval_begin(self, logs: Logs = None) -> None: ...
    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None: ...
    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None: ...
    def on_eval_end(self, logs: Logs = None) -> None: ...

    def on_predict_begin(self, logs: Logs = None) -> None: ...
    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None: ...
    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None: ...
    def on_predict_end(self, logs: Logs = None) -> None: ...


class ProgBarLogger(Callback):
    """Reports progress. `verbose` is 0 for silence, 1 for a bar, and 2 to add a line every `log_freq` steps."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        if log_freq < 1:
            raise ValueError(f"log_freq must be positive, got {log_freq}")
        self.log_freq, self.verbose = log_freq, verbose
        self._bar: ProgressBar | None = None
        self._samples = 0

    def _open(self, title: str, steps: int | None) -> None:
        if self.verbose and get_rank() == 0:
            print(title)
            self._bar, self._samples = ProgressBar(steps, self.log_freq, lines=self.verbose > 1), 0

    def _advance(self, step: int, logs: Logs = None) -> None:
        if self._bar is not None and logs:
            self._samples += logs["batch_size"]
            self._bar.advance({name: logs[name] for name in self.params["metrics"] if name in logs})

    def close(self, counted: str = "") -> None:
        """Give the terminal back. `Model` also calls this when a loop fails."""
        bar, self._bar = self._bar, None
        if bar is not None:
            bar.close()
            if counted:
                print(f"{counted} samples: {self._samples}")

    on_train_batch_end = on_eval_batch_end = on_predict_batch_end = _advance

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._open(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params["steps"])

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.close()

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._open("Eval begin...", (logs or {}).get("steps"))

    def on_eval_end(self, logs: Logs = None) -> None:
        self.close("Eval")

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._open("Predict begin...", (logs or {}).get("steps"))

    def on_predict_end(self, logs: Logs = None) -> None:
        self.close("Predict")


def _save(model: Any, folder: str | None, name: str, verbose: int) -> None:
    if folder and get_rank() == 0:
        path = os.path.abspath(os.path.join(folder, name))
        if verbose:
            print(f"save checkpoint at {path}")
        model.save(path)


class ModelCheckpoint(Callback):
    """Saves every `save_freq`-th epoch under its number, starting with 0, and the last state as "final"."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        if save_freq < 1:
            raise ValueError(f"save_freq must be positive, got {save_freq}")
        self.save_freq, self.save_dir = save_freq, save_dir

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            _save(self.model, self.save_dir, str(epoch), self.params["verbose"])

    def on_train_end(self, logs: Logs = None) -> None:
        _save(self.model, self.save_dir, "final", self.params["verbose"])


class LRScheduler(Callback):
    """Steps the optimizer's schedule, if it has one, after each batch or each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("choose one of by_step and by_epoch")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self) -> None:
        if isinstance(schedule := self.model._optimizer._learning_rate, lr.LRScheduler):
            schedule.step()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        if self.by_step:
            self._step()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.by_epoch:
            self._step()


class _Monitor(Callback):
    """Follows one figure from evaluation to evaluation. In "auto" mode a higher value is better only for accuracies."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            warnings.warn(f"the mode {mode!r} is not 'auto', 'min' or 'max', so it is taken as 'auto'", stacklevel=3)
            mode = "auto"
        self.monitor, self.patience, self.verbose, self.min_delta = monitor, patience, verbose, abs(min_delta)
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1
        self._restart()

    def _restart(self, baseline: float | None = None) -> None:
        self.best_value = -self._sign * math.inf if baseline is None else baseline
        self.wait_epoch = 0  # evaluations since the best

    def _improved(self, logs: Logs) -> bool | None:
        """Take in an evaluation. None if it lacks the figure."""
        if not logs or self.monitor not in logs:
            warnings.warn(
                f"{type(self).__name__} monitors {self.monitor!r}, which is not among {list(logs or ())}", stacklevel=2
            )
            return None
        value = float(np.ravel(logs[self.monitor])[0])
        if self._sign * (value - self.best_value) > self.min_delta:
            self._restart(value)
            return True
        self.wait_epoch += 1
        return False


class EarlyStopping(_Monitor):
    """Ends training once `patience` evaluations in a row have not improved. Keeps the best in `fit`'s `save_dir`."""

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline, self.save_best_model = baseline, save_best_model
        self.save_dir: str | None = None
        self.stopped_epoch = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self._restart(self.baseline)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.stopped_epoch = epoch + 1

    def on_eval_end(self, logs: Logs = None) -> None:
        improved = self._improved(logs)
        if improved and self.save_best_model:
            _save(self.model, self.save_dir, "best_model", self.verbose)
        if improved is False and self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(
                    f"Epoch {self.stopped_epoch}: stopping early, with a best {self.monitor} of {self.best_value:.4f}"
                )


class ReduceLROnPlateau(_Monitor):
    """Multiplies the learning rate by `factor` once `patience` evaluations in a row have not improved.

    It then sits out a `cooldown`, counted in evaluations.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        if not 0 < factor < 1:
            raise ValueError(f"the factor must lie between 0 and 1, got {factor}")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        self.cooldown_counter = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self._restart()
        self.cooldown_counter = 0

    def on_eval_end(self, logs: Logs = None) -> None:
        optimizer = self.model._optimizer
        if isinstance(optimizer._learning_rate, lr.LRScheduler):
            warnings.warn("ReduceLROnPlateau cannot change a learning rate that follows a schedule", stacklevel=2)
            return
        improved = self._improved(logs)
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self.cooldown_counter:
            self.wait_epoch = 0
        elif improved is False and self.wait_epoch >= self.patience and optimizer.get_lr() > self.min_lr:
            optimizer.set_lr(float(max(optimizer.get_lr() * self.factor, self.min_lr)))
            self.cooldown_counter, self.wait_epoch = self.cooldown, 0
            if self.verbose:
                print(f"{self.monitor} has stalled: the learning rate is now {optimizer.get_lr():g}")


class CallbackList:
    """The callbacks of one run: the user's, and the standard ones of which they gave none. Use it in a `with`."""

    def __init__(self, given: list[Callback], standard: Sequence[Callback], model: Any, **params: Any) -> None:
        missing = [callback for callback in standard if not any(isinstance(own, type(callback)) for own in given)]
        # Progress is shown first, so that what the others print follows the figures.
        self.callbacks = sorted(given + missing, key=lambda callback: not isinstance(callback, ProgBarLogger))
        for callback in self.callbacks:
            callback.set_model(model)
            callback.set_params(params)

    def notify(self, event: str, *args: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, f"on_{event}")(*args)

    def __enter__(self) -> CallbackList:
        return self

    def __exit__(self, *exception: Any) -> None:
        for callback in self.callbacks:
            if isinstance(callback, ProgBarLogger):
                callback.close()
