"""The less common first-order optimizers."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.ops import update_variants as updates
from yuloh.optimizer.groups import Decay, Parameters, Scalar
from yuloh.optimizer.lr import checks
from yuloh.optimizer.optimizer import Clip, Optimizer, Rate
from yuloh.optimizer.state import COUNTER, Accumulator


class RAdam(Optimizer):
    """Adam that moves by momentum alone until its second moment can be trusted (Liu et al., 2020)."""

    _beta1: Scalar
    _beta2: Scalar
    _epsilon: Scalar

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
        return {"moment1": Accumulator(), "moment2": Accumulator(), "steps": COUNTER}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        options, master = (self._beta1, self._beta2, self._epsilon), self._master_weights.get(param.name)
        updates.radam(param, grad, rate, *self._accumulators_of(param), *options, decay, master)


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, which warms up at the pace of `momentum_decay` (Dozat, 2016)."""

    _beta1: Scalar
    _beta2: Scalar
    _epsilon: Scalar
    _momentum_decay: float

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        checks.number("momentum_decay", momentum_decay)
        self._set_options(beta1=beta1, beta2=beta2, epsilon=epsilon, momentum_decay=momentum_decay)

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        moments = dict.fromkeys(["moment1", "moment2"], Accumulator())
        return {**moments, "mu_product": Accumulator(1.0, (1,)), "steps": COUNTER}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        options = self._beta1, self._beta2, self._epsilon, self._momentum_decay
        master = self._master_weights.get(param.name)
        updates.nadam(param, grad, rate, *self._accumulators_of(param), *options, decay, master)


class Rprop(Optimizer):
    """Each element steps against its gradient's sign, at a rate that grows while the sign holds. For full batches."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        if not 0 < learning_rate_range[0] <= self.get_lr() <= learning_rate_range[1]:
            raise ValueError(f"learning_rate {self.get_lr()} must lie in a positive range, got {learning_rate_range}")
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be a factor below 1 and one above, got {etas}")
        self._learning_rate_range, self._etas, self._multi_precision = learning_rate_range, etas, multi_precision

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return {"prevs": Accumulator(), "learning_rates": Accumulator(self.get_lr())}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        master = self._master_weights.get(param.name)
        updates.rprop(param, grad, *self._accumulators_of(param), self._learning_rate_range, self._etas, decay, master)


class ASGD(Optimizer):
    """Descent along the mean of the last `batch_num` gradients (Schmidt et al., 2017)."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._n, self._multi_precision = checks.count("batch_num", batch_num), multi_precision

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return {"d": Accumulator(), "y": Accumulator(shape=(self._n, *param._spec.shape)), "m": COUNTER}

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        updates.asgd(param, grad, rate, *self._accumulators_of(param), decay, self._master_weights.get(param.name))
