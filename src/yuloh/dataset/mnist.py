"""`vision.datasets.MNIST` as readers of 784 pixels in [-1, 1] and a label."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from yuloh.reader import Reader
from yuloh.vision.datasets import MNIST


def _samples(mode: str) -> Iterator[Any]:
    digits = MNIST(mode=mode)
    return zip(digits.images / 255 * 2 - 1, digits.labels.ravel().tolist())


def train() -> Reader:
    return lambda: _samples("train")


def test() -> Reader:
    return lambda: _samples("test")
