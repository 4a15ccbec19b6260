"""Whether operators run as they are called."""

from __future__ import annotations

from yuloh.core.place import Place, as_place

__all__ = ["in_dynamic_mode", "disable_static"]


def in_dynamic_mode() -> bool:
    """Whether operators run at once, rather than being recorded into a program. They always do."""
    return True


def disable_static(place: Place | str | None = None) -> None:
    """Run operators at once, on `place`. That is the only mode, so this merely checks the place."""
    as_place(place)
