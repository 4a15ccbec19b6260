"""Nested lists, tuples and dicts, as a structure with leaves. A dict's entries count in the order of their keys."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

__all__ = ["flatten", "is_sequence", "map_structure", "pack_sequence_as", "assert_same_structure"]


def is_sequence(seq: Any) -> bool:
    """Whether this is a branch of a structure, rather than a leaf."""
    return isinstance(seq, list | tuple | dict)


def _keys(branch: Any) -> Sequence[Any]:
    if not isinstance(branch, dict):
        return range(len(branch))
    try:
        return sorted(branch)
    except TypeError:
        return sorted(branch, key=repr)


def flatten(nest: Any) -> list[Any]:
    """The leaves, depth first."""
    return [leaf for key in _keys(nest) for leaf in flatten(nest[key])] if is_sequence(nest) else [nest]


def _mapped(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    if not is_sequence(first):
        return function(first, *others)
    children = {key: _mapped(function, first[key], *(other[key] for other in others)) for key in _keys(first)}
    if isinstance(first, tuple):
        return getattr(first, "_make", type(first))(children.values())
    result = copy.copy(first)
    for key, child in children.items():
        result[key] = child
    return result


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless the two differ only in their leaves, or without `check_types` also in their kinds of branch."""
    keys = [list(_keys(nest)) if is_sequence(nest) else "a leaf" for nest in (nest1, nest2)]
    if keys[0] != keys[1]:
        raise ValueError(f"the structures differ: one has {keys[0]} where the other has {keys[1]}")
    if is_sequence(nest1):
        if check_types and type(nest1) is not type(nest2):
            raise TypeError(f"the structures differ: a {type(nest1).__name__} against a {type(nest2).__name__}")
        for key in keys[0]:
            assert_same_structure(nest1[key], nest2[key], check_types)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """A structure like the first, holding `func` of the corresponding leaves of them all."""
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types=False)
    return _mapped(func, *structure)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """The inverse of `flatten`: a structure like this one, with other leaves."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but there are {len(flat_sequence)} items to put in it")
    leaves = iter(flat_sequence)
    return _mapped(lambda _: next(leaves), structure)
