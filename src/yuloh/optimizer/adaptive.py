"""The optimizers that divide each gradient by a running measure of its size."""

from __future__ import annotations

from yuloh.core.selected_rows import whole_rows
from yuloh.core.tensor import Tensor
from yuloh.ops import updates
from yuloh.optimizer.groups import Decay, Parameters, Scalar
from yuloh.optimizer.optimizer import Clip, Optimizer, Rate
from yuloh.optimizer.state import Accumulator


class Adagrad(Optimizer):
    """Divides by the root of the sum of all the squared gradients so far."""

    _epsilon: Scalar
    _initial_accumulator_value: float

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: Scalar = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_options(epsilon=epsilon, initial_accumulator_value=initial_accumulator_value)

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return {"moment": Accumulator(self._initial_accumulator_value)}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        rows, grad = whole_rows(grad) if grad.is_selected_rows() and decay is None else (None, grad)
        moment, master = self._accumulators["moment"][param.name], self._master_weights.get(param.name)
        updates.adagrad(param, grad, rate, moment, self._epsilon, decay, master, rows)


class RMSProp(Optimizer):
    """Divides by the gradient's recent root mean square or, if `centered`, its recent standard deviation."""

    _rho: Scalar
    _epsilon: Scalar
    _momentum: Scalar
    _centered: bool

    def __init__(
        self,
        learning_rate: Rate,
        rho: Scalar = 0.95,
        epsilon: Scalar = 1e-6,
        momentum: Scalar = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_options(rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return dict.fromkeys(["momentum", "mean_square", "mean_grad"], Accumulator())

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        state = self._accumulators_of(param)
        options, master = (self._rho, self._epsilon, self._momentum), self._master_weights.get(param.name)
        updates.rmsprop(param, grad, rate, *state, *options, decay, master, self._centered)


class Adadelta(Optimizer):
    """Scales by the ratio of the recent sizes of the updates and of the gradients (Zeiler, 2012)."""

    _rho: Scalar
    _epsilon: Scalar

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: Scalar = 1e-6,
        rho: Scalar = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_options(epsilon=epsilon, rho=rho)

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return dict.fromkeys(["_avg_squared_grad", "_avg_squared_update"], Accumulator())

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        state = self._accumulators_of(param)
        master = self._master_weights.get(param.name)
        updates.adadelta(param, grad, rate, *state, self._rho, self._epsilon, decay, master)
