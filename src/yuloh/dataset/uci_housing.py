"""`text.UCIHousing` as readers of 13 features and a price, in float64."""

from __future__ import annotations

from yuloh.reader import Reader
from yuloh.text.datasets import UCIHousing


def _reader(mode: str) -> Reader:
    rows = UCIHousing(mode=mode).data
    return lambda: zip(rows[:, :-1], rows[:, -1:])


def train() -> Reader:
    return _reader("train")


def test() -> Reader:
    return _reader("test")
