"""Momentum for very large batches."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.tensor import Tensor
from yuloh.ops.update_variants import lars_momentum
from yuloh.optimizer.groups import Decay, Parameters, Scalar
from yuloh.optimizer.optimizer import Clip, Rate
from yuloh.optimizer.sgd import Momentum


class LarsMomentumOptimizer(Momentum):
    """Momentum at a rate for each parameter that follows its norm over its gradient's (You et al., 2017).

    A parameter whose name contains one of `exclude_from_weight_decay` neither decays nor has its rate adapted.
    """

    def __init__(
        self,
        learning_rate: Rate,
        momentum: Scalar,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Parameters = None,
        regularization: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        exclude_from_weight_decay: Sequence[str] | None = None,
        epsilon: float = 0,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
    ) -> None:
        settings = regularization, grad_clip, multi_precision, rescale_grad
        super().__init__(learning_rate, momentum, parameter_list, False, *settings, name=name)
        self._lars_coeff, self._lars_weight_decay, self._epsilon = lars_coeff, lars_weight_decay, epsilon
        self._exclude_from_weight_decay = exclude_from_weight_decay or ()

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        is_excluded = any(part in param.name for part in self._exclude_from_weight_decay)
        options = self._momentum, self._lars_coeff, 0.0 if is_excluded else self._lars_weight_decay, self._epsilon
        master = self._master_weights.get(param.name)
        lars_momentum(param, grad, rate, *self._accumulators_of(param), *options, decay, master, self._rescale_grad)
