"""Levels of offsets (LoD), which divide the rows of a tensor into sequences, and those into longer ones.

Lengths [[2, 1], [2, 2, 1]] are offsets [[0, 2, 3], [0, 2, 4, 5]]: each level indexes the next, and the last the rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

LoD: TypeAlias = tuple[np.ndarray, ...]


def as_levels(levels: Iterable[Any]) -> LoD:
    arrays = list(map(np.array, levels))
    for array in arrays:
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise TypeError(f"(InvalidType) expected a list of integers for each level, got {_shown(arrays)}")
    return tuple([array.astype(np.int64, copy=False) for array in arrays])


def _shown(levels: Iterable[np.ndarray]) -> str:
    return f"[{', '.join(np.array2string(level, separator=', ', threshold=16) for level in levels)}]"


def offsets_from(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, 0, np.int64, offsets[1:])
    return offsets


def lengths_from(offsets: np.ndarray) -> np.ndarray:
    return offsets[1:] - offsets[:-1]


def fault(lod: LoD, rows: int | None = None, fewest: int = 1) -> str | None:
    """What is wrong with the offsets, if anything. `fewest` is how many sequences a level must have."""
    for depth, level in enumerate(lod):
        end = len(lod[depth + 1]) - 1 if depth + 1 < len(lod) else rows
        if len(level) <= fewest:
            return f"level {depth} has no sequence"
        if level.item(0) or np.count_nonzero(level[1:] < level[:-1]):  # `any` takes longer to start
            return f"level {depth} must start at 0 and never decrease"
        if end is not None and level.item(-1) != end:
            counted = "rows" if depth == len(lod) - 1 else "sequences in the next level"
            return f"level {depth} ends at {level[-1]}, but there are {end} {counted}"
    return None


def checked(lod: LoD, rows: int | None = None, fewest: int = 1, owner: str = "a tensor") -> LoD:
    if reason := fault(lod, rows, fewest):
        raise ValueError(f"(InvalidArgument) {owner} cannot have the offsets {_shown(lod)}: {reason}")
    return lod


def joined(lods: Sequence[LoD]) -> LoD:
    """Each level continues from where it ended in the part before."""
    if len(depths := {len(lod) for lod in lods}) > 1:
        raise ValueError(f"(InvalidArgument) the parts must have one number of levels, got {sorted(depths)}")
    return tuple(offsets_from(np.concatenate(list(map(np.diff, levels)))) for levels in zip(*lods))


def narrowed(lod: LoD, start: int, stop: int) -> tuple[LoD, slice]:
    """The offsets, from 0, of some of the outermost sequences, and the rows that those cover."""
    levels = []
    for level in lod:
        levels.append(level[start : stop + 1] - level[start])
        start, stop = int(level[start]), int(level[stop])
    return tuple(levels), slice(start, stop)


def in_rows(lod: LoD) -> np.ndarray:
    """The outermost level, counted in rows."""
    offsets = lod[0]
    for level in lod[1:]:
        offsets = level[offsets]
    return offsets
