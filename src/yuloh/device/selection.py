"""The current device, and the kinds of device that this build lacks."""

from __future__ import annotations

from typing import Any

from yuloh.core.mode import change_mode, current_mode, using_mode
from yuloh.core.operator import forget_placeless_plans
from yuloh.core.place import CUDAPinnedPlace, CUDAPlace, Place, as_place, current_device, set_default_device
from yuloh.core.tensor import Tensor
from yuloh.device.cuda import get_device_capability
from yuloh.engine import cuda
from yuloh.engine.forking import register_at_fork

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
    place = as_place(device)
    if place.is_cuda_pinned_place():
        raise ValueError("(InvalidArgument) set_device: pinned memory is not a device that computes")
    if current_mode().device:  # inside a guard, which puts back the device before it
        change_mode(device=place.device)
    elif set_default_device(place.device):
        forget_placeless_plans()
    return place


# CUDA does not survive a fork, so a loader's workers compute on the CPU.
register_at_fork(after_in_child=lambda: set_device("cpu"))


def get_device(input: Tensor | None = None) -> Any:
    """The name of the device where new tensors go. Given a tensor, the number of its device: -1 for the CPU."""
    if input is None:
        return current_device().name
    return int(input.place.device.name.partition(":")[2] or -1)


class device_guard(using_mode):
    """Choose where this thread's new tensors go inside a `with` block."""

    def __init__(self, device: Place | str | int | None = None) -> None:
        super().__init__(device=(CUDAPlace(device) if isinstance(device, int) else as_place(device)).device)


device = device_guard


def is_available() -> bool:
    """Whether there is an accelerator."""
    return bool(get_available_device())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether operators run on bfloat16. The CPU emulates it, by computing in float32."""
    return including_emulation or (is_available() and get_device_capability() >= (8, 0))


def synchronize(device: Place | str | None = None) -> None:
    """Wait until a device has finished its work. The CPU has by the time an operator returns."""
    as_place(device).device.synchronize()


class XPUPlace(Place):
    """An XPU. None is supported, so making one is a ValueError."""

    def __init__(self, device_id: int = 0) -> None:
        super().__init__(as_place(f"xpu:{device_id}").device)


class CustomPlace(Place):
    """A device of a plug-in. None is supported, so making one is a ValueError."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        super().__init__(as_place(f"{device_type}:{device_id}").device)


def is_compiled_with_cuda() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    return cuda.device_count() > 0


def is_compiled_with_rocm() -> bool:
    """False: AMD's GPUs are not supported."""
    return False


def is_compiled_with_xpu() -> bool:
    """False: XPUs are not supported."""
    return False


def is_compiled_with_ipu() -> bool:
    """False: IPUs are not supported."""
    return False


def is_compiled_with_cinn() -> bool:
    """False: Yuloh has a compiler of its own."""
    return False


def is_compiled_with_distribute() -> bool:
    """Whether several processes can train together."""
    return True


def is_compiled_with_custom_device(device_type: str) -> bool:
    """False: there are no plug-ins for devices."""
    return device_type in get_all_custom_device_type()


def get_cudnn_version() -> int | None:
    """None, since cuDNN is not used."""
    return None


def get_all_device_type() -> list[str]:
    """The kinds of accelerator. As in Paddle, the CPU is not listed."""
    return ["gpu"] * is_compiled_with_cuda()


def get_all_custom_device_type() -> list[str]:
    """The kinds of device that plug-ins add: none."""
    return []


def get_available_device() -> list[str]:
    """The accelerators, by name. As in Paddle, the CPU is not listed."""
    return [f"gpu:{index}" for index in range(cuda.device_count())]


def get_available_custom_device() -> list[str]:
    """The devices that plug-ins add: none."""
    return []
