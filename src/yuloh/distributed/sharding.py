"""Data parallelism in which each rank keeps only a share of the optimizer's state, the gradients and the weights."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.buckets import OwnersReducer
from yuloh.distributed.fleet.optimizers import OwnGradientsOptimizer, ShardedOptimizer, skip_together
from yuloh.distributed.group import Group, get_group
from yuloh.distributed.lending import Lender
from yuloh.distributed.parallel import DataParallel, sync_params_buffers
from yuloh.formats.files import all_or_none
from yuloh.framework.io import save
from yuloh.nn import Layer

__all__ = ["group_sharded_parallel", "save_group_sharded_model"]


class GroupSharded(DataParallel):
    """Leaves each gradient with the rank that updates its parameter and, after `share_out`, the parameter too."""

    def __init__(self, layers: Layer, optimizer: OwnGradientsOptimizer, bucket_bytes: int) -> None:
        super().__init__(layers, group=optimizer._sharding_group)
        self._owners: dict[Tensor, int] = {p: i % self.group.nranks for i, p in enumerate(layers.parameters())}
        self._owners |= {param: rank for rank, params in optimizer._rank2params.items() for param in params}
        self._lender = Lender({}, self.group)
        if plain := self._reducer:
            self._reducer = OwnersReducer(plain.params, plain.group, self._owners, bucket_bytes, plain._sparse)
            self._reducer.watch()

    def share_out(self, params: Iterable[Tensor]) -> Lender:
        self._lender = Lender({param: self._owners[param] for param in params}, self.group.twin())
        for layer in self.sublayers(include_self=True):
            layer.forward = self._lender.lending(layer.forward)
        return self._lender

    def get_all_parameters(self, convert2cpu: bool = False) -> None:
        """Give every rank the whole model, until the next step. All ranks call this, as they do the next two."""
        self._lender.borrow_all()

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.get_all_parameters()
        return super().state_dict(*args, **kwargs)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.get_all_parameters()
        return super().set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict


def _shareable(model: Layer, smallest: int, excluded: Any) -> list[Tensor]:
    layers = [
        part for part in model.sublayers(include_self=True) if {type(part).__name__, id(part)} & set(excluded or ())
    ]
    whole = {param for layer in layers for param in layer.parameters()}
    return [param for param in model.parameters() if param.size >= smallest and param not in whole]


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
    """The model, the optimizer and the scaler to train with. Every level gives the same results.

    "os" shards the optimizer's state, "os_g" the gradients too, and "p_g_os" also the parameters that have at least
    `segment_size` elements, but for those of the layers whose class names or ids are in `exclude_layer`.
    """
    if level not in ("os", "os_g", "p_g_os"):
        raise ValueError(f"(InvalidArgument) level must be 'os', 'os_g' or 'p_g_os', got {level!r}")
    group = group or get_group()
    if dp_group is not None and dp_group.nranks * group.nranks != get_group().nranks:
        raise NotImplementedError("(Unimplemented) `group` and `dp_group` must together span all the ranks")
    everyone = group if dp_group is None else get_group()
    scaler = scaler and skip_together(scaler, everyone)
    if level == "os":
        return DataParallel(model, group=everyone), ShardedOptimizer(optimizer, group), scaler
    optimizer = OwnGradientsOptimizer(optimizer, group, dp_group)
    if dp_group is not None:
        sync_params_buffers(model, dp_group, dp_group.ranks[0])
    sharded = GroupSharded(model, optimizer, buffer_max_size)
    if level == "p_g_os" and group.nranks > 1:
        optimizer.lender = sharded.share_out(_shareable(model, segment_size, exclude_layer))
    return sharded, optimizer, scaler


def save_group_sharded_model(model: Layer, output: str, optimizer: Any = None) -> None:
    """Write `model.pdmodel`, which is a state dict, and `model.pdopt` with all the shares. All ranks call it."""
    group = getattr(optimizer, "_sharding_group", None) or get_group()
    weights, state = model.state_dict(), dict[str, Any]()
    if optimizer is not None:
        for share in group.exchange_objects([optimizer.state_dict(), *[{}] * (group.nranks - 1)]):
            for key, item in share.items():
                state[key] = state.get(key, {}) | item if isinstance(item, dict) else item
    if get_group().rank == 0:
        with all_or_none():
            save(weights, os.path.join(output, "model.pdmodel"))
            if optimizer is not None:
                save(state, os.path.join(output, "model.pdopt"))
    get_group().barrier().wait()
