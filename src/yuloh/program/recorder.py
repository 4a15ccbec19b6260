"""Turning calls of operators into the operators of a program."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.conversion import plain
from yuloh.core.mode import CaptureError, Live, Recorder, current_mode, using_mode
from yuloh.core.operator import OPERATORS, Applied, Operator, operator
from yuloh.core.rng import Generator
from yuloh.core.tensor import Size, Tensor
from yuloh.engine import Value
from yuloh.ops.array import stack
from yuloh.program.arrays import operator_on_array
from yuloh.program.defaults import default_main_program
from yuloh.program.definitions import Alias, Formula, definition_of
from yuloh.program.inference import describe, is_first_write, try_examples
from yuloh.program.ir import EMPTY, Block, OpDesc, Program, Reference, Role, Slots, mapped
from yuloh.program.tracing import blaming
from yuloh.program.variable import Example, Variable

_PACKAGE = str(Path(__file__).parents[1])


class Literal:
    """An array as an attribute, which must be hashable."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __repr__(self) -> str:
        return np.array2string(self.array, threshold=8).replace("\n", "")


@operator("constant")
def _constant(values: Literal) -> Value:
    return E.constant(values.array)


@operator("share_data", view=True)
def _detach(x: Value) -> Value:
    return E.stop_gradient(x)


def users_line() -> str:
    """The innermost line on the stack that is not ours."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith((_PACKAGE, "<generated>")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


class ProgramRecorder(Recorder):
    """Appends to a program's current block. An eager tensor that turns up becomes a variable bound to that tensor."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self._bound = {var.tensor: var for var in program.list_vars() if var.tensor is not None}

    @property
    def is_static(self) -> bool:
        return type(self) is ProgramRecorder and self.program is default_main_program()

    def fixed_seed(self) -> Any:
        if not self.program.random_seed:
            return None
        self.program.seeds_drawn += 1
        generator = Generator()
        generator.set_state((self.program.random_seed, self.program.seeds_drawn))
        may_loop = self.program.current_block_idx != 0
        return Live(generator.next_seed, int) if may_loop else generator.next_seed()

    @contextlib.contextmanager
    def training_only(self) -> Iterator[None]:
        start = len(ops := self.program.current_block().ops)
        yield
        for op in ops[start:]:
            op.training_only = True

    def variable(self, tensor: Tensor, block: Block | None = None) -> Variable:
        """The variable that stands for a tensor in a block, by default the current one."""
        block = block or self.program.current_block()
        if not isinstance(tensor, Variable):
            return self._bound[tensor] if tensor in self._bound else self._bind(tensor)
        if (found := block._find_var_recursive(tensor.name)) is not None:
            return found
        if tensor.block.program is self.program or not tensor.is_stored:
            where = "a branch or loop that has ended" if tensor.block.program is self.program else "another program"
            raise ValueError(f"(InvalidArgument) variable {tensor.name} belongs to {where}")
        twin = object.__new__(type(tensor))  # programs share what is stored, by name
        vars(twin).update(vars(tensor), block=self.program.global_block(), op=None)
        return self.program.global_block().declare(twin)

    def _bind(self, tensor: Tensor) -> Variable:
        block = self.program.global_block()
        name = self.program.unused_name(tensor.name) if block.has_var(tensor.name) else tensor.name
        var = self._bound[tensor] = Variable(block, name, tensor._spec.dtype, [Example(tensor._spec.shape)] * 2)
        var.tensor, var.stop_gradient = tensor, tensor.stop_gradient
        return block.declare(var)

    def attribute(self, item: Any) -> Any:
        return plain(mapped(item, Tensor, lambda tensor: Reference(self.variable(tensor).name)))

    def new_op(self, type: str, definition: Any, inputs: Slots, outputs: Slots, attrs: dict[str, Any]) -> OpDesc:
        """An operator for the current block, in the current role and mode, and not yet in the block."""
        mode, block, role = current_mode(), self.program.current_block(), self.program.role
        return OpDesc(block, type, definition, inputs, outputs, attrs, role, mode.grad, mode.casting, users_line())

    def temporary(self, hint: str, dtype: E.DType = E.FLOAT32, examples: Any = ()) -> Variable:
        block = self.program.current_block()
        return block.declare(Variable(block, self.program.unused_name(f"{hint}.tmp"), dtype, examples))

    def record(self, operator: Operator, arguments: dict[str, Any]) -> Any:
        for item in map(arguments.get, operator.inputs):
            if isinstance(item, Tensor) and item.is_dense_tensor_array_type():
                return operator_on_array(operator.type, item, arguments.get("axis"))
        definition = Formula(operator)
        op = self.new_op(operator.type, definition, {}, {}, {})
        for name, slot in operator.inputs.items():
            tensors = [item] if isinstance(item := arguments[name], Tensor) else item if isinstance(item, list) else []
            if tensors:
                op.inputs[slot] = [self.variable(tensor).name for tensor in tensors]
            elif item is not operator.parameters[name].default or item is not None:
                op.attrs[name] = () if isinstance(item, list) else item
        op.attrs |= {key: self.attribute(arguments[name]) for name, key in operator.attributes.items()}
        sources = [op.block._var_recursive(name) for name in op.reads]
        if unknown := [var.name for var in sources if not var.examples]:
            raise ValueError(f"variable {unknown[0]} has no shape, and nothing has written it yet")

        inferred = try_examples(op, lambda inputs, attrs, _: definition.apply(inputs, attrs, op.casting))
        first: Applied = inferred.results[0]
        if not inferred.is_faithful and any(len(other.results) != len(first.results) for other in inferred.results):
            raise ValueError(f"the number of results depends on a size of {sources[0].name} that is not known")
        tracked = op.differentiable and any(var._tracked for var in sources)
        results = []
        for index, value in enumerate(first.results):
            results.append(var := None if value is None else self.temporary(operator.type))
            if var is not None:
                values = [applied.results[min(index, len(applied.results) - 1)] for applied in inferred.results]
                describe(var, values, inferred)
                var._tracked = tracked and E.is_inexact(var._spec.dtype)
        updated = {name: self.variable(arguments[name]) for name in first.updates}
        for var in updated.values():
            self.overwritten(var, tracked)
        names = [EMPTY if var is None else var.name for var in results]
        op.outputs = definition.by_slot(names, {name: var.name for name, var in updated.items()})
        self.append(op, operator.view)
        return first.pack(results)

    def append(self, op: OpDesc, view: bool = False) -> OpDesc:
        return op.block.insert(op)

    def copy(self, source: Variable, target: Variable) -> None:
        """Add an `assign` between two variables, and leave the target's description as it is."""
        is_plain = not (source.may_be_unset or source.is_dense_tensor_array_type())
        definition = Formula(OPERATORS["assign"]) if is_plain else Alias()
        self.append(self.new_op("assign", definition, {"X": [source.name]}, {"Out": [target.name]}, {}))
        target.may_be_unset |= source.may_be_unset
        self.overwritten(target, source._tracked and current_mode().grad)

    def assign(self, result: Tensor, out: Tensor) -> None:
        """Write a result, of any shape, under the name of `out`."""
        source, target = self.variable(result), self.variable(out)
        may_keep_old = target.is_stored or target.block is not self.program.current_block()
        is_alike = target.examples and (target._spec.dtype, target.ndim) == (source._spec.dtype, source.ndim)
        target.describe_as_any_of([target, source] if may_keep_old and is_alike else [source])
        self.copy(source, target)

    def overwritten(self, var: Variable, tracked: bool) -> None:
        """Note that an operator writes to a variable that already had a value."""
        var.describe(var._spec.dtype, [Example(example.shape) for example in var.examples])
        var._tracked |= tracked and not var.blocks_gradient and E.is_inexact(var._spec.dtype)

    def described(
        self, block: Block, type: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], attrs: Mapping[str, Any]
    ) -> OpDesc:
        """The operator that `append_op` was asked for, checked, with its outputs described."""

        def names(slots: Mapping[str, Any]) -> Slots:
            lists = {
                slot: item if isinstance(item, list | tuple) else [item]
                for slot, item in slots.items()
                if item is not None
            }
            return {
                slot: [item if isinstance(item, str) else self.variable(item, block).name for item in items]
                for slot, items in lists.items()
            }

        op = self.new_op(
            type,
            definition_of(type),
            names(inputs),
            names(outputs),
            {key: self.attribute(item) for key, item in attrs.items()},
        )
        op.block, op.role = block, Role(op.attrs.pop("op_role", op.role) & 3)
        with blaming(op):
            sources = [block._var_recursive(name) for name in op.reads]
            targets = [block._var_recursive(name) for name in op.output_arg_names]
            op.definition.check(op)
        op.definition.infer(op)
        for var in targets:
            examples = var.examples
            self.overwritten(var, any(source._tracked for source in sources))
            var.examples = examples if is_first_write(op, var) else var.examples
        return op

    def constant(self, array: np.ndarray) -> Tensor:
        return _constant(Literal(array))

    def stacked(self, tensors: list[Tensor]) -> Tensor:
        return stack(tensors)

    def rebind(self, target: Tensor, result: Tensor) -> Tensor:
        if not isinstance(target, Variable) or target.is_stored:
            raise CaptureError(f"a program cannot change the shape or dtype of the stored tensor {target.name}")
        former = object.__new__(type(target))
        vars(former).update(vars(target))
        target.block.vars[target.name] = former
        vars(target).clear()
        vars(target).update(vars(self.variable(result)))
        target.block.vars[target.name] = target
        return target

    def detached(self, tensor: Tensor) -> Tensor:
        with using_mode(recorder=current_mode().recorder or self):
            result = _detach(tensor)
        result.stop_gradient = True
        return result

    def shape_of(self, var: Variable) -> Size:
        return Size(var.sizes)

    def value_of(self, var: Variable) -> np.ndarray:
        """The elements of a variable, if they are the same in every run."""
        if var.varies or not var.examples or var.examples[0].value is None:
            var._no_elements()
        return var.examples[0].value
