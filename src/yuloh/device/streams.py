"""Streams and events. A GPU's are CuPy's. The CPU finishes each operator before it returns, and never has to wait."""

from __future__ import annotations

import time
from contextvars import ContextVar
from typing import Any

from yuloh.core.place import CUDAPlace, Place, as_place

__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "set_stream",
    "stream_guard",
    "StreamContext",
    "get_stream_from_external",
]

_HIGH, _NORMAL = 1, 2  # Paddle's priorities


def _place(device: Place | str | int | None) -> Any:
    return CUDAPlace(device) if isinstance(device, int) else as_place(device)


class Event:
    """A moment in a stream's work. It belongs to the device that it is recorded on."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self.device = as_place(None)
        self._options = {"block": blocking, "disable_timing": not enable_timing, "interprocess": interprocess}
        self._mark: Any = None  # a time, or CuPy's event

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        self.device = stream.device
        self._mark = stream._gpu.record(stream._queue, **self._options) if stream._gpu else time.perf_counter()

    @property
    def _is_on_gpu(self) -> bool:
        return self._mark is not None and self.device.is_gpu_place()

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return not self._is_on_gpu or self._mark.done

    def synchronize(self) -> None:
        """Wait until it is."""
        if self._is_on_gpu:
            self._mark.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if self._mark is None or end_event._mark is None or self.device != end_event.device:
            raise RuntimeError("(PreconditionNotMet) elapsed_time: both events must have been recorded, on one device")
        if not self._is_on_gpu:
            return (end_event._mark - self._mark) * 1e3
        if self._options["disable_timing"] or end_event._options["disable_timing"]:
            raise RuntimeError("(PreconditionNotMet) elapsed_time: both events must be made with enable_timing=True")
        gpu: Any = self.device.device
        return gpu.elapsed(self._mark, end_event._mark)


class Stream:
    """A queue of work on a device. `priority` is 1 for high or 2 for normal, and `stream_base` a stream of CuPy."""

    def __init__(
        self, device: Place | str | int | None = None, priority: int = _NORMAL, stream_base: Any = None
    ) -> None:
        if priority not in (_HIGH, _NORMAL):
            raise ValueError(f"(InvalidArgument) a stream's priority is 1 (high) or 2 (normal), got {priority}")
        self.device = _place(device)
        self._gpu = self.device.device if self.device.is_gpu_place() else None
        self._queue: Any = self._gpu and (stream_base or self._gpu.new_stream(urgent=priority == _HIGH))

    @property
    def cuda_stream(self) -> int:
        """CUDA's handle."""
        if not self._gpu:
            raise AttributeError(f"a stream on {self.device} is not CUDA's")
        return self._queue.ptr

    def __eq__(self, other: object) -> bool:
        alike = isinstance(other, Stream) and self._gpu and (self.device, self._queue) == (other.device, other._queue)
        return self is other or bool(alike)

    def __hash__(self) -> int:
        return hash(self.device)

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Hold back the work that follows until the event has come."""
        if self._gpu and event._is_on_gpu:
            with self._gpu.current:
                self._queue.wait_event(event._mark)
        else:
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        """Whether all its work is done."""
        if not self._gpu:
            return True
        with self._gpu.current:
            return self._queue.done

    def synchronize(self) -> None:
        """Wait until it is."""
        self.record_event().synchronize()


_on_cpu = ContextVar("stream", default=Stream("cpu"))  # noqa: B039 - a Stream never changes


def current_stream(device: Place | str | int | None = None) -> Stream:
    """The stream that a device's work goes to."""
    place = _place(device)
    return Stream(place, stream_base=place.device.stream()) if place.is_gpu_place() else _on_cpu.get()


def get_stream_from_external(data_ptr: int, device: Place | str | int | None = None) -> Stream:
    """Another library's stream, by CUDA's handle. That library must keep it alive."""
    place = _place("gpu" if device is None else device)
    if not place.is_gpu_place():
        raise ValueError(f"(InvalidArgument) expected a GPU, got {place}")
    return Stream(place, stream_base=place.device.foreign_stream(data_ptr))


def set_stream(stream: Stream) -> Stream:
    """Make a stream this thread's current one for its device, and give the one before."""
    before = current_stream(stream.device)
    if stream._gpu:
        with stream._gpu.current:
            stream._queue.use()
    else:
        _on_cpu.set(stream)
    return before


class stream_guard:
    """Make a stream, if one is given, the current one inside a `with` block."""

    def __init__(self, stream: Stream | None = None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._before = set_stream(self.stream or current_stream())

    def __exit__(self, *exception: object) -> None:
        set_stream(self._before)


StreamContext = stream_guard
