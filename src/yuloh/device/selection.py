"""The current device, and the kinds of device that this build lacks."""

from __future__ import annotations

from typing import Any

from yuloh.core.place import Place, as_place, current_device
from yuloh.core.tensor import Tensor

__all__ = [
    "set_device",
    "get_device",
    "synchronize",
    "device",
    "device_guard",
    "is_available",
    "is_bf16_supported",
    "CUDAPlace",
    "CUDAPinnedPlace",
    "XPUPlace",
    "CustomPlace",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "is_compiled_with_ipu",
    "is_compiled_with_cinn",
    "is_compiled_with_distribute",
    "is_compiled_with_custom_device",
    "get_cudnn_version",
    "get_all_device_type",
    "get_all_custom_device_type",
    "get_available_device",
    "get_available_custom_device",
]


def set_device(device: Place | str) -> Place:
    """Choose where new tensors go. Naming a device that is not available is a ValueError."""
    return as_place(device)


def get_device(input: Tensor | None = None) -> Any:
    """The name of the device where new tensors go. Given a tensor, the number of its device: -1 for the CPU."""
    if input is None:
        return current_device().name
    return int(input.place.device.name.partition(":")[2] or -1)


class device_guard:
    """Choose where new tensors go inside a `with` block."""

    def __init__(self, device: Place | str | None = None) -> None:
        self._place = as_place(device)

    def __enter__(self) -> None:
        self._before = get_device()
        set_device(self._place)

    def __exit__(self, *exception: object) -> None:
        set_device(self._before)


device = device_guard


def is_available() -> bool:
    """Whether there is an accelerator."""
    return bool(get_available_device())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether operators run on bfloat16. The CPU emulates it, by computing in float32."""
    return including_emulation


def synchronize(device: Place | str | None = None) -> None:
    """Wait until a device has finished its work. The CPU has by the time an operator returns."""
    as_place(device)


class CUDAPlace(Place):
    def __init__(self, device_id: int = 0) -> None:
        super().__init__(as_place(f"gpu:{device_id}").device)


class XPUPlace(Place):
    def __init__(self, device_id: int = 0) -> None:
        super().__init__(as_place(f"xpu:{device_id}").device)


class CustomPlace(Place):
    def __init__(self, device_type: str, device_id: int = 0) -> None:
        super().__init__(as_place(f"{device_type}:{device_id}").device)


class CUDAPinnedPlace(Place):
    def __init__(self) -> None:
        raise RuntimeError("(PermissionDenied) CUDAPinnedPlace: pinned memory needs a GPU, and there is none")


def is_compiled_with_cuda() -> bool:
    return False


def is_compiled_with_rocm() -> bool:
    return False


def is_compiled_with_xpu() -> bool:
    return False


def is_compiled_with_ipu() -> bool:
    return False


def is_compiled_with_cinn() -> bool:
    return False


def is_compiled_with_distribute() -> bool:
    """Whether several processes can train together."""
    return True


def is_compiled_with_custom_device(device_type: str) -> bool:
    return device_type in get_all_custom_device_type()


def get_cudnn_version() -> int | None:
    return None


def get_all_device_type() -> list[str]:
    """The kinds of accelerator. As in Paddle, the CPU is not listed."""
    return []


def get_all_custom_device_type() -> list[str]:
    return []


def get_available_device() -> list[str]:
    """The accelerators, by name. As in Paddle, the CPU is not listed."""
    return []


def get_available_custom_device() -> list[str]:
    return []
