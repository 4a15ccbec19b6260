"""The optimizer that `fleet.distributed_optimizer` gives in dynamic mode."""

from __future__ import annotations

import functools
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer import (
    DygraphShardingOptimizer,
)
from yuloh.distributed.fleet.optimizers import MergingOptimizer, Wrapper, average_unwatched, intercept_clipping
from yuloh.distributed.fleet.strategy import DistributedStrategy
from yuloh.distributed.operators import exchange
from yuloh.nn.clip import ClipGradByGlobalNorm, ClipGradByNorm, Pairs
from yuloh.ops.array import zeros
from yuloh.ops.scaling import clip_factor, squared_l2_norm

__all__ = ["HybridParallelOptimizer"]


def _clip_split_model(hcg: HybridCommunicateGroup, clip: Any, pairs: Pairs) -> Pairs:
    """Clip by the norms that the gradients have in the whole model."""
    if not isinstance(clip, ClipGradByGlobalNorm | ClipGradByNorm):
        return clip(pairs) if clip else pairs
    squares = {param: squared_l2_norm(grad) for param, grad in pairs if getattr(param, "need_clip", True)}
    sharers = hcg.get_model_parallel_group()

    def is_split(param: Tensor) -> bool:
        return getattr(param, "is_distributed", False)

    if isinstance(clip, ClipGradByNorm):
        whole = {
            param: exchange(square, sharers, "sum") if is_split(param) else square for param, square in squares.items()
        }
        factors = {param: clip_factor([square], clip.clip_norm) for param, square in whole.items()}
    else:  # what several ranks hold counts once
        own = (p for p in squares if (is_split(p) or sharers.rank == 0) and getattr(p, "is_firstly_shared", True))
        total = sum((squares[param].astype("float64") for param in own), zeros([], "float64"))
        factors = dict.fromkeys(squares, clip_factor([exchange(total, hcg.parts, "sum")], clip.clip_norm))
    return [
        (param, grad * factors[param].astype(squares[param].dtype) if param in factors else grad)
        for param, grad in pairs
    ]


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
