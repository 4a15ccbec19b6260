"""The `.pdmodel` file of Paddle 2: a program as a protobuf message. This module knows its syntax and no operator."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from yuloh.formats.tensor_record import TYPE_CODES, dtype_of

DENSE, SELECTED_ROWS, FEED, FETCH, SCOPES, ARRAY = 7, 8, 9, 10, 11, 13  # kinds of variable


class AttrKind(enum.IntEnum):
    INT, FLOAT, STRING, INTS, FLOATS, STRINGS, BOOL, BOOLS, BLOCK = range(9)
    LONG, BLOCKS, LONGS, DOUBLES, VAR, VARS, DOUBLE, SCALAR, SCALARS = range(9, 18)


class Attr(NamedTuple):
    """Plural kinds hold lists. A block is its index, a variable its name, and a scalar any Python number."""

    kind: AttrKind
    value: Any


@dataclass
class Var:
    name: str
    kind: int = DENSE
    dtype: np.dtype | None = None  # None for the kinds that hold no tensor
    shape: tuple[int, ...] = ()
    lod_level: int = 0
    persistable: bool = False
    need_check_feed: bool = False
    is_parameter: bool = False
    stop_gradient: bool = False


@dataclass
class Op:
    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attrs: dict[str, Attr] = field(default_factory=dict)


@dataclass
class Block:
    parent: int = -1
    vars: list[Var] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass
class Program:
    blocks: list[Block]
    version: int = 2006002


# Each field is "number type name". A `*` marks a repeated one, and a `!` one that must be there.
_SCHEMA = {
    "Program": "1 *Block blocks, 4 Version version",
    "Version": "1 int64 number",
    "Block": "1 !int32 index, 2 !int32 parent, 3 *Var vars, 4 *Op ops",
    "Var": "1 !string name, 2 !Type type, 3 bool persistable, 4 bool need_check_feed, 5 bool is_parameter, "
    "6 bool stop_gradient",
    "Type": "1 !int32 kind, 2 Tensor rows, 3 Nested dense, 4 Nested array",
    "Nested": "1 !Tensor tensor, 2 int32 lod_level",
    "Tensor": "1 !int32 dtype, 2 *int64 shape",
    "Op": "1 *Slot inputs, 2 *Slot outputs, 3 !string type, 4 *Attr attrs",
    "Slot": "1 !string name, 2 *string variables",
    "Attr": "1 !string name, 2 !int32 kind, 3 int32 INT, 4 float FLOAT, 5 string STRING, 6 *int32 INTS, "
    "7 *float FLOATS, 8 *string STRINGS, 10 bool BOOL, 11 *bool BOOLS, 12 int32 BLOCK, 13 int64 LONG, "
    "14 *int32 BLOCKS, 15 *int64 LONGS, 16 *double DOUBLES, 17 string VAR, 18 *string VARS, 19 double DOUBLE, "
    "20 Scalar SCALAR, 21 *Scalar SCALARS",
    "Scalar": "1 !int32 kind, 2 bool bool, 3 int64 int, 4 double float, 5 Complex complex",
    "Complex": "1 !double real, 2 !double imag",
}
_FLAGS = ("persistable", "need_check_feed", "is_parameter", "stop_gradient")
_SCALARS = {1: "bool", 2: "int", 3: "float", 4: "complex"}


@functools.cache
def _message_class() -> Any:
    Field = descriptor_pb2.FieldDescriptorProto
    labels = {"*": Field.LABEL_REPEATED, "!": Field.LABEL_REQUIRED}
    file = descriptor_pb2.FileDescriptorProto(name="pdmodel", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, marked, name in map(str.split, fields.split(",")):
            added = message.field.add(name=name, number=int(number), label=labels.get(marked[0], Field.LABEL_OPTIONAL))
            if (kind := marked.lstrip("*!")) in _SCHEMA:
                added.type, added.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Program"))


def _text(item: Any) -> Any:
    """Protobuf hands over the bytes of a string that is not UTF-8."""
    return item.decode(errors="replace") if isinstance(item, bytes) else item


def _read_scalar(message: Any) -> Any:
    if message.kind not in _SCALARS:
        raise ValueError(f"a number has the unknown kind {message.kind}")
    value = getattr(message, name := _SCALARS[message.kind])
    return complex(value.real, value.imag) if name == "complex" else value


def _read_attr(message: Any) -> Attr:
    kind = AttrKind(message.kind)
    value, read = getattr(message, kind.name), _read_scalar if kind.name.startswith("SCALAR") else _text
    return Attr(kind, list(map(read, value)) if kind.name.endswith("S") else read(value))


def _read_var(message: Any) -> Var:
    type = message.type
    var = Var(_text(message.name), type.kind, **{flag: getattr(message, flag) for flag in _FLAGS})
    nested = type.array if var.kind == ARRAY else type.dense
    tensor = type.rows if var.kind == SELECTED_ROWS else nested.tensor
    if tensor.HasField("dtype"):
        var.dtype, var.shape, var.lod_level = dtype_of(tensor.dtype), tuple(tensor.shape), nested.lod_level
    return var


def _read_op(message: Any) -> Op:
    inputs, outputs = (
        {_text(slot.name): list(map(_text, slot.variables)) for slot in slots}
        for slots in (message.inputs, message.outputs)
    )
    return Op(_text(message.type), inputs, outputs, {_text(attr.name): _read_attr(attr) for attr in message.attrs})


def parse(data: bytes) -> Program:
    try:
        message = _message_class().FromString(data)
    except DecodeError:
        raise ValueError("it is truncated, or is not a program in either of Paddle's formats") from None
    if not message.blocks:
        raise ValueError("it holds no program")
    if missing := message.FindInitializationErrors():
        raise ValueError(f"the field {missing[0]} is missing")
    if (indices := [block.index for block in message.blocks]) != list(range(len(indices))):
        raise ValueError(f"its blocks are numbered {indices[:8]}, and not in order")
    blocks = [Block(b.parent, list(map(_read_var, b.vars)), list(map(_read_op, b.ops))) for b in message.blocks]
    return Program(blocks, message.version.number)


def _scalar_fields(value: Any) -> dict[str, Any]:
    kind, name = next((kind, name) for kind, name in _SCALARS.items() if name == type(value).__name__)
    return {"kind": kind, name: {"real": value.real, "imag": value.imag} if name == "complex" else value}


def _attr_fields(name: str, attr: Attr) -> dict[str, Any]:
    kind, value = attr
    if kind.name.startswith("SCALAR"):
        value = _scalar_fields(value) if kind is AttrKind.SCALAR else list(map(_scalar_fields, value))
    return {"name": name, "kind": kind, kind.name: value}


def _var_fields(var: Var) -> dict[str, Any]:
    type: dict[str, Any] = {"kind": var.kind}
    if var.dtype is not None:
        tensor = {"dtype": TYPE_CODES[var.dtype.name], "shape": var.shape}
        nested = {"array" if var.kind == ARRAY else "dense": {"tensor": tensor, "lod_level": var.lod_level}}
        type |= {"rows": tensor} if var.kind == SELECTED_ROWS else nested
    return {"name": var.name, "type": type, **{flag: getattr(var, flag) for flag in _FLAGS}}


def _op_fields(op: Op) -> dict[str, Any]:
    return {
        "type": op.type,
        "inputs": [{"name": slot, "variables": names} for slot, names in op.inputs.items()],
        "outputs": [{"name": slot, "variables": names} for slot, names in op.outputs.items()],
        "attrs": [_attr_fields(name, attr) for name, attr in op.attrs.items()],
    }


def serialize(program: Program) -> bytes:
    blocks = [
        {"index": index, "parent": b.parent, "vars": map(_var_fields, b.vars), "ops": map(_op_fields, b.ops)}
        for index, b in enumerate(program.blocks)
    ]
    return _message_class()(blocks=blocks, version={"number": program.version}).SerializeToString()
