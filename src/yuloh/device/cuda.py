"""Questions about GPUs and their memory. A device is a place, a name or a number; None is the current GPU."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from yuloh.core.place import CUDAPlace, Place, as_place, own_gpu
from yuloh.device import streams
from yuloh.device.streams import Event, Stream, stream_guard
from yuloh.engine.cuda import device_count, used_gpus

__all__ = [
    "Stream", "Event", "current_stream", "stream_guard", "synchronize", "device_count", "empty_cache",
    "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved",
    "reset_max_memory_allocated", "reset_max_memory_reserved", "reset_peak_memory_stats",
    "get_device_properties", "get_device_name", "get_device_capability",
]  # fmt: skip

GpuLike: TypeAlias = Place | str | int | None


def gpu_place(device: GpuLike) -> Place:
    place = as_place(device) if isinstance(device, Place | str) else CUDAPlace(own_gpu() if device is None else device)
    if not place.is_gpu_place():
        raise ValueError(f"(InvalidArgument) expected a GPU, got {place}")
    return place


def _gpu(device: GpuLike) -> Any:
    return gpu_place(device).device


def current_stream(device: GpuLike = None) -> Stream:
    """The stream that a GPU's work goes to."""
    return streams.current_stream(gpu_place(device))


def synchronize(device: GpuLike = None) -> None:
    """Wait until a GPU has finished the work of all its streams."""
    _gpu(device).synchronize()


def empty_cache() -> None:
    """Give back the unused memory of every GPU."""
    for gpu in used_gpus():
        with gpu.current:
            gpu.pool.free_all_blocks()


def memory_allocated(device: GpuLike = None) -> int:
    """The bytes that tensors hold, each rounded up to a multiple of 256."""
    return _gpu(device).allocated.now


def max_memory_allocated(device: GpuLike = None) -> int:
    """The most that tensors and temporaries have held at once, since the last reset."""
    return _gpu(device).allocated.peak


def memory_reserved(device: GpuLike = None) -> int:
    """The bytes that CuPy's pool has taken from the GPU."""
    with (gpu := _gpu(device)).current:
        return gpu.pool.total_bytes()


def max_memory_reserved(device: GpuLike = None) -> int:
    """The peak of `memory_reserved`, since the last reset."""
    return max(_gpu(device).reserved.peak, memory_reserved(device))


def reset_max_memory_allocated(device: GpuLike = None) -> None:
    """Start `max_memory_allocated` again from what is held now."""
    _gpu(device).allocated.peak = memory_allocated(device)


def reset_max_memory_reserved(device: GpuLike = None) -> None:
    """Start `max_memory_reserved` again from what is reserved now."""
    _gpu(device).reserved.peak = memory_reserved(device)


def reset_peak_memory_stats(device: GpuLike = None) -> None:
    """Reset both peaks."""
    reset_max_memory_allocated(device)
    reset_max_memory_reserved(device)


class Properties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    is_multi_gpu_board: int
    is_integrated: int


def get_device_properties(device: GpuLike = None) -> Properties:
    """A GPU's name, compute capability, memory and number of multiprocessors."""
    found = _gpu(device).properties
    keys = "major", "minor", "totalGlobalMem", "multiProcessorCount", "isMultiGpuBoard", "integrated"
    return Properties(found["name"].decode(), *(found[key] for key in keys))


def get_device_name(device: GpuLike = None) -> str:
    """A GPU's product name."""
    return get_device_properties(device).name


def get_device_capability(device: GpuLike = None) -> tuple[int, int]:
    """A GPU's compute capability, as (major, minor)."""
    return get_device_properties(device)[1:3]
