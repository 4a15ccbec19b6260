"""Combining readers: functions without arguments that iterate over samples."""

from __future__ import annotations

import collections
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from yuloh.io.prefetching import prefetched
from yuloh.lazy import also_known_as as _also_known_as
from yuloh.lists import batched

Reader: TypeAlias = Callable[[], Iterable[Any]]

_END = object()


class ComposeNotAligned(ValueError):
    """The readers given to `compose` differ in length."""


def cache(reader: Reader) -> Reader:
    """Read all the samples now, and only once."""
    return tuple(reader()).__iter__


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    return lambda: map(func, *(reader() for reader in readers))


def chain(*readers: Reader) -> Reader:
    return lambda: itertools.chain.from_iterable(reader() for reader in readers)


def firstn(reader: Reader, n: int) -> Reader:
    return lambda: itertools.islice(reader(), n)


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffle each run of `buf_size` samples, with Python's `random`."""

    def samples() -> Iterator[Any]:
        for run in batched(reader(), max(buf_size, 1)):
            random.shuffle(run)
            yield from run

    return samples


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """The fields of one sample from each reader, as one tuple."""

    def samples() -> Iterator[Any]:
        for parts in itertools.zip_longest(*(reader() for reader in readers), fillvalue=_END):
            if any(part is _END for part in parts):
                if check_alignment:
                    raise ComposeNotAligned("the readers give different numbers of samples")
                return
            yield tuple(field for part in parts for field in (part if isinstance(part, tuple) else [part]))

    return samples


def buffered(reader: Reader, size: int) -> Reader:
    """Read up to `size` samples ahead, in a thread."""
    return lambda: prefetched([reader], max(size, 1))


def xmap_readers(
    mapper: Callable[[Any], Any], reader: Reader, process_num: int, buffer_size: int, order: bool = False
) -> Reader:
    """Map the samples in `process_num` threads. They stay in order, even where `order` does not ask for that."""

    def samples() -> Iterator[Any]:
        with ThreadPoolExecutor(process_num) as pool:
            submitted = (pool.submit(mapper, sample) for sample in reader())
            pending = collections.deque(itertools.islice(submitted, max(buffer_size, 1)))
            while pending:
                pending.extend(itertools.islice(submitted, 1))
                yield pending.popleft().result()

    return samples


_also_known_as(__name__, "decorator")
