"""What the back ends share of lowering: where each value lies, and which fused kernel computes it."""

from __future__ import annotations

import abc
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from yuloh.engine.deferring import Deferred, deferred
from yuloh.engine.fusion import Domain, Formula, Group, stored_formulas
from yuloh.engine.graph import Graph, Node, Value
from yuloh.engine.layout import Buffer, Order, View, prevailing_order
from yuloh.engine.passes import source_of
from yuloh.engine.primitives.elementwise import CONSTANT, copy
from yuloh.engine.primitives.movement import BARRIER, BROADCAST, CONCAT, IOTA, RESHAPE, SLICE, SPLIT, TRANSPOSE
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.varying import refuse


class Walk(abc.ABC):
    """Walks a graph in order, giving each stored value a view and appending the commands that fill it.

    A fused kernel keeps its place in the list while later values join it, and is generated last.
    """

    def __init__(self, graph: Graph, inputs: Sequence[View], destinations: dict[Value, View]) -> None:
        self.graph, self._formulas = graph, stored_formulas(graph, self.is_fusible)
        self._views = dict(zip(graph.inputs, inputs))
        self._destinations = destinations  # where values should be written, if their kernels can
        self._commands: list[Any] = []  # the back end's own, and groups
        self._ready: dict[Value, float] = {}  # the position of the last command that writes each value
        self._groups: dict[Value, list[Group]] = {}  # the groups that load or compute each value
        self._wanted = set(graph.outputs)  # the values that something reads from memory
        self._readers, outputs = graph.readers(), set(map(source_of, graph.outputs))
        # The parts of a concatenation are computed in place.
        self._joined = {
            part: (node, start)
            for node in graph.nodes
            if node.primitive is CONCAT and self.joins_in_place(node)
            for part, start in zip(node.inputs, _starts(node))
            if part not in outputs and not any(reader.primitive.overwrites for reader in self._readers[part])
        }
        self._node: Node

    @abc.abstractmethod
    def is_fusible(self, node: Node) -> bool: ...

    @abc.abstractmethod
    def joins_in_place(self, concat: Node) -> bool: ...

    @abc.abstractmethod
    def copy(self, destination: View, source: View) -> None: ...

    @abc.abstractmethod
    def _computed(self, node: Node, inputs: list[View]) -> Sequence[View]:
        """Append the commands for a node that neither fuses nor is a view, and give its results."""

    def _walk(self) -> None:
        for node in self.graph.nodes:
            self._node = node
            if node.primitive is copy and self._takes_over(node):
                self._wanted.update(node.inputs)
                self._views[node.outputs[0]] = self._views[node.inputs[0]]
                self._ready[node.outputs[0]] = self._ready_at(node.inputs)
            elif not self.is_fusible(node):
                self._wanted.update(node.inputs)
                before = len(self._commands)
                self._views.update(zip(node.outputs, self._lower(node, [self._views[v] for v in node.inputs])))
                ready = len(self._commands) - 1 if len(self._commands) > before else self._ready_at(node.inputs)
                self._ready.update(dict.fromkeys(node.outputs, before - 0.5 if node.primitive is BARRIER else ready))
            elif formula := self._formulas.get(node.outputs[0]):
                self._fuse(node, formula)

    def _takes_over(self, copying: Node) -> bool:
        """Whether a copy may keep its source's memory, since that is a whole buffer that nothing else will read."""
        (result,), view = copying.outputs, self._views.get(copying.inputs[0])
        if not view or view.repeats or view.buffer.size != view.size * view.dtype.itemsize:
            return False
        if result not in self._formulas or result in self._destinations or result in self._joined:
            return False
        sharers = list(copying.inputs)
        for value in sharers:  # which grows meanwhile
            is_shown = value in self.graph.inputs or value in self.graph.outputs
            if is_shown or not value.node or value.node.primitive.multiple or len(self._readers[value]) > 1:
                return False
            if value.node.primitive is not copy:  # which has checked those before it
                sharers += [v for v in value.node.inputs if v in self._views and self._views[v].buffer is view.buffer]
        return True

    def _ready_at(self, values: Sequence[Value]) -> float:
        return max((self._ready.get(value, -1) for value in values), default=-1)

    def _is_ready_for(self, group: Group, formula: Formula) -> bool:
        return self._ready_at([leaf for leaf in formula.leaves if leaf not in group.members]) < group.position

    def _fuse(self, node: Node, formula: Formula) -> None:
        value = node.outputs[0]
        near = {group for leaf in formula.leaves for group in self._groups.get(leaf, ())[-4:]}
        fitting = [group for group in near if self._is_ready_for(group, formula) and group.admits(value, formula)]
        if not (group := max(fitting, key=lambda group: group.position, default=None)):
            shape = node.inputs[0].shape if isinstance(node.primitive, Reduction) else value.shape
            group = self._new_group(Domain(shape, self._order_for(value, formula, shape)), formula)
        group.add(value, formula)
        self._wanted.update(group.leaves)
        for item in (value, *formula.leaves):
            self._groups.setdefault(item, []).append(group)
        missing = len(group.domain.shape) - value.ndim
        order = tuple(axis - missing for axis in group.domain.order if axis >= missing)
        view = self._place(value, order)
        if isinstance(node.primitive, Reduction) and not view.is_dense(view.order):  # unlike its partial results
            view = View.new(value.shape, value.dtype, order)
        self._views[value] = view
        self._ready[value] = group.position

    def _new_group(self, domain: Domain, formula: Formula) -> Group:
        self._commands.append(group := Group(domain, len(self._commands)))
        return group

    def _order_for(self, value: Value, formula: Formula, shape: tuple[int, ...]) -> Order:
        views = [self._views[leaf] for leaf in formula.leaves]
        if (destination := self._destinations.get(value)) and value.shape == shape:
            return destination.order
        for reader in self._readers[value]:  # zeros that are about to be written on lie as what is written does
            part = self._views.get(reader.inputs[1]) if reader.primitive.overwrites else None
            if part and len(part.shape) == len(shape) and all(map(_is_uniform, views)):
                return part.order
        return prevailing_order(views, shape)

    def _place(self, value: Value, order: Order | None) -> View:
        if value not in self._destinations and value in self._joined:
            node, start = self._joined[value]
            whole = self._destinations[node.outputs[0]] = self._place(node.outputs[0], order)
            axis = node.params["axis"]
            self._destinations[value] = whole.narrow(axis, start, value.shape[axis])
        return self._destinations.get(value) or View.new(value.shape, value.dtype, order)

    def _lower(self, node: Node, inputs: list[View]) -> Sequence[View]:
        primitive = node.primitive
        if primitive is CONSTANT or primitive is IOTA:
            return [_constant(node)]
        if primitive is RESHAPE:
            return [self._reshaped(inputs[0], node.params["shape"])]
        return _viewed(node, inputs[0]) if primitive.view else self._computed(node, inputs)

    def _reshaped(self, view: View, shape: tuple[int, ...]) -> View:
        """If it takes a copy, one that keeps the layout where that is enough, as after repeating pixels."""
        if reshaped := view.reshaped(shape):
            return reshaped
        if not (reshaped := (twin := View.new(view.shape, view.dtype, view.order)).reshaped(shape)):
            reshaped = (twin := View.new(view.shape, view.dtype)).reshaped(shape)
        assert reshaped is not None
        self.copy(twin, view)
        return reshaped


def _constant(node: Node) -> View:
    array, value = deferred(operator.call, functools.partial(node.primitive.compute, **node.params)), node.outputs[0]
    if isinstance(array, Deferred):
        return View.given(value.shape, value.dtype, None, Buffer(constant=deferred(_row_major, array)))
    return View.constant(array)


def _row_major(array: Any) -> Any:
    return array if array.flags.c_contiguous else refuse("a constant is not row-major")


def _viewed(node: Node, x: View) -> list[View]:
    primitive, params = node.primitive, node.params
    if primitive is SLICE:
        return [x.sliced(params["spans"])]
    if primitive is SPLIT:
        starts = itertools.accumulate(params["sizes"], initial=0)
        return [x.narrow(params["axis"], start, size) for start, size in zip(starts, params["sizes"])]
    function, shape = functools.partial(primitive.compute, **params), node.outputs[0].shape
    if primitive is TRANSPOSE:
        return [x.restrided(shape, (x.strides[axis] for axis in params["axes"])).by(function)]
    return [x.broadcast(shape).by(function) if primitive in (BROADCAST, BARRIER) else x.through(function)]


def _starts(concat: Node) -> Iterator[int]:
    return itertools.accumulate((part.shape[concat.params["axis"]] for part in concat.inputs), initial=0)


def _is_uniform(view: View) -> bool:
    return all(size == 1 or stride == 0 for size, stride in zip(view.shape, view.strides))
