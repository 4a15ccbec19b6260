"""Seeding the random operators, and saving and restoring their state."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.place import as_place
from yuloh.core.rng import Generator, default_generator
from yuloh.engine.cuda import device_count

__all__ = ["seed", "manual_seed", "get_rng_state", "set_rng_state", "get_cuda_rng_state", "set_cuda_rng_state"]

State = tuple[int, int]


def seed(seed: int) -> Generator:
    """Make the random operators that follow repeatable."""
    return default_generator.manual_seed(int(seed))


manual_seed = seed


def get_rng_state(device: str | None = None) -> list[State]:
    """The state of each generator of a device, for `set_rng_state`."""
    as_place(device)
    return [default_generator.get_state()]


def set_rng_state(state_list: Sequence[State], device: str | None = None) -> None:
    """Go back to a state from `get_rng_state`."""
    as_place(device)
    if len(state_list) != 1:
        raise ValueError(f"(InvalidArgument) set_rng_state: there is one generator, got {len(state_list)} states")
    default_generator.set_state(state_list[0])


def get_cuda_rng_state() -> list[State]:
    """A state for each GPU. They are equal, since all devices draw their seeds from one generator."""
    return [default_generator.get_state()] * device_count()


def set_cuda_rng_state(state_list: Sequence[State]) -> None:
    """Go back to the states from `get_cuda_rng_state`."""
    if len(state_list) != device_count():
        raise ValueError(f"(InvalidArgument) got {len(state_list)} generator states for {device_count()} GPUs")
    if state_list:
        default_generator.set_state(state_list[0])


def _manual_program_seed(seed: int) -> None:
    from yuloh.program.defaults import default_main_program, default_startup_program

    default_main_program().random_seed = default_startup_program().random_seed = seed
