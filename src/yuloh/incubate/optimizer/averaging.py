"""Optimizers that average the weights that another one produces."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from yuloh.core.errors import Unmet
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer.initializer import in_static_mode
from yuloh.ops import update_variants as updates
from yuloh.optimizer.groups import Parameters, Scalar
from yuloh.optimizer.lr import checks
from yuloh.optimizer.optimizer import Optimizer, Pair
from yuloh.optimizer.state import COUNTER, Accumulator, elements


class _Averaging(Optimizer):
    """Its rule reads the weights alone, so it takes neither a rate nor a regularizer."""

    def _apply_group(self, pairs: list[Pair], group: dict[str, Any]) -> None:
        self._prepare(None, [param for param, _ in pairs])
        for param, _ in pairs:
            self._average(param)

    def _average(self, param: Tensor) -> None:
        raise NotImplementedError


class LookAhead(_Averaging):
    """After every `k` steps of the inner optimizer, keeps only `alpha` of their progress (Zhang et al., 2019)."""

    def __init__(self, inner_optimizer: Optimizer, alpha: Scalar = 0.5, k: int = 5, name: str | None = None) -> None:
        if inner_optimizer is None:
            raise Unmet("LookAhead needs an inner optimizer, got None")
        super().__init__(0.0, inner_optimizer._parameters(), name=name)
        self.inner_optimizer = inner_optimizer
        self.alpha, self.k = checks.number("alpha", alpha, high=1), checks.count("k", k)
        vars(self).update({key: getattr(inner_optimizer, key) for key in ("get_lr", "set_lr", "set_lr_scheduler")})

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        return {"slow": Accumulator(), "steps": COUNTER}

    def _average(self, param: Tensor) -> None:
        master = self.inner_optimizer._master_weights.get(param.name)
        updates.lookahead(param, *self._accumulators_of(param), self.alpha, self.k, master)

    def _apply(self, pairs: list[Pair]) -> None:
        self.inner_optimizer.apply_gradients(pairs)
        super()._apply(pairs)

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        loss = self.inner_optimizer.step(closure)
        super().step()
        return loss

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"inner_optimizer": self.inner_optimizer.state_dict()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.inner_optimizer.set_state_dict(state_dict["inner_optimizer"])
        super().set_state_dict(state_dict)


class ModelAverage(_Averaging):
    """Keeps the mean of the weights over a window of `average_window_rate` of the steps so far, and the one before.

    Call `step` after the optimizer's. In static mode, make it after `minimize`, and it adds itself to the program.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        super().__init__(0.0, parameters, name=name)
        checks.number("min_average_window", min_average_window, high=max_average_window)
        self._window = average_window_rate, min_average_window, max_average_window
        self._backups: dict[Tensor, Tensor] = {}
        if in_static_mode():
            from yuloh.optimizer.static import optimizing
            from yuloh.program.defaults import default_main_program

            with optimizing(program := default_main_program()):
                params: Iterable[Any] = self._parameters() or program.all_parameters()
                self._apply([(param, param) for param in params if param.do_model_average is not False])

    def _state(self, param: Tensor) -> dict[str, Accumulator]:
        counters = dict.fromkeys(["num_accumulates", "old_num_accumulates", "num_updates"], COUNTER)
        return dict.fromkeys(["sum_1", "sum_2", "sum_3"], Accumulator()) | counters

    def _average(self, param: Tensor) -> None:
        updates.average_accumulates(param, *self._accumulators_of(param), *self._window)

    @contextlib.contextmanager
    def apply(self, executor: Any = None, need_restore: bool = True) -> Iterator[None]:
        """Give the parameters their means for a while or, without `need_restore`, until `restore`."""
        with using_mode(recorder=None, grad=False, casting=None):
            for param in self._prepared:
                *sums, count, old_count, _ = map(elements, self._accumulators_of(param))
                if total := int(count + old_count):
                    weights = elements(param)
                    self._backups[weights] = weights.clone()
                    store(weights, sum(sums) / total)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any = None) -> None:
        with using_mode(recorder=None, grad=False, casting=None):
            while self._backups:
                store(*self._backups.popitem())
