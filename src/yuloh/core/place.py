"""Where a tensor lives."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from yuloh.core.mode import current_mode
from yuloh.engine import cuda
from yuloh.engine.cpu import CPU
from yuloh.engine.device import Device

OWN_GPU = "FLAGS_selected_gpus"  # the variable in which a launcher tells a process its GPU

_default: Device = CPU


def is_gpu(device: Device) -> bool:
    return device.name.startswith("gpu:")


def is_pinned(device: Device) -> bool:
    return device.name == "gpu_pinned"


class Place:
    """A device, as users name it."""

    def __init__(self, device: Device = CPU) -> None:
        self.device = device

    def is_cpu_place(self) -> bool:
        return self.device is CPU

    def is_gpu_place(self) -> bool:
        return is_gpu(self.device)

    def is_cuda_pinned_place(self) -> bool:
        return is_pinned(self.device)

    def is_xpu_place(self) -> bool:
        return False

    is_custom_place = is_xpu_place

    def gpu_device_id(self) -> int:
        return int(self.device.name.partition(":")[2] or 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and other.device is self.device

    _equals = __eq__

    def __hash__(self) -> int:
        return hash(self.device)

    def __repr__(self) -> str:
        return f"Place({self.device.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_place, (self.device.name,)


class CPUPlace(Place):
    """The host's memory and cores."""

    def __init__(self) -> None:
        super().__init__(CPU)


class CUDAPlace(Place):
    """One NVIDIA GPU, by its index among the visible ones."""

    def __init__(self, device_id: int = 0) -> None:
        super().__init__(cuda.gpu(int(device_id)))

    get_device_id = Place.gpu_device_id


class CUDAPinnedPlace(Place):
    """Host memory that a GPU copies from at full speed. Operators move a tensor from there to where they run."""

    def __init__(self) -> None:
        super().__init__(cuda.pinned())


def current_device() -> Device:
    """Where new tensors go."""
    return current_mode().device or _default


def set_default_device(device: Device) -> bool:
    """For all threads. Whether it was another before."""
    global _default
    before, _default = _default, device
    return before is not device


def own_gpu() -> int:
    """The GPU that "gpu" alone means: the current one, or else the one that a launcher chose for this process."""
    if is_gpu(device := current_device()):
        return Place(device).gpu_device_id()
    return int(os.environ.get(OWN_GPU, "").partition(",")[0] or 0)


def as_place(spelling: Place | str | None) -> Place:
    """The place that a `place` or `device` argument names. None means the current one."""
    if isinstance(spelling, Place):
        return spelling
    name = current_device().name if spelling is None else str(spelling).lower()
    if name in ("cpu", "cpu:0"):
        return CPUPlace()
    if name == "gpu_pinned":
        return CUDAPinnedPlace()
    if match := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", name):
        return CUDAPlace(int(match[1] or own_gpu()))
    raise ValueError(f"(InvalidArgument) device {spelling!r} is not available; the kinds are 'cpu' and 'gpu'")


def common_device(devices: Iterable[Device]) -> Device:
    """Where to compute with tensors from these devices. Pinned memory goes with any."""
    found = [device for device in dict.fromkeys(devices) if not is_pinned(device)]
    if len(found) > 1:
        names = " and ".join(device.name for device in found)
        raise ValueError(f"the tensors are on {names}, but must all be on one device. Move them with Tensor.to")
    return found[0] if found else current_device()
