"""What all optimizers share: learning rates, clipping, regularization, and the step in either mode."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from yuloh import engine as E
from yuloh.core.history import writes
from yuloh.core.mode import Live, current_mode, interruptible, using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor
from yuloh.ops.array import full
from yuloh.ops.math import scale
from yuloh.optimizer.groups import Decay, Parameters, Scalar, is_variable
from yuloh.optimizer.lr import LRScheduler
from yuloh.optimizer.state import OptimizerState, elements
from yuloh.regularizer import L2Decay

Rate: TypeAlias = Scalar | LRScheduler
Pair: TypeAlias = tuple[Tensor, Tensor]  # a parameter and its gradient
Clip: TypeAlias = Callable[[list[Pair]], list[Pair]] | None


def _owner(param: Tensor) -> Tensor:
    """The eager parameter that a variable is bound to, or else the parameter as it is."""
    return param if getattr(param, "tensor", None) is None else param.tensor


def _with_gradients(params: Iterable[Tensor]) -> list[Pair]:
    return [(param, grad) for param in params if param._spec.requires_grad and (grad := param.grad) is not None]


class Optimizer(OptimizerState):
    """The base of all optimizers.

    `parameters` lists tensors, or groups: dicts with "params" and any options that differ for them. A group's
    "learning_rate" multiplies the optimizer's, and its gradients are clipped apart from the other groups'. As in
    Paddle, joining a group replaces a parameter's own rate and regularizer.

    The optimizers here define `_state` and `_update`. A subclass may instead define Paddle's hooks,
    `_create_accumulators` and `_append_optimize_op`, and then gets its gradients already regularized.
    """

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if parameters is None and current_mode().recorder is None:
            raise AttributeError(f"{type(self).__name__} needs `parameters` in dynamic mode")
        if learning_rate is None:
            raise ValueError("learning_rate must be a number or an LRScheduler, got None")
        if not isinstance(learning_rate, numbers.Real | Tensor | LRScheduler):
            raise TypeError(f"learning_rate must be a number or an LRScheduler, got {type(learning_rate).__name__}")
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"grad_clip must be like paddle.nn.ClipGradByNorm(...), got {type(grad_clip).__name__}")
        self._learning_rate, self._grad_clip, self._name = learning_rate, grad_clip, name
        self._rate_variables: dict[Any, Tensor] = {}  # by their program's recorder
        self._rate_was_set = False
        self._auxiliary_vars: dict[str, Any] = {}
        super().__init__(() if parameters is None else parameters, weight_decay)

    def _set_auxiliary_var(self, key: str, val: Any) -> None:
        self._auxiliary_vars[key] = val

    def _get_auxiliary_var(self, key: str) -> Any:
        return self._auxiliary_vars.get(key)

    # Learning rates

    def _current_rate(self) -> Any:
        rate = self._learning_rate() if isinstance(self._learning_rate, LRScheduler) else self._learning_rate
        return rate if isinstance(rate, Tensor) else float(rate)

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        return float(elements(self._current_rate()))

    def set_lr(self, value: float) -> None:
        """Change a learning rate that follows no schedule."""
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr takes a number, got {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr cannot override the optimizer's LRScheduler")
        if self._rate_is_recorded():
            with using_mode(recorder=None, grad=False):
                store(elements(self._learning_rate), value)
        else:
            self._learning_rate, self._rate_was_set = float(value), True

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Follow this schedule from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler takes an LRScheduler, got {type(scheduler).__name__}")
        if self._rate_is_recorded():
            raise RuntimeError("a program reads its learning rate from a tensor, so it cannot follow a scheduler")
        self._learning_rate = scheduler

    def _rate_is_recorded(self) -> bool:
        return self._is_recorded and isinstance(self._learning_rate, Tensor)

    def _rate_override(self) -> float | None:
        """A constant rate is left to its variable, which may have been loaded or set through the scope."""
        return self.get_lr() if self._rate_was_set or isinstance(self._learning_rate, LRScheduler) else None

    def _rate_variable(self, param: Tensor) -> Tensor:
        from yuloh.optimizer.static import new_rate

        if (recorder := current_mode().recorder) not in self._rate_variables:
            self._rate_variables[recorder] = new_rate(self.get_lr(), _rate_dtype(param), self._rate_override)
        return self._rate_variables[recorder]

    def _rate_input(self, param: Tensor) -> Any:
        """The global rate as an operator takes it. In a program it follows the scheduler and `set_lr`."""
        if current_mode().recorder is None or isinstance(self._learning_rate, Tensor):
            return self._current_rate()
        return self._rate_variable(param) if is_variable(param) else Live(self.get_lr)

    def _global_learning_rate(self, program: Any = None) -> Any:
        recorder = current_mode().recorder if program is None else program.recorder
        if is_variable(rate := self._rate_variables.get(recorder, self._learning_rate)):
            return rate
        return full([], Live(self.get_lr) if recorder else self.get_lr(), "float32")  # type: ignore[arg-type]

    def _create_param_lr(self, param_and_grad: Pair) -> Tensor:
        param = param_and_grad[0]
        rate = _rate_for(param, self._rate_input(param))
        return rate if is_variable(rate) else full([], rate, _rate_dtype(param))

    # Stepping

    def _update(self, param: Tensor, grad: Tensor, rate: Scalar, decay: Scalar | None) -> None:
        """Apply the rule to one parameter. `decay` is an L2 coefficient that the gradient does not yet include."""
        raise NotImplementedError(f"{type(self).__name__} must define _append_optimize_op or step")

    def _append_optimize_op(self, block: Any, param_and_grad: Pair) -> None:
        self._update(*param_and_grad, self._create_param_lr(param_and_grad), None)

    def _finish_update(self, block: Any, parameters_and_grads: list[Pair]) -> None:
        """A subclass's chance to act once a group's parameters are all updated."""

    def _regularized(self, pairs: list[Pair], default: Any, fuse: bool) -> Iterator[tuple[Tensor, Tensor, Any]]:
        """Each pair with its penalty added to the gradient, or with `fuse` as an L2 coefficient where it is one."""
        for param, grad in pairs:
            regularizer = getattr(param, "regularizer", None) or default
            if regularizer is None or grad is None:
                yield param, grad, None
            elif fuse and type(regularizer) is L2Decay:
                coeff = regularizer._coeff
                yield param, grad, coeff if isinstance(coeff, Tensor) or coeff else None
            else:
                yield param, grad + regularizer(param, grad, None), None

    def append_regularization_ops(self, parameters_and_grads: list[Pair], regularization: Any = None) -> list[Pair]:
        """The pairs with the penalties added: each parameter's own, or else `regularization`."""
        with using_mode(grad=False, casting=None):
            return [(param, grad) for param, grad, _ in self._regularized(parameters_and_grads, regularization, False)]

    def _apply_group(self, pairs: list[Pair], group: dict[str, Any]) -> None:
        if group:
            self._update_param_group(group)
        if (clip := group.get("grad_clip", self._grad_clip)) is not None:
            pairs = clip(pairs)
        block = next((grad.block.program.current_block() for _, grad in pairs[:1] if is_variable(grad)), None)
        rate = self._rate_input(pairs[0][0]) if pairs else None
        self._prepare(block, [param for param, _ in pairs])
        fuse = all(getattr(getattr(self, hook), "__func__", None) is own for hook, own in _HOOKS.items())

        def update_all() -> None:
            for param, grad, decay in self._regularized(pairs, self.regularization, fuse):
                if fuse:
                    self._update(param, grad, _rate_for(param, rate), decay)
                else:
                    self._append_optimize_op(block, (param, grad))

        writes.tolerate(update_all)  # as in Paddle, where a GAN may step one network before the other's backward pass
        self._finish_update(block, pairs)

    def _apply(self, pairs: list[Pair]) -> None:
        groups = [*self._groups(), {"params": ()}] if self._groups() else [{}]
        places = {param: index for index, group in enumerate(self._groups()) for param in group["params"]}
        shares: list[list[Pair]] = [[] for _ in groups]
        for pair in pairs:
            shares[places.get(pair[0], -1)].append(pair)
        with using_mode(grad=False, casting=None):
            for share, group in zip(shares, groups):
                if share:
                    self._apply_group(share, group)

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Any]:
        """Clip, regularize and apply the given gradients. In a program, give the operators that do so."""
        return self.apply_optimize(None, None, params_grads)

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: Iterable[Pair]) -> list[Any]:
        """`apply_gradients`, with a choice of the program that gives the accumulators their first values."""
        pairs = [(_owner(param), grad) for param, grad in params_grads if grad is not None and not param.stop_gradient]
        if not (pairs and is_variable(pairs[0][1])):
            self._apply(pairs)
            return []
        from yuloh.optimizer.static import optimizing

        with optimizing(pairs[0][1].block.program, startup_program) as ops:
            self._apply(sorted(pairs, key=lambda pair: pair[0].name))
        return ops

    def _apply_optimize(self, loss: Any, startup_program: Any, params_grads: Any, param_group_idx: int = 0) -> list:
        pairs = params_grads["params"] if isinstance(params_grads, dict) else params_grads
        return self.apply_optimize(loss, startup_program, pairs)

    @interruptible
    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Update each parameter that has a gradient. `closure`, if given, runs first, and its loss is returned."""
        loss = None
        if closure is not None:
            with using_mode(grad=True):
                loss = closure()
        with using_mode(grad=False, casting=None):
            for group in self._groups() or [{}]:
                self._apply_group(_with_gradients(group.get("params", self._param_groups)), group)
        return loss

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: Any = None,
    ) -> list[Pair]:
        """The parameters, with the gradients that `loss.backward()` has left them or that this adds to a program."""
        if not isinstance(loss, Tensor):
            raise TypeError(f"loss must be a tensor, got {type(loss).__name__}")
        parameters = list(parameters or self._parameters())
        if is_variable(loss) and not any(is_variable(getattr(param, "grad", None)) for param in parameters):
            from yuloh.static.backward import append_backward

            return append_backward(loss, parameters or None, no_grad_set, callbacks)  # type: ignore[arg-type,return-value]
        excluded = {item if isinstance(item, str) else item.name for item in no_grad_set or ()}
        return _with_gradients(param for param in parameters if param.name not in excluded)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], list[Pair]]:
        """`backward`, then `apply_gradients`. In dynamic mode, call `loss.backward()` first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self._apply_optimize(loss, startup_program, pairs), pairs

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the gradients to zeros, which costs nothing, or drop them so that `step` skips unused parameters."""
        for param in self._parameters():
            param.clear_gradient(set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_grad(not set_to_none)

    # Saved state

    def state_dict(self) -> dict[str, Any]:
        """The accumulators by their unique names, and any "master_weights" and "LR_Scheduler"."""
        state = super().state_dict()
        if isinstance(self._learning_rate, LRScheduler):
            state["LR_Scheduler"] = self._learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the state by a copy of a saved one, which may come from another build of the same model."""
        with using_mode(recorder=None):
            matched = self._matched(state_dict)
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" in state_dict:
                self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
            else:
                warnings.warn("the saved state has no LR_Scheduler, so the schedule stays where it is", stacklevel=2)
        with using_mode(recorder=None, grad=False, casting=None):
            self._restore(matched)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)


_HOOKS = {hook: vars(Optimizer)[hook] for hook in ("_append_optimize_op", "_create_param_lr")}


def _rate_dtype(param: Tensor) -> str:
    return "float64" if param._spec.dtype == E.FLOAT64 else "float32"


def scaled_rate(rate: Any, ratio: float) -> Any:
    return rate if ratio == 1 else scale(rate, ratio) if isinstance(rate, Tensor) else rate * ratio


def _rate_for(param: Tensor, rate: Any) -> Any:
    attributes = getattr(param, "optimize_attr", None)
    ratio = attributes.get("learning_rate", 1) if attributes else 1
    return ratio if is_variable(ratio) else scaled_rate(rate, ratio)  # as in Paddle, a variable is the rate itself
