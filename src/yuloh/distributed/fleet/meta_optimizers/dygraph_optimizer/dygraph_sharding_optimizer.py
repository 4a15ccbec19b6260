"""Sharded optimizer state, over the ranks of fleet's sharding group."""

from __future__ import annotations

from typing import Any

from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.optimizers import ShardedOptimizer

__all__ = ["DygraphShardingOptimizer"]


class DygraphShardingOptimizer(ShardedOptimizer):
    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup) -> None:
        super().__init__(optimizer, hcg.get_sharding_parallel_group())
