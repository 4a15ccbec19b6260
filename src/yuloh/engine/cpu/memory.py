"""A caching allocator. Faulting in fresh pages costs more than most elementwise kernels, so memory is kept."""

from __future__ import annotations

import collections
import contextlib
import itertools
import mmap
import os
import threading
import time
import weakref
from typing import Any

import numpy as np

_SMALLEST = 16 << 10  # below this, malloc already recycles well
_LARGEST = 1 << 30  # above this, the system needs it back more than we need it warm
_STALE = 2.0  # seconds
_HUGE_PAGE = 2 << 20
_BYTE = np.dtype(np.uint8)


def _size_class(size: int) -> int:
    """Rounded up to one of four sizes in each doubling."""
    step = 1 << (size.bit_length() - 3)
    return -(-size // step) * step


class Allocator:
    """Lends blocks as arrays, and takes each back when its array and all views of it are gone.

    The block freed last is lent first, while it is still in the cache. A loop over several sizes needs more blocks
    than it ever uses at once, so idle ones go back to the system only when stale, or when they are far too many.
    """

    def __init__(self) -> None:
        self._free: dict[int, list[tuple[float, mmap.mmap, int]]] = collections.defaultdict(list)  # time, block, start
        self._lent: dict[int, tuple[Any, int, mmap.mmap, int]] = {}
        self._count = itertools.count()
        self._growing = threading.RLock()
        self.reserved = self._peak = 0
        self.scratch: list[np.ndarray] = []  # one block for each run that was ever under way at once
        os.register_at_fork(after_in_child=lambda: setattr(self, "_growing", threading.RLock()))

    def allocate(self, size: int) -> np.ndarray:
        """Uninitialised bytes, aligned to a cache line unless they are few."""
        if size < _SMALLEST:
            return np.empty(size, _BYTE)
        capacity = _size_class(size)
        try:
            _, block, start = self._free[capacity].pop()
        except IndexError:
            capacity, block, start = self._find(capacity)
        array = np.ndarray(size, _BYTE, block, start)
        reference = weakref.ref(array, self._take_back)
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

    def _take_back(self, reference: Any) -> None:
        _, capacity, block, start = self._lent.pop(id(reference))
        if capacity > _LARGEST:
            self.reserved -= capacity
        else:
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
            peak = max(self._peak, self.reserved - idle + capacity * (capacity <= _LARGEST))
            self.release(self.reserved + capacity - peak * 5 // 4, idle_for=_STALE)
            self.release(self.reserved + capacity - peak * 3)
            # Streams that start at the same offset in their pages would evict each other from the cache.
            start = next(self._count) * 5 % 64 * 64
            try:
                block = mmap.mmap(-1, capacity + 4096, access=mmap.ACCESS_COPY)
            except (OSError, OverflowError):
                raise MemoryError(f"cannot allocate {capacity:,} bytes") from None
            if capacity >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
                with contextlib.suppress(OSError):
                    block.madvise(mmap.MADV_HUGEPAGE)
            self.reserved, self._peak = self.reserved + capacity, peak
            return capacity, block, start

    def release(self, amount: float = float("inf"), idle_for: float = 0) -> None:
        """Give at least so many idle bytes back to the system, if there are, longest idle first."""
        with self._growing:
            latest, free = time.monotonic() - idle_for, list(self._free.items()) if amount > 0 else []
            idle = [(since, size) for size, blocks in free for since, _, _ in blocks if since <= latest]
            for _, size in sorted(idle):
                if amount <= 0:
                    return
                with contextlib.suppress(IndexError):  # another thread took it
                    self._free[size].pop(0)
                    self.reserved, amount = self.reserved - size, amount - size


ALLOCATOR = Allocator()
