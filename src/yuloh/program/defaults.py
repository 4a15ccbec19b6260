"""Static mode, and the pair of programs that it builds."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from yuloh.core.mode import change_mode, current_mode, using_mode
from yuloh.program.ir import Program

_main, _startup = Program(), Program()


def default_main_program() -> Program:
    """The program to which operators are added in static mode."""
    return _main


def default_startup_program() -> Program:
    """The program that gives parameters and accumulators their first values."""
    return _startup


def _follow_default() -> None:
    if current_mode().recorder:
        change_mode(recorder=_main.recorder)


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Make these the default programs for a while."""
    global _main, _startup
    for program in (main_program, startup_program or main_program):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard takes Programs, got {type(program).__name__}")
    before = _main, _startup
    _main, _startup = main_program, startup_program or _startup
    try:
        _follow_default()
        yield
    finally:
        _main, _startup = before
        _follow_default()


@contextlib.contextmanager
def recording_into(program: Program) -> Iterator[None]:
    """Add operators to this program, whatever the mode and the default programs."""
    with using_mode(recorder=program.recorder):
        yield
