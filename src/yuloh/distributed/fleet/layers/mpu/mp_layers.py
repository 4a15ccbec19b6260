"""Linear layers, embeddings and a loss whose weights or classes are split over the ranks of a group."""

from __future__ import annotations

import contextlib
from typing import Any

from yuloh.core.mode import current_mode
from yuloh.core.rng import default_generator
from yuloh.core.tensor import Tensor
from yuloh.distributed.fleet.base.topology import get_hybrid_communicate_group
from yuloh.distributed.fleet.layers.mpu import mp_ops
from yuloh.distributed.fleet.layers.mpu.random import MODEL_PARALLEL_RNG, drawing_from, get_rng_state_tracker
from yuloh.distributed.group import Group
from yuloh.nn import Layer, functional

__all__ = ["VocabParallelEmbedding", "ColumnParallelLinear", "RowParallelLinear", "ParallelCrossEntropy"]


class _SplitLayer(Layer):
    def __init__(self, mp_group: Group | None, name: str | None) -> None:
        super().__init__()
        self.model_parallel_group = group = mp_group or get_hybrid_communicate_group().get_model_parallel_group()
        self.world_size, self.rank, self.is_mp, self._name = group.nranks, group.rank, group.nranks > 1, name

    def _own_numbers(self) -> contextlib.AbstractContextManager[None]:
        """Ranks that were seeded alike must still draw different slices."""
        if not self.is_mp:
            return contextlib.nullcontext()
        if (recorder := current_mode().recorder) and recorder.is_static:
            raise NotImplementedError(f"(Unimplemented) {type(self).__name__} cannot be made in static mode")
        if MODEL_PARALLEL_RNG in (tracker := get_rng_state_tracker()).states_:
            return tracker.rng_state()
        return drawing_from((default_generator.next_seed() + self.rank, 0))

    def _slice_of(self, shape: list[int], axis: int, attr: Any = None, is_bias: bool = False) -> Any:
        """A parameter that is this rank's part of one with this shape."""
        if shape[axis] % self.world_size:
            raise ValueError(
                f"(InvalidArgument) {type(self).__name__}: axis {axis} of shape {shape} cannot be shared equally by "
                f"{self.world_size} ranks"
            )
        shape[axis] //= self.world_size
        with self._own_numbers():
            parameter = self.create_parameter(shape, attr, is_bias=is_bias)
        parameter.is_distributed = self.is_mp
        if self.is_mp:
            parameter.split_axis = axis
        return parameter


class VocabParallelEmbedding(_SplitLayer):
    """An embedding of which each rank holds a range of ids."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        weight_attr: Any = None,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.weight = self._slice_of([num_embeddings, embedding_dim], 0, weight_attr)
        self.num_embeddings = self.origin_num_embeddings = num_embeddings
        self.vocab_start_index = self.rank * len(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        rows = mp_ops._c_lookup_table(self.weight, x, self.vocab_start_index, self.num_embeddings)
        return mp_ops._mp_allreduce(rows, group=self.model_parallel_group)


class ColumnParallelLinear(_SplitLayer):
    """A linear layer of which each rank computes some outputs. Without `gather_output` it keeps only those."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        has_bias: bool | None = None,
        gather_output: bool = True,
        fuse_matmul_bias: bool = False,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.weight = self._slice_of([in_features, out_features], 1, weight_attr)
        self.bias = self._slice_of([out_features], 0, is_bias=True) if has_bias else None
        self.gather_output, self.output_size_per_partition = gather_output, self.weight.shape[1]

    def _whole_input(self, x: Tensor) -> Tensor:
        return mp_ops._c_identity(x, self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(self._whole_input(x), self.weight, self.bias)
        return mp_ops._c_concat(y, self.model_parallel_group) if self.gather_output else y


class RowParallelLinear(_SplitLayer):
    """A linear layer of which each rank takes some inputs. With `input_is_parallel` it is given only those."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        has_bias: bool = True,
        input_is_parallel: bool = False,
        fuse_matmul_bias: bool = False,
        mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.weight = self._slice_of([in_features, out_features], 0, weight_attr)
        self.bias = self.create_parameter([out_features], is_bias=True) if has_bias else None
        self.in_features, self.out_features, self.input_is_parallel = in_features, out_features, input_is_parallel
        self.input_size_per_partition = len(self.weight)

    def _summed(self, y: Tensor) -> Tensor:
        return mp_ops._mp_allreduce(y, group=self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        x = x if self.input_is_parallel else mp_ops._c_split(x, self.model_parallel_group)
        y = self._summed(functional.linear(x, self.weight))
        return y if self.bias is None else y + self.bias


class ParallelCrossEntropy(_SplitLayer):
    """Each sample's softmax cross entropy, from logits of which each rank has a range of classes."""

    def __init__(self, mp_group: Group | None = None, name: str | None = None, ignore_index: int = -100) -> None:
        super().__init__(mp_group, name)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return mp_ops._c_softmax_with_cross_entropy(input, label, self.model_parallel_group, False, self.ignore_index)
