"""The optimizer that `fleet.distributed_optimizer` gives in dynamic mode."""

from __future__ import annotations

import functools
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer import (
    DygraphShardingOptimizer,
)
from yuloh.distributed.fleet.optimizers import (
    MergingOptimizer,
    Wrapper,
    average_unwatched,
    clip_together,
    intercept_clipping,
)
from yuloh.distributed.fleet.strategy import DistributedStrategy
from yuloh.nn.clip import ClipGradByGlobalNorm, ClipGradByNorm, Pairs

__all__ = ["HybridParallelOptimizer"]


def _is_split(param: Tensor) -> bool:
    return getattr(param, "is_distributed", False)


def _clip_split_model(hcg: HybridCommunicateGroup, clip: Any, pairs: Pairs) -> Pairs:
    """Clip by the norms that the gradients have in the whole model."""
    sharers = hcg.get_model_parallel_group()

    def counts(param: Tensor) -> bool:  # what several ranks hold counts once
        return (_is_split(param) or sharers.rank == 0) and getattr(param, "is_firstly_shared", True)

    if isinstance(clip, ClipGradByGlobalNorm):
        return clip_together(hcg.parts, clip.clip_norm, pairs, counts)
    if isinstance(clip, ClipGradByNorm):
        return [
            (clip_together(sharers, clip.clip_norm, [pair]) if _is_split(pair[0]) else clip([pair]))[0]
            for pair in pairs
        ]
    return clip(pairs) if clip else pairs


class HybridParallelOptimizer(Wrapper):
    """Makes an optimizer act as it would on the whole model and the whole batch."""

    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup, strategy: DistributedStrategy) -> None:
        if strategy.gradient_scale_configs["scale_strategy"] != "avg":
            raise NotImplementedError("(Unimplemented) fleet: in dynamic mode, gradients can only be averaged")
        if hcg.parts.nranks > 1:
            intercept_clipping(optimizer, functools.partial(_clip_split_model, hcg))
        if hcg.get_sharding_parallel_world_size() > 1:
            optimizer = DygraphShardingOptimizer(optimizer, hcg)
        super().__init__(optimizer)
        self._hcg, self._strategy = hcg, strategy
        merges = strategy.gradient_merge_configs
        self._stepper = MergingOptimizer(optimizer, **merges) if strategy.gradient_merge else optimizer

    def step(self, *args: Any, **kwargs: Any) -> Any:
        average_unwatched(self._parameters(), self._hcg.get_data_parallel_group())
        return self._stepper.step(*args, **kwargs)
