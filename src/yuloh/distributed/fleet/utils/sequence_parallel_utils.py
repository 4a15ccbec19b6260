"""Sequence parallelism: between tensor-parallel layers, each rank keeps only its part of the first axis."""

from __future__ import annotations

from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.fleet.base.topology import get_hybrid_communicate_group
from yuloh.distributed.fleet.layers.mpu import ColumnParallelLinear, RowParallelLinear
from yuloh.distributed.operators import exchange
from yuloh.nn import Layer


class _Step:
    """A collective among the ranks that share layers, with another as its gradient."""

    kinds: tuple[str, str]

    @classmethod
    def apply(cls, input: Tensor, axis: int = 0) -> Tensor:
        return exchange(input, get_hybrid_communicate_group().get_model_parallel_group(), *cls.kinds, axis)


class ScatterOp(_Step):
    kinds = "split", "all_gather"


class GatherOp(_Step):
    kinds = "all_gather", "split"


class AllGatherOp(_Step):
    kinds = "all_gather", "reduce_scatter"


class ReduceScatterOp(_Step):
    kinds = "reduce_scatter", "all_gather"


scatter, all_gather, reduce_scatter = ScatterOp.apply, AllGatherOp.apply, ReduceScatterOp.apply


def mark_as_sequence_parallel_parameter(parameter: Any) -> None:
    """Note that each rank applies this parameter to only a part of the sequence, so its gradients must be summed."""
    parameter.sequence_parallel = True


def is_sequence_parallel_parameter(parameter: Any) -> bool:
    return getattr(parameter, "sequence_parallel", False)


def register_sequence_parallel_allreduce_hooks(
    model: Layer, accumulation_steps: int, fuse_sequence_parallel_allreduce: bool
) -> None:
    """Sum the gradients of the marked parameters in each backward pass, which is right for any accumulation."""
    group = get_hybrid_communicate_group().get_model_parallel_group()
    for param in filter(is_sequence_parallel_parameter, model.parameters()):
        if accumulation_steps > 0 and not (param.stop_gradient or hasattr(param, "_summing_hook")):
            vars(param)["_summing_hook"] = param.register_hook(lambda grad: exchange(grad, group, "sum"))


class ColumnSequenceParallelLinear(ColumnParallelLinear):
    """Takes a part of the sequence, and gives some outputs for all of it."""

    def _whole_input(self, x: Tensor) -> Tensor:
        return exchange(x, self.model_parallel_group, *AllGatherOp.kinds, 0)


class RowSequenceParallelLinear(RowParallelLinear):
    """Takes some inputs for the whole sequence, and gives all outputs for a part of it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.bias is not None:
            mark_as_sequence_parallel_parameter(self.bias)

    def _summed(self, y: Tensor) -> Tensor:
        return exchange(y, self.model_parallel_group, *ReduceScatterOp.kinds, 0)
