"""The CUDA back end. Importing this module loads nothing; the others may need CuPy."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu, Pinned

_gpus: dict[int, Gpu] = {}


@functools.cache
def _survey() -> tuple[int, str]:
    """The number of GPUs, and why there are no more."""
    try:
        import cupy
    except ImportError as error:
        return 0, f"CuPy cannot be imported ({error}). Install Yuloh with its extra 'cuda'"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return 0, f"CUDA finds no GPU with a suitable driver ({error})"
    return count, f"CUDA finds {count} GPU{'s' * (count != 1)}"


def device_count() -> int:
    """How many GPUs can be used."""
    return _survey()[0]


def _require(index: int, name: str) -> None:
    count, reason = _survey()
    if not 0 <= index < count:
        raise ValueError(f"(InvalidArgument) device {name!r} is not available: {reason}")


def gpu(index: int) -> Gpu:
    if index not in _gpus:
        _require(index, f"gpu:{index}")
        from yuloh.engine.cuda.device import Gpu

        _gpus.setdefault(index, Gpu(index))
    return _gpus[index]


def used_gpus() -> list[Gpu]:
    return list(_gpus.values())


@functools.cache
def pinned() -> Pinned:
    _require(0, "gpu_pinned")
    from yuloh.engine.cuda.device import Pinned

    return Pinned()
