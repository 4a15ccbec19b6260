"""What the registry can say about an operator: its slots and attributes, and the inputs whose elements it reads."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS
from yuloh.core.mode import Live, using_mode
from yuloh.core.operator import OPERATORS, Operator
from yuloh.engine.derivatives import pull_back
from yuloh.program.defaults import default_main_program
from yuloh.program.definitions import DEFINITIONS, Formula, definition_of
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.vocabulary.attributes import FRESH_SEED
from yuloh.program.vocabulary.entry import Entry, Slot, slots_of

# The numbers of Paddle's attribute types, for one value and for a list.
_TYPE_NUMBERS = {int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 7)}


class VarProto(NamedTuple):
    name: str
    dispensable: bool
    duplicable: bool
    intermediate: bool = False


class AttrProto(NamedTuple):
    name: str
    type: int
    default: Any


class OpProto(NamedTuple):
    type: str
    inputs: list[VarProto]
    outputs: list[VarProto]
    attrs: list[AttrProto]
    comment: str


def _variables(slots: Iterable[Slot]) -> list[VarProto]:
    return [VarProto(slot.name, slot.is_optional, slot.is_list) for slot in slots]


def _annotated(operator: Operator) -> Iterator[AttrProto]:
    for name, key in operator.attributes.items():
        parameter = operator.parameters[name]
        words = str(parameter.annotation).replace("[", " ").replace("]", " ").split()
        kind = next((kind for kind in _TYPE_NUMBERS if kind.__name__ in words), int)
        default = None if parameter.default is parameter.empty else parameter.default
        yield AttrProto(key, _TYPE_NUMBERS[kind][name not in operator.scalars and name != "dtype"], default)


def proto_of(type: str) -> OpProto | None:
    """None for an operator that has no fixed slots to tell of, like those that run a block."""
    if isinstance(entry := DEFINITIONS.get(type), Entry):
        inputs = [*entry.inputs, *(slot._replace(is_optional=True) for slot in entry.steering)]
        attrs = [
            AttrProto(name, _TYPE_NUMBERS[item.kind][item.is_list], item.default)
            for name, item in entry.attributes.items()
            if item != FRESH_SEED
        ]
        return OpProto(type, _variables(inputs), _variables(entry.outputs), attrs, inspect.getdoc(entry.formula) or "")
    if (operator := OPERATORS.get(type)) is None:
        return None
    inputs, outputs = slots_of(operator)
    return OpProto(
        type, _variables(inputs), _variables(outputs), list(_annotated(operator)), inspect.getdoc(operator.body) or ""
    )


def get_all_op_protos() -> list[OpProto]:
    return [proto for type in sorted({*DEFINITIONS, *OPERATORS}) if (proto := proto_of(type))]


class OpProtoHolder:
    """The protos by name, including those of operators that are registered later."""

    @classmethod
    @functools.cache
    def instance(cls) -> OpProtoHolder:
        return cls()

    @property
    def op_proto_map(self) -> dict[str, OpProto]:
        return {proto.type: proto for proto in get_all_op_protos()}

    def has_op_proto(self, type: str) -> bool:
        return proto_of(type) is not None

    def get_op_proto(self, type: str) -> OpProto:
        if (proto := proto_of(type)) is None:
            raise ValueError(f"(NotFound) there is no operator named {type!r}")
        return proto


def _stand_in(name: str, rank: int) -> E.Value:
    """A value like the default program's variable of this name, if there is one."""
    var = default_main_program().current_block()._find_var_recursive(name)
    if var is None or not var.examples:
        return E.Value(E.Type((2,) * rank, E.FLOAT32))
    return E.Value(E.Type(var.examples[0].shape, var._spec.dtype))


def _unread(definition: Entry | Formula, inputs: Slots, attrs: Mapping[str, Any], backward: bool) -> set[str]:
    lives = {key: E.Value(E.as_value(item.type()).type) for key, item in attrs.items() if isinstance(item, Live)}
    op = OpDesc(default_main_program().current_block(), "", definition, {}, {}, {**attrs, **lives})
    outputs = definition.trace(op, inputs, op.attrs, None)  # type: ignore[arg-type]
    sources = [value for values in inputs.values() for value in values]
    results = [value for values in outputs.values() for value in values if value is not None]
    graph = E.Graph([*sources, *lives.values()], results)
    if backward:
        arriving = [E.Value(value.type) for value in results]
        with using_mode(tracing=True):
            gradients = [value for value in pull_back(graph, arriving, sources) if value is not None]
        graph = E.Graph([*graph.inputs, *arriving], gradients)
    return {slot for slot, values in inputs.items() if values and graph.used.isdisjoint(values)}


def infer_no_need_buffer_slots(
    op_type: str, inputs: Mapping[str, Sequence[str]], outputs: Mapping[str, Sequence[str]], attrs: Mapping[str, Any]
) -> set[str]:
    """The input slots of which an operator needs only shapes and dtypes, found by tracing it and its gradient.

    Where it cannot be traced on the default program's variables or on small floats, it counts as reading them all.
    """
    type = op_type if op_type in DEFINITIONS or op_type in OPERATORS else op_type.removesuffix("_grad")
    definitions = [definition_of(type), *([Formula(OPERATORS[type])] if type in OPERATORS else [])]
    for definition in definitions:
        if not isinstance(definition, Entry | Formula) or definition.on_host:
            continue
        slots = definition.inputs if isinstance(definition, Entry) else slots_of(definition.operator)[0]
        names = {slot.name: inputs.get(slot.name) or [""] * (not slot.is_optional) for slot in slots}
        for rank in (2, 4, 1, 3):
            values = {slot: [_stand_in(name, rank) for name in listed] for slot, listed in names.items()}
            try:
                return _unread(definition, values, attrs, type != op_type)
            except USER_ERRORS:
                continue
    return set()
