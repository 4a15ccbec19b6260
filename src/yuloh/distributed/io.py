"""A program's persistable variables in Paddle's binary records: a file for each, or one for all."""

from __future__ import annotations

import os
from typing import Any

from yuloh.static.checkpoint import is_persistable, load_vars, save_vars

__all__ = ["is_persistable", "save_persistables", "load_persistables"]


def save_persistables(
    executor: Any, dirname: str | os.PathLike[str], main_program: Any = None, filename: str | None = None
) -> None:
    """Write what this process holds. For tables on parameter servers, use `fleet.save_persistables`."""
    save_vars(executor, dirname, main_program, filename=filename)


def load_persistables(
    executor: Any, dirname: str | os.PathLike[str], main_program: Any = None, filename: str | None = None
) -> None:
    """Read what `save_persistables` wrote. Nothing changes unless all is there and fits."""
    load_vars(executor, dirname, main_program, filename=filename)
