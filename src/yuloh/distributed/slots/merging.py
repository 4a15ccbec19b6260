"""Joining the lines that describe one instance."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from yuloh.core.lod import offsets_from
from yuloh.formats.multislot import Column, Samples, Slot


def merged(samples: Samples, key: str, slots: Sequence[Slot], size: int) -> Samples:
    """One sample for each word in the `key` slot, which takes each slot from the first line that has a value for it.

    A slot of fixed width has no value where it is all zeros. An instance is dropped unless it has `size` lines, if
    that is positive, and if two of its lines have values for the same slot of varying width.
    """
    if not len(samples):
        return samples
    _, groups, counts = np.unique(samples.columns[key].words(), return_inverse=True, return_counts=True)
    order, starts = np.argsort(groups, kind="stable"), offsets_from(counts)[:-1]
    is_kept, chosen = (counts == size) | (size <= 0), {}
    for slot in slots:
        column = samples.columns[slot.name]
        has_value = column.where(column.values != 0).lengths > 0
        chosen[slot.name] = order[np.lexsort((~has_value[order], groups[order]))[starts]]
        if slot.width is None:
            is_kept &= np.bincount(groups, has_value) <= 1
    return Samples({name: samples.columns[name].take(lines[is_kept]) for name, lines in chosen.items()})


def hashes(column: Column) -> np.ndarray:
    """A number for each word of a text slot, the same in every process."""
    places = Column.positions(np.zeros_like(column.lengths), column.lengths).values
    terms = column.values * np.uint64(0x100000001B3) ** (places.view(np.uint64) + 2)
    return np.add.reduceat(terms, column.offsets[:-1]) >> 32
