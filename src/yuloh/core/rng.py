"""The stream of seeds that random operators draw from."""

from __future__ import annotations

import itertools
import operator
import os
from typing import Any

from yuloh.core.mode import Live, current_mode

_MASK = 2**64 - 1


class Generator:
    """Gives each random operator a seed of its own. Its whole state is the first seed and a count."""

    def __init__(self) -> None:
        self.manual_seed(int.from_bytes(os.urandom(7)))

    def manual_seed(self, seed: int) -> Generator:
        self.set_state((operator.index(seed), 0))
        return self

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> tuple[int, int]:
        state = self._seed, next(self._draws)
        self.set_state(state)
        return state

    def set_state(self, state: tuple[int, int]) -> None:
        self._seed, self._draws = int(state[0]), itertools.count(int(state[1]))

    def next_seed(self) -> int:
        """A non-negative int64: the SplitMix64 output for this draw."""
        bits = (self._seed + (next(self._draws) + 1) * 0x9E3779B97F4A7C15) & _MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
        return (bits ^ bits >> 31) >> 1


default_generator = Generator()


def next_seed() -> Any:
    """A seed for an operator. In a program it is a new one at each run."""
    draw = default_generator.next_seed
    return draw() if (recorder := current_mode().recorder) is None else recorder.fixed_seed() or Live(draw, int)
