"""Data parallelism."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from yuloh.core.mode import current_mode
from yuloh.core.tensor import Tensor
from yuloh.distributed import parallel_helper
from yuloh.distributed.buckets import MEGABYTE, Reducer, broadcast_tensors
from yuloh.distributed.environment import ParallelEnv
from yuloh.distributed.group import Group, get_group, init_parallel_env
from yuloh.nn import Embedding, Layer

__all__ = ["DataParallel", "ParallelEnv", "init_parallel_env", "sync_params_buffers", "parallel_helper"]


def _shared(tensors: list[Any]) -> list[Tensor]:
    """Without those marked `no_sync`, such as experts, of which each rank has its own."""
    return [tensor for tensor in tensors if tensor is not None and not getattr(tensor, "no_sync", False)]


def sync_params_buffers(
    model: Layer,
    comm_group: Group | None = None,
    src_rank: int = 0,
    is_model_parallel: bool = False,
    fuse_params: bool = True,
) -> None:
    """Copy the state of one rank's model to the others. With `is_model_parallel`, leave out split parameters."""
    group, tensors = comm_group or get_group(), _shared(list(dict.fromkeys(Layer.state_dict(model).values())))
    if src_rank not in group.ranks:
        raise ValueError(f"(InvalidArgument) sync_params_buffers: there is no rank {src_rank} among {group.ranks}")
    whole = [tensor for tensor in tensors if not (is_model_parallel and getattr(tensor, "is_distributed", False))]
    broadcast_tensors(whole, group, group.get_group_rank(src_rank))


class DataParallel(Layer):
    """A layer that starts as the first rank's, and whose gradients each backward pass averages over the ranks.

    Buffer sizes are in megabytes. Unused parameters are always found. The state dict is that of the layer inside.
    """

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
        self._layers, self.grad_need_sync = layers, True
        self.find_unused_parameters, self.group = find_unused_parameters, group or get_group()
        self._reducer: Reducer | None = None
        if self.group.nranks > 1:
            sync_params_buffers(layers, self.group, self.group.ranks[0])
            tables = [part for part in layers.sublayers(include_self=True) if isinstance(part, Embedding)]
            sparse = [table.weight for table in tables if table._sparse]
            limits = comm_buffer_size * MEGABYTE, last_comm_buffer_size * MEGABYTE
            # Buckets fill at moments that may differ between ranks, so they must not queue among other collectives.
            self._reducer = Reducer(self._trained(), self.group.twin(), None, limits, sparse)
            self._reducer.watch()

    def _trained(self) -> list[Tensor]:
        return [param for param in _shared(self._layers.parameters())[::-1] if not param.stop_gradient]

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        reducer = self._reducer if current_mode().grad and current_mode().recorder is None else None
        if reducer and (thawed := set(self._trained()) - set(reducer.params)):
            reducer.params += [param for param in self._trained() if param in thawed]
            reducer.watch()
        return self._layers(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in this block only add to the local gradients. The first one after it averages the sums."""
        before = self.grad_need_sync
        self._set_sync(False)
        try:
            yield
        finally:
            self._set_sync(before)

    def _set_sync(self, on: bool) -> None:
        self.grad_need_sync = on
        if self._reducer:
            self._reducer.is_paused = not on

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._layers.set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict
