"""Arguments and results as a list of leaves, and a hashable outline that can be filled again."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from yuloh.utils.structure import flatten


def outline(item: Any, leaves: list[Any]) -> Any:
    """Describe the lists, tuples, dicts and dataclasses in `item`, and append all else to `leaves`, in order."""
    kind = type(item)
    if issubclass(kind, (tuple, list)):
        return kind, None, *[outline(part, leaves) for part in item]
    if issubclass(kind, dict) and kind is not collections.defaultdict:
        return kind, tuple(item), *[outline(part, leaves) for part in item.values()]
    if hasattr(kind, "__dataclass_fields__") and hasattr(item, "__dict__") and not callable(item):
        return kind, tuple(vars(item)), *[outline(part, leaves) for part in vars(item).values()]
    leaves.append(item)
    return None


def leaves_of(item: Any) -> list[Any]:
    leaves: list[Any] = []
    outline(item, leaves)
    return leaves


def leaves_by_key(item: Any) -> list[Any]:
    """The leaves in the order of a model file's inputs and outputs, which sorts the keys of dicts."""
    return leaves_of(flatten(item))


def filled(shape: Any, leaves: Iterator[Any]) -> Any:
    """The inverse of `outline`."""
    if shape is None:
        return next(leaves)
    kind, keys, *branches = shape
    parts = [filled(branch, leaves) for branch in branches]
    if keys is None:
        return getattr(kind, "_make", kind)(parts)
    whole = kind.__new__(kind)
    for key, part in zip(keys, parts):
        (whole if isinstance(whole, dict) else vars(whole))[key] = part
    return whole
