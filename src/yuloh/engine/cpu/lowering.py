"""From a graph and the strides of its inputs to a schedule: fusion, layout and the choice of kernels."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from yuloh.engine.cpu.fusion import Formula, Group, copying, stored_formulas
from yuloh.engine.cpu.kernels import along_axis, convolution, loop, movement, pooling, products
from yuloh.engine.cpu.kernels.arithmetic import has_vector_type, is_fusible
from yuloh.engine.cpu.kernels.epilogue import chain_products, with_epilogue
from yuloh.engine.cpu.kernels.fused import Domain
from yuloh.engine.cpu.layout import Buffer, Order, View, dense_strides, prevailing_order
from yuloh.engine.cpu.rules import Builder, rule_for
from yuloh.engine.cpu.schedule import Command, HostCall, Launch
from yuloh.engine.graph import Graph, Node, Type, Value, trace
from yuloh.engine.passes import source_of
from yuloh.engine.primitives.elementwise import CONSTANT, Elementwise, copy
from yuloh.engine.primitives.movement import BARRIER, CONCAT, IOTA, RESHAPE
from yuloh.engine.primitives.reduction import Reduction

_KERNEL_MODULES = along_axis, convolution, loop, movement, pooling, products  # importing them registers their rules


class Lowering(Builder):
    """Walks a graph in order, giving each stored value a view and appending the commands that fill it.

    A fused kernel keeps its place in the list while later values join it, and is generated last. One that waits only
    for a product goes right behind it, where it may become its epilogue.
    """

    def __init__(self, graph: Graph, inputs: Sequence[View], destinations: dict[Value, View]) -> None:
        self.graph, self._formulas = graph, stored_formulas(graph)
        self._views = dict(zip(graph.inputs, inputs))
        self._destinations = destinations  # where values should be written, if their kernels can
        self._commands: list[Command | Group] = []
        self._followers: dict[int, Group] = {}  # by the position of a product
        self._ready: dict[Value, float] = {}  # the position of the last command that writes each value
        self._groups: dict[Value, list[Group]] = {}  # the groups that load or compute each value
        self._wanted = set(graph.outputs)  # the values that something reads from memory
        self._readers, outputs = graph.readers(), set(map(source_of, graph.outputs))
        # The parts of a concatenation are computed in place.
        self._joined = {
            part: (node, start)
            for node in graph.nodes
            if node.primitive is CONCAT and rule_for(node)
            for part, start in zip(node.inputs, _starts(node))
            if part not in outputs and not any(reader.primitive.overwrites for reader in self._readers[part])
        }
        self._node: Node

    def run(self) -> tuple[list[Command], list[View]]:
        for node in self.graph.nodes:
            self._node = node
            if not is_fusible(node):
                self._wanted.update(node.inputs)
                before = len(self._commands)
                self._views.update(zip(node.outputs, self._lower(node, [self._views[v] for v in node.inputs])))
                ready = len(self._commands) - 1 if len(self._commands) > before else self._ready_at(node.inputs)
                self._ready.update(dict.fromkeys(node.outputs, before - 0.5 if node.primitive is BARRIER else ready))
            elif formula := self._formulas.get(node.outputs[0]):
                self._fuse(node, formula)
        commands: list[Command] = []
        for position, item in enumerate(self._commands):
            if isinstance(item, Launch) and position in self._followers:
                commands += self._generate(self._followers[position], after=item)
            else:
                commands += self._generate(item) if isinstance(item, Group) else [item]
        return chain_products(commands), [self._views[value] for value in self.graph.outputs]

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
        latest = self._ready_at(formula.leaves)
        command = self._commands[latest] if isinstance(latest, int) and latest >= 0 else None
        blocks = command.blocks if isinstance(command, Launch) and latest not in self._followers else None
        if blocks and blocks.result.size == math.prod(domain.shape):
            return self._followers.setdefault(int(latest), Group(domain, latest + 0.5))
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

    def _generate(self, group: Group, after: Launch | None = None) -> list[Command]:
        launch, unfinished = group.launch(self._views, self._wanted, after.blocks if after else None)
        commands: list[Command] = [launch]
        if after:
            results = [self._views[value] for value in group.members if value in self._wanted]
            commands = (
                [with_epilogue(after, launch, [] if unfinished else results)] if launch.blocks else [after, launch]
            )
        for reduction, partials, final in unfinished:
            fold = functools.partial(reduction.over, axes=0, keepdims=True)
            commands += lower_formula(fold, [partials], final[np.newaxis])
        return commands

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
            return [View.constant(primitive.compute(**node.params))]
        if primitive is RESHAPE:
            return [self._reshaped(inputs[0], node.params["shape"])]
        if primitive.view:
            view = functools.partial(primitive.compute, **node.params)
            if not primitive.multiple:
                return [inputs[0].through(view)]
            return [inputs[0].through(lambda x, i=i: view(x)[i]) for i in range(len(node.outputs))]  # type: ignore[misc]
        if lower := rule_for(node):
            results = lower(self, *inputs, **node.params)
            return [results] if isinstance(results, View) else results
        return self._on_host(node, inputs)

    def _reshaped(self, view: View, shape: tuple[int, ...]) -> View:
        """If it takes a copy, one that keeps the layout where that is enough, as after repeating pixels."""
        for source in (view, View.new(view.shape, view.dtype, view.order), View.new(view.shape, view.dtype)):
            with contextlib.suppress(ValueError):
                reshaped = source.through(lambda array: array.reshape(shape, copy=False))
                break
        self.copy(source, view)
        return reshaped

    def _on_host(self, node: Node, inputs: list[View]) -> Sequence[View]:
        primitive, compute = node.primitive, node.primitive.evaluator(node)
        label = f"numpy {primitive} {list(node.outputs[0].shape)}"
        if primitive.overwrites:
            self.emit(HostCall(lambda *arrays: [compute(*arrays)], inputs, label=label))
            return inputs[:1]
        order = prevailing_order(inputs, node.outputs[0].shape) if isinstance(primitive, Elementwise) else None
        results = [
            View(Buffer(), value.dtype, value.shape, dense_strides(value.shape, order)) for value in node.outputs
        ]
        self.emit(
            HostCall(compute if primitive.multiple else lambda *arrays: [compute(*arrays)], inputs, results, label)
        )
        return results

    def emit(self, command: Command) -> None:
        self._commands.append(command)

    def place(self, order: Order | None = None) -> View:
        return self._place(self._node.outputs[0], order)

    def result(self, order: Order | None = None, index: int = 0, exactly: bool = False) -> View:
        value = self._node.outputs[index]
        view, innermost = self._place(value, order), (order or range(value.ndim))[-1:]
        suits = view.is_dense(order) if exactly else all(view.strides[a] == 1 or view.shape[a] == 1 for a in innermost)
        return view if suits else View.new(value.shape, value.dtype, order)

    def lowered(self, graph: Graph, inputs: Sequence[View], destinations: Sequence[View]) -> list[Command]:
        return _lower_into(graph, inputs, destinations)

    def compute(self, formula: Callable[..., Value], inputs: Sequence[View], destination: View) -> None:
        self._commands += lower_formula(formula, inputs, destination)


def _starts(concat: Node) -> Iterator[int]:
    return itertools.accumulate((part.shape[concat.params["axis"]] for part in concat.inputs), initial=0)


def _is_uniform(view: View) -> bool:
    return all(size == 1 or stride == 0 for size, stride in zip(view.shape, view.strides))


def _lower_into(graph: Graph, inputs: Sequence[View], destinations: Sequence[View]) -> list[Command]:
    """The commands that leave each output of a graph in a given place."""
    commands, views = Lowering(graph, inputs, dict(zip(graph.outputs, destinations))).run()
    for view, destination in zip(views, destinations):
        if not view.coincides(destination):
            commands += lower_formula(copy, [view], destination)
    return commands


def _copy_by_numpy(destination: np.ndarray, source: np.ndarray) -> tuple[()]:
    destination[...] = source
    return ()


def lower_formula(formula: Callable[..., Value], inputs: Sequence[View], destination: View) -> list[Command]:
    if formula is copy:
        return [
            copying(destination, *inputs)
            if has_vector_type(destination.dtype)
            else HostCall(_copy_by_numpy, [destination, *inputs])
        ]
    graph = trace(lambda *values: [formula(*values)], [Type(view.shape, view.dtype) for view in inputs])
    return _lower_into(graph, inputs, [destination])
