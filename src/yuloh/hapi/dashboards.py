"""Callbacks that send a model's losses and metrics to a dashboard."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh.distributed import get_rank
from yuloh.hapi.callbacks import Callback, Logs
from yuloh.utils import try_import


class _Dashboard(Callback):
    """Reports each training step and each evaluation, on the first rank."""

    def __init__(self) -> None:
        super().__init__()
        self.train_step = self.eval_step = 0
        self._is_fitting = False

    def _write(self, figures: dict[str, float], step: int) -> None:
        raise NotImplementedError

    def _finish(self) -> None:
        raise NotImplementedError

    def _report(self, phase: str, logs: Logs, step: int) -> None:
        if logs and get_rank() == 0:
            names = [name for name in self.params["metrics"] if name in logs]
            self._write({f"{phase}/{name}": float(np.ravel(logs[name])[0]) for name in names}, step)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._is_fitting = True

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._report("train", logs, self.train_step)
        self.train_step += 1

    def on_eval_end(self, logs: Logs = None) -> None:
        self._report("eval", logs, self.eval_step)
        self.eval_step += 1
        if not self._is_fitting:
            self._finish()

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_fitting = False
        self._finish()


class VisualDL(_Dashboard):
    """Writes logs for the `visualdl` package into a folder."""

    def __init__(self, log_dir: str) -> None:
        super().__init__()
        self.log_dir = log_dir
        self.writer: Any = None

    def _write(self, figures: dict[str, float], step: int) -> None:
        self.writer = self.writer or try_import("visualdl").LogWriter(self.log_dir)
        for tag, value in figures.items():
            self.writer.add_scalar(tag=tag, step=step, value=value)

    def _finish(self) -> None:
        writer, self.writer = self.writer, None
        if writer:
            writer.close()


class WandbCallback(_Dashboard):
    """Logs to Weights & Biases: to the run under way, or else to one that `wandb.init` starts with these arguments."""

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        dir: str | None = None,
        mode: str | None = None,
        job_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.wandb = try_import("wandb")
        self.wandb_args = dict(
            project=project, entity=entity, name=name, dir=dir, mode=mode, job_type=job_type, **kwargs
        )
        self._own_run: Any = None

    @property
    def run(self) -> Any:
        if self._own_run is None and self.wandb.run is None and get_rank() == 0:
            self._own_run = self.wandb.init(**self.wandb_args)
        return self._own_run or self.wandb.run

    def _write(self, figures: dict[str, float], step: int) -> None:
        self.run.log(figures)

    def _finish(self) -> None:
        run, self._own_run = self._own_run, None
        if run:
            run.finish()
