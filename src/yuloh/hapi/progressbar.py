"""Showing how far a pass over the data has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

_REDRAW = 0.1  # seconds


def _figures(value: Any) -> str:
    return " ".join(f"{number:.4e}" if 0 < abs(number) < 1e-3 else f"{number:.4f}" for number in np.ravel(value))


class ProgressBar:
    """A live bar on a terminal, and a plain line every `log_freq` steps anywhere else or if `lines` asks for them."""

    def __init__(self, total: int | None, log_freq: int, lines: bool) -> None:
        self._total, self._log_freq = total, log_freq
        self._step = self._printed = 0
        self._values: Mapping[str, Any] = {}
        self._started = self._drawn = time.perf_counter()
        self._live = None
        if sys.stdout.isatty():
            from rich import progress
            from rich.console import Console

            columns = progress.MofNCompleteColumn(), progress.BarColumn(), progress.TimeRemainingColumn()
            figures = progress.TextColumn("{task.description}", markup=False)
            # Refreshing by hand needs no thread, whose locks a loader's forked workers would inherit.
            self._live = progress.Progress(*columns, figures, console=Console(), auto_refresh=False, transient=True)
            self._task = self._live.add_task("", total=total)
            self._live.start()
        self._lines = lines or self._live is None

    def _status(self) -> str:
        pace = (time.perf_counter() - self._started) / self._step
        figures = [f"{name}: {_figures(value)}" for name, value in self._values.items()]
        return " - ".join([*figures, f"{pace:.1f}s/step" if pace >= 1 else f"{pace * 1e3:.1f}ms/step"])

    def _print(self) -> None:
        self._printed = self._step
        print(f"step {self._step}{f'/{self._total}' if self._total else ''} - {self._status()}", flush=True)

    def advance(self, values: Mapping[str, Any]) -> None:
        self._step, self._values = self._step + 1, values
        if self._lines and self._step % self._log_freq == 0:
            self._print()
        if self._live is not None and (now := time.perf_counter()) > self._drawn + _REDRAW:
            self._drawn = now
            self._live.update(self._task, completed=self._step, description=self._status(), refresh=True)

    def close(self) -> None:
        """Take the bar away, and leave the last figures."""
        if self._live is not None:
            self._live.stop()
        if self._printed < self._step:
            self._print()
