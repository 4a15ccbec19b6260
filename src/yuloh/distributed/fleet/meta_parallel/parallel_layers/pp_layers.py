"""A sequence of layers, of which each stage of a pipeline builds and runs only its own part."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.buckets import broadcast_tensors, combine_gradients
from yuloh.distributed.fleet.base.topology import CommunicateTopology, get_hybrid_communicate_group, own_group
from yuloh.distributed.fleet.recompute.recompute import chained, recompute
from yuloh.distributed.group import Group, get_rank
from yuloh.nn import Layer, LayerDict

__all__ = ["LayerDesc", "SharedLayerDesc", "PipelineLayer"]


class LayerDesc:
    """A layer's class and arguments, so that only the stage that needs it builds it."""

    def __init__(self, layer_func: type[Layer], *inputs: Any, **kwargs: Any) -> None:
        if not (isinstance(layer_func, type) and issubclass(layer_func, Layer)):
            raise TypeError(f"(InvalidType) LayerDesc: expected a subclass of Layer, got {layer_func!r}")
        self.layer_func, self.inputs, self.kwargs = layer_func, inputs, kwargs

    def build_layer(self) -> Layer:
        return self.layer_func(*self.inputs, **self.kwargs)

    def __repr__(self) -> str:
        arguments = [*map(str, self.inputs), *(f"{key}={value}" for key, value in self.kwargs.items())]
        return f"{self.layer_func.__name__}({', '.join(arguments)})"


class SharedLayerDesc(LayerDesc):
    """A layer whose weight is tied to that of the others with this key. `forward_func(layer, x)` may run it."""

    def __init__(
        self,
        key: str,
        layer_func: type[Layer],
        forward_func: Callable[..., Any] | None = None,
        shared_weight_attr: str | Sequence[str] = "weight",
        *inputs: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(layer_func, *inputs, **kwargs)
        self.layer_name, self.forward_func = key, forward_func
        self.shared_weight_attr = [shared_weight_attr] if isinstance(shared_weight_attr, str) else shared_weight_attr


def _boundaries(items: Sequence[Any], stages: int, method: str | Sequence[int]) -> list[int]:
    """Where each stage starts, and where the last one ends."""

    def evenly(count: int) -> list[int]:  # as in Paddle, the later stages take the remainder
        return [0, *itertools.accumulate((count + stage) // stages for stage in range(stages))]

    if not isinstance(method, str):
        bounds = [*method, len(items)][: max(stages + 1, len(method))]
    elif method == "uniform":
        bounds = evenly(len(items))
    elif method.startswith("layer:"):
        classes = [item.layer_func if isinstance(item, LayerDesc) else type(item) for item in items]
        ends = [0, *(i + 1 for i, kind in enumerate(classes) if re.search(method[6:], kind.__name__, re.IGNORECASE))]
        bounds = [*(ends[count] for count in evenly(len(ends) - 1)[:-1]), len(items)]
    else:
        raise ValueError(f"(InvalidArgument) seg_method must be 'uniform', 'layer:NAME' or a list, got {method!r}")
    if len(bounds) != stages + 1 or (bounds[0], bounds[-1]) != (0, len(items)) or sorted(set(bounds)) != bounds:
        raise ValueError(f"(InvalidArgument) seg_method={method!r} cannot make {stages} stages of {len(items)} layers")
    return bounds


class PipelineLayer(Layer):
    """`layers` lists descriptions, layers or functions, each of which takes what the one before it returns.

    A sublayer is named by its index in the whole list. Every `recompute_interval` layers are recomputed together.
    With virtual stages, the list is cut into that many chunks for each stage, and the stages take them in turn.
    """

    def __init__(
        self,
        layers: Sequence[Any],
        num_stages: int | None = None,
        topology: CommunicateTopology | None = None,
        loss_fn: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        seg_method: str | Sequence[int] = "uniform",
        recompute_interval: int = 0,
        recompute_ctx: Any = None,
        num_virtual_pipeline_stages: int | None = None,
    ) -> None:
        super().__init__()
        self._topo = topology or get_hybrid_communicate_group().topology()
        self._num_stages, self._stage_id = self._topo.get_dim("pipe"), self._topo.get_coord(get_rank()).pipe
        if num_stages not in (None, self._num_stages):
            raise ValueError(f"(InvalidArgument) num_stages is {num_stages}, but pp_degree is {self._num_stages}")
        self._num_virtual_pipeline_stages = max(num_virtual_pipeline_stages or 1, 1) if self._num_stages > 1 else 1
        self._layers_desc, self._recompute_interval = list(layers), recompute_interval
        self._loss_fn = list(loss_fn) if isinstance(loss_fn, list | tuple) else [loss_fn]
        count = self._num_stages * self._num_virtual_pipeline_stages
        self.segment_parts = _boundaries(self._layers_desc, count, seg_method)
        spans = list(itertools.pairwise(self.segment_parts))[self._stage_id :: self._num_stages]
        self._start_pos, self._end_pos = spans[0]
        self.shared_layers = LayerDict()
        self._chunks = [[self._built(index) for index in range(*span)] for span in spans]
        self.run_function = list(itertools.chain(*self._chunks))
        self._ties = self._tie_weights()

    def _built(self, index: int) -> Callable[..., Any]:
        if isinstance(item := self._layers_desc[index], SharedLayerDesc):
            if item.layer_name not in self.shared_layers:
                self.shared_layers[item.layer_name] = item.build_layer()
            layer = self.shared_layers[item.layer_name]
            return functools.partial(item.forward_func, layer) if item.forward_func else layer
        item = item.build_layer() if isinstance(item, LayerDesc) else item
        return self.add_sublayer(str(index), item) if isinstance(item, Layer) else item

    def _tie_weights(self) -> list[tuple[list[Tensor], Group]]:
        users: dict[str, dict[int, SharedLayerDesc]] = {}  # by key, then by stage
        for index, item in enumerate(self._layers_desc):
            if isinstance(item, SharedLayerDesc):
                users.setdefault(item.layer_name, {}).setdefault(self.get_stage_from_index(index), item)
        ties = []
        for key, stages in users.items():
            if group := own_group([[ranks[stage] for stage in stages] for ranks in self._topo.get_comm_list("pipe")]):
                weights = [getattr(self.shared_layers[key], name) for name in stages[self._stage_id].shared_weight_attr]
                broadcast_tensors(weights, group)
                for weight in weights:
                    weight.is_firstly_shared = group.rank == 0
                ties.append((weights, group))
        return ties

    def allreduce_shared_weight_gradients(self) -> None:
        for weights, group in self._ties:
            combine_gradients(weights, group, scale=1)

    def get_stage_from_index(self, layer_idx: int) -> int:
        if not 0 <= layer_idx < len(self._layers_desc):
            raise IndexError(f"(OutOfRange) there is no layer {layer_idx} among {len(self._layers_desc)}")
        return sum(start <= layer_idx for start in self.segment_parts[1:]) % self._num_stages

    def get_num_virtual_stages(self) -> int:
        return self._num_virtual_pipeline_stages

    def forward(self, input: Any, chunk_id: int | None = None) -> Any:
        if chunk_id not in range(len(self._chunks)) and (chunk_id is not None or len(self._chunks) > 1):
            raise ValueError(f"(InvalidArgument) chunk_id must be in [0, {len(self._chunks)}), got {chunk_id}")
        functions = self._chunks[chunk_id or 0]
        if not (interval := self._recompute_interval):
            return chained(functions, input)
        for start in range(0, len(functions), interval):
            input = recompute(functools.partial(chained, functions[start : start + interval]), input)
        return input
