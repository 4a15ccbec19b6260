"""Building a Program from what a file says, with the checks that both generations need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from yuloh.core.conversion import plain
from yuloh.core.errors import USER_ERRORS
from yuloh.core.tensor import Tensor
from yuloh.ops.spatial.geometry import filter_order
from yuloh.program.definitions import definition_of
from yuloh.program.ir import Block, OpDesc, Program, Slots
from yuloh.program.regions import outer_names
from yuloh.program.variable import Kind, StaticParameter, Variable, examples_of
from yuloh.program.vocabulary.entry import Entry

MAX_RANK = 32

# The slots of the operators that run a block: for the condition, and for what the block reads.
REGIONS = {"conditional_block": ("Cond", "Input"), "while": ("Condition", "X")}
# What a file may name besides the vocabulary's formulas, with the slots that must hold a tensor and an array.
# Other operators, such as py_func, could reach Python objects or the disk.
_STRUCTURAL = {
    **dict.fromkeys(REGIONS, ("", "")),
    "assert": ("Cond", ""),
    "select_input": ("Mask", ""),
    "create_array": ("", "Out"),
    "copy_array": ("", "X Out"),
    "write_to_array": ("X I", "Array Out"),
    "read_from_array": ("I Out", "X"),
    "lod_array_length": ("Out", "X"),
    "tensor_array_to_tensor": ("Out", "X"),
}


@dataclass
class Model:
    """A program, the names of the variables to feed and to fetch, and the elements of its persistable variables."""

    program: Program
    feeds: list[str]
    fetches: list[str]
    parameters: dict[str, Tensor] = field(default_factory=dict)


def is_loadable(type: str) -> bool:
    try:
        return isinstance(definition_of(type), Entry) or type in _STRUCTURAL
    except ValueError:
        return False


def refuse(unknown: Iterable[str]) -> None:
    if names := sorted(set(unknown)):
        raise NotImplementedError(f"it has operators that are not supported: {', '.join(names)}")


def in_order(columns: Sequence[tuple[Any, str]], what: str) -> list[str]:
    """Names, from pairs that give each a position."""
    found = {column: name for column, name in columns if type(column) is int}
    if sorted(found) != list(range(len(columns))):
        raise ValueError(f"its {what} are numbered {[column for column, _ in columns]}, and not from 0 up")
    return [found[column] for column in sorted(found)]


class Assembler:
    """Appends to the current block. Types are taken from the file; a run works them out again, and trusts none."""

    def __init__(self, origin: str, reserved: set[str]) -> None:
        self.program, self.origin = Program(), origin
        self.reserved = reserved  # the names in the file, some of which are declared only later
        self._written: set[str] = set()

    @property
    def block(self) -> Block:
        return self.program.current_block()

    def declare(self, name: str, dtype: np.dtype, shape: Sequence[int], is_array: bool = False) -> Variable:
        return self._declare(Variable, self.block, name, dtype, shape, is_array)

    def declare_stored(self, name: str, dtype: np.dtype, shape: Sequence[int], is_parameter: bool) -> Variable:
        var = self._declare(StaticParameter if is_parameter else Variable, self.program.blocks[0], name, dtype, shape)
        var.persistable = True
        self._written.add(name)
        return var

    def _declare(
        self, kind: Any, block: Block, name: str, dtype: np.dtype, shape: Sequence[int], is_array: bool = False
    ) -> Variable:
        if name in block.vars:
            raise ValueError(f"variable {name} is declared twice")
        if len(shape) > MAX_RANK or any(size >= 2**63 for size in shape):
            raise ValueError(f"variable {name} cannot have the shape {list(shape)!s:.80}")
        var = kind(block, name, dtype, examples_of(shape))
        var.is_faithful, var.kind = not var.varies, Kind.DENSE_TENSOR_ARRAY if is_array else Kind.DENSE_TENSOR
        var._tracked = kind is StaticParameter
        return block.declare(var)

    def temporary(self, hint: str, dtype: np.dtype, shape: Sequence[int], is_array: bool = False) -> str:
        while (name := self.program.unused_name(f"{hint}.tmp")) in self.reserved:
            pass
        return self.declare(name, dtype, shape, is_array).name

    def feed(self, name: str) -> None:
        if (var := self.program.global_block().vars.get(name)) is None or var.persistable or var.is_data:
            raise ValueError(f"its input {name} is not declared, is stored, or is fed twice")
        var.is_data = True
        self._written.update([name, *var.offsets])

    def add(self, type: str, inputs: Slots, outputs: Slots, attrs: Mapping[str, Any]) -> OpDesc:
        if type == "assign" and any(map(self.is_array, inputs.get("X", ()))):
            type = "copy_array"
        block, definition = self.block, definition_of(type)
        op = OpDesc(
            block, type, definition, inputs, outputs, {k: plain(v) for k, v in attrs.items()}, origin=self.origin
        )
        try:
            definition.check(op)
            self._check_kinds(op)
            sources = [block._var_recursive(name) for name in op.reads]
            targets = [block._var_recursive(name) for name in op.output_arg_names]
            if not definition.takes_unset and not block.idx:
                self.check_written(op.reads)
        except KeyError as error:
            raise ValueError(f"operator {type}: {error} is missing") from error
        except USER_ERRORS as error:
            raise ValueError(f"operator {type}: {error}") from error
        self._written.update(op.output_arg_names)
        for var in (var for var in targets if not var.persistable):  # running statistics are not trained
            var._tracked |= var._dtype.kind not in "biu" and any(source._tracked for source in sources)
        for var in map(block._var_recursive, op.input("Filter")):
            var.layout = filter_order(var.ndim) if var.persistable and var.ndim > 2 else None
        return block.insert(op)

    def add_region(self, type: str, condition: str, body: Block) -> None:
        used, written = outer_names(body)
        if type == "while" and condition not in written:
            raise ValueError(f"a loop never writes its condition {condition}, and so would not end")
        self.add(type, dict(zip(REGIONS[type], ([condition], used))), {"Out": written}, {"sub_block": body})

    def is_array(self, name: str) -> bool:
        return self.block._var_recursive(name).kind is Kind.DENSE_TENSOR_ARRAY

    def _check_kinds(self, op: OpDesc) -> None:
        if op.type not in _STRUCTURAL and (found := list(filter(self.is_array, op.reads + op.output_arg_names))):
            raise ValueError(f"{found[0]} is an array, and not a tensor")
        slots = op.inputs | op.outputs
        for wants_array, wanted in enumerate(_STRUCTURAL.get(op.type, ())):
            for slot in wanted.split():
                if list(map(self.is_array, slots[slot])) != [wants_array]:
                    raise ValueError(f"{slot} must be one {'array' if wants_array else 'tensor'}, got {slots[slot]}")
        if op.type == "select_input" and len(set(map(self.is_array, slots["X"] + slots["Out"]))) > 1:
            raise ValueError("it mixes arrays and tensors")

    def check_written(self, names: Iterable[str]) -> None:
        if unset := [name for name in names if name not in self._written]:
            raise ValueError(f"{unset[0]} is read before anything writes it")

    def finish(self, feeds: list[str], fetches: list[str]) -> Model:
        if not fetches:
            raise ValueError("it has no outputs")
        self.check_written(self.program.global_block().var(name).name for name in fetches)
        return Model(self.program, feeds, fetches)
