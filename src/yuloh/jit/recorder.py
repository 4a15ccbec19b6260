"""The recorder of `to_static`, which keeps the meaning that shapes, views and writes have in eager mode."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.mode import CaptureError, current_mode, using_mode
from yuloh.core.mutation import _write_view, store
from yuloh.core.operator import Operator, operator
from yuloh.core.tensor import Size, Tensor
from yuloh.engine import Value
from yuloh.jit.autograd import ProgramTape
from yuloh.jit.sizes import Assume, SizeVariable, as_size
from yuloh.ops.array import shape
from yuloh.program.definitions import Definition
from yuloh.program.ir import OpDesc, Program, Reference, Slots
from yuloh.program.recorder import ProgramRecorder
from yuloh.program.variable import CapturedVariable, Variable

_DETACH = "share_data"
_RESHAPES = ("reshape2", "flatten_contiguous_range", "unflatten", "split_heads")  # copy what is not contiguous
_CONTIGUOUS = (*_RESHAPES, "squeeze2", "unsqueeze2", _DETACH)


@operator("positions")
def _positions(x: Value) -> Value:
    return E.reshape(E.iota((x.size,), 0), x.shape)


class _Pause(Definition):
    """Ends a stretch, so that what follows reads an updated parameter as the leaf that it still is."""

    on_host = True

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Any) -> Slots:
        return {}


class _View(NamedTuple):
    """How a variable came from the one whose memory it would share in eager mode."""

    base: str
    steps: tuple[tuple[Operator, dict[str, Any], int], ...]  # each with its arguments, and which result
    version: int  # the count of writes to the base that it has seen

    def of(self, base: Tensor) -> Tensor:
        for step, arguments, index in self.steps:
            result = step.call(arguments | {next(iter(step.inputs)): base})
            base = result if isinstance(result, Tensor) else result[index]
        return base


class CaptureRecorder(ProgramRecorder):
    """Records one call. If `checked`, the first examples are the call's own shapes, and assumptions get checked."""

    tape: ProgramTape

    def __init__(self, program: Program, checked: bool) -> None:
        super().__init__(program)
        program.recorder, self.checked, self.tape = self, checked, ProgramTape(self)
        program.variable_class = CapturedVariable
        self.read: set[str] = set()
        self.writes: collections.Counter[str] = collections.Counter()
        self.unrecorded: set[str] = set()  # tracked variables that were last written outside the history
        self.inspected: list[Tensor] = []  # eager tensors whose elements Python has read
        self._views: dict[str, _View] = {}
        self._viewed_inside: set[str] = set()  # bases whose views the open branches and loops have used
        self._shapes: dict[tuple[str, Any], list[Any]] = {}

    # Sizes

    def _assume(self, inputs: Slots, **attrs: Any) -> None:
        self.append(self.new_op("assume", Assume(), inputs, {}, attrs))

    def shape_of(self, var: Variable) -> Size:
        if not var.varies or current_mode().recorder is not self:
            return Size(var.sizes)
        if (key := (var.name, self.program.current_block())) not in self._shapes:
            self._assume({"X": [var.name]}, sizes=var.sizes)
            whole = shape(var) if -1 in var.sizes else None
            sizes = [whole[axis] if size < 0 else size for axis, size in enumerate(var.sizes)]  # type: ignore[index]
            as_ints = self.checked and var.is_faithful
            self._shapes[key] = [as_size(size) if as_ints and type(size) is not int else size for size in sizes]
        return Size(self._shapes[key])

    def value_of(self, var: Variable) -> np.ndarray:
        values: list[Any] = [example.value for example in var.examples] or [None, None]
        first, second = values
        if first is None or (var.varies and not (var.is_faithful if self.checked else np.array_equal(first, second))):
            var._no_elements()
        if var.varies:
            self._assume({}, value=Reference(var.name), expected=tuple(first.ravel().tolist()))
        return first

    def inspecting(self, tensor: Tensor) -> None:
        if isinstance(tensor, Variable) or current_mode().tracing:
            return
        if tensor in self._bound and self.writes[self._bound[tensor].name]:
            raise CaptureError(f"the elements of {tensor.name} are not known, since the program writes to it")
        self.inspected.append(tensor)

    # Views and writes

    def variable(self, tensor: Tensor, block: Any = None) -> Variable:
        var = super().variable(tensor, block)
        if var.tensor is not None and var._tracked != var.tensor._spec.requires_grad:
            raise CaptureError(f"stop_gradient of {var.name} changes during the call")
        if (view := self._views.get(var.name)) and var.block.idx != self.program.current_block_idx:
            self._viewed_inside.add(view.base)
        if view and view.version != self.writes[view.base]:
            self._require_straight_line(f"{var.name} is a view of {view.base}, which has been written since")
            del self._views[var.name]
            with using_mode(grad=var._tracked):
                store(var, view.of(var.block._var_recursive(view.base)))
            self._views[var.name] = view._replace(version=self.writes[view.base])
        return var

    def _require_straight_line(self, situation: str) -> None:
        if self.program.current_block_idx:
            raise CaptureError(f"{situation}. A branch or loop that a tensor steers cannot keep them in step")

    def record(self, operator: Operator, arguments: dict[str, Any]) -> Any:
        # A size is an operand as a Python int is: it takes on the dtype of the others.
        sizes = [name for name in operator.inputs if type(arguments[name]) is SizeVariable and not operator.view]
        arguments = arguments | {name: self.attribute(arguments[name]) for name in sizes}
        inspected = len(self.inspected)
        result = super().record(operator, arguments)
        del self.inspected[inspected:]  # those were examples
        op = self.program.current_block().ops[-1]
        if operator.type == "squeeze2" and result.varies:  # its rank depends on the sizes
            self._assume({"X": [result.name]}, sizes=(-1,) * result.ndim)
        if operator.view and op.input_arg_names:
            source = op.input_arg_names[0]
            base, steps, _ = self._views.get(source, (source, (), 0))
            for index, name in enumerate(op.output_arg_names):
                self._views[name] = _View(base, (*steps, (operator, arguments, index)), self.writes[base])
        for name in op.output_arg_names if operator.updates else ():
            if name in op.input_arg_names and name in self._views:
                self._write_through(op.block._var_recursive(name))
        return result

    def _write_through(self, var: Variable) -> None:
        """Pass what was written into a view on to its base."""
        view = self._views[var.name]
        base, types = var.block._var_recursive(view.base), [step.type for step, _, _ in view.steps]
        scattered = next((index for index, type in enumerate(types) if type not in _CONTIGUOUS), len(types))
        if any(type in _RESHAPES for type in types[scattered:]):
            raise CaptureError(f"whether a write to {var.name} reaches {base.name} depends on their layout in memory")
        if var.block.idx != self.program.current_block_idx:
            self._require_straight_line(f"{var.name} is written, and is a view of {base.name}")
        with using_mode(grad=current_mode().grad and _DETACH not in types, casting=None):
            whole = set(types) == {_DETACH}
            store(base, var if whole else _write_view(base, view.of(_positions(base)), var))
        self._views[var.name] = view._replace(version=self.writes[view.base])

    def overwritten(self, var: Variable, tracked: bool) -> None:
        if var.name in self._viewed_inside:  # the next turn of a loop would find the view as it was
            self._require_straight_line(f"{var.name} is written, and has views")
        self.writes[var.name] += 1
        super().overwritten(var, tracked and var.tensor is None)

    def append(self, op: OpDesc, view: bool = False) -> OpDesc:
        find = op.block._var_recursive
        written = [var for var in map(find, op.output_arg_names) if var.name in op.input_arg_names]
        if op.differentiable and op.type != _DETACH and (spoiled := self.unrecorded.intersection(op.input_arg_names)):
            if lost := [name for name in spoiled if find(name).tensor is None or op.block.idx]:
                raise CaptureError(f"{lost[0]} needs a gradient, and was written in place outside the history")
            self.unrecorded = {name for name in self.unrecorded if find(name).tensor is None}
            super().append(self.new_op("pause", _Pause(), {}, {}, {}))
        has_history = op.differentiable and any(find(name)._tracked for name in op.input_arg_names)
        if op.type == "memcpy" and has_history and written and written[0].tensor is not None:
            raise CaptureError(f"a program cannot give the stored tensor {written[0].name} a history")
        if not op.definition.on_host:
            if any(var.tensor is not None and var._tracked for var in written):
                op.differentiable = False
            self.unrecorded.update(var.name for var in written if var._tracked and not op.differentiable)
        self.read.update(op.reads)
        if not op.block.idx:
            self._viewed_inside.clear()
        return super().append(op, view)

    def rebind(self, target: Tensor, result: Tensor) -> Tensor:
        if getattr(target, "is_data", False):
            raise CaptureError(f"a program cannot change the shape, dtype or history of its argument {target.name}")
        return super().rebind(target, result)

    def changing_stop_gradient(self, var: Variable, stop: bool) -> None:
        if stop and var._tracked and var.name in self.read and var.block is self.program.current_block():
            self.rebind(var, self.detached(var))  # what has used it so far still passes gradients through it
