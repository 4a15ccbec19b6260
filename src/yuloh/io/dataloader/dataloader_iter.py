"""One pass over a DataLoader."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from yuloh.core.mode import current_mode, using_mode
from yuloh.io.dataloader.fetcher import Fetcher, Signal
from yuloh.io.dataloader.pool import Pool

if TYPE_CHECKING:
    from yuloh.io.reader import DataLoader


class _DataLoaderIterBase:
    """The batches of one pass. Workers start when it is made, and stop when it ends, fails or is dropped."""

    _pool: Pool | None = None

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        sampler, batch_size = loader.batch_sampler, loader.batch_size
        batching = sampler is not None or batch_size is not None
        fetch = Fetcher(loader.dataset, loader.collate_fn, batching, batch_size, loader.drop_last)
        requests: Iterable[Any]
        if fetch.streaming:
            requests = itertools.chain([Signal.REWIND] * max(loader.num_workers, 1), itertools.repeat(Signal.ADVANCE))
        else:
            requests = range(len(loader.dataset)) if sampler is None else sampler

        self._batches: Iterator[Any]
        if loader.num_workers:
            idle, loader._idle_pool = loader._idle_pool, None
            pool = idle or Pool(loader.num_workers, fetch, loader.worker_init_fn, loader.use_shared_memory)
            try:
                self._batches, self._pool = pool.start(iter(requests), loader.prefetch_factor, loader.timeout), pool
            except BaseException:
                pool.close()
                raise
        else:
            # In a generator, a dataset's stray StopIteration is an error rather than the end of the pass.
            batches = (fetch(request) for request in requests)
            self._batches = itertools.takewhile(lambda batch: batch is not Signal.EXHAUSTED, batches)

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        try:
            batch = self._next_batch()
        except BaseException as error:
            self._finish(cleanly=isinstance(error, StopIteration))
            raise
        if current_mode().recorder is None or self._loader.return_list or not self._loader.feed_list:
            return batch
        return [{var.name: item for var, item in zip(self._loader.feed_list, batch, strict=True)}]  # one per place

    def _next_batch(self) -> Any:
        with using_mode(recorder=None):  # a batch is data, also while a program is being built
            return next(self._batches)

    def _finish(self, cleanly: bool = True) -> None:
        pool, self._pool = self._pool, None
        if pool is not None and cleanly and self._loader._persistent_workers:
            self._loader._idle_pool = pool
        elif pool is not None:
            pool.close()

    next, __del__ = __next__, _finish
