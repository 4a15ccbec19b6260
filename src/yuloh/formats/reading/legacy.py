"""From a `.pdmodel` file to a Program, which has the same form and the same vocabulary."""

from __future__ import annotations

from typing import Any

from yuloh.engine import INT64
from yuloh.formats import pdmodel
from yuloh.formats.pdmodel import AttrKind
from yuloh.formats.pir import MAX_DEPTH
from yuloh.formats.reading.assembly import REGIONS, Assembler, Model, in_order, is_loadable, refuse
from yuloh.program.ir import EMPTY, Reference

_ENDS = ("feed", "fetch")
_NOTES = ("op_role", "op_role_var", "op_namescope", "op_callstack", "op_device")  # on how the program was built


def _value(attr: pdmodel.Attr) -> Any:
    if attr.kind is AttrKind.VAR:
        return Reference(attr.value)
    return tuple(map(Reference, attr.value)) if attr.kind is AttrKind.VARS else attr.value


def _only(slots: dict[str, list[str]], slot: str, op: pdmodel.Op) -> str:
    if len(names := slots.get(slot, [])) != 1:
        raise ValueError(f"operator {op.type} must have one variable in its slot {slot}, got {names}")
    return names[0]


class _Reader(Assembler):
    def __init__(self, file: pdmodel.Program, origin: str) -> None:
        super().__init__(origin, {var.name for block in file.blocks for var in block.vars})
        self._blocks, self._version, self._entered = file.blocks, file.version, {0}

    def read_block(self, index: int, depth: int) -> None:
        for var in self._blocks[index].vars:
            if var.dtype is None or (index and var.persistable and var.name in self.program.global_block().vars):
                continue
            if var.lod_level > MAX_DEPTH:
                raise ValueError(f"variable {var.name} has {var.lod_level} levels of sequence offsets")
            if var.persistable and var.kind == pdmodel.DENSE and not index:
                declared = self.declare_stored(var.name, var.dtype, var.shape, var.is_parameter)
                declared._tracked &= not var.stop_gradient
            else:
                self.declare(var.name, var.dtype, var.shape, var.kind == pdmodel.ARRAY).lod_level = var.lod_level
        for op in self._blocks[index].ops:
            if op.type in REGIONS:
                self._read_region(op, index, depth + 1)
            elif op.type == "feed":
                self.feed(_only(op.outputs, "Out", op))
            elif op.type != "fetch":
                self._read_op(op)

    def _read_op(self, op: pdmodel.Op) -> None:
        attrs = {name: _value(attr) for name, attr in op.attrs.items() if name not in _NOTES}
        inputs, outputs = ({k: v for k, v in slots.items() if v} for slots in (op.inputs, op.outputs))
        if any(EMPTY in names for names in inputs.values()):
            raise ValueError(f"operator {op.type} has a gap among its inputs")
        if op.type == "slice" and self.is_array(_only(inputs, "Input", op)):
            index = inputs.get("StartsTensor") or inputs.get("StartsTensorList") or self._constant(attrs.get("starts"))
            self.add("read_from_array", {"X": inputs["Input"], "I": index}, outputs, {})
            return
        added = self.add(op.type, inputs, outputs, attrs)
        if op.type == "strided_slice" and self._version < 3_000_000 and not added.references:
            # Going backwards, Paddle 2 takes an end of -1 to lie before the first element.
            spans = zip(added.attrs["ends"], added.attrs["strides"], strict=True)
            added.attrs["ends"] = tuple(-(2**31) if end == -1 and stride < 0 else end for end, stride in spans)

    def _constant(self, integers: Any) -> list[str]:
        names = [self.temporary("index", INT64, [1])]
        self.add("assign_value", {}, {"Out": names}, {"shape": [1], "dtype": INT64, "int64_values": integers})
        return names

    def _read_region(self, op: pdmodel.Op, parent: int, depth: int) -> None:
        kind, index = op.attrs.get("sub_block", (None, -1))
        if kind is not AttrKind.BLOCK or index not in range(len(self._blocks)):
            raise ValueError(f"operator {op.type} runs block {index}, but there are {len(self._blocks)} blocks")
        if index in self._entered or self._blocks[index].parent != parent:
            raise ValueError(f"its blocks do not form a tree: block {parent} runs block {index}")
        if depth > MAX_DEPTH:
            raise ValueError(f"its blocks nest more than {MAX_DEPTH} deep")
        if op.type != "while" and not op.attrs.get("is_scalar_condition", (None, False))[1]:
            raise NotImplementedError("a conditional_block's condition must be a scalar")
        self._entered.add(index)
        self.check_written([condition := _only(op.inputs, REGIONS[op.type][0], op)])
        with self.program.in_new_block() as body:
            self.read_block(index, depth)
        self.add_region(op.type, condition, body)


def assemble(file: pdmodel.Program, origin: str) -> Model:
    types = {op.type for block in file.blocks for op in block.ops}
    refuse(type for type in types if type not in _ENDS and not is_loadable(type))
    reader = _Reader(file, origin)
    reader.read_block(0, 0)
    ends = [(op, op.attrs.get("col", (None, None))[1]) for op in file.blocks[0].ops]
    feeds = [(column, _only(op.outputs, "Out", op)) for op, column in ends if op.type == "feed"]
    fetches = [(column, _only(op.inputs, "X", op)) for op, column in ends if op.type == "fetch"]
    return reader.finish(in_order(feeds, "inputs"), in_order(fetches, "outputs"))
