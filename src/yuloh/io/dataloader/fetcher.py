"""Reading batches from a dataset, in whichever process does so."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from yuloh.core.mode import using_mode
from yuloh.io.dataloader.collate import as_tensors, default_collate_fn
from yuloh.io.dataloader.dataset import IterableDataset
from yuloh.lists import batched


class Signal(enum.Enum):
    """What passes between a loader and a fetcher besides indices and batches."""

    REWIND = enum.auto()  # a request for a stream's first batch
    ADVANCE = enum.auto()  # a request for its next one
    EXHAUSTED = enum.auto()  # the answer when there is none
    QUIT = enum.auto()  # tells a worker process to end


@dataclass
class Fetcher:
    """Answers a request with a batch. A request is a list of indices, one index if not `batching`, or a Signal."""

    dataset: Any
    collate_fn: Callable[[Any], Any] | None
    batching: bool
    batch_size: int | None
    drop_last: bool
    _stream: Iterator[Any] | None = None

    @property
    def streaming(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def __call__(self, request: Any) -> Any:
        samples = self._read(request)
        if samples is Signal.EXHAUSTED:
            return samples
        if self.batching and self.collate_fn is None:
            with using_mode(grad=False):
                return as_tensors(default_collate_fn(samples), fresh=True)
        return as_tensors(samples if self.collate_fn is None else self.collate_fn(samples), fresh=False)

    def _read(self, request: Any) -> Any:
        if request is Signal.REWIND:
            samples = iter(self.dataset)
            self._stream = batched(samples, self.batch_size, self.drop_last) if self.batch_size else samples
        if self._stream is not None:
            return next(self._stream, Signal.EXHAUSTED)
        return [self.dataset[index] for index in request] if self.batching else self.dataset[request]
