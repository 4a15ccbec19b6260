"""What all optimizers share: parameter groups, learning rates, clipping, regularization and saved state."""

from __future__ import annotations

import collections
import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from yuloh import engine as E
from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor, wrap
from yuloh.optimizer import checkpoint
from yuloh.optimizer.lr import LRScheduler
from yuloh.regularizer import L2Decay, WeightDecayRegularizer

Scalar: TypeAlias = float | Tensor
Rate: TypeAlias = Scalar | LRScheduler
Parameters: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | None
Decay: TypeAlias = Scalar | WeightDecayRegularizer | None
Pair: TypeAlias = tuple[Tensor, Tensor]  # a parameter and its gradient
Clip: TypeAlias = Callable[[list[Pair]], list[Pair]] | None

_MASTER_SUFFIX = f"_{checkpoint.MASTER}_0"


class Accumulator(NamedTuple):
    """State that an optimizer keeps for each parameter. By default it has the parameter's shape."""

    fill_value: Scalar = 0.0
    shape: tuple[int, ...] | None = None
    dtype: DTypeLike = None


def _filled_like(param: Tensor, value: Any, shape: Iterable[int] | None = None, dtype: DTypeLike = None) -> Tensor:
    """A new tensor, by default of at least float32, laid out in memory as `param` is so that kernels stream both."""
    usual = E.FLOAT32 if param._spec.dtype in E.HALVES else param._spec.dtype
    array = np.zeros_like(param._data, numpy_dtype(dtype, usual), shape=None if shape is None else tuple(shape))
    tensor = wrap(array, param._spec.device)
    if isinstance(value, Tensor) or value:
        store(tensor, value)
    tensor.persistable = True
    return tensor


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


def _with_gradients(params: Iterable[Tensor]) -> list[Pair]:
    return [(param, grad) for param in params if param._spec.requires_grad and (grad := param.grad) is not None]


class Optimizer:
    """The base of all optimizers.

    `parameters` lists tensors, or groups: dicts with "params" and any options that differ for them. A group's
    "learning_rate" multiplies the optimizer's, and its gradients are clipped apart from the other groups'. As in
    Paddle, joining a group replaces a parameter's own rate and regularizer.

    The optimizers here define `_state` and `_update`. A subclass may instead define Paddle's hooks,
    `_create_accumulators` and `_append_optimize_op`, and then gets its gradients already regularized.
    """

    _multi_precision = False

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if parameters is None:
            raise AttributeError(f"{type(self).__name__} needs `parameters` in dynamic mode")
        if isinstance(parameters, Tensor | Mapping):
            raise TypeError(f"parameters must list tensors or groups, got a single {type(parameters).__name__}")
        if not isinstance(learning_rate, numbers.Real | Tensor | LRScheduler):
            raise TypeError(f"learning_rate must be a number or an LRScheduler, got {type(learning_rate).__name__}")
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"grad_clip must be like paddle.nn.ClipGradByNorm(...), got {type(grad_clip).__name__}")
        self._learning_rate, self._grad_clip, self._name = learning_rate, grad_clip, name
        self.regularization = _as_regularizer(weight_decay)
        self._default_dict: dict[str, Any] = {}  # the options that a group may set
        self._accumulators: dict[str, dict[str, Tensor]] = collections.defaultdict(dict)  # by kind, then by name
        self._master_weights: dict[str, Tensor] = {}
        self._prepared: dict[Tensor, None] = {}  # the parameters whose accumulators exist
        self._already_create_accumulator: set[str] = set()  # where subclasses keep their own such record
        self._auxiliary_vars: dict[str, Any] = {}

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
                if group[key] is None or not 0 <= float(group[key]) < (1 if key.startswith("beta") else np.inf):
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

    # Learning rates

    def _current_rate(self) -> Any:
        rate = self._learning_rate() if isinstance(self._learning_rate, LRScheduler) else self._learning_rate
        return rate if isinstance(rate, Tensor) else float(rate)

    def get_lr(self) -> float:
        return float(self._current_rate())

    def set_lr(self, value: float) -> None:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr takes a number, got {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr cannot override the optimizer's LRScheduler")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler takes an LRScheduler, got {type(scheduler).__name__}")
        self._learning_rate = scheduler

    def _global_learning_rate(self, program: Any = None) -> Tensor:
        return to_tensor(self.get_lr(), "float32")

    def _create_param_lr(self, param_and_grad: Pair) -> Tensor:
        param = param_and_grad[0]
        return to_tensor(_rate_for(param, self.get_lr()), "float64" if param._spec.dtype == E.FLOAT64 else "float32")

    # Accumulators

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
            table[owner] = _filled_like(param, fill_value, shape, dtype)
            table[owner].name = f"{self._master_weights.get(owner, param).name}_{name}_0"
        return table[owner]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        try:
            return self._accumulators[name][param.name.removesuffix(_MASTER_SUFFIX)]
        except KeyError:
            raise KeyError(f"{param.name} has no accumulator {name!r}") from None

    _get_accumulator_master = _get_accumulator

    def get_opti_var_name_list(self) -> list[str]:
        return [item.name for table in self._accumulators.values() for item in table.values()]

    def _create_master_weight(self, param: Tensor) -> Tensor:
        if param.name not in self._master_weights:
            master = self._master_weights[param.name] = _filled_like(param, param)
            master.name = param.name + _MASTER_SUFFIX
        return self._master_weights[param.name]

    def _is_dtype_fp16_or_bf16(self, dtype: DTypeLike) -> bool:
        return numpy_dtype(dtype) in E.HALVES

    def _set_auxiliary_var(self, key: str, val: Any) -> None:
        self._auxiliary_vars[key] = val

    def _get_auxiliary_var(self, key: str) -> Any:
        return self._auxiliary_vars.get(key)

    def _prepare(self, params: list[Tensor]) -> None:
        self._create_accumulators(None, params)
        everyone = self._prepared | dict.fromkeys(params)
        name, uses = collections.Counter(param.name for param in everyone).most_common(1)[0]
        if uses > 1 and (self._accumulators or self._master_weights):
            raise ValueError(f"{uses} parameters are named {name}, and an optimizer keeps their state by name")
        self._prepared = everyone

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
        if new := [param for param, _ in pairs if param not in self._prepared]:
            self._prepare(new)
        fuse = all(getattr(getattr(self, hook), "__func__", None) is own for hook, own in _HOOKS.items())
        rate, update = self._current_rate(), self._update
        for param, grad, decay in self._regularized(pairs, self.regularization, fuse):
            if fuse:
                update(param, grad, _rate_for(param, rate), decay)
            else:
                self._append_optimize_op(None, (param, grad))
        self._finish_update(None, pairs)

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Any]:
        """Clip, regularize and apply the given gradients."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None and param._spec.requires_grad]
        groups = [*self._groups(), {"params": ()}] if self._groups() else [{}]
        places = {param: index for index, group in enumerate(self._groups()) for param in group["params"]}
        shares: list[list[Pair]] = [[] for _ in groups]
        for pair in pairs:
            shares[places.get(pair[0], -1)].append(pair)
        with using_mode(grad=False, casting=None):
            for share, group in zip(shares, groups):
                if share:
                    self._apply_group(share, group)
        return []

    def _apply_optimize(self, loss: Any, startup_program: Any, params_grads: Any, param_group_idx: int = 0) -> list:
        return self.apply_gradients(params_grads["params"] if isinstance(params_grads, dict) else params_grads)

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
        """The parameters, with the gradients that `loss.backward()` has left them."""
        if not isinstance(loss, Tensor):
            raise TypeError(f"loss must be a tensor, got {type(loss).__name__}")
        excluded = {item if isinstance(item, str) else item.name for item in no_grad_set or ()}
        return _with_gradients(param for param in parameters or self._parameters() if param.name not in excluded)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], list[Pair]]:
        """Like `step`, for a choice of parameters. In dynamic mode, call `loss.backward()` first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self.apply_gradients(pairs), pairs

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
        state: dict[str, Any] = {item.name: item for table in self._accumulators.values() for item in table.values()}
        if self._master_weights:
            state["master_weights"] = dict(self._master_weights)
        if isinstance(self._learning_rate, LRScheduler):
            state["LR_Scheduler"] = self._learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the state by a copy of a saved one, which may come from another build of the same model."""
        matched = checkpoint.match(state_dict, self._parameters())
        for param, entries in matched:
            if missing := self._state(param).keys() - entries.keys():
                raise ValueError(f"the saved state of {param.name} lacks {', '.join(sorted(missing))}")
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" in state_dict:
                self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
            else:
                warnings.warn("the saved state has no LR_Scheduler, so the schedule stays where it is", stacklevel=2)
        for table in (self._accumulators, self._master_weights, self._prepared, self._already_create_accumulator):
            table.clear()
        with using_mode(grad=False, casting=None):
            for param, entries in matched:
                half = param._spec.dtype in E.HALVES
                if (master := entries.pop(checkpoint.MASTER, None)) is not None and half:
                    store(self._create_master_weight(param), master)
                for kind, value in entries.items():
                    self._add_accumulator(kind, param, value.dtype if half else None, value, value.shape)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)


_HOOKS = {hook: vars(Optimizer)[hook] for hook in ("_append_optimize_op", "_create_param_lr")}


def _rate_for(param: Tensor, rate: Any) -> Any:
    attributes = getattr(param, "optimize_attr", None)
    ratio = attributes.get("learning_rate", 1) if attributes else 1
    return rate if ratio == 1 else rate * ratio
