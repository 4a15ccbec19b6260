"""Data parallelism in which each rank keeps only its share of the optimizer's state."""

from __future__ import annotations

import os
import warnings
from typing import Any

from yuloh.distributed.fleet.optimizers import ShardedOptimizer, skip_together
from yuloh.distributed.group import Group, get_group
from yuloh.distributed.parallel import DataParallel
from yuloh.formats.files import all_or_none
from yuloh.framework.io import save
from yuloh.nn import Layer

__all__ = ["group_sharded_parallel", "save_group_sharded_model"]


def group_sharded_parallel(
    model: Layer,
    optimizer: Any,
    level: str,
    scaler: Any = None,
    group: Group | None = None,
    offload: bool = False,
    sync_buffers: bool = False,
    buffer_max_size: int = 2**23,
    segment_size: int = 2**20,
    sync_comm: bool = False,
    dp_group: Group | None = None,
    exclude_layer: Any = None,
) -> tuple[Layer, Any, Any]:
    """The model, the optimizer and the scaler to train with. Every level gives the same results."""
    if level not in ("os", "os_g", "p_g_os"):
        raise ValueError(f"(InvalidArgument) level must be 'os', 'os_g' or 'p_g_os', got {level!r}")
    if level != "os":
        warnings.warn(f"level {level!r} shards only the optimizer's state, as 'os' does", stacklevel=2)
    group = group or get_group()
    if dp_group is not None and dp_group.nranks * group.nranks != get_group().nranks:
        raise NotImplementedError("(Unimplemented) `group` and `dp_group` must together span all the ranks")
    model = DataParallel(model, group=group if dp_group is None else get_group())
    return model, ShardedOptimizer(optimizer, group), scaler and skip_together(scaler, model.group)


def save_group_sharded_model(model: Layer, output: str, optimizer: Any = None) -> None:
    """Write `model.pdmodel`, which is a state dict, and `model.pdopt` with all the shares. All ranks call it."""
    group = getattr(optimizer, "_sharding_group", None) or get_group()
    state: dict[str, Any] = {}
    if optimizer is not None:
        for share in group.exchange_objects([optimizer.state_dict(), *[{}] * (group.nranks - 1)]):
            for key, item in share.items():
                state[key] = state.get(key, {}) | item if isinstance(item, dict) else item
    if get_group().rank == 0:
        with all_or_none():
            save(model.state_dict(), os.path.join(output, "model.pdmodel"))
            if optimizer is not None:
                save(state, os.path.join(output, "model.pdopt"))
    get_group().barrier().wait()
