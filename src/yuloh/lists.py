"""Making lists: of what may be one thing or many, of what is nested, and of a stream's runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

Item = TypeVar("Item")


def as_list(items: Any) -> list[Any]:
    """The items of a list or a tuple, nothing for None, and anything else alone."""
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


def leaves(nest: Any) -> list[Any]:
    """What nested lists, tuples and dicts hold, in order."""
    if isinstance(nest, Mapping):
        nest = list(nest.values())
    return [leaf for item in nest for leaf in leaves(item)] if isinstance(nest, list | tuple) else [nest]


def batched(items: Iterable[Item], size: int, drop_last: bool = False) -> Iterator[list[Item]]:
    remaining = iter(items)
    while len(batch := list(itertools.islice(remaining, size))) >= (size if drop_last else 1):
        yield batch


def shared_out(items: Iterable[Any], count: int, size: Callable[[Any], int]) -> list[list[Any]]:
    """`count` shares. Each item in turn joins the smallest, so they come out most even if the largest go first."""
    shares, loads = [list[Any]() for _ in range(count)], [0] * count
    for item in items:
        shares[least := loads.index(min(loads))].append(item)
        loads[least] += size(item)
    return shares
