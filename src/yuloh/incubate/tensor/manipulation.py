"""Moving tensors to the host and back while other work goes on. Here each move is over by the time it returns."""

from __future__ import annotations

from yuloh.core.conversion import to_tensor
from yuloh.core.tensor import Tensor


class Task:
    """A move that has finished."""

    def is_completed(self) -> bool:
        return True

    def wait(self) -> None:
        pass

    cpu_wait = cuda_wait = synchronize = wait


class AsyncLoad:
    def offload(self, tensor: Tensor) -> tuple[Tensor, Task]:
        return tensor.detach().clone().cpu(), Task()

    def reload(self, tensor: Tensor) -> tuple[Tensor, Task]:
        return to_tensor(tensor.detach()), Task()


def create_async_load() -> AsyncLoad:
    return AsyncLoad()


def async_offload(src_tensor: Tensor, async_load: AsyncLoad) -> tuple[Tensor, Task]:
    return async_load.offload(src_tensor)


def async_reload(src_tensor: Tensor, async_load: AsyncLoad) -> tuple[Tensor, Task]:
    return async_load.reload(src_tensor)
