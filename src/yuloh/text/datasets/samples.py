"""What the datasets of text share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from yuloh.io import Dataset

START, END, UNKNOWN = "<s>", "<e>", "<unk>"


class Samples(Dataset[tuple[np.ndarray, ...]]):
    """Samples held as tuples of numbers and lists, which come out as arrays."""

    data: list[tuple[Any, ...]]

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return tuple(np.array(field, np.int64 if field == [] else None) for field in self.data[idx])

    def __len__(self) -> int:
        return len(self.data)


def numbered(words: Iterable[Any]) -> dict[Any, int]:
    return {word: number for number, word in enumerate(words)}


def encoded(words: Iterable[Any], numbers: Mapping[Any, int], unknown: int) -> list[int]:
    return [numbers.get(word, unknown) for word in words]
