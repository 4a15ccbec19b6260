"""How and where operators run."""

from __future__ import annotations

from yuloh.core.place import Place, as_place

__all__ = ["in_dynamic_mode", "disable_static", "disable_signal_handler"]


def in_dynamic_mode() -> bool:
    """Whether operators run at once, rather than being recorded into a program. They always do."""
    return True


def disable_static(place: Place | str | None = None) -> None:
    """Run operators at once, on `place`. That is the only mode, so this merely checks the place."""
    as_place(place)


def disable_signal_handler() -> None:
    """Leave signals to other libraries. No handler is ever installed, so they already are."""


def _current_expected_place() -> Place:
    return as_place(None)
