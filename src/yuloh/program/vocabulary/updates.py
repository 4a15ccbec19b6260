"""The optimizers' operators. Each output is the new value of the input that it is named after."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh import engine as E
from yuloh.core.selected_rows import whole_rows
from yuloh.engine import Value
from yuloh.ops import updates
from yuloh.program.ir import OpDesc
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import entry, parse_slots, unused


def _rule(
    type: str, state: str, extra: str = "", translate: Callable[..., dict[str, Any]] = dict, /, **attributes: Any
) -> None:
    """`translate` turns the attributes and the `extra` inputs into arguments of the registry's rule."""
    rule = getattr(updates, type).operator
    parameters = {slot: name for name, slot in rule.inputs.items()}
    written = parse_slots(f"Param {state} MasterParam?")

    defaults = {name: None if p.default is p.empty else p.default for name, p in rule.parameters.items()}

    def meets_selected_rows(op: OpDesc) -> bool:
        in_place = all(op.input(slot.name) == op.output(f"{slot.name}Out") for slot in written)
        is_plain = in_place and not op.input("SkipUpdate") and not op.attrs.get("use_global_beta_pow")
        is_sparse = op.block._var_recursive(op.inputs["Grad"][0]).is_selected_rows()
        return is_plain and is_sparse and "rows" in rule.inputs and op.attrs.get("lazy_mode", True)

    def update_rows(grad: Any, skip: None = None, use_global_beta_pow: bool = False, **given: Any) -> list[Any]:
        rows, grad = whole_rows(grad)
        rule.call(defaults | translate(**given, grad=grad, rows=rows))
        return [given[parameters[slot.name]] for slot in written]

    def formula(skip: Value | None = None, use_global_beta_pow: bool = False, **given: Any) -> list[Value | None]:
        new = rule.apply(defaults | translate(**given)).updates
        if skip is not None:
            new = {name: E.where(E.reshape(skip, ()), given[name], value) for name, value in new.items()}
        return [
            None if use_global_beta_pow and s.name.endswith("Pow") else new.get(parameters[s.name]) for s in written
        ]

    inputs = [
        f"{word}:{parameters[word.rstrip('?')]}" for word in f"Param Grad LearningRate {state} MasterParam?".split()
    ]
    slots = " ".join([*inputs, extra, "->", *(f"{slot.name}Out" for slot in written)])
    entry(type, slots, formula, **attributes).on_host_if(meets_selected_rows, update_rows)


def _momentum(regularization_method: str, regularization_coeff: float, **rest: Any) -> dict[str, Any]:
    return rest | {"decay": regularization_coeff if regularization_method else None}


def _adam(**given: Any) -> dict[str, Any]:
    tensors = {name: given.pop(f"{name}_tensor") for name in ("beta1", "beta2", "epsilon")}
    return given | {name: tensor for name, tensor in tensors.items() if tensor is not None}


def _adamw(lr_ratio: float, coeff: float, with_decay: bool, learning_rate: Value, **rest: Any) -> dict[str, Any]:
    return _adam(**rest, learning_rate=learning_rate * lr_ratio, coeff=coeff * with_decay)


_MOMENTS = "Moment1 Moment2 Beta1Pow Beta2Pow"
_TENSORS = "Beta1Tensor?:beta1_tensor Beta2Tensor?:beta2_tensor EpsilonTensor?:epsilon_tensor SkipUpdate?:skip"
_BETAS = {"beta1": attribute(0.9, within=(0, 1)), "beta2": attribute(0.999, within=(0, 1))}
_ADAM = {**_BETAS, "epsilon": 1e-8, "use_global_beta_pow": False, "lazy_mode": unused(False)}

_rule("sgd", "")
_rule(
    "momentum",
    "Velocity",
    "",
    _momentum,
    mu=float,
    use_nesterov=False,
    rescale_grad=1.0,
    regularization_method=attribute("", among=("", "l2_decay")),
    regularization_coeff=0.0,
)
_rule("adam", _MOMENTS, _TENSORS, _adam, **_ADAM)
_rule("adamw", _MOMENTS, _TENSORS, _adamw, **_ADAM, lr_ratio=1.0, coeff=0.01, with_decay=False)
_rule("adagrad", "Moment", epsilon=1e-6)
_rule(
    "rmsprop",
    "Moment MeanSquare MeanGrad?",
    epsilon=1e-10,
    decay=attribute(0.9, to="rho"),
    momentum=0.0,
    centered=False,
)
_rule("adadelta", "AvgSquaredGrad AvgSquaredUpdate", rho=0.95, epsilon=1e-6)
_rule("lamb", _MOMENTS, "SkipUpdate?:skip", **_BETAS, epsilon=1e-6, weight_decay=float, always_adapt=False)
