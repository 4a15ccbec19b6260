"""The DataLoader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from yuloh.core.place import Place, as_place
from yuloh.io.checks import UnknownLength, require, require_positive
from yuloh.io.dataloader.batch_sampler import BatchSampler
from yuloh.io.dataloader.dataloader_iter import _DataLoaderIterBase
from yuloh.io.dataloader.dataset import IterableDataset
from yuloh.io.dataloader.pool import Pool


class DataLoader:
    """Iterates over a dataset in batches of tensors. With `batch_size=None` each sample is taken to be a batch.

    `num_workers` processes each keep `prefetch_factor` batches ready, and the batches come in the sampler's order.
    `timeout` bounds the wait for a worker's batch, in seconds; 0 waits for ever. Without workers, a batch is read
    when it is asked for. `feed_list` and `return_list` concern static programs, and the reader's buffer concerns
    copies to an accelerator: in eager mode on the CPU they change nothing.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Any] | None = None,
        places: Place | str | Sequence[Place | str] | None = None,
        return_list: bool = True,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        require(num_workers >= 0, f"num_workers must not be negative, got {num_workers}")
        require(timeout >= 0, f"timeout must not be negative, got {timeout}")
        require_positive(prefetch_factor=prefetch_factor)
        streaming = isinstance(dataset, IterableDataset)
        require(not streaming or (batch_sampler is None and not shuffle), "a stream cannot be shuffled or sampled")
        if batch_sampler is not None:
            untouched = batch_size == 1 and not shuffle and not drop_last
            require(untouched, "a batch_sampler decides batch_size, shuffle and drop_last, so leave them unset")
            batch_size = None
        elif batch_size is None:
            require(not shuffle, "with batch_size=None the samples come in order, so shuffle must be False")
        elif streaming:
            require_positive(batch_size=batch_size)
        else:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)

        given: Any = places if isinstance(places, list | tuple) else [places]
        self.places = list(map(as_place, given))
        require(len(self.places) == 1, f"in eager mode a DataLoader feeds one place, got {len(self.places)}")
        self.dataset, self.collate_fn = dataset, collate_fn
        self.batch_sampler: Any = batch_sampler
        self.batch_size, self.drop_last = batch_size, drop_last
        self.feed_list, self.return_list = feed_list, return_list
        self.use_buffer_reader, self.reader_buffer_size = use_buffer_reader, reader_buffer_size
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.use_shared_memory, self.worker_init_fn = use_shared_memory, worker_init_fn
        self._persistent_workers = persistent_workers
        self._idle_pool: Pool | None = None  # persistent workers, between passes

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            raise UnknownLength("a DataLoader over an IterableDataset has no length")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> _DataLoaderIterBase:
        return _DataLoaderIterBase(self)

    def __call__(self) -> _DataLoaderIterBase:
        return iter(self)
