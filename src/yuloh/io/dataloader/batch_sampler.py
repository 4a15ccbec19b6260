"""Grouping indices into batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from yuloh.io.checks import require, require_positive
from yuloh.io.dataloader.dataset import IterableDataset
from yuloh.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler
from yuloh.lists import batched

__all__ = ["BatchSampler", "DistributedBatchSampler"]


def _count_batches(samples: int, size: int, drop_last: bool) -> int:
    return samples // size if drop_last else -(-samples // size)


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, from either a dataset or a sampler."""

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        require((dataset is None) != (sampler is None), "a BatchSampler takes either a dataset or a sampler")
        require(sampler is None or not shuffle, "a sampler decides the order, so shuffle must be False")
        require(not isinstance(dataset, IterableDataset), "an IterableDataset has no indices to sample")
        require_positive(batch_size=batch_size)
        self.sampler: Any = sampler if dataset is None else (RandomSampler if shuffle else SequenceSampler)(dataset)
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _count_batches(len(self.sampler), self.batch_size, self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """One trainer's share of the batches. The first samples repeat where that is needed to make the shares equal.

    A shuffle is seeded by the number of the epoch, so that all trainers agree on it.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        from yuloh import distributed

        self.nranks = distributed.get_world_size() if num_replicas is None else num_replicas
        self.local_rank = distributed.get_rank() if rank is None else rank
        require_positive(batch_size=batch_size, num_replicas=self.nranks)
        require(0 <= self.local_rank < self.nranks, f"there is no rank {self.local_rank} among {self.nranks} replicas")
        self.dataset, self.batch_size, self.shuffle, self.drop_last = dataset, batch_size, shuffle, drop_last
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the next shuffle. Otherwise each pass moves on to the next epoch's."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        # Each step's samples are cut into one run per trainer. Only the last step can be short.
        for step in batched(order.tolist(), self.batch_size * self.nranks, self.drop_last):
            share = len(step) // self.nranks
            yield step[self.local_rank * share :][:share]

    def __len__(self) -> int:
        return _count_batches(self.num_samples, self.batch_size, self.drop_last)
