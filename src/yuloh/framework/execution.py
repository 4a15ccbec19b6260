"""How and where operators run."""

from __future__ import annotations

from yuloh.core.mode import change_mode, current_mode
from yuloh.core.place import Place, as_place
from yuloh.device import set_device

__all__ = ["in_dynamic_mode", "enable_static", "disable_static", "disable_signal_handler"]


def in_dynamic_mode() -> bool:
    """Whether operators run at once, rather than being recorded into a program."""
    return current_mode().recorder is None


def use_pir_api() -> bool:
    """False: programs are made of blocks, named variables and operators, as before Paddle's newer representation."""
    return False


in_pir_mode = use_pir_api


def enable_static() -> None:
    """From now on, operators are added to the default main program instead of running."""
    from yuloh.program.defaults import default_main_program  # eager scripts need not load it

    change_mode(recorder=default_main_program().recorder)


def disable_static(place: Place | str | None = None) -> None:
    """From now on, operators run at once, on `place`."""
    if place is not None:
        set_device(place)
    change_mode(recorder=None)


def disable_signal_handler() -> None:
    """Leave signals to other libraries. No handler is ever installed, so they already are."""


def _current_expected_place() -> Place:
    return as_place(None)
