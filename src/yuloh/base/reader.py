"""The loaders of static mode, which give a program its feeds from a generator or a slot dataset."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from yuloh.base.data_feeder import DataFeeder
from yuloh.core.conversion import as_array
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.place import CPUPlace
from yuloh.core.tensor import wrap
from yuloh.framework.execution import in_dynamic_mode
from yuloh.io.checks import require, require_positive
from yuloh.io.prefetching import prefetched
from yuloh.program.defaults import default_main_program
from yuloh.program.variable import Variable

__all__ = ["PyReader", "DataLoader"]

Reader = Callable[[], Iterable[Any]]


class EOFException(Exception):
    """A run needed a batch, and its reader had no more."""


def _one_place(places: Any) -> None:
    count = len(places) if isinstance(places, list | tuple) else 1
    require(count == 1, f"a loader feeds one place, which uses every core; got {count}")


def _groups(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    items = iter(items)
    while (group := list(itertools.islice(items, size))) and (len(group) == size or not drop_last):
        yield group


class PyReader:
    """Runs a generator in the background, up to `capacity` batches ahead.

    An iterable reader yields feeds. Any other belongs to the current program, whose runs take a batch each from
    `start` on, and raise `EOFException` when none is left; `reset` then makes it ready to start again.
    """

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
    ) -> None:
        require(capacity is not None, "a reader needs a capacity")
        require_positive(capacity=capacity)
        self._is_eager = in_dynamic_mode()
        require(self._is_eager or bool(feed_list), "in static mode a reader needs a feed_list")
        self._variables, self._capacity = list(feed_list or ()), capacity or 0
        self.iterable, self._return_list = iterable or self._is_eager, return_list
        self._batches: Reader | None = None
        self._running: Generator[list[DenseTensor]] | None = None
        if not self.iterable:
            default_main_program().readers += (self,)

    def decorate_batch_generator(self, reader: Reader, places: Any = None) -> PyReader:
        """`reader()` yields a batch for each variable."""
        _one_place(places)
        self._batches = lambda: map(self._tensors, reader())
        return self

    def decorate_sample_list_generator(self, reader: Reader, places: Any = None) -> PyReader:
        """`reader()` yields lists of samples, each with an entry for each variable."""
        feeder = None if self._is_eager else DataFeeder(self._variables, CPUPlace())

        def collated(samples: Sequence[Any]) -> Any:
            return list(map(np.stack, zip(*samples))) if feeder is None else feeder.feed(samples)

        return self.decorate_batch_generator(lambda: map(collated, reader()), places)

    def decorate_sample_generator(
        self, sample_generator: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> PyReader:
        """`sample_generator()` yields single samples."""
        require_positive(batch_size=batch_size)
        return self.decorate_sample_list_generator(lambda: _groups(sample_generator(), batch_size, drop_last), places)

    set_batch_generator = decorate_batch_generator
    set_sample_list_generator = decorate_sample_list_generator

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> PyReader:
        return self.decorate_sample_generator(reader, batch_size, drop_last, places)

    def _tensors(self, batch: Any) -> list[DenseTensor]:
        names = [var.name for var in self._variables]
        parts = [batch[name] for name in names] if isinstance(batch, Mapping) else list(batch)
        require(len(names) in (0, len(parts)), f"a batch has {len(parts)} entries for the variables {names}")
        dtypes = [var.dtype for var in self._variables] or itertools.repeat(None)
        return [
            part if isinstance(part, DenseTensor) else DenseTensor(wrap(as_array(part, dtype)))
            for part, dtype in zip(parts, dtypes)
        ]

    def _prefetched(self) -> Generator[list[DenseTensor]]:
        if self._batches is None:
            raise RuntimeError("(PreconditionNotMet) the reader has no generator yet")
        return prefetched([self._batches], self._capacity)

    def _named(self, batch: list[DenseTensor]) -> dict[str, DenseTensor]:
        return {var.name: part for var, part in zip(self._variables, batch)}

    def __iter__(self) -> Iterator[Any]:
        require(self.iterable, "this reader is not iterable; call start, and run its program")
        for batch in self._prefetched():
            if self._is_eager:
                yield [part.tensor for part in batch]
            else:
                yield [batch if self._return_list else self._named(batch)]

    __call__ = __iter__

    def start(self) -> None:
        require(not self.iterable, "an iterable reader is not started, but iterated over")
        self.reset()
        self._running = self._prefetched()

    def reset(self) -> None:
        if self._running is not None:
            self._running.close()
        self._running = None

    def next_feed(self) -> dict[str, DenseTensor]:
        """What the reader adds to a run's feed: nothing, unless it has been started."""
        if self._running is None:
            return {}
        if (batch := next(self._running, None)) is None:
            raise EOFException("the reader has no more batches; call reset, and start it again")
        return self._named(batch)


class DatasetLoader:
    """Yields the feeds of a slot dataset, each in a list of one."""

    def __init__(self, dataset: Any, places: Any, drop_last: bool) -> None:
        _one_place(places)
        self._dataset, self._drop_last = dataset, drop_last

    def __iter__(self) -> Iterator[list[dict[str, DenseTensor]]]:
        return ([feed] for feed in self._dataset._feeds(self._drop_last))

    __call__ = __iter__


class DataLoader:
    """The loaders that came before `paddle.io.DataLoader`."""

    @staticmethod
    def from_generator(
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> PyReader:
        """`drop_last` concerns a last round with fewer batches than places, which cannot happen with one."""
        return PyReader(feed_list, capacity, use_double_buffer, iterable, return_list)

    @staticmethod
    def from_dataset(dataset: Any, places: Any, drop_last: bool = True) -> DatasetLoader:
        return DatasetLoader(dataset, places, drop_last)
