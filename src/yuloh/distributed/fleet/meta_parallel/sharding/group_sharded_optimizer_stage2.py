"""Sharded optimizer state, over any group of ranks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.fleet.optimizers import ShardedOptimizer
from yuloh.distributed.group import Group, get_group


class GroupShardedOptimizerStage2(ShardedOptimizer):
    _broadcast_overlap = False  # the updated parameters have arrived by the time that `step` returns

    def __init__(self, params: Iterable[Tensor], optim: Any, group: Group | None = None) -> None:
        if set(map(id, params)) != set(map(id, optim._parameters())):
            raise ValueError("(InvalidArgument) params must be the optimizer's own parameters")
        super().__init__(optim, group or get_group())
