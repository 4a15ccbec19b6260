"""What `backward`, `grad`, `.grad`, hooks and PyLayer mean while a function is being captured."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from yuloh import engine as E
from yuloh.autograd import PyLayer, PyLayerContext
from yuloh.core.history import ZEROS
from yuloh.core.mode import CaptureError, current_mode, using_mode
from yuloh.core.mutation import clone
from yuloh.core.tape import HookHandle
from yuloh.core.tensor import Tensor
from yuloh.jit.dy2static import convert
from yuloh.jit.nesting import filled, leaves_of, outline
from yuloh.ops.array import zeros_like
from yuloh.program.backward import _SumOfParts, append_gradients
from yuloh.program.definitions import Definition
from yuloh.program.execution import needed_ops
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.regions import outer_names
from yuloh.program.variable import Example, Kind, Variable

if TYPE_CHECKING:
    from yuloh.jit.recorder import CaptureRecorder


class Held(enum.Enum):
    """What a tensor has for a gradient."""

    NOTHING = enum.auto()
    ZEROS = enum.auto()
    DENSE = enum.auto()
    SPARSE = enum.auto()
    FOREIGN = enum.auto()  # its gradient goes on to hooks, or to a history from before the call


CLEARED = object()  # zeros if the tensor came with a gradient, and otherwise nothing


def held_by(tensor: Tensor) -> Held:
    if (node := tensor._node) is None:
        return Held.NOTHING
    if node.rule is not None or node.hooks or node.on_grad:
        return Held.FOREIGN
    if (grad := node.grad) is None or grad is ZEROS:
        return Held.NOTHING if grad is None else Held.ZEROS
    return Held.SPARSE if grad.is_selected_rows() else Held.DENSE


class _Call(Definition):
    """A Python function from a list of tensors to another, which runs eagerly in each run."""

    on_host = True

    def __init__(self, function: Callable[[list[Tensor]], list[Tensor]]) -> None:
        self.function = function

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Any) -> Slots:
        with using_mode(casting=op.casting):
            return {"Out": self.function(inputs["X"])}


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _replaced(shape: Any, leaves: list[Any], tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)
    return filled(shape, (next(remaining) if isinstance(leaf, Tensor) else leaf for leaf in leaves))


class ProgramTape:
    """Stands in for the eager tape. Gradients are kept by the name of their leaf's variable."""

    def __init__(self, recorder: CaptureRecorder) -> None:
        self.recorder = recorder
        self.given: dict[str, Tensor] = {}  # the tensors behind the program's inputs
        self.expected: dict[str, tuple[Held, ...]] = {}  # what leaves may hold when a run begins
        self.brought: dict[str, str] = {}  # the variables for the gradients that they hold then
        self.left: dict[str, Any] = {}  # what they hold now: a variable, None, ZEROS or CLEARED
        self.released: set[OpDesc] = set()  # the operators that `backward` has been through

    def outlives_call(self, var: Variable) -> Tensor | None:
        return self.given.get(var.name) if var.tensor is None else var.tensor

    def _leaf(self, tensor: Tensor) -> Variable:
        if self.recorder.program.current_block_idx:
            raise CaptureError("`.grad` cannot be used in a branch or loop that a tensor steers")
        return self.recorder.variable(tensor)

    def _current(self, var: Variable, exactly: bool) -> Any:
        """Unless `exactly`, the caller treats zeros and nothing alike, so that one program serves both."""
        name, tensor = var.name, self.outlives_call(var)
        if tensor is None or (name in self.left and self.left[name] is not CLEARED):
            return self.left.get(name)
        if (held := held_by(tensor)) is Held.FOREIGN:
            raise CaptureError(f"{name} has hooks, or a history from before the call, which its gradient must reach")
        empty = held in (Held.NOTHING, Held.ZEROS)
        if not exactly and (empty or name in self.left):
            local = (Held.NOTHING, Held.ZEROS, *((Held.DENSE, Held.SPARSE) if name in self.left else ()))
            self.expected.setdefault(name, local)
            return None
        self.expected[name] = (held,)
        if empty or name in self.left:
            return ZEROS if held in (Held.ZEROS, Held.DENSE) else None
        brought = self.left[name] = self._like(var, "grad")
        brought.kind, self.brought[name] = Kind.SELECTED_ROWS if held is Held.SPARSE else var.kind, brought.name
        return brought

    def _like(self, var: Variable, hint: str) -> Variable:
        twin = self.recorder.temporary(hint, var._spec.dtype, [Example(example.shape) for example in var.examples])
        twin.varies, twin.is_faithful = var.varies, var.is_faithful
        return twin

    def grad(self, tensor: Tensor) -> Tensor | None:
        var = self._leaf(tensor)
        if (found := self._current(var, True)) is ZEROS:
            found = self.left[var.name] = zeros_like(var)
        return found

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        self.left[self._leaf(tensor).name] = None if grad is None else self.recorder.variable(grad)

    def clear_gradient(self, tensor: Tensor, set_to_zero: bool) -> None:
        name = self._leaf(tensor).name
        now = self.left.get(name, CLEARED if self.outlives_call(self._leaf(tensor)) is not None else None)
        if not set_to_zero or (isinstance(now, Variable) and now.is_selected_rows()):
            self.left[name] = None
        else:
            self.left[name] = ZEROS if isinstance(now, Variable) else now

    def gradients(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        seeds: Sequence[Tensor | None],
        create_graph: bool,
        barriers: Sequence[Tensor] = (),
    ) -> list[Any]:
        recorder, ops = self.recorder, self.recorder.program.current_block().ops
        targets, sources, stops = (list(map(recorder.variable, items)) for items in (outputs, inputs, barriers))
        if recorder.program.current_block_idx:
            raise CaptureError("gradients cannot be taken in a branch or loop that a tensor steers")
        start, tracked = len(ops), [var for var in sources if var._tracked]
        spoiled, recorder.unrecorded = recorder.unrecorded, set()  # gradient operators read values as they were
        found = append_gradients(targets, tracked, seeds, {var.name for var in stops})
        recorder.unrecorded = spoiled
        for op in ops[start:] if not create_graph else ():
            op.differentiable = False
            for name in op.output_arg_names:
                op.block.var(name)._tracked = False
        by_name = {var.name: gradient for var, gradient in zip(tracked, found)}
        return [by_name.get(var.name) for var in sources]

    def backward(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], retain_graph: bool) -> None:
        targets = list(map(self._leaf, outputs))
        block = targets[0].block
        if not retain_graph:
            path = needed_ops(block, [var.name for var in targets], effects=False)
            self.released.update(op for op in path if any(block.var(name)._tracked for name in op.output_arg_names))
        leaves = [var for var in block.vars.values() if var._tracked and self._is_leaf(var)]
        for var, gradient in zip(leaves, self.gradients(targets, leaves, seeds, False)):
            if gradient is not None:
                before = self._current(var, False)
                self.left[var.name] = self._sum(before, gradient) if isinstance(before, Variable) else gradient

    def _is_leaf(self, var: Variable) -> bool:
        if var.op is None or self.outlives_call(var) is not None:
            return True
        return not var.op.differentiable or not any(var.block.var(name)._tracked for name in var.op.input_arg_names)

    def _sum(self, a: Variable, b: Variable) -> Tensor:
        if not (a.is_selected_rows() and b.is_selected_rows()):
            with using_mode(grad=False, casting=None):
                return a + b
        total = self._like(a, "sum")
        total.kind = a.kind
        self.recorder.append(
            self.recorder.new_op("sum", _SumOfParts(), {"X": [a.name, b.name]}, {"Out": [total.name]}, {})
        )
        return total

    def _call(self, type: str, function: Any, inputs: Sequence[Tensor], likes: Sequence[Variable]) -> list[Variable]:
        sources, results = list(map(self.recorder.variable, inputs)), [self._like(like, type) for like in likes]
        for var in results:
            var._tracked = current_mode().grad and E.is_inexact(var._spec.dtype) and any(x._tracked for x in sources)
        slots = {"X": [var.name for var in sources]}, {"Out": [var.name for var in results]}
        self.recorder.append(self.recorder.new_op(type, _Call(function), *slots, {}))
        return results

    def register_hook(self, tensor: Tensor, hook: Callable[..., Any]) -> HookHandle:
        var, hooks = self.recorder.variable(tensor), dict[int, Any]()
        if self.outlives_call(var) is not None or var.name in self.recorder.read:
            raise CaptureError("a hook can be captured only on a new result, before anything uses that")

        def hooked(tensors: list[Tensor]) -> list[Tensor]:
            twin = clone(tensors[0])
            for each in hooks.values() if not twin.stop_gradient else ():
                twin.register_hook(each)
            return [twin]

        self.recorder.rebind(var, self._call("register_hook", hooked, [var], [var])[0])
        return HookHandle(hooks, hook)

    def py_layer(self, layer: type[PyLayer], args: Any, kwargs: Any) -> Any:
        """`forward` is recorded only to learn the types of its results. Each run then applies the layer eagerly."""
        recorder, leaves, results = self.recorder, list[Any](), list[Any]()
        if not recorder.checked:
            return convert(layer.forward)(PyLayerContext(), *args, **kwargs)
        shape = outline((args, kwargs), leaves)
        inputs = list(map(recorder.variable, _tensors(leaves)))
        with recorder.program.in_new_block() as trial, using_mode(grad=False):
            returned = outline(convert(layer.forward)(PyLayerContext(), *args, **kwargs), results)
            likes = list(map(recorder.variable, _tensors(results)))
        used, written = outer_names(trial)
        if written or any(trial._var_recursive(name).tensor is None for name in set(used) - {x.name for x in inputs}):
            raise CaptureError(f"{layer.__name__}.forward writes to a tensor, or uses one that it was not given")
        as_ints = [isinstance(var, int) for var in inputs]

        def apply(tensors: list[Tensor]) -> list[Tensor]:
            args, kwargs = _replaced(shape, leaves, [int(x) if size else x for x, size in zip(tensors, as_ints)])  # type: ignore[misc]
            return _tensors(leaves_of(layer.apply(*args, **kwargs)))

        return _replaced(returned, results, self._call("py_layer", apply, inputs, likes))
