"""The `.json` file of Paddle 3: a program in single-assignment form. This module knows its syntax and no operator."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from yuloh.core.dtype import BY_NAME

VERSION = 4
ABSENT = 0  # the id of an optional operand that was left out
PARAMETER = "p"
MAX_DEPTH = 32  # of blocks within blocks


class TensorType(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]  # with -1 for each unknown size
    is_array: bool = False  # a list of such tensors, whose length varies


# A list is a fixed number of tensors, as `0.combine` makes. None is no value, or one that holds no tensor.
Type: TypeAlias = "TensorType | list[Type] | None"


class Value(NamedTuple):
    id: int  # negative for the argument of a block
    type: Type


class Attr(NamedTuple):
    """`kind` is such as `0.a_i32`. The value of a `0.a_array` is a list of Attrs."""

    kind: str
    value: Any

    @property
    def plain(self) -> Any:
        return [item.plain for item in self.value] if self.kind == "0.a_array" else self.value


@dataclass
class Op:
    """`name` is such as `1.matmul`. A stored tensor is the one result of a `PARAMETER`; see `parameter`."""

    name: str
    operands: list[int] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attrs: dict[str, Attr] = field(default_factory=dict)
    flags: dict[str, list[bool]] = field(default_factory=dict)  # such as `stop_gradient`, with one for each result
    blocks: list[Block] = field(default_factory=list)  # each is a region


@dataclass
class Block:
    args: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


@dataclass
class Program:
    block: Block
    trainable: bool = True
    version: int = VERSION


def parameter(name: str, value: Value, trainable: bool = True, is_parameter: bool = True) -> Op:
    """The operator that stands for a tensor in the `.pdiparams` file."""
    attrs = {"name": Attr("0.a_str", name), "is_parameter": Attr("0.a_bool", is_parameter)}
    return Op(PARAMETER, [], [value], attrs, {"stop_gradient": [not trainable], "persistable": [True]})


_ELEMENTS = {
    **{"bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64"},
    **{"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"},
    **{"c64": "complex64", "c128": "complex128"},
}
_DTYPES = {f"0.t_{short}": BY_NAME[name].numpy for short, name in _ELEMENTS.items()}
_ELEMENT_KINDS = {dtype: kind for kind, dtype in _DTYPES.items()}
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}


def _checked(item: Any, kind: type) -> Any:
    if type(item) is not kind:
        raise ValueError(f"it has {item!r:.40} where a value of type {kind.__name__} belongs")
    return item


def _read_type(item: Any) -> Type:
    kind = item["#"]
    if kind == "0.t_vec":
        return list(map(_read_type, item["D"]))
    if kind not in ("0.t_dtensor", "1.t_dense_tensor_array"):
        return None
    element, shape = item["D"][0]["#"], item["D"][1]
    if element not in _DTYPES:
        raise ValueError(f"a tensor has the unknown element type {element!r}")
    return TensorType(_DTYPES[element], tuple(_checked(size, int) for size in shape), kind != "0.t_dtensor")


def _read_attr(item: Any) -> Attr:
    if (kind := _checked(item["#"], str)) == "0.a_array":
        return Attr(kind, list(map(_read_attr, item["D"])))
    return Attr(kind, _NON_FINITE[item["VD"]] if "VD" in item else item.get("D"))


def _read_value(item: Any, key: str = "%") -> Value:
    return Value(_checked(item[key], int), _read_type(item["TT"]))


def _read_op(item: Any, depth: int) -> Op:
    if (name := _checked(item["#"], str)) == PARAMETER:
        _, is_parameter, _, tensor = item["A"]
        saved, stops, _ = item.get("OA", [not tensor.endswith("__non_persistable"), True, False])
        op = parameter(_checked(tensor, str), _read_value(item["O"]), not stops, bool(is_parameter))
        op.flags["persistable"] = [bool(saved)]
        return op
    return Op(
        name,
        [_checked(operand["%"], int) for operand in item["I"]],
        list(map(_read_value, item["O"])),
        {_checked(attr["N"], str): _read_attr(attr["AT"]) for attr in item["A"]},
        {flag["N"]: _checked(_read_attr(flag["AT"]).plain, list) for flag in item.get("OA", ())},
        _read_regions(item, depth + 1),
    )


def _read_regions(item: Any, depth: int) -> list[Block]:
    blocks = [block for region in item.get("regions", ()) for block in region["blocks"]]
    if blocks and depth > MAX_DEPTH:
        raise ValueError(f"its blocks nest more than {MAX_DEPTH} deep")
    return [
        Block([_read_value(arg, "#") for arg in block["args"]], [_read_op(op, depth) for op in block["ops"]])
        for block in blocks
    ]


def parse(data: bytes) -> Program:
    try:
        top = json.loads(data)
        header = top["base_code"]
        if header["magic"] != "pir":
            raise ValueError("it is JSON, but not a program")
        if len(blocks := _read_regions(top["program"], 0)) != 1:
            raise ValueError(f"it has {len(blocks)} outermost blocks instead of one")
        return Program(blocks[0], bool(header["trainable"]), _checked(header["version"], int))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is truncated or is not JSON: {error}") from None
    except RecursionError:
        raise ValueError("it nests too deep") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is JSON, but not laid out as a program ({error!r})") from None


def _type_fields(type: Type) -> Any:
    if type is None:
        return {"#": "NULL"}
    if isinstance(type, list):
        return {"#": "0.t_vec", "D": list(map(_type_fields, type))}
    described = [{"#": _ELEMENT_KINDS[type.dtype]}, list(type.shape), "NCHW"]
    return (
        {"#": "1.t_dense_tensor_array", "D": described}
        if type.is_array
        else {"#": "0.t_dtensor", "D": [*described, [], 0]}
    )


def _attr_fields(attr: Attr) -> Any:
    kind, value = attr
    if isinstance(value, float) and not math.isfinite(value):
        return {"#": kind, "VD": "NaN" if math.isnan(value) else "INF" if value > 0 else "-INF"}
    return {"#": kind, "D": list(map(_attr_fields, value)) if kind == "0.a_array" else value}


def _op_fields(op: Op, trainable: bool, numbers: Iterator[int]) -> Any:
    results = [{"%": value.id, "TT": _type_fields(value.type)} for value in op.results]
    fields: dict[str, Any] = {"#": op.name}
    flags: list[Any]
    if op.name == PARAMETER:
        (stops,) = op.flags["stop_gradient"]
        fields |= {"A": [0, int(op.attrs["is_parameter"].value), 1, op.attrs["name"].value], "O": results[0]}
        fields |= {"DA": [], "QA": []}
        flags = [int(op.flags["persistable"][0]), int(stops), int(not stops)]
    else:
        fields["A"] = [{"AT": _attr_fields(attr), "N": name} for name, attr in op.attrs.items()]
        fields |= {"I": [{"%": operand} for operand in op.operands], "O": results}
        flags = [
            {"AT": _attr_fields(Attr("0.a_array", [Attr("0.a_bool", flag) for flag in each])), "N": name}
            for name, each in op.flags.items()
        ]
    fields |= {"OA": flags} if trainable else {}
    return fields | ({"regions": [_region_fields(b, trainable, numbers) for b in op.blocks]} if op.blocks else {})


def _region_fields(block: Block, trainable: bool, numbers: Iterator[int]) -> Any:
    number, args = next(numbers), [{"#": arg.id, "TT": _type_fields(arg.type)} for arg in block.args]
    ops = [_op_fields(op, trainable, numbers) for op in block.ops]
    return {"#": f"region_{number}", "blocks": [{"#": f"block_{number}", "args": args, "ops": ops}]}


def serialize(program: Program) -> bytes:
    top = {
        "base_code": {"magic": "pir", "trainable": program.trainable, "version": program.version},
        "program": {"regions": [_region_fields(program.block, program.trainable, itertools.count())]},
    }
    return json.dumps(top, separators=(",", ":"), sort_keys=True, allow_nan=False).encode()
