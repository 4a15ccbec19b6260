"""A caching allocator. Faulting in fresh pages costs more than most elementwise kernels, so memory is kept."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import mmap
import threading
import time
import weakref
from typing import Any

import numpy as np

from yuloh.engine.forking import register_at_fork

_SMALLEST = 16 << 10  # below this, malloc already recycles well
_LARGEST = 1 << 30  # above this, the system needs it back more than we need it warm
_STALE = 2.0  # seconds
_HUGE_PAGE = 2 << 20
_BYTE = np.dtype(np.uint8)


@functools.lru_cache(1024)
def _size_class(size: int) -> int:
    """Rounded up to one of four sizes in each doubling."""
    step = 1 << (size.bit_length() - 3)
    return -(-size // step) * step


def _map(capacity: int) -> mmap.mmap:
    try:
        block = mmap.mmap(-1, capacity + 4096, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        raise MemoryError(f"cannot allocate {capacity:,} bytes") from None
    if capacity >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
    return block


class Allocator:
    """Lends blocks as arrays, and takes each back when its array and all views of it are gone.

    The block freed last is lent first, while it is still in the cache. A loop over several sizes needs more blocks
    than it ever uses at once, so idle ones go back to the system only when stale, or when they are far too many.
    """

    def __init__(self) -> None:
        self._free: dict[int, list[tuple[float, mmap.mmap, int]]] = collections.defaultdict(list)  # time, block, start
        self._lent: dict[int, tuple[Any, int, mmap.mmap, int]] = {}
        # Python code in a weak reference's callback would swallow Ctrl-C, so that only appends the reference here.
        self._returned: list[Any] = []
        self._count = itertools.count()
        self._growing = threading.RLock()
        self.reserved = self._peak = 0
        self.scratch: list[np.ndarray] = []  # one block for each run that was ever under way at once
        register_at_fork(after_in_child=lambda: setattr(self, "_growing", threading.RLock()))

    def allocate(self, size: int, shape: Any = None, dtype: np.dtype = _BYTE) -> np.ndarray:
        """Uninitialised bytes, or a row-major array that fills them. Unless they are few, they start a cache line."""
        shape = size if shape is None else shape
        if size < _SMALLEST:
            return np.empty(shape, dtype)
        capacity = _size_class(size)
        self._take_back()
        try:
            _, block, start = self._free[capacity].pop()
        except IndexError:
            capacity, block, start = self._find(capacity)
        array = np.ndarray(shape, dtype, block, start)
        if capacity <= _LARGEST:
            reference = weakref.ref(array, self._returned.append)
            self._lent[id(reference)] = reference, capacity, block, start
        return array

    def borrow_scratch(self, size: int) -> np.ndarray:
        """Bytes for one run, to be appended to `scratch` after it. Runs share one block, which stays warm."""
        try:
            if len(block := self.scratch.pop()) >= size:
                return block
        except IndexError:
            pass
        return self.allocate(_size_class(max(size, _SMALLEST)))

    def _take_back(self) -> None:
        while self._returned:
            try:
                _, capacity, block, start = self._lent.pop(id(self._returned.pop(0)))
            except LookupError:  # another thread took it, or Ctrl-C struck as it was being lent
                continue
            self._free[capacity].append((time.monotonic(), block, start))

    def _find(self, capacity: int) -> tuple[int, mmap.mmap, int]:
        """A somewhat larger free block, or else a new one."""
        larger = capacity
        while (larger := _size_class(larger + 1)) <= capacity * 3 // 2:
            try:
                return larger, *self._free[larger].pop()[1:]
            except IndexError:
                continue
        with self._growing:
            idle = sum(size * len(blocks) for size, blocks in list(self._free.items()))
            peak = max(self._peak, self.reserved - idle + (kept := capacity * (capacity <= _LARGEST)))
            self.release(self.reserved + capacity - peak * 5 // 4, idle_for=_STALE)
            self.release(self.reserved + capacity - peak * 3)
            # Streams that start at the same offset in their pages would evict each other from the cache.
            start = next(self._count) * 5 % 64 * 64
            try:
                block = _map(capacity)
            except MemoryError:
                self.release()
                block = _map(capacity)
            self.reserved, self._peak = self.reserved + kept, peak
            return capacity, block, start

    def release(self, amount: float = float("inf"), idle_for: float = 0) -> None:
        """Give at least so many idle bytes back to the system, if there are, longest idle first."""
        with self._growing:
            self._take_back()
            latest, free = time.monotonic() - idle_for, list(self._free.items()) if amount > 0 else []
            idle = [(since, size) for size, blocks in free for since, _, _ in blocks if since <= latest]
            for _, size in sorted(idle):
                if amount <= 0:
                    return
                with contextlib.suppress(IndexError):  # another thread took it
                    self._free[size].pop(0)
                    self.reserved, amount = self.reserved - size, amount - size


ALLOCATOR = Allocator()

# NumPy's own temporaries come from malloc. That of glibc recycles only blocks up to the largest that it has freed, and
# at most 32 MB. Freeing one such block now, untouched, spares them fresh pages from the start.
np.empty(31 << 20, _BYTE)
