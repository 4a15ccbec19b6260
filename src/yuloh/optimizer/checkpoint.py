"""Finding which parameter each entry of a saved optimizer state belongs to.

Entries go by unique names, as in `linear_3.w_0_moment1_0`. A model built again in one process has other numbers in
its names, though in the same order.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from yuloh.core.conversion import as_tensor
from yuloh.core.tensor import Tensor

MASTER = "fp32_master"  # the kind of a master weight, which is also part of its accumulators' names

Entries: TypeAlias = dict[str, Tensor]  # one parameter's, by kind

_COPY = r"(?:_deepcopy_\d+)"


def _family(name: str) -> str:
    """A pattern for the names that the same parameter may have in another build of the model."""
    return r"\d+".join(map(re.escape, re.split(r"\d+", re.sub(_COPY, "", name))))


def _creation_order(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _by_owner(state: Mapping[str, Any], names: Sequence[str]) -> tuple[dict[str, Entries], list[str]]:
    """The entries by the saved name of their parameter, and the keys that resemble none of `names`."""
    families = sorted(set(map(_family, names)), key=len, reverse=True)
    pattern = re.compile(rf"((?:{'|'.join(families)}){_COPY}*)(?:_{MASTER}_\d+)?_(.+)_\d+")
    flat = {f"{name}_{MASTER}_0": item for name, item in state.get("master_weights", {}).items()}
    flat |= {key: item for key, item in state.items() if not isinstance(item, Mapping)}
    saved: dict[str, Entries] = collections.defaultdict(dict)
    strays = []
    for key, item in flat.items():
        if found := pattern.fullmatch(key):
            saved[found[1]][found[2]] = as_tensor(item)
        else:
            strays.append(key)
    return saved, strays


def _fits(param: Tensor, entries: Entries) -> bool:
    """Whether the entries have the parameter's shape, but for counters, of shape [1], and stacks of gradients."""
    own, shapes = param._spec.shape, {item._spec.shape for item in entries.values()}
    return own in shapes and all(shape in (own, (1,)) or shape[1:] == own for shape in shapes)


def _earliest_places(owners: Sequence[Entries], params: Sequence[Tensor]) -> list[str | None]:
    remaining = iter(params)
    return [next((param.name for param in remaining if _fits(param, entries)), None) for entries in owners]


def _renamed(saved: dict[str, Entries], params: Sequence[Tensor]) -> dict[str, Entries]:
    """Line each family up in order of creation. Parameters that never had a gradient leave gaps in the state."""
    params = sorted(params, key=lambda param: _creation_order(param.name))
    families = {param.name: _family(param.name) for param in params}
    saved_names = collections.defaultdict(list)
    for name in sorted(saved, key=_creation_order):
        saved_names[_family(name)].append(name)
    matched: dict[Any, Entries] = {}
    for family, names in saved_names.items():
        owners, members = [saved[name] for name in names], [p for p in params if families[p.name] == family]
        for candidates in ([param for param in members if not param.stop_gradient], members):
            places = _earliest_places(owners, candidates)
            if None not in places and places == _earliest_places(owners[::-1], candidates[::-1])[::-1]:
                matched.update(zip(places, owners))
                break
        else:
            raise ValueError(
                f"the state of {_some(names)} cannot be matched with the parameters {_some([p.name for p in members])},"
                " by name or by order and shape"
            )
    return matched


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def match(state: Mapping[str, Any], params: Sequence[Tensor]) -> list[tuple[Tensor, Entries]]:
    """The parameters that have saved entries, each with its own."""
    names = [param.name for param in params]
    saved, strays = _by_owner(state, names)
    if not all(param.name in saved for param in params if not param.stop_gradient):
        if strays:
            raise ValueError(f"{_some(strays)} cannot be matched with any of the parameters {_some(names)}")
        if not saved.keys() <= set(names):
            saved = _renamed(saved, params)
    matched = [(param, saved[param.name]) for param in params if param.name in saved]
    for param, entries in matched:
        if not _fits(param, entries):
            shapes = {kind: list(item.shape) for kind, item in entries.items()}
            raise ValueError(f"{param.name} has shape {list(param.shape)}, but its saved state has {shapes}")
    return matched
