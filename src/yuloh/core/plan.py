"""An operator specialised to the types of its inputs: traced once, differentiated once, then replayed.

A plan is a generated Python function that unwraps the tensors, runs the compiled graph, wraps the results
and records one node in the history. It is all that stands between a user's call and NumPy or a kernel.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS, blame
from yuloh.core.history import Branch, Node, Rule, new_node, tick, writes
from yuloh.core.mode import using_mode
from yuloh.core.spec import spec_for
from yuloh.core.tensor import EagerTensor, Tensor, set_history, wrap
from yuloh.core.views import link_views
from yuloh.engine import constants, residuals
from yuloh.engine.deferring import deferred, postponed
from yuloh.engine.derivatives import influenced, pull_back
from yuloh.engine.device import ARRAYS, Device
from yuloh.engine.families import later
from yuloh.engine.forking import lazy_property
from yuloh.engine.graph import Graph, Type, Value
from yuloh.engine.interpreter import QUIET, Executable
from yuloh.engine.passes import lower, own_outputs, source_of
from yuloh.engine.source import Source, listed

_FEW_NODES = 16  # a gradient with more is not compiled a second time, to accumulate


@dataclass
class Traced:
    """A graph, and how it meets the tensors of a call."""

    name: str
    graph: Graph
    device: Device
    arguments: list[str]  # for each input, the Python expression that gives its tensor or number
    tracked: list[int]  # the inputs that want a gradient
    updates: Sequence[int] = ()  # the inputs that the graph's last outputs overwrite
    view: bool = False  # the results are views of the first input
    in_place: bool = False  # the first result is written into the first input, and shares its array

    @property
    def result_count(self) -> int:
        return len(self.graph.outputs) - len(self.updates)


class _Stage(NamedTuple):
    """A part of a backward graph. Values go by number: the graph's inputs, and then the outputs of each part."""

    compiled: Executable
    inputs: list[int]
    finished: list[int]  # those that no later part needs


class _Backward(NamedTuple):
    """A traced call's gradient. Its `saves` count through the inputs, the results and then the residuals."""

    name: str
    device: Device
    parents: list[int]
    outputs: list[int]  # the results that have a cotangent
    types: list[Type]  # of those
    saves: list[int]
    is_heavy: bool
    compile: Callable[[tuple[bool, ...]], Executable]  # for some of the parents
    accumulate: Callable[[tuple[bool, ...]], Executable] | None  # into the totals of some
    in_stages: Callable[[], tuple[list[_Stage], list[int]]]  # and the numbers of the gradients
    # Residuals have no history, so a gradient that will itself be differentiated does without them.
    formula: Callable[[], Graph]
    visible: list[int]  # the inputs and results that the formula reads
    input_count: int


def _halves(traced: Traced, outputs: list[int]) -> tuple[Graph, _Backward]:
    """The forward graph, which also gives the residuals, and its gradient."""
    graph, shown, device, count = traced.graph, traced.result_count, traced.device, len(traced.graph.inputs)
    seeds = {index: Value(graph.outputs[index].type) for index in outputs}
    sources = [graph.inputs[index] for index in traced.tracked]
    with using_mode(tracing=True):  # a derivative may call other operators
        found = pull_back(graph, [seeds.get(index) for index in range(len(graph.outputs))], sources)
    gradients = [E.zeros_like(source) if gradient is None else gradient for source, gradient in zip(sources, found)]

    both = lower(Graph([*graph.inputs, *seeds.values()], [*graph.outputs, *gradients]), device.half_primitives)
    inputs, cotangents = both.inputs[:count], both.inputs[count:]
    results, updates = both.outputs[:shown], both.outputs[shown : len(graph.outputs)]
    lowered_gradients = both.outputs[len(graph.outputs) :]
    kept, reads = residuals.split(Graph(inputs, results), cotangents, lowered_gradients)

    shown_values, lowered = [*graph.inputs, *graph.outputs[:shown]], [*inputs, *results, *kept]
    formula_reads = Graph([*shown_values, *seeds.values()], gradients).used
    visible = [index for index, value in enumerate(shown_values) if value in formula_reads]
    saves = [index for index, value in enumerate(lowered) if value in reads or value in kept or index in visible]
    backward = Graph([*(lowered[index] for index in saves), *cotangents], lowered_gradients)
    return Graph(inputs, [*results, *kept, *updates]), _Backward(
        traced.name,
        device,
        traced.tracked,
        outputs,
        [seed.type for seed in seeds.values()],
        saves,
        len(kept) > 16 and sum(value.size for value in kept) > 1 << 21,
        later(_compiled, device, backward),
        later(_accumulating, device, backward) if len(backward.nodes) <= _FEW_NODES else None,
        later(_in_stages, device, backward, len(saves)),
        postponed(Graph([*(shown_values[index] for index in visible), *seeds.values()], gradients)),
        visible,
        count,
    )


def _compiled(device: Device, graph: Graph, wanted: Sequence[bool]) -> Executable:
    return device.compile(_keeping(graph, wanted))


def _accumulating(device: Device, graph: Graph, chosen: Sequence[bool]) -> Executable:
    """It takes a further input for each chosen output, and adds the output to that."""
    copied = _keeping(graph, [True] * len(chosen))
    inputs, outputs, updates = copied.inputs, copied.outputs, {}
    for index in itertools.compress(itertools.count(), chosen):
        updates[index] = len(inputs)
        inputs.append(Value(outputs[index].type))
        outputs[index] = inputs[-1] + outputs[index]
    return device.compile(Graph(inputs, outputs), updates)


def _in_stages(device: Device, backward: Graph, saved: int) -> tuple[list[_Stage], list[int]]:
    parts = residuals.stages(backward, saved)
    values = itertools.chain(backward.inputs, *(part.outputs for part in parts))
    numbers = {value: number for number, value in reversed(list(enumerate(values)))}
    last = {value: part for part in parts for value in part.inputs if value not in backward.outputs}
    stages = [
        _Stage(
            _compiled(device, part, [True] * len(part.outputs)),
            [numbers[value] for value in part.inputs],
            [numbers[value] for value in part.inputs if last.get(value) is part],
        )
        for part in parts
    ]
    return stages, [numbers[value] for value in backward.outputs]


class Gradient(Rule):
    """The backward half of a plan. Each of its forms is compiled when it is first needed."""

    def __init__(self, backward: _Backward) -> None:
        self._backward, self.name, self.is_heavy = backward, backward.name, backward.is_heavy
        self.joint = len(backward.outputs) > 1
        self.accumulates = backward.accumulate is not None and not self.joint
        self._variants: dict[Any, Callable[..., Any]] = {}

    @lazy_property
    def run(self) -> Callable[..., Sequence[Any]]:  # type: ignore[override]
        return self.restricted((True,) * len(self._backward.parents))

    @lazy_property
    def _stages(self) -> tuple[list[_Stage], list[int]]:
        return self._backward.in_stages()

    def run_releasing(self, saved: list[Any], cotangent: Any) -> Sequence[Any]:
        arrays, (stages, gradients) = [*saved, *(self._filled(cotangent) if self.joint else [cotangent])], self._stages
        saved.clear()
        for compiled, inputs, finished in stages:
            arrays += compiled(*[arrays[number] for number in inputs])
            for number in finished:
                arrays[number] = None
        return [arrays[number] for number in gradients]

    def _filled(self, cotangents: dict[int, Any], make: Callable[[Any], Any] = lambda zeros: zeros) -> list[Any]:
        """The cotangents of a joint node in order, with zeros for the results that nothing used."""
        return [
            cotangents[index] if index in cotangents else make(self._backward.device.uniform(0, type.shape, type.dtype))
            for index, type in zip(self._backward.outputs, self._backward.types)
        ]

    def accumulating(self, totals: Sequence[Any]) -> Callable[..., Sequence[Any]]:
        chosen = tuple([total is not None for total in totals])
        if (compiled := self._variants.get(key := ("accumulating", chosen))) is None:
            assert self._backward.accumulate is not None
            compiled = self._variants[key] = self._backward.accumulate(chosen)
        given, returned = list(itertools.compress(totals, chosen)), [total is None for total in totals]
        return lambda *arrays: _spread(compiled(*arrays, *given), returned)

    def restricted(self, wanted: tuple[bool, ...]) -> Callable[..., Sequence[Any]]:
        if wanted not in self._variants:
            compiled = self._backward.compile(wanted)

            def adapted(*arrays: Any) -> Sequence[Any]:
                cotangents = self._filled(arrays[-1]) if self.joint else arrays[-1:]
                return _spread(compiled(*arrays[:-1], *cotangents), wanted)

            self._variants[wanted] = adapted if self.joint or not all(wanted) else compiled
        return self._variants[wanted]

    def differentiably(self, node: Node, cotangent: Any, wanted: tuple[bool, ...]) -> Sequence[Any]:
        saved, device = dict(zip(self._backward.saves, node.saved or ())), self._backward.device
        arguments = [self._revived(node, index, saved[index]) for index in self._backward.visible]
        arguments += self._filled(cotangent, lambda zeros: wrap(zeros, device)) if self.joint else [cotangent]
        tracked = [i for i, item in enumerate(arguments) if isinstance(item, Tensor) and item._spec.requires_grad]
        if (key := (wanted, *tracked)) not in self._variants:
            names = [f"a{index}" for index in range(len(arguments))]
            traced = Traced(f"{self.name}_grad", _keeping(self._backward.formula(), wanted), device, names, tracked)
            self._variants[key] = build_plan(traced, names, listed)
        return _spread(self._variants[key](*arguments), wanted)

    def _revived(self, node: Node, index: int, array: Any) -> Any:
        """A saved input or result as a tensor again, with the history that it had."""
        if not isinstance(array, ARRAYS):
            return array
        backward = self._backward
        history, result = dict(zip(backward.parents, node.parents)).get(index), index - backward.input_count
        tensor = wrap(array, backward.device)
        if result in backward.outputs:
            history = new_node(tensor._spec, Branch(self.name, result), [node]) if self.joint else node
        return set_history(tensor, history)


def _keeping(graph: Graph, wanted: Sequence[bool]) -> Graph:
    """A self-contained copy with only some outputs."""
    inputs = [Value(value.type) for value in graph.inputs]
    return Graph(inputs, list(itertools.compress(graph(*inputs), wanted)))


def _spread(results: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    remaining = iter(results)
    return [next(remaining) if keep else None for keep in wanted]


def _differentiable(traced: Traced) -> tuple[Traced, list[int]]:
    """The call, tracking only the inputs that reach a result, and the results that they reach."""
    graph, results = traced.graph, traced.graph.outputs[: traced.result_count]
    live = influenced(graph, [graph.inputs[index] for index in traced.tracked])
    outputs = [index for index, value in enumerate(results) if value in live]
    reached = Graph(graph.inputs, [results[index] for index in outputs]).used & live
    return replace(traced, tracked=[index for index in traced.tracked if graph.inputs[index] in reached]), outputs


def build_plan(traced: Traced, parameters: Sequence[str], pack: Callable[[list[str]], str]) -> Callable[..., Any]:
    """The function that runs a traced call. `pack` turns the names of the results into the expression returned."""
    traced, outputs = _differentiable(traced) if traced.tracked else (traced, [])
    if outputs:
        forward, gradient = _halves(traced, outputs)
    else:
        forward, gradient = constants.fold(lower(traced.graph, traced.device.half_primitives)), None
    shown = traced.result_count
    returned = len(forward.outputs) - len(traced.updates)
    written = dict(enumerate(traced.updates, returned)) | ({0: 0} if traced.in_place else {})  # inputs, by output
    # An update that is a view of another updated input must be read before that one is written.
    targets = {forward.inputs[index] for index in written.values()}
    crossed = [index for index, value in enumerate(forward.outputs) if index >= shown and source_of(value) in targets]
    forward = own_outputs(forward, [*(() if traced.view else range(shown)), *crossed])
    compiled = traced.device.compile(forward, written)

    source = Source(parameters)
    arrays = [f"_x{index}" for index in range(len(forward.inputs) + returned)]
    inputs, results = arrays[: len(forward.inputs)], arrays[len(forward.inputs) :]
    for name, argument, value in zip(inputs, traced.arguments, forward.inputs):
        source.add(
            f"{name} = {argument}" + ("" if value.type.weak else "._writable_data()" if value in targets else "._data")
        )
    if all(node.primitive.view for node in forward.nodes):
        call = source.call(compiled, *inputs)
    else:
        call = f"{source.call(QUIET.copy)}.run({', '.join([source.refer(compiled), *inputs])})"
    if gradient and (overwritten := [index for index in written.values() if index in gradient.saves]):
        for index in overwritten:  # the gradient needs them as they were
            arrays[index] = f"_old{index}"
            source.add(f"_old{index} = {source.call(np.copy, inputs[index])}")
    blamed = source.call(blame, source.refer(traced.name), "_error")
    source.add(
        f"try: {listed(results[traced.in_place :])} = {call}",
        f"except {source.refer(USER_ERRORS)} as _error: {blamed}; raise",
    )
    if written:
        source.add(source.call(writes.note, *(inputs[index] for index in written.values())))
    if traced.in_place:
        source.add(f"{results[0]} = {inputs[0]}")
        if gradient and len(inputs) in gradient.saves:  # a copy, so that the tensor may be written again
            arrays[len(inputs)] = source.call(np.copy, inputs[0])

    tensors = [f"_t{index}" for index in range(shown)]
    for index, (tensor, array, value) in enumerate(zip(tensors, results, forward.outputs)):
        if E.DATA_DEPENDENT in value.shape:
            source.add(f"{tensor} = {source.call(wrap, array, source.refer(traced.device))}")
            continue
        spec = source.refer(deferred(spec_for, value.shape, value.dtype, traced.device, index in outputs))
        source.add(f"{tensor} = {source.call(object.__new__, source.refer(EagerTensor))}")
        source.add(f"{tensor}._data = {array}", f"{tensor}._spec = {spec}")
    if gradient:
        _record(source, traced, gradient, arrays, tensors)
    if traced.view:
        source.add(source.call(link_views, traced.arguments[0], listed(tensors)))
    source.add(f"return {pack(tensors)}")
    return source.build()


def _record(source: Source, traced: Traced, gradient: _Backward, arrays: list[str], tensors: list[str]) -> None:
    source.add(
        f"_node = {source.call(Node)}",
        f"_node.time = {source.call(tick)}",
        f"_node.rule = {source.refer(deferred(Gradient, gradient))}",
        f"_node.parents = {listed(f'{traced.arguments[index]}._node' for index in traced.tracked)}",
        f"_node.saved = {listed(arrays[index] for index in gradient.saves)}",
    )
    for index in gradient.outputs:
        tensor = tensors[index]
        if len(gradient.outputs) > 1:
            branch = source.refer(Branch(traced.name, index))
            source.add(f"{tensor}._node = {source.call(new_node, f'{tensor}._spec', branch, '(_node,)')}")
        else:
            source.add(f"_node.spec = {tensor}._spec", f"{tensor}._node = _node")
