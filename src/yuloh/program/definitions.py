"""What an operator in a program means: a formula that is compiled with its neighbours, or a function on tensors."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from yuloh.core.conversion import plain
from yuloh.core.mode import CastPolicy
from yuloh.core.operator import OPERATORS, Applied, Operator
from yuloh.program.ir import EMPTY, OpDesc, Slots
from yuloh.program.offsets import pass_to_same_rows

if TYPE_CHECKING:
    from yuloh.program.execution import Frame
    from yuloh.program.tracing import Tracer


class Definition:
    """Defines `trace`, or else sets `on_host` and defines `run`. Slots list None where there is nothing."""

    on_host = False
    takes_unset = False  # an input may be a variable that nothing has written
    sparse: Sequence[str] = ()  # the slots that hold selected rows: outputs, or gradients like "W@GRAD"

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        """From engine values to engine values. Among `attrs`, References are tensors by now, and Lives values."""
        raise NotImplementedError

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        """From tensors to tensors, between two compiled stretches. Gradients come from the eager tape."""
        raise NotImplementedError

    def check(self, op: OpDesc) -> None:
        """Refuse a malformed operator, and fill in default attributes."""

    def has_effects(self, op: OpDesc) -> bool:
        """Whether it must run even if nothing reads its outputs."""
        return False

    def infer(self, op: OpDesc) -> None:
        """Describe the output variables."""
        from yuloh.program.inference import infer  # it builds on this module

        infer(op)

    def pass_offsets(self, op: OpDesc) -> None:
        """Say which sequence offsets the output variables have."""
        if not self.takes_unset:
            pass_to_same_rows(op)

    def relinked(self, ops: Mapping[OpDesc, OpDesc]) -> Definition:
        """The definition for the operator's twin in a copy of its program."""
        return self


class Formula(Definition):
    """An operator of the registry. A number given for an input is kept as an attribute, under the parameter's name."""

    def __init__(self, operator: Operator) -> None:
        self.operator, self.on_host, self.sparse = operator, operator.run is not None, operator.sparse
        shown = len(operator.outputs) - len(operator.updates)
        named = (
            operator.updates
            and shown >= 0
            and all(slot.endswith("Out") and slot != "Out" for slot in operator.outputs[shown:])
        )
        self.result_slots = list(operator.outputs[:shown] if named else operator.outputs)
        slots = operator.outputs[shown:] if named else [f"{operator.inputs[name]}Out" for name in operator.updates]
        self.update_slots = dict(zip(operator.updates, slots))

    def has_effects(self, op: OpDesc) -> bool:
        return self.operator.has_effects

    def arguments(self, inputs: Slots, attrs: Mapping[str, Any]) -> dict[str, Any]:
        operator, found = self.operator, {}
        for name, parameter in operator.parameters.items():
            if given := inputs.get(operator.inputs.get(name, "")):
                found[name] = given if operator.is_list[name] else given[0]
            elif (key := operator.attributes.get(name, name)) in attrs:
                found[name] = plain(attrs[key]) if name in operator.inputs else operator.attribute(name, attrs[key])
            elif parameter.default is not inspect.Parameter.empty:
                found[name] = parameter.default
            elif name in ("name", "out") or str(parameter.annotation).endswith("| None"):
                found[name] = None
            else:
                what = f"input {operator.inputs[name]}" if name in operator.inputs else f"attribute {key}"
                raise ValueError(f"{what} is missing")
        return found

    def apply(self, inputs: Slots, attrs: Mapping[str, Any], casting: CastPolicy | None) -> Applied:
        return self.operator.apply(self.arguments(inputs, attrs), casting)

    def by_slot(self, results: list[Any], updates: Mapping[str, Any]) -> Slots:
        """Results take a slot each, and the last slot takes all that remain."""
        slots = {slot: results[index : index + 1] for index, slot in enumerate(self.result_slots)}
        if self.result_slots:
            slots[self.result_slots[-1]] = results[len(self.result_slots) - 1 :]
        return slots | {self.update_slots[name]: [value] for name, value in updates.items()}

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        applied = self.apply(inputs, attrs, op.casting)
        return self.by_slot(applied.results, applied.updates)

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        assert self.operator.run is not None
        returned = self.operator.run(**self.arguments(inputs, attrs))
        return self.by_slot(list(returned) if isinstance(returned, list | tuple) else [returned], {})

    def check(self, op: OpDesc) -> None:
        operator = self.operator
        known = {
            "input": ({slot for slot, names in op.inputs.items() if names}, operator.inputs.values()),
            "attribute": (op.attrs, [*operator.attributes.values(), *operator.inputs]),
        }
        for what, (given, allowed) in known.items():
            if unknown := [name for name in given if name not in allowed]:
                raise ValueError(f"there is no {what} {unknown[0]!r}, only {sorted(allowed)}")
        self.arguments(op.inputs, dict.fromkeys(op.attrs))
        for name, key in operator.attributes.items():
            if key not in op.attrs and (default := operator.parameters[name].default) is not inspect.Parameter.empty:
                op.attrs[key] = operator.attribute(name, default)


class Alias(Definition):
    """An `assign` of what a graph cannot hold: an array, or a variable that may not have been written."""

    on_host = takes_unset = True

    def infer(self, op: OpDesc) -> None:
        op.block._var_recursive(op.outputs["Out"][0]).describe_as_any_of([op.block._var_recursive(op.inputs["X"][0])])

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": inputs["X"]}


# What `append_op` means by a name, where that is not simply the registry's operator.
DEFINITIONS: dict[str, Definition] = {}


def define(type: str) -> Callable[[type[Definition]], type[Definition]]:
    def register(definition: Any) -> Any:
        DEFINITIONS[type] = definition()
        return definition

    return register


def definition_of(type: str) -> Definition:
    importlib.import_module("yuloh.program.vocabulary")  # it builds on this module, and fills DEFINITIONS

    if type in DEFINITIONS:
        return DEFINITIONS[type]
    if type not in OPERATORS:
        raise ValueError(f"(NotFound) there is no operator named {type!r}")
    return Formula(OPERATORS[type])


def gather_slots(slots: Slots, find: Callable[[str], Any]) -> Slots:
    return {slot: [None if name == EMPTY else find(name) for name in names] for slot, names in slots.items()}


def named_results(op: OpDesc, results: Slots) -> dict[str, Any]:
    """What an operator gave, by the names of its output variables. Slots that it does not fill are left out."""
    pairs = (pair for slot, names in op.outputs.items() for pair in zip(names, results.get(slot, ())))
    return {name: result for name, result in pairs if name != EMPTY and result is not None}
