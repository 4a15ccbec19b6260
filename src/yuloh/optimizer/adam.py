"""Adam and its relatives, which keep moving averages of the gradient and of its size."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from yuloh.core.selected_rows import whole_rows
from yuloh.core.tensor import Tensor
from yuloh.ops import updates
from yuloh.optimizer.groups import Decay, Parameters, Scalar
from yuloh.optimizer.optimizer import Clip, Optimizer, Rate, scaled_rate
from yuloh.optimizer.state import Accumulator


class _Moments(Optimizer):
    _moment1_acc_str, _moment2_acc_str, _moment2_acc_max_str = "moment1", "moment2", "moment2_max"
    _beta1_pow_acc_str, _beta2_pow_acc_str = "beta1_pow_acc", "beta2_pow_acc"
    _beta1: Scalar
    _beta2: Scalar
    _epsilon: Scalar
    _amsgrad = _lazy_mode = _use_lowprecision_moment = False

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        moments = ["moment1", "moment2", "moment2_max"] if self._amsgrad else ["moment1", "moment2"]
        return {
            **dict.fromkeys(moments, Accumulator(dtype=param.dtype if self._use_lowprecision_moment else None)),
            "beta1_pow_acc": Accumulator(self._beta1, (1,)),
            "beta2_pow_acc": Accumulator(self._beta2, (1,)),
        }

    def _moments(self, name: str) -> tuple[Any, ...]:
        """The arguments that Adam, AdamW and Lamb all take after the learning rate."""
        state = self._accumulators
        first, second = state["moment1"][name], state["moment2"][name]
        power1, power2 = state["beta1_pow_acc"][name], state["beta2_pow_acc"][name]
        return first, second, power1, power2, self._beta1, self._beta2, self._epsilon

    def _adam_arguments(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> tuple[Any, ...]:
        name = param.name
        rows, grad = whole_rows(grad) if self._lazy_mode and grad.is_selected_rows() else (None, grad)
        peak = self._accumulators["moment2_max"][name] if self._amsgrad else None
        return param, grad, rate, *self._moments(name), peak, decay, self._master_weights.get(name), rows


class Adam(_Moments):
    """Adam (Kingma and Ba, 2015). With `lazy_mode`, a sparse gradient updates only the rows that it lists."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision, self._use_multi_tensor, self._amsgrad = multi_precision, use_multi_tensor, amsgrad
        self._set_options(beta1=beta1, beta2=beta2, epsilon=epsilon, lazy_mode=lazy_mode)

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        updates.adam(*self._adam_arguments(param, grad, rate, decay))


class AdamW(_Moments):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    `apply_decay_param_fun` says by name which parameters decay. `lr_ratio` gives a parameter's share of the rate.
    """

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        parameters: Parameters = None,
        weight_decay: Scalar = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(weight_decay, numbers.Real | Tensor):
            raise TypeError(f"AdamW's weight_decay must be a number or a tensor, got {type(weight_decay).__name__}")
        self._weight_decay = weight_decay
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun
        self._multi_precision, self._amsgrad = multi_precision, amsgrad
        self._use_lowprecision_moment = use_lowprecision_moment
        self._set_options(weight_decay=weight_decay, beta1=beta1, beta2=beta2, epsilon=epsilon, lazy_mode=lazy_mode)

    def _assign_decay(self, group: dict[str, Any]) -> None:
        group.setdefault("weight_decay", self._weight_decay)  # decoupled, so no regularizer

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        if self._lr_ratio is not None:
            rate = scaled_rate(rate, self._lr_ratio(param))
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(param.name)
        updates.adamw(*self._adam_arguments(param, grad, rate, decay), self._weight_decay if decays else 0.0)


class Lamb(_Moments):
    """AdamW with each parameter's step scaled to the norm of its weights (You et al., 2020)."""

    _lamb_weight_decay: Scalar
    _exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: Scalar = 0.01,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._multi_precision, self.always_adapt = multi_precision, always_adapt
        self._set_options(beta1=beta1, beta2=beta2, epsilon=epsilon, lamb_weight_decay=lamb_weight_decay)
        self._set_options(exclude_from_weight_decay_fn=exclude_from_weight_decay_fn)

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        excluded, master = self._exclude_from_weight_decay_fn, self._master_weights.get(param.name)
        coeff = 0.0 if excluded and excluded(param) else self._lamb_weight_decay
        updates.lamb(param, grad, rate, *self._moments(param.name), coeff, decay, master, self.always_adapt)


class Adamax(_Moments):
    """Adam with a decaying maximum of the gradient's size in place of the second moment."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_options(beta1=beta1, beta2=beta2, epsilon=epsilon)

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return {"moment": Accumulator(), "inf_norm": Accumulator(), "beta1_pow_acc": Accumulator(self._beta1, (1,))}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        state = self._accumulators_of(param)
        master = self._master_weights.get(param.name)
        updates.adamax(param, grad, rate, *state, self._beta1, self._beta2, self._epsilon, decay, master)
