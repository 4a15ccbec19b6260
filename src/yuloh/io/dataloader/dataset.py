"""Collections of samples, and ways to combine and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from yuloh.core.rng import Generator, default_generator
from yuloh.io.checks import UnknownLength, require

__all__ = [
    "Dataset", "IterableDataset", "TensorDataset",
    "ComposeDataset", "ChainDataset", "ConcatDataset", "Subset", "random_split",
]  # fmt: skip

Sample = TypeVar("Sample")


class Dataset(Generic[Sample]):
    """Samples that are looked up by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset[Sample]):
    """A stream of samples. A subclass defines `__iter__`.

    Every worker of a DataLoader reads its own copy of the stream, and can pick its share with `get_worker_info`.
    """

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> Sample:
        raise RuntimeError(f"{type(self).__name__} is a stream, so it cannot be indexed")

    def __len__(self) -> int:
        raise UnknownLength(f"{type(self).__name__} is a stream, so its length is unknown")


def _indexable(datasets: Iterable[Any]) -> list[Any]:
    datasets = list(datasets)
    require(datasets, "there must be at least one dataset")
    require(not any(isinstance(part, IterableDataset) for part in datasets), "streams are joined with ChainDataset")
    return datasets


def _require_same_length(parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    require(len(set(lengths)) == 1, f"the parts of a dataset must have one length, got {lengths}")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` holds row `i` of each tensor."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        _require_same_length(tensors)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` holds the fields of sample `i` of each dataset."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable(datasets)
        _require_same_length(self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = (dataset[idx] for dataset in self.datasets)
        return tuple(field for s in samples for field in (s if isinstance(s, list | tuple) else [s]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Sample]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Sample]]) -> None:
        self.datasets = list(datasets)
        require(self.datasets, "there must be at least one dataset")
        require(all(isinstance(part, Iterable) for part in self.datasets), "ChainDataset joins only streams")

    def __iter__(self) -> Iterator[Sample]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[Sample]):
    """Indexed datasets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = _indexable(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            raise (ValueError if idx < 0 else IndexError)(f"index {idx} is out of range for {len(self)} samples")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[Sample]):
    """The samples of a dataset at some indices."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def permutation(count: int, generator: Generator | None = None) -> list[int]:
    """The numbers below `count`, in an order that `paddle.seed` decides."""
    return np.random.default_rng((generator or default_generator).next_seed()).permutation(count).tolist()


def random_split(
    dataset: Dataset[Sample], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Sample]]:
    """Deal the samples into disjoint subsets. `lengths` are counts, or fractions that add up to 1."""
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        left_over = total - sum(counts)
        counts = [count + (index < left_over) for index, count in enumerate(counts)]
    if sum(counts) != total or min(counts, default=0) < 0:
        raise ValueError(f"cannot split {total} samples into parts of {list(lengths)}")
    order = iter(permutation(total, generator))
    return [Subset(dataset, list(itertools.islice(order, count))) for count in counts]
