"""The parameters that an optimizer trains, and the options that differ from one group of them to another."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from yuloh.core.tensor import Tensor
from yuloh.regularizer import L2Decay, WeightDecayRegularizer

Scalar: TypeAlias = float | Tensor
Parameters: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | None
Decay: TypeAlias = Scalar | WeightDecayRegularizer | None


def is_variable(item: Any) -> bool:
    """Whether it belongs to a program. This way of asking keeps programs from being loaded for eager training."""
    return isinstance(item, Tensor) and item._is_variable


def _as_regularizer(weight_decay: Any) -> Any:
    if isinstance(weight_decay, numbers.Real | Tensor):
        return L2Decay(weight_decay)  # type: ignore[arg-type]
    if weight_decay is not None and not callable(weight_decay):
        raise TypeError(f"weight_decay must be a number or a regularizer, got {type(weight_decay).__name__}")
    return weight_decay


def _tensors(parameters: Iterable[Any]) -> list[Tensor]:
    found = list(parameters)
    if strays := [item for item in found if not isinstance(item, Tensor)]:
        raise TypeError(f"parameters must be tensors, got {type(strays[0]).__name__}")
    return found


class ParameterGroups:
    def __init__(self, parameters: Iterable[Any], weight_decay: Decay) -> None:
        if isinstance(parameters, Tensor | Mapping):
            raise TypeError(f"parameters must list tensors or groups, got a single {type(parameters).__name__}")
        self.regularization = _as_regularizer(weight_decay)
        self._default_dict: dict[str, Any] = {}  # the options that a group may set
        self._parameter_list: list[Any] = list(parameters)
        self._param_groups: list[Any] = []
        if self._parameter_list and isinstance(self._parameter_list[0], Mapping):
            for group in self._parameter_list:
                self._add_param_group(dict(group))
            self._parameter_list = self._param_groups
        else:
            self._parameter_list = self._param_groups = _tensors(self._parameter_list)

    def _set_options(self, **options: Any) -> None:
        """Declare the hyperparameters that a group may override. Each is kept as an attribute, like `_beta1`."""
        self._default_dict |= options
        vars(self).update({f"_{key}": value for key, value in options.items()})
        for group in [options, *self._groups()]:
            for key in options.keys() & group.keys() & {"beta1", "beta2", "rho", "epsilon", "momentum"}:
                if is_variable(group[key]):
                    continue
                if group[key] is None or not 0 <= float(group[key]) < (1 if key.startswith("beta") else math.inf):
                    raise ValueError(f"{key} must be at least 0{' and below 1' * ('beta' in key)}, got {group[key]}")

    def _update_param_group(self, parameters: dict[str, Any]) -> Any:
        """Take on a group's options."""
        for key, default in self._default_dict.items():
            setattr(self, f"_{key}", parameters.get(key, default))
        return parameters.get("params")

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        if "params" not in param_group:
            raise ValueError(f"a parameter group needs 'params', got only {list(param_group)}")
        if isinstance(params := param_group["params"], set):
            raise TypeError("a group's parameters must be in a list, since a set has no stable order")
        params = param_group["params"] = _tensors([params] if isinstance(params, Tensor) else params)
        taken = {id(param) for param in self._parameters()}
        if repeated := [param.name for param in params if id(param) in taken]:
            raise ValueError(f"{repeated[0]} appears in more than one parameter group")
        for param in params:
            vars(param)["optimize_attr"] = {"learning_rate": param_group.get("learning_rate", 1.0)}
        self._assign_decay(param_group)
        self._param_groups.append(param_group)

    def _assign_decay(self, group: dict[str, Any]) -> None:
        regularizer = _as_regularizer(group.setdefault("weight_decay", self.regularization))
        for param in group["params"]:
            param.regularizer = regularizer

    def _groups(self) -> list[dict[str, Any]]:
        """The groups that the user gave: none, for a plain list of parameters."""
        return self._param_groups if self._param_groups and isinstance(self._param_groups[0], dict) else []

    def _parameters(self) -> list[Tensor]:
        groups = self._groups()
        return [param for group in groups for param in group["params"]] if groups else self._param_groups
