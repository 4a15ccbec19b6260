"""Tensor arrays in programs. An array is described like its elements, and at run time it is a list of tensors.

A write makes a new list, so whoever holds an earlier state of the array, such as a gradient, keeps it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from yuloh import engine as E
from yuloh.core.conversion import as_tensor
from yuloh.core.mode import CaptureError
from yuloh.core.mutation import clone
from yuloh.core.tensor import Tensor, wrap
from yuloh.ops.array import concat, stack
from yuloh.program.definitions import Definition, define
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.variable import EXAMPLE_SIZES, Example, Kind, Variable, examples_of

if TYPE_CHECKING:
    from yuloh.program.execution import Frame
    from yuloh.program.recorder import ProgramRecorder


def written(items: list[Tensor], index: Any, x: Tensor) -> list[Tensor]:
    """The list, with `x` in place of an element or just past the end."""
    if not -len(items) <= (position := operator.index(index)) <= len(items):
        raise IndexError(f"cannot write at {position} in an array of {len(items)}")
    items[position : position + 1 or None] = [x]
    return items


def element(items: Sequence[Tensor], index: Any) -> Tensor:
    if not -len(items) <= (position := operator.index(index)) < len(items):
        raise IndexError(f"cannot read at {position} in an array of {len(items)}")
    return items[position]


def joined(items: Sequence[Tensor], axis: int, use_stack: bool) -> tuple[Tensor, Tensor]:
    """The elements as one tensor, and the size of each along that axis."""
    if not items:
        raise ValueError("an empty array cannot become a tensor")
    whole = (stack if use_stack else concat)(items, axis)
    sizes = [item.shape[axis] if -item.ndim <= axis < item.ndim else 1 for item in items]
    return whole, wrap(np.array(sizes, np.int64))


def _variable(op: OpDesc, slot: str) -> Variable:
    return op.block._var_recursive((op.inputs | op.outputs)[slot][0])


def _elements_of(op: OpDesc) -> Variable:
    if not (array := _variable(op, "X")).examples:
        raise ValueError(f"(InvalidArgument) {op.type}: nothing has been written to the array {array.name}")
    return array


class _OnArray(Definition):
    on_host = takes_unset = True  # an array that nothing has written is empty

    def check(self, op: OpDesc) -> None:
        if "I" in op.inputs:
            index = _variable(op, "I")
            if index._spec.dtype.kind not in "iu" or set(index.sizes) - {1, -1}:
                raise TypeError(f"an index into an array must be one integer, got {index._spec.type}")


@define("create_array")
class CreateArray(_OnArray):
    def infer(self, op: OpDesc) -> None:
        _variable(op, "Out").kind = Kind.DENSE_TENSOR_ARRAY

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": [[]]}


@define("copy_array")
class CopyArray(_OnArray):
    def infer(self, op: OpDesc) -> None:
        _variable(op, "Out").describe_as_any_of([_variable(op, "X")])

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": [inputs["X"][0] or []]}


@define("write_to_array")
class WriteToArray(_OnArray):
    """`Out` is `Array` with `X` at `I`. Unless `Array` is given, it is `Out` itself."""

    def check(self, op: OpDesc) -> None:
        super().check(op)
        op.inputs.setdefault("Array", list(op.outputs["Out"]))

    def infer(self, op: OpDesc) -> None:
        x, before, after = (_variable(op, slot) for slot in ("X", "Array", "Out"))
        if before.examples and before._spec.dtype != x._spec.dtype:
            raise TypeError(f"(InvalidType) {x._spec.type} cannot be written to an array of {before._spec.dtype}")
        after.describe_as_any_of([before, x] if before.examples and before.ndim == x.ndim else [x])
        after.kind = Kind.DENSE_TENSOR_ARRAY

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        (x,), (index,), (items,) = inputs["X"], inputs["I"], inputs["Array"]
        return {"Out": [written(list(items or ()), index, clone(x) if _variable(op, "X").is_stored else x)]}


@define("read_from_array")
class ReadFromArray(_OnArray):
    def infer(self, op: OpDesc) -> None:
        (out := _variable(op, "Out")).describe_as_any_of([_elements_of(op)])
        out.kind = Kind.DENSE_TENSOR

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": [element(inputs["X"][0] or (), inputs["I"][0])]}


@define("lod_array_length")
class ArrayLength(_OnArray):
    def infer(self, op: OpDesc) -> None:
        _variable(op, "Out").describe(E.INT64, examples_of([1]))

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": [wrap(np.array([len(inputs["X"][0] or ())], np.int64))]}


@define("tensor_array_to_tensor")
class ArrayToTensor(_OnArray):
    def check(self, op: OpDesc) -> None:
        op.attrs = {"axis": 0, "use_stack": False} | op.attrs

    def infer(self, op: OpDesc) -> None:
        array, out, stacks = _elements_of(op), _variable(op, "Out"), bool(op.attrs["use_stack"])
        axis = E.normalize_axis(op.attrs["axis"], array.ndim + stacks)
        shapes = [(*e.shape[:axis], n, *e.shape[axis + (not stacks) :]) for e, n in zip(array.examples, EXAMPLE_SIZES)]
        out.describe(array._spec.dtype, list(map(Example, shapes)))
        out.is_faithful = False
        for sizes in map(op.block._var_recursive, op.output("OutIndex")):
            sizes.describe(E.INT64, examples_of([-1]))
            sizes.is_faithful = False

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        whole, sizes = joined(inputs["X"][0], attrs["axis"], attrs["use_stack"])
        return {"Out": [whole], "OutIndex": [sizes]}


def _result(array: Variable, type: str, inputs: dict[str, Any]) -> Variable:
    program = array.block.program
    out = program.recorder.temporary(type)
    program.current_block().append_op(type, {"X": array, **inputs}, {"Out": out})
    return out


class Array(Variable):
    """A variable that holds an array. It is changed in place, like a list."""

    kind = Kind.DENSE_TENSOR_ARRAY

    @classmethod
    def declared(cls, recorder: ProgramRecorder, dtype: E.DType = E.FLOAT32) -> Variable:
        block = recorder.program.current_block()
        return block.declare(cls(block, recorder.program.unused_name("array"), dtype))

    @classmethod
    def of(cls, recorder: ProgramRecorder, items: Sequence[Any], dtype: E.DType = E.FLOAT32) -> Variable:
        array = cls.declared(recorder, dtype)
        array.block.append_op("create_array", outputs={"Out": array})
        for index, item in enumerate(items):
            array[index] = item
        return array

    def __getitem__(self, index: Any) -> Variable:
        if isinstance(index, slice):
            raise CaptureError(f"the array {self.name} cannot be sliced")
        return _result(self, "read_from_array", {"I": as_tensor(index)})

    def __setitem__(self, index: Any, x: Any) -> None:
        inputs = {"X": as_tensor(x), "I": as_tensor(index)}
        self.block.program.current_block().append_op("write_to_array", inputs, {"Out": self})

    def length(self) -> Variable:
        return _result(self, "lod_array_length", {})

    def append(self, x: Any) -> None:
        self[self.length()] = x

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def _refuse(self, *args: Any) -> NoReturn:
        raise CaptureError(f"the array {self.name} can be indexed, appended to and joined, but is otherwise no list")

    pop = insert = remove = reverse = clear = copy = __add__ = __radd__ = __iadd__ = __mul__ = __delitem__ = _refuse

    def joined(self, axis: int, use_stack: bool) -> tuple[Variable, Variable]:
        program, type = self.block.program, "tensor_array_to_tensor"
        whole, sizes = program.recorder.temporary(type), program.recorder.temporary(type)
        outputs = {"Out": whole, "OutIndex": sizes}
        program.current_block().append_op(type, {"X": self}, outputs, {"axis": axis, "use_stack": use_stack})
        return whole, sizes

    def __len__(self) -> int:
        raise CaptureError(f"the length of the array {self.name} is not known; use paddle.tensor.array_length")


def operator_on_array(type: str, array: Any, axis: Any) -> Variable:
    """What an operator of the registry means when it is given an array."""
    if type not in ("concat", "stack"):
        raise TypeError(f"{array.name} is a tensor array; read an element of it, or concatenate or stack it")
    return Array.joined(array, operator.index(axis), type == "stack")[0]
