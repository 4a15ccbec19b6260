"""The meaning of every `*_grad` operator, derived from that of its forward operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from yuloh import engine as E
from yuloh.core.mode import current_mode, using_mode
from yuloh.core.mutation import clone, is_recorded
from yuloh.core.tape import gradients
from yuloh.core.tensor import Tensor
from yuloh.engine.derivatives import pull_back
from yuloh.ops.array import zeros_like
from yuloh.program.definitions import Definition
from yuloh.program.ir import EMPTY, OpDesc, Slots

if TYPE_CHECKING:
    from yuloh.program.execution import Frame
    from yuloh.program.tracing import Tracer


class Gradient(Definition):
    """It has the forward operator's input slots and attributes, and a slot of gradients for each of its outputs."""

    takes_unset = True

    def __init__(self, forward: OpDesc) -> None:
        self.forward, self.on_host = forward, forward.definition.on_host
        self.sparse = [slot for slot in forward.definition.sparse if slot not in forward.outputs]
        self.arriving: dict[str, str] = {}  # from the forward operator's output slots to this one's input slots
        for slot in forward.outputs:
            self.arriving[slot] = f"{slot}@GRAD"
            while self.arriving[slot] in forward.inputs:
                self.arriving[slot] += "@GRAD"

    def relinked(self, ops: Mapping[OpDesc, OpDesc]) -> Definition:
        return Gradient(ops.get(self.forward, self.forward))

    def infer(self, op: OpDesc) -> None:
        """A gradient is declared like its variable."""

    def _pairs(self, outputs: Slots, inputs: Slots) -> list[tuple[Any, Any]]:
        """Each forward result that has a gradient, with that gradient."""
        pairs = (
            pair for slot, name in self.arriving.items() for pair in zip(outputs.get(slot, ()), inputs.get(name, ()))
        )
        return [(result, gradient) for result, gradient in pairs if result is not None and gradient is not None]

    def _wanted(self, op: OpDesc, sources: Slots) -> Slots:
        return {
            slot: [None if name == EMPTY else item for name, item in zip(names, sources[slot.removesuffix("@GRAD")])]
            for slot, names in op.outputs.items()
        }

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        sources, outputs = tracer.isolated(self.forward, inputs, attrs)
        pairs, wanted = self._pairs(outputs, inputs), self._wanted(op, sources)
        given = [*_leaves(sources), *tracer.lives.values()]
        graph, asked = E.Graph(given, [result for result, _ in pairs]), _leaves(wanted)
        with using_mode(tracing=True):  # a derivative may call other operators
            found = dict(zip(asked, pull_back(graph, [gradient for _, gradient in pairs], asked)))
        return _mapped(wanted, lambda value: E.zeros_like(value) if found[value] is None else found[value])

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        sources, outputs, originals = frame.tapes[self.forward]
        pairs = [
            pair
            for result, gradient in self._pairs(outputs, inputs)
            for pair in (zip(result, gradient) if isinstance(result, list) else [(result, gradient)])
            if pair[0] is not None and pair[1] is not None
        ]
        wanted = self._wanted(op, sources)
        asked, results, seeds = _leaves(wanted), [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        found = dict(zip(asked, gradients(results, asked, seeds, True, current_mode().grad, originals)))
        return _mapped(wanted, lambda tensor: zeros_like(tensor) if found[tensor] is None else found[tensor])


def _mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(item, dict):
        return {slot: _mapped(items, change) for slot, items in item.items()}
    if isinstance(item, list):
        return [_mapped(part, change) for part in item]
    return None if item is None else change(item)


def _leaves(slots: Slots) -> list[Any]:
    found: list[Any] = []
    _mapped(slots, found.append)
    return found


def _as_leaf(tensor: Tensor) -> Tensor:
    if is_recorded(tensor):  # the whole run is being differentiated too
        return clone(tensor)
    leaf = tensor.detach()
    leaf.stop_gradient = not E.is_inexact(tensor._spec.dtype)
    return leaf


def run_taped(op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
    """Run a host operator with a history of its own, and leave that in the frame for its gradient operator."""
    sources, originals = _mapped(inputs, _as_leaf), [tensor for tensor in _leaves(inputs) if is_recorded(tensor)]
    if isinstance(op.definition, Gradient):  # its results will depend on the forward operator's leaves
        sources |= frame.tapes[op.definition.forward][0]
    with using_mode(grad=True):
        outputs = op.definition.run(op, sources, attrs, frame)
    frame.tapes[op] = sources, outputs, originals
    return outputs if originals else _mapped(outputs, Tensor.detach)
