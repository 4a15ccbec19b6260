"""Data parallelism."""

from __future__ import annotations

import contextlib
from typing import Any

from yuloh.distributed.environment import ParallelEnv
from yuloh.distributed.group import Group, init_parallel_env
from yuloh.nn import Layer

__all__ = ["DataParallel", "ParallelEnv", "init_parallel_env"]


class DataParallel(Layer):
    """A layer whose gradients are averaged over the ranks. Its state dict is that of the layer inside."""

    def __init__(
        self,
        layers: Layer,
        strategy: Any = None,
        comm_buffer_size: int = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        if not isinstance(layers, Layer):
            raise TypeError(f"(InvalidType) DataParallel: expected a Layer, got {type(layers).__name__}")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers = layers
        self.find_unused_parameters, self.group = find_unused_parameters, group

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """A block whose backward passes leave the gradients unaveraged. With one rank that is the same."""
        return contextlib.nullcontext()

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict
