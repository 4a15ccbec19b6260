"""Where a tensor lives."""

from __future__ import annotations

from typing import Any

from yuloh.engine.cpu import CPU
from yuloh.engine.device import Device


class Place:
    """A device, as users name it."""

    def __init__(self, device: Device = CPU) -> None:
        self.device = device

    def is_cpu_place(self) -> bool:
        return self.device is CPU

    def is_gpu_place(self) -> bool:
        return self.device.name.startswith("gpu")

    def is_cuda_pinned_place(self) -> bool:
        return False

    is_xpu_place = is_custom_place = is_cuda_pinned_place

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
    def __init__(self) -> None:
        super().__init__(CPU)


def current_device() -> Device:
    """Where new tensors go."""
    return CPU


def as_place(spelling: Place | str | None) -> Place:
    """The place that a `place` or `device` argument names. None means the current one."""
    if spelling is None:
        return Place(current_device())
    if isinstance(spelling, Place):
        return spelling
    if str(spelling).lower() in ("cpu", "cpu:0"):
        return CPUPlace()
    raise ValueError(f"(InvalidArgument) device {spelling!r} is not available; the only device is 'cpu'")
