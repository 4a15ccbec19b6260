"""GPUs under PyTorch's names."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from yuloh import device as _device
from yuloh.core.place import own_gpu as current_device
from yuloh.core.tensor import Tensor
from yuloh.device import (
    StreamContext,
    device,
    get_rng_state,
    get_stream_from_external,
    is_available,
    is_bf16_supported,
    manual_seed,
    set_rng_state,
    set_stream,
)
from yuloh.device import cuda as _cuda
from yuloh.device.cuda import *  # noqa: F403
from yuloh.engine.cuda import used_gpus as _used_gpus
from yuloh.ops import synonyms

__all__ = [
    *_cuda.__all__, "StreamContext", "stream", "set_stream", "get_stream_from_external", "device", "set_device",
    "current_device", "is_available", "is_initialized", "is_bf16_supported", "mem_get_info",
    "manual_seed", "manual_seed_all", "get_rng_state", "set_rng_state",
]  # fmt: skip

stream, manual_seed_all = StreamContext, manual_seed  # all devices draw their seeds from one generator


def _on_gpu(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return functools.wraps(make)(lambda *args: make(*args).cuda())


_CONSTRUCTORS = {name: _on_gpu(getattr(synonyms, name)) for name in synonyms.__all__ if name.endswith("Tensor")}
globals().update(_CONSTRUCTORS)
__all__ += _CONSTRUCTORS


def set_device(device: _cuda.GpuLike) -> None:
    """Put new tensors on this GPU from now on."""
    _device.set_device(_cuda.gpu_place(device))


def is_initialized() -> bool:
    """Whether any GPU has been asked for."""
    return bool(_used_gpus())


def mem_get_info(device: _cuda.GpuLike = None) -> tuple[int, int]:
    """The free and the total bytes of a GPU, as its driver sees them."""
    gpu: Any = _cuda.gpu_place(device).device
    return gpu.free_and_total_memory()
