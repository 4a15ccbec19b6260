"""Orders in which to visit a dataset. As in Paddle, it is `numpy.random.seed` that makes a shuffle repeatable."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from yuloh.io.checks import require, require_positive
from yuloh.io.dataloader.dataset import permutation

__all__ = ["Sampler", "SequenceSampler", "RandomSampler", "WeightedRandomSampler", "SubsetRandomSampler"]

Item = TypeVar("Item")


class Sampler(Generic[Item]):
    """A source of indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices drawn uniformly, or taken from `generator`, an iterable of indices."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be True or False, got {replacement!r}")
        if num_samples is not None:
            require_positive(num_samples=num_samples)
            enough = replacement or num_samples <= len(data_source)
            require(enough, f"cannot draw {num_samples} of {len(data_source)} samples without replacement")
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator

    @property
    def num_samples(self) -> int:
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, self.num_samples)
        return iter(np.random.choice(len(self.data_source), self.num_samples, self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to their weights. A matrix of weights gives `num_samples` for each row."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        require_positive(num_samples=num_samples)
        self.weights, self.num_samples, self.replacement = weights, num_samples, replacement

    def _rows(self) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(self.weights, np.float64))
        require(rows.ndim == 2, f"the weights must be a vector or a matrix, got shape {list(rows.shape)}")
        return rows

    def __iter__(self) -> Iterator[int]:
        rows, needed = self._rows(), 1 if self.replacement else self.num_samples
        require(np.isfinite(rows).all() and (rows >= 0).all(), "the weights must be finite and not negative")
        require((np.count_nonzero(rows, axis=1) >= needed).all(), f"at least {needed} of the weights must be positive")
        for row in rows:
            yield from np.random.choice(len(row), self.num_samples, self.replacement, row / row.sum()).tolist()

    def __len__(self) -> int:
        return self.num_samples * len(self._rows())


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled. Unlike the other samplers it follows `paddle.seed`."""

    def __init__(self, indices: Sequence[int]) -> None:
        require(len(indices), "there must be at least one index")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in permutation(len(self)))

    def __len__(self) -> int:
        return len(self.indices)
