"""What an optimizer keeps from step to step: accumulators and master weights, as tensors or as variables."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor, zeroed
from yuloh.optimizer import checkpoint
from yuloh.optimizer.groups import Decay, ParameterGroups, Scalar, is_variable

_MASTER_SUFFIX = f"_{checkpoint.MASTER}_0"


class Accumulator(NamedTuple):
    """State that an optimizer keeps for each parameter. By default it has the parameter's shape."""

    fill_value: Scalar = 0.0
    shape: tuple[int, ...] | None = None
    dtype: DTypeLike = None


COUNTER = Accumulator(0, (1,), "int64")


def elements(item: Any) -> Any:
    """The tensor itself, or the one that a variable has in the current scope."""
    if not is_variable(item):
        return item
    from yuloh.optimizer.static import stored_tensor

    return stored_tensor(item)


def _is_unset(var: Any) -> bool:
    from yuloh.program.state import held

    return held(var) is None


class OptimizerState(ParameterGroups):
    _multi_precision = False

    def __init__(self, parameters: Iterable[Any], weight_decay: Decay) -> None:
        super().__init__(parameters, weight_decay)
        self._accumulators: dict[str, dict[str, Tensor]] = collections.defaultdict(dict)  # by kind, then by name
        self._master_weights: dict[str, Tensor] = {}
        self._prepared: dict[Tensor, None] = {}  # the parameters whose accumulators exist
        self._already_create_accumulator: set[str] = set()  # where subclasses keep their own such record
        self._first_values: dict[Tensor, Any] = {}
        self._is_recorded = False  # some program refers to the state, which must therefore stay in the same tensors

    def _new_state(
        self, stem: str, param: Tensor, value: Any, shape: Iterable[int] | None = None, dtype: DTypeLike = None
    ) -> Tensor:
        """By default of at least float32, and laid out in memory as `param` is so that kernels stream both."""
        dtype = numpy_dtype(dtype, E.FLOAT32 if param._spec.dtype in E.HALVES else param._spec.dtype)
        shape = param._spec.shape if shape is None else tuple(shape)
        if is_variable(param):
            from yuloh.optimizer.static import new_state

            made: Tensor = new_state(stem, shape, dtype, value, param)
        else:
            order = np.argsort([-stride for stride in param._data.strides], kind="stable").tolist()
            made = zeroed(shape, dtype, param._spec.device, order if len(shape) == param.ndim else None)
            made.name, made.persistable = f"{stem}_0", True
            if isinstance(value, Tensor) or value:
                with using_mode(recorder=None, grad=False):
                    store(made, value)
        self._first_values[made] = value
        return made

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        """The accumulators that the rule needs for a parameter, by kind."""
        return {}

    def _create_accumulators(self, block: Any, parameters: Iterable[Tensor]) -> None:
        for param in parameters:
            if self._multi_precision and param._spec.dtype in E.HALVES:
                self._create_master_weight(param)
            for kind, (fill_value, shape, dtype) in self._state(param).items():
                self._add_accumulator(kind, param, dtype, fill_value, shape)

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: DTypeLike = None,
        fill_value: Any = 0.0,
        shape: Iterable[int] | None = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        """The parameter's accumulator of some kind, made now unless it exists or was loaded."""
        owner, table = param.name.removesuffix(_MASTER_SUFFIX), self._accumulators[name]
        if owner not in table:
            stem = f"{self._master_weights.get(owner, param).name}_{name}"
            table[owner] = self._new_state(stem, param, fill_value, shape, dtype)
        return table[owner]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        try:
            return self._accumulators[name][param.name.removesuffix(_MASTER_SUFFIX)]
        except KeyError:
            raise KeyError(f"{param.name} has no accumulator {name!r}") from None

    _get_accumulator_master = _get_accumulator

    def _accumulators_of(self, param: Tensor) -> list[Tensor]:
        """In the order of `_state`."""
        return [self._accumulators[kind][param.name] for kind in self._state(param)]

    def get_opti_var_name_list(self) -> list[str]:
        return [item.name for table in self._accumulators.values() for item in table.values()]

    def _create_master_weight(self, param: Tensor) -> Tensor:
        if param.name not in self._master_weights:
            self._master_weights[param.name] = self._new_state(f"{param.name}_{checkpoint.MASTER}", param, param)
        return self._master_weights[param.name]

    def _is_dtype_fp16_or_bf16(self, dtype: DTypeLike) -> bool:
        return numpy_dtype(dtype) in E.HALVES

    def _prepare(self, block: Any, params: list[Tensor]) -> None:
        """Make whatever state the parameters lack."""
        self._is_recorded |= current_mode().recorder is not None
        if not (new := [param for param in params if param not in self._prepared]):
            return
        self._create_accumulators(block, new)
        everyone = self._prepared | dict.fromkeys(new)
        names = collections.Counter(param.name for param in everyone if not is_variable(param))
        for name, uses in names.most_common(1):
            if uses > 1 and self._first_values:
                raise ValueError(f"{uses} parameters are named {name}, and an optimizer keeps their state by name")
        self._prepared = everyone

    def state_dict(self) -> dict[str, Any]:
        """The accumulators by their unique names, and any "master_weights"."""
        accumulators = (item for table in self._accumulators.values() for item in table.values())
        state: dict[str, Any] = {item.name: elements(item) for item in accumulators}
        if self._master_weights:
            state["master_weights"] = {name: elements(item) for name, item in self._master_weights.items()}
        return state

    def _matched(self, state_dict: Mapping[str, Any]) -> list[tuple[Tensor, checkpoint.Entries]]:
        matched = checkpoint.match(state_dict, self._parameters() or list(self._prepared))
        for param, entries in matched:
            if missing := self._state(param).keys() - entries.keys():
                raise ValueError(f"the saved state of {param.name} lacks {', '.join(sorted(missing))}")
        return matched

    def _restore(self, matched: list[tuple[Tensor, checkpoint.Entries]]) -> None:
        """Copy in the saved entries. Any other state starts over."""
        if not self._is_recorded:
            for table in (self._accumulators, self._master_weights, self._first_values, self._prepared):
                table.clear()
            self._already_create_accumulator.clear()
        values = dict(self._first_values)
        for param, entries in matched:
            half = param._spec.dtype in E.HALVES
            if (master := entries.pop(checkpoint.MASTER, None)) is not None and half:
                values[self._create_master_weight(param)] = master
            for kind, value in entries.items():
                first, shape, dtype = self._state(param).get(kind, Accumulator(shape=value._spec.shape))
                values[self._add_accumulator(kind, param, value.dtype if half else dtype, first, shape)] = value
        for item, value in values.items():
            if is_variable(item) and isinstance(value, Tensor) and _is_unset(item):
                item.set_value(elements(value))  # the startup program has yet to give it a tensor
        for target, value in [(elements(item), elements(value)) for item, value in values.items()]:
            store(target, value)
