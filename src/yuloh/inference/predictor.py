"""A loaded model that threads can share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.mode import interruptible, using_mode
from yuloh.core.place import CPUPlace, CUDAPlace, Place
from yuloh.core.tensor import Tensor
from yuloh.formats.reading import Model, load_model
from yuloh.inference import handles
from yuloh.inference.config import Config, PrecisionType
from yuloh.inference.preparation import fold_batch_norms, mix_precision, settle
from yuloh.program.execution import Frame, compiled, unset


@interruptible
def _compute(model: Model, place: Place, inputs: dict[str, Tensor], offsets: Sequence[str]) -> list[Any]:
    """The outputs, followed by those `offsets`."""
    block, values = model.program.global_block(), model.parameters | inputs
    with using_mode(recorder=None, grad=False, casting=None, device=place.device):
        values |= {name: x.to(place) for name, x in inputs.items() if x._spec.device is not place.device}
        compiled(block, [*model.fetches, *filter(block.has_var, offsets)]).run(Frame(values))
    if missing := [name for name in model.fetches if name not in values]:
        raise unset(block.var(missing[0]), "fetch")
    return list(map(values.get, (*model.fetches, *offsets)))


class Predictor:
    """Runs the model that a Config names. It is compiled at the first run."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"a predictor is made from a Config, got {type(config).__name__}")
        self._place = CUDAPlace(config.gpu_device_id()) if config.use_gpu() else CPUPlace()
        with using_mode(device=CPUPlace().device):
            self._model = load_model(*config._sources())
            fold_batch_norms(self._model)
        settle(self._model, self._place)
        self._is_mixed = config.use_gpu() and config._gpu_precision() is not PrecisionType.Float32
        if self._is_mixed:
            mix_precision(self._model, config._gpu_precision())
        self._inputs, self._outputs = handles.PerThread(), handles.PerThread()
        find = self._model.program.global_block().var
        self._sequences = [var for var in map(find, self._model.feeds) if var.lod_level]
        self._offsets = [name for var in map(find, self._model.fetches) for name in var.offsets]

    def get_input_names(self) -> list[str]:
        return list(self._model.feeds)

    def get_output_names(self) -> list[str]:
        return list(self._model.fetches)

    def _handle(self, name: str, is_input: bool) -> handles.Tensor:
        what, names = ("input", self._model.feeds) if is_input else ("output", self._model.fetches)
        if name not in names:
            raise ValueError(f"(NotFound) the model has no {what} {name!r}, only {names}")
        var = self._model.program.global_block().var(name)
        return handles.Tensor(var, self._inputs if is_input else self._outputs, is_input)

    def get_input_handle(self, name: str) -> handles.Tensor:
        return self._handle(name, is_input=True)

    def get_output_handle(self, name: str) -> handles.Tensor:
        return self._handle(name, is_input=False)

    def _given(self, inputs: Sequence[Any] | None) -> dict[str, Any]:
        feeds, block = self._model.feeds, self._model.program.global_block()
        if inputs is None:
            held = {name: self._inputs.get(name) for name in feeds}
            return {name: tensor for name, tensor in held.items() if tensor is not None}
        if not isinstance(inputs, list | tuple) or len(inputs) != len(feeds):
            raise ValueError(f"(InvalidArgument) run takes a list with one tensor for each of {feeds}")
        named = {item.name: item for item in inputs if isinstance(item, Tensor)}
        pairs = named.items() if named.keys() == set(feeds) else zip(feeds, inputs)
        return {name: handles.as_input(block.var(name), item, copy=False) for name, item in pairs}

    def run(self, inputs: Sequence[Any] | None = None) -> list[Tensor] | None:
        """Run on what the input handles hold, or else on a list of tensors or arrays, and then return the outputs.

        The list is in the order of `get_input_names`, unless its tensors have exactly those names.
        """
        self._outputs.update(dict.fromkeys(self._model.fetches))  # a run that fails leaves no stale answer
        given = self._given(inputs)
        for var in self._sequences:
            levels = {name: level for name in var.offsets if (level := self._inputs.get(name)) is not None}
            DenseTensor(given.get(var.name), levels.values()).checked_offsets(var.name)
            given |= levels
        outputs = _compute(self._model, self._place, given, self._offsets)
        if self._is_mixed:  # the outputs keep the types that the model declares
            declared = map(self._model.program.global_block().var, self._model.fetches)
            outputs[: len(self._model.fetches)] = [x.astype(var.dtype) for x, var in zip(outputs, declared)]
        self._outputs.update(dict(zip((*self._model.fetches, *self._offsets), outputs)))
        if inputs is None:
            return None
        stored = self._model.parameters
        return [tensor.clone() if name in stored else tensor for name, tensor in zip(self._model.fetches, outputs)]

    def clone(self) -> Predictor:
        """A predictor with inputs and outputs of its own, which shares the parameters and the compiled code."""
        twin = copy.copy(self)
        twin._inputs, twin._outputs = handles.PerThread(), handles.PerThread()
        return twin

    def clear_intermediate_tensor(self) -> None:
        """A run keeps no intermediate tensor, so there is none to clear."""

    def try_shrink_memory(self) -> int:
        """The number of bytes freed: none, since the allocator keeps only a bounded amount for the next run."""
        return 0


def create_predictor(config: Config) -> Predictor:
    """Load the model that `config` names, ready to run."""
    return Predictor(config)


class PredictorPool:
    """A predictor and its clones."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"(InvalidArgument) a pool needs at least one predictor, got {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, idx: int) -> Predictor:
        if not 0 <= idx < len(self._predictors):
            raise ValueError(f"(InvalidArgument) the pool has {len(self._predictors)} predictors, and no number {idx}")
        return self._predictors[idx]

    retrive = retrieve  # as Paddle 2.6 spells it
