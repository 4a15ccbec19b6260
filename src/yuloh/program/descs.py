"""The `.desc` of a program and of its parts: the same things, under the method names of Paddle's native objects."""

from __future__ import annotations

from typing import Any

from yuloh.program.ir import Block, OpDesc, Program
from yuloh.program.variable import Variable


class _Desc:
    """What a subclass does not spell differently comes from the thing itself."""

    def __init__(self, subject: Any) -> None:
        self._subject = subject

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_subject"), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Desc) and other._subject is self._subject

    def __hash__(self) -> int:
        return id(self._subject)


def _getter(name: str) -> Any:
    return lambda self: getattr(self._subject, name)


def _setter(name: str) -> Any:
    def set(self: _Desc, value: Any) -> None:
        setattr(self._subject, name, value)
        self._subject.block.program.changed()

    return set


class VarDesc(_Desc):
    _subject: Variable

    name, dtype, type, lod_level = map(_getter, ("name", "dtype", "type", "lod_level"))
    persistable, stop_gradient, need_check_feed = map(_getter, ("persistable", "stop_gradient", "is_data"))
    set_name, set_lod_level, set_need_check_feed = map(_setter, ("name", "lod_level", "is_data"))
    set_persistable, set_stop_gradient, set_type = map(_setter, ("persistable", "stop_gradient", "kind"))

    def shape(self) -> list[int]:
        return list(self._subject.sizes)

    def is_parameter(self) -> bool:
        return self._subject.is_parameter


class OperatorDesc(_Desc):
    _subject: OpDesc

    type, input_names, output_names, attr_names = map(_getter, ("type", "input_names", "output_names", "attr_names"))
    input_arg_names, output_arg_names = map(_getter, ("input_arg_names", "output_arg_names"))
    inputs, outputs = map(_getter, ("inputs", "outputs"))

    def set_input(self, slot: str, names: list[str]) -> None:
        _setter("inputs")(self, self._subject.inputs | {slot: list(names)})

    def set_output(self, slot: str, names: list[str]) -> None:
        _setter("outputs")(self, self._subject.outputs | {slot: list(names)})

    def check_attrs(self) -> None:
        self._subject.definition.check(self._subject)
        self._subject.block.program.changed()

    def infer_var_type(self, block: BlockDesc) -> None:
        self.check_attrs()

    def infer_shape(self, block: BlockDesc) -> None:
        self._subject.definition.infer(self._subject)


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


class BlockDesc(_Desc):
    _subject: Block

    id, parent = map(property, map(_getter, ("idx", "parent_idx")))

    def op_size(self) -> int:
        return len(self._subject.ops)

    def op(self, index: int) -> OperatorDesc:
        return OperatorDesc(self._subject.ops[index])

    def all_vars(self) -> list[VarDesc]:
        return list(map(VarDesc, self._subject.vars.values()))

    def has_var(self, name: str | bytes) -> bool:
        return self._subject.has_var(_text(name))

    def var(self, name: str | bytes) -> VarDesc:
        return VarDesc(self._subject.var(_text(name)))

    def find_var(self, name: str | bytes) -> VarDesc | None:
        return self.var(name) if self.has_var(name) else None

    def find_var_recursive(self, name: str | bytes) -> VarDesc | None:
        return None if (var := self._subject._find_var_recursive(_text(name))) is None else VarDesc(var)


class ProgramDesc(_Desc):
    _subject: Program

    num_blocks, _program = _getter("num_blocks"), property(lambda self: self._subject)

    def block(self, index: int) -> BlockDesc:
        return BlockDesc(self._subject.block(index))

    def flush(self) -> None:
        """Have the next run see changes that were made behind the program's back."""
        self._subject.changed()


def desc_of(subject: Any) -> Any:
    kinds = {Program: ProgramDesc, Block: BlockDesc, OpDesc: OperatorDesc, Variable: VarDesc}
    return next(desc for kind, desc in kinds.items() if isinstance(subject, kind))(subject)
