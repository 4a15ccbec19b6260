"""How one of Paddle's operators, with its slots and attributes, calls a formula of ours."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from yuloh.core.mode import using_mode
from yuloh.core.operator import OPERATORS, Operator, casting_formulas
from yuloh.program.definitions import DEFINITIONS, Definition
from yuloh.program.ir import OpDesc, Reference, Slots
from yuloh.program.vocabulary.attributes import FRESH_SEED, Attribute, attribute, check_extra

if TYPE_CHECKING:
    from yuloh.program.execution import Frame
    from yuloh.program.tracing import Tracer


class Slot(NamedTuple):
    name: str
    is_optional: bool
    is_list: bool
    to: str  # the formula's parameter, if the input does not go by position


def parse_slots(text: str) -> list[Slot]:
    """From words like `X`, `Bias?` (optional), `Inputs*` (a list) and `Scale:weight` (passed by keyword)."""
    words = (word.partition(":") for word in text.split())
    return [Slot(name.rstrip("?*"), "?" in name, "*" in name, to) for name, _, to in words]


def _refers(item: Any) -> bool:
    return any(isinstance(part, Reference) for part in (item if isinstance(item, tuple) else [item]))


class Entry(Definition):
    """The formula takes the inputs by position and the attributes by keyword, and gives the outputs in order.

    It may stop short of the outputs that only Paddle's own gradient kernels read, such as XShape.
    With `host`, a function on tensors that is called in the same way, the formula only gives the results' types.
    """

    def __init__(
        self,
        slots: str | Sequence[list[Slot]],
        formula: Callable[..., Any],
        attributes: Mapping[str, Any],
        host: Callable[..., Any] | None = None,
    ) -> None:
        self.inputs, self.outputs = map(parse_slots, slots.split("->")) if isinstance(slots, str) else slots
        self.formula, self.host, self.on_host = formula, host, host is not None
        self.attributes: dict[str, Attribute] = {name: attribute(item) for name, item in attributes.items()}
        self.variants: list[tuple[Callable[[OpDesc], Any], Entry]] = []  # each takes over the operators that it suits
        # The inputs that stand for attributes. Of those for one attribute, the last that is given counts.
        self.steering = {
            slot: name for name, item in self.attributes.items() for slot in reversed(parse_slots(item.slots))
        }

    def check(self, op: OpDesc) -> None:
        for slot, name in self.steering.items():
            if references := tuple(map(Reference, op.inputs.pop(slot.name, ()))):
                op.attrs[name] = references if slot.is_list else references[0]
        _check_slots("input", op.inputs, self.inputs, [slot.name for slot in self.inputs if not slot.is_optional])
        _check_slots("output", op.outputs, self.outputs, [])
        for name in op.attrs.keys() - self.attributes.keys():
            check_extra(name, op.attrs[name], self.attributes)
        for name, declared in self.attributes.items():
            if (item := op.attrs.get(name)) is None and (item := declared.initial(op)) is None:
                raise ValueError(f"attribute {name} is required")
            op.attrs[name] = item if _refers(item) else declared.stored(name, item)
        op.definition = next((variant for suits, variant in self.variants if suits(op)), op.definition)

    def on_host_if(self, suits: Callable[[OpDesc], Any], run: Callable[..., Any], sparse: Sequence[str] = ()) -> None:
        """Have a function on tensors run some of these operators, such as those that meet selected rows."""
        variant = Entry((self.inputs, self.outputs), self.formula, self.attributes, run)
        variant.sparse = sparse
        self.variants.append((suits, variant))

    def spelled(self, op: OpDesc) -> tuple[Slots, dict[str, Any]]:
        """The inputs and attributes as Paddle has them: the reverse of what `check` does."""
        inputs = dict(op.inputs)
        attrs = {name: item for name, item in op.attrs.items() if self.attributes.get(name) != FRESH_SEED}
        for slot, name in reversed(self.steering.items()):
            parts = attrs[name] if isinstance(attrs[name], tuple) else [attrs[name]]
            if parts and slot.is_list == (parts is attrs[name]) and all(isinstance(p, Reference) for p in parts):
                declared = self.attributes[name]
                inputs[slot.name] = [part.name for part in parts]
                attrs[name] = (
                    (() if declared.is_list else declared.kind()) if declared.default is None else declared.default
                )
        return inputs, attrs

    def call(self, function: Callable[..., Any], inputs: Slots, attrs: dict[str, Any]) -> Slots:
        positional, named = [], {}
        for slot in self.inputs:
            given = inputs.get(slot.name) or []
            item = given if slot.is_list else given[0] if given else None
            if slot.to:
                named[slot.to] = item
            else:
                positional.append(item)
        for name, declared in self.attributes.items():
            if declared.to != "":
                named[declared.to or name] = declared.argument(name, attrs.get(name, declared.default))
        returned = function(*positional, **named)
        one = not isinstance(returned, list | tuple) or (len(self.outputs) == 1 and self.outputs[0].is_list)
        results = zip(self.outputs, [returned] if one else returned)
        return {slot.name: list(result) if slot.is_list else [result] for slot, result in results}

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        with using_mode(tracing=True), casting_formulas(op.casting):
            return self.call(self.formula, inputs, attrs)

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        assert self.host is not None
        return self.call(self.host, inputs, attrs)


def _check_slots(what: str, given: Slots, declared: list[Slot], required: Collection[str]) -> None:
    slots = {slot.name: slot for slot in declared}
    for name, variables in given.items():
        if variables and name not in slots:
            raise ValueError(f"there is no {what} {name!r}, only {list(slots)}")
        if len(variables) > 1 and not slots[name].is_list:
            raise ValueError(f"{what} {name} takes one variable, got {variables}")
    if missing := [name for name in required if not given.get(name)]:
        raise ValueError(f"{what} {missing[0]} is missing")


def entry(types: str, slots: str, formula: Callable[..., Any], /, **attributes: Any) -> Entry:
    """Define one or more operators. `slots` reads like "X Bias? -> Out", and an attribute is given by its default.

    The formula's keyword-only parameters are attributes too, unless it is an operator of the registry.
    """
    if not hasattr(formula, "operator"):
        parameters = inspect.signature(formula).parameters.values()
        attributes = {
            p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default not in (None, p.empty)
        } | attributes
    DEFINITIONS.update(dict.fromkeys(types.split(), defined := Entry(slots, formula, attributes)))
    return defined


def defines(types: str, slots: str, /, **attributes: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`entry` as a decorator, for an operator whose meaning differs from that of any in the registry."""

    def register(formula: Callable[..., Any]) -> Callable[..., Any]:
        entry(types, slots, formula, **attributes)
        return formula

    return register


def on_host(type: str, slots: str, run: Callable[..., Any], describe: Callable[..., Any], /, **attributes: Any) -> None:
    """Define an operator that computes with a size which depends on data, and so cannot be compiled."""
    DEFINITIONS[type] = Entry(slots, describe, attributes, run)


def slots_of(operator: Operator) -> tuple[list[Slot], list[Slot]]:
    """The inputs and the outputs of an operator of the registry."""
    inputs = []
    for name, slot in operator.inputs.items():
        parameter = operator.parameters[name]
        optional = parameter.default is not parameter.empty or str(parameter.annotation).endswith("None")
        inputs.append(Slot(slot, optional, operator.is_list[name], name))
    many = str(operator.body.__annotations__.get("return")).startswith("list[") and len(operator.outputs) == 1
    return inputs, [Slot(name, False, many, "") for name in operator.outputs]


def alike(types: str, /, **attributes: Any) -> None:
    """Take operators of the registry as they are: their slots, and their attributes that have a plain default."""
    for type in types.split():
        operator, found = OPERATORS[type], {}
        for name, key in operator.attributes.items():
            default = operator.parameters[name].default
            if key in attributes or isinstance(default, int | float | str):
                found[key] = attribute(attributes.get(key, default), to=name)
        DEFINITIONS[type] = Entry(slots_of(operator), registered(type), attributes | found)


def unused(default: Any, **settings: Any) -> Any:
    """An attribute that is checked, and that the formula does not need."""
    return attribute(default, to="", **settings)


def only(value: Any) -> Any:
    """An attribute that is refused unless it has this value."""
    return unused(value, check=lambda given: given == value)


def registered(type: str) -> Callable[..., Any]:
    """An operator of the registry, whether or not it has a public name."""
    return _dispatcher(OPERATORS[type])


_dispatcher = functools.cache(Operator.dispatcher)
