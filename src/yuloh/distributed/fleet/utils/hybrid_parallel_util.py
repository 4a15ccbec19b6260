"""For training loops that synchronize ranks themselves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.buckets import combine_gradients
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.group import Group, get_group
from yuloh.distributed.operators import exchange
from yuloh.distributed.parallel import sync_params_buffers
from yuloh.nn import Layer


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: HybridCommunicateGroup | None) -> None:
    """Average the gradients over the data-parallel ranks or, without `hcg`, over all."""
    combine_gradients(parameter_list, hcg.get_data_parallel_group() if hcg else get_group())


def fused_allreduce_gradients_with_group(
    parameter_list: Iterable[Tensor], group: Group | None, bucket_size: int = 2**27, scale: float | None = None
) -> None:
    """Sum the gradients over the group, and divide them by `scale`."""
    combine_gradients(parameter_list, group or get_group(), 1 / (scale or 1))


def broadcast_mp_parameters(model: Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True) -> None:
    sync_params_buffers(model, hcg.get_model_parallel_group(), hcg.get_model_parallel_group_src_rank(), True)


def broadcast_dp_parameters(model: Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True) -> None:
    sync_params_buffers(model, hcg.get_data_parallel_group(), hcg.get_data_parallel_group_src_rank())


def broadcast_input_data(hcg: HybridCommunicateGroup, *inputs: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """The arguments, with the tensors of the first of the ranks that share layers."""

    def shared(item: Any) -> Any:
        group = hcg.get_model_parallel_group()
        return exchange(item, group, "broadcast", "identity") if isinstance(item, Tensor) else item

    return tuple(map(shared, inputs)), {key: shared(item) for key, item in kwargs.items()}


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    return list(optimizer._parameters())


def unwrap_optimizer(optimizer: Any, optimizer_instances: tuple[type, ...] = ()) -> Any:
    """The first optimizer inside that is not a wrapper of these classes."""
    while isinstance(optimizer, optimizer_instances):
        optimizer = optimizer._inner_opt  # type: ignore[attr-defined]
    return optimizer
