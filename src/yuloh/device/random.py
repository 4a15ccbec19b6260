"""The random generator of the current device."""

from __future__ import annotations

from yuloh.core.place import Place, as_place
from yuloh.core.rng import default_generator

__all__ = ["manual_seed", "get_rng_state", "set_rng_state"]


def manual_seed(seed: int) -> None:
    """Make the random operators that follow repeatable."""
    default_generator.manual_seed(int(seed))


def get_rng_state(device: Place | str | None = None) -> tuple[int, int]:
    """The state of the generator, which all devices share, for `set_rng_state`."""
    as_place(device)
    return default_generator.get_state()


def set_rng_state(new_state: tuple[int, int], device: Place | str | None = None) -> None:
    """Go back to a state from `get_rng_state`."""
    as_place(device)
    default_generator.set_state(new_state)
