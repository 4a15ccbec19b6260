"""From a graph and the strides of its inputs to commands: launches, products and calls."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from yuloh import engine as E
from yuloh.engine import fusion
from yuloh.engine.cuda import kernel
from yuloh.engine.cuda.arithmetic import is_fusible
from yuloh.engine.cuda.blas import Product, is_readable
from yuloh.engine.cuda.kernel import Domain, Launch
from yuloh.engine.cuda.library import Call, function_for
from yuloh.engine.cuda.primitives import CHECKED, LOOKUP, ORIGIN
from yuloh.engine.cuda.rewrites import PUT
from yuloh.engine.fusion import Formula, Group, Step
from yuloh.engine.graph import Graph, Node, Shape, Value, trace
from yuloh.engine.layout import Buffer, Order, View, prevailing_order
from yuloh.engine.primitives.matmul import MATMUL
from yuloh.engine.primitives.movement import CONCAT, SLICE, UPDATE_SLICE
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.primitives.scan import SCAN
from yuloh.engine.walk import Walk

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu

Command: TypeAlias = Launch | Product | Call

_MOST_COPIES = 64  # in one launch


def _by_value(operands: Sequence[View], numbers: Collection[Buffer] = ()) -> frozenset[int]:
    """The operands that fit in a kernel's argument and are known to the host when it is launched."""
    return frozenset(
        at
        for at, view in enumerate(operands)
        if view.buffer in numbers
        or (view.buffer.constant is not None and view.buffer.constant.size == 1 and view.dtype.itemsize <= 8)
    )


def copying(pairs: Sequence[tuple[View, View]], numbers: Collection[Buffer] = ()) -> list[Command]:
    """Launches for copies, each given as (target, source). Those of one shape and layout share a launch."""
    alike = collections.defaultdict(list)
    for target, source in pairs:
        if target.size and not source.coincides(target):
            alike[Domain(target.shape, target.order)].append((target, source))
    launches: list[Command] = []
    for domain, group in alike.items():
        for start in range(0, len(group), _MOST_COPIES):
            targets, sources = zip(*group[start : start + _MOST_COPIES])
            steps = [Step("load", source.dtype, (at,)) for at, source in enumerate(sources)]
            stores = [(at, len(sources) + at) for at in range(len(sources))]
            launches.append(kernel.plan(domain, steps, stores, sources + targets, _by_value(sources, numbers), {})[0])
    return launches


def _folding(unfinished: Sequence[tuple[Reduction, View, View]]) -> list[Command]:
    """Launches that finish a kernel's reductions. See `kernel.plan`."""
    if not unfinished:
        return []
    (reductions, partials, finals), count = zip(*unfinished), len(unfinished)
    steps = [Step("load", view.dtype, (at,)) for at, view in enumerate(partials)]
    steps += [Step(reduction, partials[at].dtype, (at,)) for at, reduction in enumerate(reductions)]
    domain, stores = Domain(partials[0].shape, partials[0].order, (0,)), [(at, at) for at in range(count, 2 * count)]
    launch, rest = kernel.plan(domain, steps, stores, [*partials, *(x[None] for x in finals)], frozenset(), {})
    return [launch, *_folding(rest)]


def _moved(command: Command, places: Mapping[Buffer, View]) -> Command:
    """The command, with the first element of other views in place of the start of some buffers."""
    operands = [
        replace(view, buffer=place.buffer, offset=place.offset + view.offset)
        if (place := places.get(view.buffer))
        else view
        for view in command.operands
    ]
    return replace(command, operands=operands, reuses=())


class Lowering(Walk):
    """`numbers` are the inputs that come as Python numbers. Only elementwise nodes may read them."""

    is_fusible = staticmethod(is_fusible)

    def __init__(
        self,
        device: Gpu,
        graph: Graph,
        inputs: Sequence[View],
        destinations: dict[Value, View],
        numbers: Collection[Buffer] = (),
    ) -> None:
        super().__init__(graph, inputs, destinations)
        self._device, self._numbers = device, numbers

    def run(self) -> tuple[list[Command], list[View]]:
        self._walk()
        commands = [c for item in self._commands for c in (self._generate(item) if isinstance(item, Group) else [item])]
        return commands, [self._views[value] for value in self.graph.outputs]

    def joins_in_place(self, concat: Node) -> bool:
        return True

    def copy(self, destination: View, source: View) -> None:
        self._commands += copying([(destination, source)])

    def _new_group(self, domain: fusion.Domain, formula: Formula) -> Group:
        return super()._new_group(Domain(*domain), formula)

    def _order_for(self, value: Value, formula: Formula, shape: Shape) -> Order:
        if value not in self._destinations and any(node.primitive is LOOKUP for node in formula.nodes):
            return tuple(range(len(shape)))  # the table and the indices each lack some axes, and so tell nothing
        return super()._order_for(value, formula, shape)

    def _generate(self, group: Group) -> list[Command]:
        steps, stores, values = group.steps(self._wanted)
        operands, read = [self._views[value] for value in values], len(group.leaves)
        nodes = dict(enumerate(sorted(group.nodes, key=lambda node: node.order), read))
        origins = {at: node.inputs[0].made_by(ORIGIN) for at, node in nodes.items() if node.primitive is LOOKUP}
        tables = {
            at: (self._views[origin.inputs[0]], origin.params["axes"]) for at, origin in origins.items() if origin
        }
        reaches = {at: [table.strides[axis] for axis in axes] for at, (table, axes) in tables.items()}
        launch, unfinished = kernel.plan(
            group.domain, steps, stores, operands, _by_value(operands[:read], self._numbers), reaches
        )
        launch.checks = {
            at: (node.outputs[0].dtype, node.params["explain"])
            for at, node in nodes.items()
            if node.primitive is CHECKED
        }
        if not group.domain.reduced:
            indexed = {table.buffer for table, _ in tables.values()}
            launch.reuses = [pair for pair in fusion.reuses(operands[read:], operands[:read]) if pair[1] not in indexed]
        return [launch, *_folding(unfinished)]

    def _computed(self, node: Node, inputs: list[View]) -> Sequence[View]:
        rules: dict[Any, Any] = {
            MATMUL: self._product,
            CONCAT: self._concat,
            UPDATE_SLICE: self._update_slice,
            PUT: self._put,
            SCAN: self._scan,
        }
        return rules.get(node.primitive, self._call)(*inputs, **node.params)

    def _dense_result(self, value: Value) -> View:
        view = self._place(value, None)
        return view if view.is_dense() else View.new(value.shape, value.dtype)

    def _product(self, a: View, b: View) -> list[View]:
        operands = [a, b, result := self._dense_result(self._node.outputs[0])]
        for at, view in enumerate((a, b)):
            if not is_readable(view, result):
                operands[at] = View.new(result.shape[:-2] + view.shape[-2:], view.dtype)
                self.copy(operands[at], view)
        self._commands.append(Product(operands))
        return [result]

    def _concat(self, *parts: View, axis: int) -> list[View]:
        whole, start = self._place(self._node.outputs[0], max(parts, key=lambda part: part.size).order), 0
        for part in parts:
            self.copy(whole.narrow(axis, start, part.shape[axis]), part)
            start += part.shape[axis]
        return [whole]

    def _update_slice(self, x: View, part: View, spans: tuple[E.Span, ...]) -> list[View]:
        self.copy(x.through(functools.partial(SLICE.compute, spans=spans)), part)
        return [x]

    def _put(self, x: View, updates: View, *others: View, combine: str, axes: Shape, shape: Shape) -> list[View]:
        operands = [x.through(functools.partial(ORIGIN.compute, axes=axes, shape=shape)), updates, *others]
        steps = [Step("load", view.dtype, (at,)) for at, view in enumerate(operands)]
        steps.append(Step(f"scatter {combine}", x.dtype, tuple(range(len(operands)))))
        domain = Domain(updates.shape, prevailing_order(operands[1:2], updates.shape))
        reaches = {len(operands): [x.strides[axis] for axis in axes]}
        self._commands.append(kernel.plan(domain, steps, [], operands, _by_value(operands), reaches)[0])
        return [x]

    def _scan(self, *inputs: View, body: Graph, states: int, sequences: int, reverse: bool) -> list[View]:
        """The body is lowered once, and its commands are repeated for each step."""
        stacks = [self._dense_result(value) for value in self._node.outputs]
        ordered = [stack[::-1] if reverse else stack for stack in (*inputs[states : states + sequences], *stacks)]
        sources, histories = ordered[:sequences], ordered[sequences:][:states]
        for history, initial in zip(histories, inputs):
            self.copy(history[0, ...], initial)
        moving = [*histories, *sources, *(history[1:] for history in histories), *ordered[sequences + states :]]
        items = [View(Buffer(), stack.dtype, stack.shape[1:], stack.strides[1:]) for stack in moving]
        split = states + sequences
        results = dict(zip(body.outputs, items[split:]))
        commands, views = Lowering(self._device, body, [*items[:split], *inputs[split:]], results).run()
        commands += copying(list(zip(items[split:], views)))
        for turn in range(sources[0].shape[0]):
            places = {
                item.buffer: stack.restrided((), (), turn * stack.strides[0]) for item, stack in zip(items, moving)
            }
            self._commands += [_moved(command, places) for command in commands]
        return stacks

    def _call(self, *inputs: View, **_: Any) -> list[View]:
        node = self._node
        function = function_for(self._device, trace(lambda *values: node.on(values), [v.type for v in node.inputs]))
        results = list(inputs[:1] if node.primitive.overwrites else map(self._dense_result, node.outputs))

        def run(*arrays: Any) -> None:
            for target, found in zip(arrays[len(inputs) :], function(*arrays[: len(inputs)]), strict=True):
                target[...] = found

        self._commands.append(Call(run, [*inputs, *results]))
        return results
