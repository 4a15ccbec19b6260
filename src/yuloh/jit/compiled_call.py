"""A captured call, the conditions under which it may be replayed, and its replay."""

from __future__ import annotations

import contextlib
import copy
import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from yuloh.core.history import ZEROS
from yuloh.core.mode import CaptureError, current_mode, using_mode
from yuloh.core.mutation import clone, overwrite, store
from yuloh.core.place import current_device
from yuloh.core.rng import default_generator
from yuloh.core.tensor import EagerTensor, Tensor
from yuloh.decomposition.decomp import decompose_as_switched
from yuloh.engine.device import on_host
from yuloh.jit import dy2static
from yuloh.jit.autograd import CLEARED, held_by
from yuloh.jit.capture import ConcreteProgram
from yuloh.jit.effects import Effects, HeldOutput
from yuloh.jit.sizes import Assume, BrokenAssumption, SizeVariable
from yuloh.jit.watch import Slot, Watch
from yuloh.program.execution import Frame, compiled
from yuloh.program.ir import Block, OpDesc
from yuloh.program.variable import Variable


def _assumptions(op: OpDesc) -> list[OpDesc]:
    inner = [each for item in op.attrs.values() if isinstance(item, Block) for each in item.ops]
    return [op] * isinstance(op.definition, Assume) + [found for each in inner for found in _assumptions(each)]


class CompiledCall:
    """Captures a call, or raises with the Python state as it was.

    A function that changes Python state is refused, unless `full_graph`. Then the tensors and flags that it assigns
    are assigned again after each run, and its other changes happen only now.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, Any],
        objects: Sequence[Any],
        unknown: Sequence[Collection[int]],
        full_graph: bool,
    ) -> None:
        self.concrete = concrete = ConcreteProgram(function, checked=True)
        self._device = current_device()
        recorder, before, printed = concrete.recorder, Watch([function, *objects], settled=False), HeldOutput()
        try:
            with dy2static.watching() as called, contextlib.redirect_stdout(sys.stdout if full_graph else printed):
                concrete.record(*arguments, unknown)
            changes = before.changes() + ["its arguments"] * concrete.changed_arguments
            if not full_graph and (changes or printed.tell()):
                effect = f"changes {changes[0]}" if changes else "prints"
                raise CaptureError(f"it {effect}, which a program would not do again")
            self.watch = Watch([function, *objects, *called, *concrete.parameters])
            self._effects = Effects(before, self.watch) if changes else None
            for tensor in recorder.inspected:
                self.watch.add_array(lambda tensor=tensor: on_host(tensor._data), tensor.name)  # type: ignore[misc]
            with using_mode(recorder=recorder):
                self._prepare()
        except BaseException:
            before.restore()
            raise
        concrete.finish()
        if self._effects:
            self._effects.withdraw()
            for name in [*self._effects.lost, *["its arguments"] * concrete.changed_arguments][:1]:
                warnings.warn(f"the function changes {name}, which happens only while it is captured", stacklevel=6)

    def _prepare(self) -> None:
        """Work out what a run must fetch, and what it must do around the program."""
        concrete, recorder, tape = self.concrete, self.concrete.recorder, self.concrete.recorder.tape
        block = concrete.main_program.global_block()
        released = {name for op in tape.released for name in op.output_arg_names}
        for op in block.ops:
            if op.differentiable and not released.isdisjoint(op.input_arg_names):
                released.update(op.output_arg_names)

        def fetched(item: Any) -> Any:
            if not isinstance(item, Variable):
                return item
            var = recorder.variable(item)
            return var.detach() if var._tracked and var.name in released and var.tensor is None else var

        self._outputs = list(map(fetched, concrete.outputs))
        self._assigned = [(slot, fetched(item)) for slot, item in self._effects.assignments] if self._effects else []
        self._gradients = {name: fetched(item) for name, item in tape.left.items() if _outlives(block.var(name))}
        self._written = {var.name: var.name not in recorder.unrecorded for var in concrete.inputs if var.op}
        self._retracked = [var for var in concrete.inputs if var._tracked != tape.given[var.name]._spec.requires_grad]
        self._retracked = [var for var in self._retracked if var.name not in self._written]
        items = (*self._outputs, *(item for _, item in self._assigned), *self._gradients.values())
        wanted = [*(item for item in items if isinstance(item, Variable)), *map(block.var, self._written)]

        variables = [recorder.variable(var) for var in block.vars.values() if var.tensor is not None]
        self._bound: dict[str, Any] = {var.name: var.tensor for var in variables}
        self._specs = {name: tensor._spec for name, tensor in self._bound.items()}
        names = {id(tensor): name for name, tensor in self._bound.items()}
        self._carried = [(slot, names[id(slot.value)]) for slot, _ in self._assigned if id(slot.value) in names]
        self._mutated = {tensor for name, tensor in self._bound.items() if block.var(name).op}
        self._names, self._expected, self._brought = [var.name for var in concrete.inputs], tape.expected, tape.brought
        self._is_recorded = any(var._tracked and var.op and var.tensor is None for var in wanted)
        decompose_as_switched(block)
        self._block = compiled(block, dict.fromkeys(var.name for var in wanted))
        if self._is_recorded and any(op.definition.on_host for op in self._block.differentiated - tape.released):
            raise CaptureError("a gradient through control flow or a PyLayer cannot be differentiated after the call")

        # A broken assumption abandons a run, so what has been written by then must be put back.
        checks = [(index, found) for index, op in enumerate(block.ops) for found in _assumptions(op)]
        earlier = block.ops[: checks[-1][0] + 1] if checks else []
        self._at_risk = self._bound.keys() & {name for op in earlier for name in op.output_arg_names}
        self._is_checked = bool(checks)
        self._depends_on_data = any(
            op.block.idx or not op.block._var_recursive(op.reads[0]).is_faithful for _, op in checks
        )
        tape.given.clear()

    @property
    def followed(self) -> list[Slot]:
        return [slot for slot, _ in self._carried]

    def follow(self, changed: Sequence[Slot]) -> None:
        """Where other tensors have been put in some slots before, take whichever is there at each call."""
        places, recorder = {slot.place for slot in changed}, self.concrete.recorder
        fixed = {*self._mutated, *recorder.inspected, *map(self._bound.get, self._expected | self._gradients)}
        replaced = {slot.get() for slot in changed if type(slot.get()) is EagerTensor} - fixed
        for name, tensor in self._bound.items():
            if tensor in replaced and (slots := self.watch.slots_of(tensor, places)):
                self._carried += [(slot, name) for slot in slots]
                self.watch.forget(slot.place for slot in slots)

    def fits(self, tensors: Sequence[Tensor]) -> bool:
        pairs = (pair for var, tensor in zip(self.concrete.inputs, tensors) for pair in zip(var.sizes, tensor.shape))
        return all(size == given or (size < 0 and given > 1) for size, given in pairs)

    def holds(self, tensors: Sequence[Tensor]) -> bool:
        """Whether the function would now do as it did."""
        if self._expected:
            leaves = self._bound | dict(zip(self._names, tensors))
            if not all(held_by(leaves[name]) in kinds for name, kinds in self._expected.items()):
                return False
        found: dict[str, Any] = {}
        for slot, name in self._carried:
            now = slot.get()
            if getattr(now, "_spec", None) is not self._specs[name] or found.setdefault(name, now) is not now:
                return False
        return (not self._effects or self._effects.can_recur()) and self.watch.holds()

    def aliases(self, tensors: Sequence[Tensor]) -> bool:
        """Whether a write would reach one of the arguments by a way that the program does not know."""
        for name, tensor in zip(self._names, tensors) if self._written or self._mutated else ():
            sharers = set(tensor._sharers.tensors() if tensor._sharers else [tensor])
            if not sharers.isdisjoint(self._mutated):
                return True
            if name in self._written and (len(sharers & set(tensors)) > 1 or sharers & set(self._bound.values())):
                return True
        return False

    def run(self, tensors: Sequence[Tensor], is_proven: bool) -> Any:
        """`is_proven` says that a run at these shapes has succeeded before."""
        given = self._bound | dict(zip(self._names, tensors))
        for slot, name in self._carried:
            given[name] = slot.get()
        for var in self._retracked:
            given[var.name].stop_gradient = var.stop_gradient
        values = given.copy()
        for name in self._written:
            values[name] = clone(given[name])
        for name, gradient in self._brought.items():
            values[gradient] = given[name].grad

        execute = self._block.run if not self._is_checked or (is_proven and not self._depends_on_data) else self._try
        mode, device = current_mode(), self._device if tensors else current_device()
        if mode.grad == self._is_recorded and mode.casting is None and device is current_device():
            execute(Frame(values))
        else:
            with using_mode(grad=self._is_recorded, casting=None, device=device):
                execute(Frame(values))

        for name, in_history in self._written.items():
            (overwrite if in_history else store)(given[name], values[name])
            values[name] = given[name]
        for name, gradient in self._gradients.items():
            _leave_gradient(given[name], _value(gradient, values))
        for slot, item in self._assigned:
            slot.set(_value(item, values))
        result = self.concrete.packed([_value(var, values) for var in self._outputs])
        return copy.copy(result) if type(result) is np.ndarray else result

    def _try(self, frame: Frame) -> None:
        with using_mode(grad=False):
            saved = [(frame.values[name], clone(frame.values[name])) for name in self._at_risk]
        seeds = default_generator.get_state()
        versions = [tensor.inplace_version for tensor, _ in saved]
        try:
            self._block.run(frame)
        except BrokenAssumption:
            default_generator.set_state(seeds)
            for (tensor, former), version in zip(saved, versions):
                if tensor.inplace_version != version:
                    store(tensor, former)
            raise


def _outlives(var: Variable) -> bool:
    return var.is_data or var.tensor is not None


def _value(item: Any, values: dict[str, Any]) -> Any:
    if not isinstance(item, Variable):
        return item
    return int(values[item.name]) if type(item) is SizeVariable else values[item.name]


def _leave_gradient(tensor: Tensor, gradient: Any) -> None:
    if gradient is CLEARED:
        tensor.clear_gradient()
    elif gradient is not ZEROS:
        tensor.grad = gradient
    elif tensor._node is not None:
        tensor._node.grad = ZEROS
