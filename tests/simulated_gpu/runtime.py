"""Devices, memory, streams and graphs."""

import bisect
import collections
import ctypes
import itertools
import threading
import time
import weakref

import numpy as np

DEVICES = 2
TOTAL_MEMORY = 1 << 31
memcpyDefault = 4

counts = collections.Counter()  # of launches, products, captures, replays and waits
_GUARD = 256  # bytes on either side of a block, which nothing may write
_POISON = 0xFF  # NaN in every floating type


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class _Thread(threading.local):
    def __init__(self):
        self.device, self.before, self.streams = 0, [], {}


thread = _Thread()


class Queue:
    """The work of all streams, in the order in which it was given."""

    def __init__(self):
        self.work, self.lock, self.before_running = collections.deque(), threading.RLock(), []

    def run(self):
        with self.lock:
            for prepare in self.before_running:
                prepare()
            while self.work:
                self.work.popleft()()


queue = Queue()


def get_device_id():
    return thread.device


def getDeviceCount():
    return DEVICES


def getDeviceProperties(device):
    sizes = {"totalGlobalMem": TOTAL_MEMORY, "multiProcessorCount": 4, "isMultiGpuBoard": 0, "integrated": 0}
    return {"name": b"Simulated GPU", "major": 9, "minor": 0} | sizes


def memGetInfo():
    return TOTAL_MEMORY - _pool.total_bytes(), TOTAL_MEMORY


class Device:
    def __init__(self, device=None):
        self.id = device

    def __enter__(self):
        thread.before.append(thread.device)
        thread.device = self.id
        return self

    def __exit__(self, *args):
        thread.device = thread.before.pop()

    def synchronize(self):
        Stream.null.synchronize()


class Graph:
    def __init__(self, work):
        self._work, self._device = work, thread.device

    def launch(self, stream=None):
        assert self._device == thread.device
        counts["replays"] += 1
        for work in self._work:
            (stream or get_current_stream()).give(work)


streams = weakref.WeakValueDictionary()  # by handle


class Stream:
    _handles = itertools.count(0x1000)

    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr, self.device_id = (0, -1) if null else (next(self._handles), thread.device)
        self.captured = None
        streams[self.ptr] = self

    @classmethod
    def from_external(cls, obj):
        version, handle = obj.__cuda_stream__()
        assert version == 0
        return streams[handle]

    def _require_current(self):
        if self.device_id not in (-1, thread.device):
            raise CUDARuntimeError("the stream belongs to another device than the current one")

    def _require_idle(self):
        if self.captured is not None:
            raise CUDARuntimeError("cudaErrorStreamCaptureUnsupported")

    def give(self, work):
        self._require_current()
        (queue.work if self.captured is None else self.captured).append(work)

    def use(self):
        self._require_current()
        thread.streams[thread.device] = self
        return self

    @property
    def done(self):
        self._require_idle()
        return not queue.work

    def synchronize(self):
        self._require_idle()
        assert not any(stream.captured is not None for stream in _capturing()), "waited while capturing"
        counts["waits"] += 1
        queue.run()

    def record(self, event=None):
        self.give(lambda: setattr(event, "time", time.perf_counter()))
        return event

    def wait_event(self, event):
        self._require_current()

    def begin_capture(self, mode=None):
        if self.ptr == 0:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._require_idle()
        self.captured, self.captor = [], threading.current_thread()

    def end_capture(self):
        counts["captures"] += 1
        graph, self.captured = Graph(self.captured), None
        return graph


Stream.null = Stream(null=True)


def _capturing():
    return [s for s in list(streams.values()) if getattr(s, "captor", None) is threading.current_thread()]


def get_current_stream(device_id=-1):
    return thread.streams.get(thread.device if device_id == -1 else device_id, Stream.null)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        if interprocess and not disable_timing:
            raise ValueError("Timing must be disabled for interprocess events")
        self.time, self.is_timed = None, not disable_timing

    @property
    def done(self):
        """Asking lets the device get on with its work."""
        was_done = self.time is not None
        queue.run()
        return was_done

    def synchronize(self):
        queue.run()


def get_elapsed_time(start_event, end_event):
    if not all(event.is_timed and event.time for event in (start_event, end_event)):
        raise CUDARuntimeError("cudaErrorNotReady")
    return (end_event.time - start_event.time) * 1e3


class _Block:
    def __init__(self, size):
        self.bytes, self.size, self.device, self.is_lent = (
            np.full(size + 3 * _GUARD, _POISON, np.uint8),
            size,
            thread.device,
            False,
        )
        self.start = _GUARD + -self.bytes.ctypes.data % _GUARD
        self.ptr = self.bytes.ctypes.data + self.start

    def wipe(self):
        guards = self.bytes[: self.start], self.bytes[self.start + self.size :]
        assert all((guard == _POISON).all() for guard in guards), "something wrote outside its memory"
        self.bytes[:] = _POISON


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        assert device_id >= 0
        self.ptr, self.size, self.owner, self.device_id = ptr, size, owner, device_id


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


class MemoryPool:
    """Freed memory is poisoned in stream order, and lent again at once to the same stream."""

    def __init__(self):
        self._blocks, self._starts, self._free = {}, [], collections.defaultdict(list)
        self._totals = collections.Counter()

    def malloc(self, size):
        assert not any(stream.captured is not None for stream in _capturing()), "allocated while capturing"
        if not size:
            return MemoryPointer(UnownedMemory(0, 0, None, thread.device), 0)
        size = -(-size // 512) * 512
        free = self._free[thread.device, get_current_stream().ptr, size]
        with queue.lock:
            if not free:
                if self.total_bytes() + size > TOTAL_MEMORY:
                    raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
                free.append(block := _Block(size))
                self._blocks[block.ptr] = block
                self._totals[thread.device] += size
                bisect.insort(self._starts, block.ptr)
            block = free.pop()
        block.is_lent = True
        weakref.finalize(memory := UnownedMemory(block.ptr, size, block, thread.device), self._take_back, block, free)
        return MemoryPointer(memory, 0)

    def _take_back(self, block, free):
        block.is_lent = False
        queue.work.append(block.wipe)
        free.append(block)

    def total_bytes(self):
        return self._totals[thread.device]

    def free_all_blocks(self, stream=None):
        queue.run()
        for (device, _, _), blocks in list(self._free.items()):
            while blocks and device == thread.device:
                block = self._blocks.pop(blocks.pop().ptr)
                self._starts.remove(block.ptr)
                self._totals[device] -= block.size

    def holder(self, address, size=0):
        """The block that an address lies in, if it is a device's. The bytes that follow must lie in it too."""
        block = self._blocks[self._starts[at - 1]] if (at := bisect.bisect(self._starts, address)) else None
        if block is None or address >= block.ptr + block.size:
            return None
        assert address + size <= block.ptr + block.size, "the bytes reach past their block"
        assert block.is_lent, "the memory has been freed"
        return block


_pool = MemoryPool()


def get_default_memory_pool():
    return _pool


def window(address, shape, dtype, strides=None):
    """NumPy's view of memory on the current device."""
    if 0 in shape:
        return np.empty(shape, dtype)
    block = _pool.holder(address)
    assert block is not None and block.device == thread.device, "the memory is not on the current device"
    return np.ndarray(shape, dtype, block.bytes[block.start :][: block.size], address - block.ptr, strides)


def memcpyAsync(dst, src, size, kind, stream):
    assert kind == memcpyDefault and all(type(number) is int for number in (dst, src, size))
    stream, blocks = streams[stream], [_pool.holder(address, size) for address in (dst, src)]
    assert any(blocks), "neither end is on a device"
    if not all(blocks):
        stream._require_idle()
    stream.give(lambda: ctypes.memmove(dst, src, size))


class PinnedMemoryPointer(bytearray):
    pass


def alloc_pinned_memory(size):
    return PinnedMemoryPointer(-(-size // 512) * 512)
