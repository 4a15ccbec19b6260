"""Data parallelism for programs: collectives in the startup program, and between backward and the update."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from yuloh.core.mutation import store
from yuloh.distributed.dgc import DGCMomentumOptimizer
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.strategy import DistributedStrategy
from yuloh.distributed.group import Group
from yuloh.distributed.operators import exchange, exchange_together
from yuloh.incubate.optimizer.wrappers import GradientMergeOptimizer, RecomputeOptimizer, _Wrapper
from yuloh.optimizer.optimizer import Pair
from yuloh.optimizer.static import optimizing
from yuloh.program.defaults import default_startup_program
from yuloh.program.ir import OpDesc
from yuloh.program.persistent import recording_startup


class CollectiveOptimizer(_Wrapper):
    def __init__(self, optimizer: Any, group: Group, kind: str) -> None:
        super().__init__(optimizer)
        self._group, self._kind = group, kind

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: Iterable[Pair]) -> list[OpDesc]:
        if not (pairs := [(param, grad) for param, grad in params_grads if grad is not None]):
            return []
        program = pairs[0][1].block.program
        with recording_startup((startup_program or default_startup_program()).global_block()) as block:
            for name in (param.name for param in program.all_parameters() if block.has_var(param.name)):
                store(block.var(name), exchange(block.var(name), self._group, "broadcast"))
        if isinstance(self._optimizer, DGCMomentumOptimizer):  # it has an exchange of its own
            return self._optimizer.apply_optimize(loss, startup_program, pairs)
        with optimizing(program, startup_program) as ops:
            gradients = exchange_together([grad for _, grad in pairs], self._group, self._kind)
        pairs = [(param, gradient) for (param, _), gradient in zip(pairs, gradients)]
        return ops + self._optimizer.apply_optimize(loss, startup_program, pairs)


def static_optimizer(optimizer: Any, hcg: HybridCommunicateGroup, strategy: DistributedStrategy) -> Any:
    if (group := hcg.get_data_parallel_group()).nranks < hcg.nranks:
        raise NotImplementedError("(Unimplemented) fleet: static mode supports only data parallelism")
    if switches := [
        name for name in ("sharding", "pipeline", "tensor_parallel", "sync_batch_norm") if getattr(strategy, name)
    ]:
        raise NotImplementedError(f"(Unimplemented) fleet: static mode does not support {', '.join(switches)}")
    if (kind := strategy.gradient_scale_configs["scale_strategy"]) not in ("avg", "sum"):
        raise ValueError(f"(InvalidArgument) fleet: scale_strategy must be 'avg' or 'sum', got {kind!r}")
    if kind == "sum" and isinstance(optimizer, DGCMomentumOptimizer):
        raise NotImplementedError("(Unimplemented) fleet: DGC averages the gradients, so scale_strategy must be 'avg'")
    if group.nranks > 1:
        optimizer = CollectiveOptimizer(optimizer, group, kind)
    if strategy.gradient_merge:  # outside the exchange, which then happens only when the gradients are applied
        optimizer = GradientMergeOptimizer(optimizer, **strategy.gradient_merge_configs)
    if strategy.recompute and (checkpoints := strategy.recompute_configs["checkpoints"]):
        optimizer = RecomputeOptimizer(optimizer)
        optimizer._set_checkpoints(checkpoints)
    return optimizer
