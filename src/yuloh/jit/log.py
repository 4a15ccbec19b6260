"""Reports of what `to_static` does, on request."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from typing import Any

from yuloh.jit.dy2static import converted_source

logger = logging.getLogger("yuloh.jit")


class _Channel:
    """Silent at level 0. Above that it writes to the logger, which by default means to stderr."""

    def __init__(self) -> None:
        self.level, self.also_to_stdout = 0, False

    def set(self, level: int, also_to_stdout: bool) -> None:
        if not isinstance(level, int):
            raise TypeError(f"the level must be an integer, got {level!r}")
        self.level, self.also_to_stdout = level, also_to_stdout

    def write(self, message: str) -> None:
        if self.level > 0:
            logger.warning(message)
            if self.also_to_stdout:
                print(message, file=sys.stdout)


events, _code = _Channel(), _Channel()


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Above level 0, report each capture, and each new reason for running eagerly."""
    events.set(level, also_to_stdout)


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Above level 0, show the converted source of each function that is captured."""
    _code.set(level, also_to_stdout)


def show_code(function: Callable[..., Any]) -> None:
    if _code.level > 0:
        try:
            _code.write(converted_source(function))
        except (OSError, TypeError):
            _code.write(f"{function!r} has no source")
