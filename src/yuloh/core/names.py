"""Unique names for layers and parameters, such as `linear_0.w_0`."""

from __future__ import annotations

import collections
import itertools


class NameGenerator:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._counters: dict[str, itertools.count[int]] = collections.defaultdict(itertools.count)

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self._counters[key])}"


_generator = NameGenerator()


def unique_name(key: str) -> str:
    return _generator(key)


def switch_generator(generator: NameGenerator | None = None) -> NameGenerator:
    """Number from the start again, or go on with an earlier generator. Returns the one that was in use."""
    global _generator
    before, _generator = _generator, generator or NameGenerator()
    return before
