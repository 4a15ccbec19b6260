"""The wrapper for a model whose layers are split over ranks."""

from __future__ import annotations

from typing import Any

from yuloh.core.rng import default_generator
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.strategy import DistributedStrategy
from yuloh.distributed.fleet.utils.hybrid_parallel_util import broadcast_input_data, broadcast_mp_parameters
from yuloh.distributed.parallel import DataParallel
from yuloh.nn import Layer

__all__ = ["TensorParallel"]


class TensorParallel(DataParallel):
    """Data parallelism over the replicas. The ranks that share layers get the same inputs and whole parameters."""

    def __init__(self, layers: Layer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy | None = None) -> None:
        strategy = strategy or DistributedStrategy()
        broadcast_mp_parameters(layers, hcg)
        # Dropout on a tensor that all of them hold must drop the same elements.
        default_generator.set_state(hcg.get_model_parallel_group().broadcast_object(default_generator.get_state(), 0))
        super().__init__(
            layers, None, strategy.fuse_grad_size_in_MB, strategy.last_comm_group_size_MB, True, hcg.replicas
        )
        self._hcg, self._strategy = hcg, strategy

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._strategy.hybrid_configs["mp_configs"].need_broadcast_data:
            inputs, kwargs = broadcast_input_data(self._hcg, *inputs, **kwargs)
        return super().forward(*inputs, **kwargs)
