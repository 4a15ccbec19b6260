"""Tensors that a layer owns and an optimizer trains."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from yuloh.core.conversion import as_array
from yuloh.core.names import unique_name
from yuloh.core.tensor import EagerTensor, Tensor, wrap
from yuloh.engine.device import Device
from yuloh.engine.dtypes import DType


class Trainable(Tensor):
    """A parameter of either mode, with its own settings for the optimizer."""

    persistable = True
    regularizer: Any = None
    need_clip = True
    do_model_average = True
    is_distributed = False

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable


class Parameter(Trainable, EagerTensor):
    """A named, persistent leaf tensor that an optimizer may train."""

    def __init__(self, data: Any = (), requires_grad: bool = True, name: str | None = None) -> None:
        made = data if isinstance(data, Tensor) else wrap(as_array(data))
        self._data, self._spec = made._data, made._spec.tracked(False)
        made._share_with(self)
        self._name = name or unique_name("_eager_param_base")
        self.optimize_attr = {"learning_rate": 1.0}
        self.trainable = requires_grad

    @classmethod
    def from_tensor(cls, tensor: Tensor, trainable: bool = True, name: str | None = None) -> Parameter:
        return cls(tensor, trainable, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # NumPy would pickle in C order, and a convolution's weight has a layout of its own.
        order = np.argsort([-stride for stride in self._data.strides], kind="stable")
        stored = self._data.transpose(order)
        _, (_, _, _, *elsewhere), state = super().__reduce__()
        return _restore, (type(self), stored, np.argsort(order).tolist(), self.trainable, *elsewhere), state

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        # Optimizer state goes by name, so a copy needs its own.
        restore, (kind, stored, *settings), state = self.__reduce__()
        twin = memo[id(self)] = restore(kind, stored.copy(), *settings)
        vars(twin).update(copy.deepcopy(state, memo), _name=unique_name(f"{self.name}_deepcopy"))
        return twin


def _restore(
    kind: type[Parameter], stored: np.ndarray, axes: list[int], trainable: bool, device: Device | None = None
) -> Tensor:
    parameter = wrap(stored.transpose(axes), device, kind)
    parameter.stop_gradient = not trainable
    return parameter


def convert(tensor: Tensor, dtype: DType) -> None:
    """Change the dtype of a tensor and of its gradient, keeping their identity and their layout in memory."""
    if tensor._spec.dtype == dtype:
        return
    grad = tensor.grad if tensor.is_leaf else None
    tensor._replace_data(tensor._data.astype(dtype))
    if grad is not None:
        tensor.grad = wrap(grad._data.astype(dtype), grad._spec.device)


def move(tensor: Tensor, device: Device) -> None:
    """Likewise change their device."""
    if tensor._spec.device is device:
        return
    grad = tensor.grad if tensor.is_leaf else None
    tensor._replace_data(tensor._data, device)
    if grad is not None:
        tensor.grad = grad.on(device) if grad.is_selected_rows() else wrap(grad._data, device)
