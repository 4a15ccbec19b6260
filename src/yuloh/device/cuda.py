"""Questions about GPUs. There are none, so a question about a particular one raises, as in Paddle's CPU build."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


def device_count() -> int:
    """The number of GPUs."""
    return 0


def empty_cache() -> None:
    """Give back the unused memory of every GPU."""


def _needing_gpu(name: str, error: type[Exception] = ValueError) -> Callable[..., NoReturn]:
    def refuse(device: Any = None) -> NoReturn:
        raise error(f"(Unavailable) paddle.device.cuda.{name} needs a GPU, and the only device is 'cpu'")

    refuse.__name__ = refuse.__qualname__ = name
    return refuse


memory_allocated = _needing_gpu("memory_allocated")
memory_reserved = _needing_gpu("memory_reserved")
max_memory_allocated = _needing_gpu("max_memory_allocated")
max_memory_reserved = _needing_gpu("max_memory_reserved")
reset_max_memory_allocated = _needing_gpu("reset_max_memory_allocated")
reset_max_memory_reserved = _needing_gpu("reset_max_memory_reserved")
get_device_properties = _needing_gpu("get_device_properties")
get_device_name = _needing_gpu("get_device_name")
get_device_capability = _needing_gpu("get_device_capability")
synchronize = _needing_gpu("synchronize", RuntimeError)
