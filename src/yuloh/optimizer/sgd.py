"""Gradient descent, plain and with momentum."""

from __future__ import annotations

from yuloh.core.selected_rows import whole_rows
from yuloh.core.tensor import Tensor
from yuloh.ops import updates
from yuloh.optimizer.groups import Decay, Parameters, Scalar
from yuloh.optimizer.optimizer import Clip, Optimizer, Rate
from yuloh.optimizer.state import Accumulator


class SGD(Optimizer):
    """`param -= learning_rate * grad`."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        rows, grad = whole_rows(grad) if grad.is_selected_rows() and decay is None else (None, grad)
        updates.sgd(param, grad, rate, decay, self._master_weights.get(param.name), rows)


class Momentum(Optimizer):
    """Descent along `velocity = momentum * velocity + rescale_grad * grad`."""

    _velocity_acc_str = "velocity"
    _momentum: Scalar
    _use_nesterov: bool
    _rescale_grad: float

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: Scalar = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision, self._use_multi_tensor = multi_precision, use_multi_tensor
        self._set_options(momentum=momentum, use_nesterov=use_nesterov, rescale_grad=rescale_grad)

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return {"velocity": Accumulator()}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        name = param.name
        velocity, master = self._accumulators["velocity"][name], self._master_weights.get(name)
        rescale = None if self._rescale_grad == 1 else self._rescale_grad
        updates.momentum(param, grad, rate, velocity, self._momentum, decay, master, rescale, self._use_nesterov)
