"""Arguments and results that may be one thing, a list, or lists within lists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def as_list(items: Any) -> list[Any]:
    """The items of a list or a tuple, nothing for None, and anything else alone."""
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


def leaves(nest: Any) -> list[Any]:
    """What nested lists, tuples and dicts hold, in order."""
    if isinstance(nest, Mapping):
        nest = list(nest.values())
    return [leaf for item in nest for leaf in leaves(item)] if isinstance(nest, list | tuple) else [nest]
