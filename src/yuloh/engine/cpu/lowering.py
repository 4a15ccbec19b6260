"""From a graph and the strides of its inputs to a schedule: the CPU's choice of kernels."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from yuloh.engine.cpu.fusion import copying, launch_for, turned_operands
from yuloh.engine.cpu.kernels import along_axis, convolution, leaders, loop, movement, pooling, products
from yuloh.engine.cpu.kernels.arithmetic import has_vector_type, is_fusible
from yuloh.engine.cpu.kernels.epilogue import chain_products, finished, fit_together, with_epilogue
from yuloh.engine.cpu.rules import Builder, rule_for
from yuloh.engine.cpu.schedule import Command, HostCall, Launch
from yuloh.engine.forking import lazy_property
from yuloh.engine.fusion import Domain, Formula, Group
from yuloh.engine.graph import Graph, Node, Type, Value, trace
from yuloh.engine.layout import Buffer, Order, View, dense_strides, prevailing_order
from yuloh.engine.primitives.elementwise import Elementwise, copy
from yuloh.engine.walk import Walk

# Importing them registers their rules.
_KERNEL_MODULES = along_axis, convolution, leaders, loop, movement, pooling, products


class Lowering(Builder, Walk):
    """A fused kernel that waits only for a product goes right behind it, where it may become its epilogue."""

    is_fusible = staticmethod(is_fusible)

    def __init__(
        self, graph: Graph, inputs: Sequence[View], destinations: dict[Value, View], outside: Builder | None = None
    ) -> None:
        super().__init__(graph, inputs, destinations)
        self._outside, self._invariant = outside, {view.buffer for view in inputs if not view.step}
        self._followers: dict[int, Group] = {}  # by the position of a product

    def joins_in_place(self, concat: Node) -> bool:
        return rule_for(concat) is not None

    def run(self) -> tuple[list[Command], list[View]]:
        self._walk()
        commands: list[Command] = []
        for position, item in enumerate(self._commands):
            if isinstance(item, Launch) and position in self._followers:
                commands += self._generate(self._followers[position], after=item)
            else:
                commands += self._generate(item) if isinstance(item, Group) else [item]
        return chain_products(commands), [self._views[value] for value in self.graph.outputs]

    def _new_group(self, domain: Domain, formula: Formula) -> Group:
        latest = self._ready_at(formula.leaves)
        command = self._commands[latest] if isinstance(latest, int) and latest >= 0 else None
        blocks = command.blocks if isinstance(command, Launch) and latest not in self._followers else None
        if blocks and blocks.result.size == math.prod(domain.shape):
            return self._followers.setdefault(int(latest), Group(domain, latest + 0.5))
        return super()._new_group(domain, formula)

    def _alone_reads(self, group: Group, result: View) -> bool:
        """Whether nothing needs a product's result, or any view of it, but one group."""
        if result.buffer.size != result.size * result.dtype.itemsize:
            return False
        aliases = self._aliases[result.buffer]

        def is_private(value: Value) -> bool:
            direct = all(node in group.nodes or node.outputs[0] in aliases for node in self._readers[value])
            kept = value in self._destinations or value in self.graph.outputs
            return direct and not kept and set(self._groups.get(value, ())) <= {group}

        return all(map(is_private, aliases)) and not any(v.node and v.node.primitive.overwrites for v in aliases)

    @lazy_property
    def _aliases(self) -> dict[Buffer, list[Value]]:
        aliases = collections.defaultdict(list)
        for value, view in self._views.items():
            aliases[view.buffer].append(value)
        return aliases

    def _generate(self, group: Group, after: Launch | None = None) -> list[Command]:
        turned = {} if after else turned_operands(group, self._views)
        views = collections.ChainMap({leaf: twin for leaf, (twin, _) in turned.items()}, self._views)
        launch, unfinished = launch_for(group, views, self._wanted, after.blocks if after else None)
        commands: list[Command] = [*(turning for _, turning in turned.values()), launch]
        if after and launch.blocks and fit_together(after, launch):
            results = [self._views[value] for value in group.members if value in self._wanted]
            inline = self._alone_reads(group, launch.blocks.result) and finished(after, launch)
            commands = [inline or with_epilogue(after, launch, [] if unfinished else results)]
        elif after:
            commands = [after, launch]
        for reduction, partials, final in unfinished:
            fold = functools.partial(reduction.over, axes=0, keepdims=True)
            commands += lower_formula(fold, [partials], final[np.newaxis])
        return commands

    def _computed(self, node: Node, inputs: list[View]) -> Sequence[View]:
        if lower := rule_for(node):
            results = lower(self, *inputs, **node.params)
            return [results] if isinstance(results, View) else results
        return self._on_host(node, inputs)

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

    def is_needed(self, index: int) -> bool:
        return bool(self._readers[value := self._node.outputs[index]]) or value in self.graph.outputs

    def loop_body(self, graph: Graph, inputs: Sequence[View], destinations: Sequence[View]) -> list[Command]:
        return _lower_into(graph, inputs, destinations, self)

    def before_loop(self, view: View) -> Builder | None:
        return self._outside if view.buffer in self._invariant and not view.step else None

    def compute(self, formula: Callable[..., Value], inputs: Sequence[View], destination: View) -> None:
        self._commands += lower_formula(formula, inputs, destination)


def _lower_into(
    graph: Graph, inputs: Sequence[View], destinations: Sequence[View], outside: Builder | None = None
) -> list[Command]:
    """The commands that leave each output of a graph in a given place."""
    commands, views = Lowering(graph, inputs, dict(zip(graph.outputs, destinations)), outside).run()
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
