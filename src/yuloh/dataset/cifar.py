"""`vision.datasets.Cifar10` and `Cifar100` as readers of 3072 values in [0, 1] and a label."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from yuloh.reader import Reader
from yuloh.vision.datasets import Cifar10, Cifar100


def _reader(dataset: type[Cifar10], mode: str, cycle: bool = False) -> Reader:
    def samples() -> Iterator[Any]:
        rows = dataset(mode=mode).data
        return ((row.astype("float32") / 255, label) for row, label in (itertools.cycle(rows) if cycle else rows))

    return samples


def train10(cycle: bool = False) -> Reader:
    return _reader(Cifar10, "train", cycle)


def test10(cycle: bool = False) -> Reader:
    return _reader(Cifar10, "test", cycle)


def train100() -> Reader:
    return _reader(Cifar100, "train")


def test100() -> Reader:
    return _reader(Cifar100, "test")
