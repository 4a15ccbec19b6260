"""Which values go to memory, and which of those share a kernel.

A stored value's formula reaches back to other stored values; whatever lies between lives in registers, and is
computed again by each kernel that needs it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from yuloh.engine.dtypes import DType
from yuloh.engine.graph import Graph, Node, Shape, Value
from yuloh.engine.layout import Buffer, Order, View
from yuloh.engine.primitives.reduction import Reduction
from yuloh.engine.varying import maximum

_MAX_FORMULA = 40  # operations in one stored value's formula, and values that it loads
_MAX_GROUP = 96  # operands of one kernel, and operations in it; compile time grows with both
_LONG_ROW = 1 << 16  # the elements beyond which a few rows are cut up among tasks


class Step(NamedTuple):
    """A load of the operand `inputs[0]`, or a primitive applied to earlier steps."""

    operation: str | Reduction
    dtype: DType
    inputs: tuple[int, ...]


class Domain(NamedTuple):
    """A shape, the order in which to walk it, and the axes that are reduced."""

    shape: Shape
    order: Order
    reduced: tuple[int, ...] = ()

    @property
    def reduced_shape(self) -> Shape:
        return tuple(1 if axis in self.reduced else size for axis, size in enumerate(self.shape))

    @property
    def columns(self) -> bool:
        return bool(self.reduced) and [axis for axis in self.order if self.shape[axis] > 1][-1] not in self.reduced

    @property
    def whole_rows(self) -> bool:
        """Whether one task sees all of a row, and so can use that row's reductions."""
        rows = math.prod(self.reduced_shape)
        return not self.columns and (rows >= 16 or math.prod(self.shape) <= rows * _LONG_ROW)


class Formula(NamedTuple):
    nodes: frozenset[Node]
    leaves: tuple[Value, ...]


def stored_formulas(graph: Graph, is_fusible: Callable[[Node], bool]) -> dict[Value, Formula]:
    """The results of fusible nodes that go to memory, each with its formula."""
    readers, outputs = graph.readers(), set(graph.outputs)
    fusible = {node for node in graph.nodes if is_fusible(node)}
    overwritten = {node.inputs[0] for node in graph.nodes if node.primitive.overwrites}
    inlined: dict[Value, Formula] = {}
    stored: dict[Value, Formula] = {}
    for node in graph.nodes:
        if node not in fusible:
            continue
        value, parts = node.outputs[0], [inlined.get(item) or Formula(frozenset(), (item,)) for item in node.inputs]
        leaves = tuple(dict.fromkeys(leaf for part in parts for leaf in part.leaves))
        formula, users = Formula(frozenset({node}).union(*(part.nodes for part in parts)), leaves), set(readers[value])
        needed = value in outputs or isinstance(node.primitive, Reduction) or not users <= fusible
        # Inlined under a broadcast, it would be computed once per element of the larger shape.
        repeated = 1 < value.size < maximum(0, *[user.outputs[0].size for user in users])
        dear_to_repeat = len(users) > 1 and value.size > 1 and sum(leaf.size == value.size for leaf in leaves) > 2
        # One of its users might come after a write to what it reads.
        fleeting = len(users) > 1 and not overwritten.isdisjoint(leaves)
        long = max(len(formula.nodes), len(leaves)) > _MAX_FORMULA
        (stored if needed or repeated or dear_to_repeat or fleeting or long else inlined)[value] = formula
    return stored


def _same(a: Shape, b: Shape) -> bool:
    return (1,) * (len(b) - len(a)) + a == b


class Group:
    """Stored values that one kernel computes."""

    def __init__(self, domain: Domain, position: float) -> None:
        self.domain, self.position = domain, position
        self.members: list[Value] = []
        self.leaves: dict[Value, None] = {}  # what it loads
        self.nodes: set[Node] = set()

    def admits(self, value: Value, formula: Formula) -> bool:
        """Whether a value can join, given that no later kernel computes any of its leaves."""
        node, domain = value.node, self.domain
        assert node is not None
        if (
            len(self.nodes | formula.nodes) > _MAX_GROUP
            or len(self.leaves) + len(self.members) + len(formula.leaves) > _MAX_GROUP
        ):
            return False
        own = [leaf for leaf in formula.leaves if leaf in self.members]
        if not own and not any(leaf in self.leaves and leaf.size > 1 for leaf in formula.leaves) and value.size > 1:
            return False  # nothing to share
        if isinstance(node.primitive, Reduction):
            fits = node.inputs[0].shape == domain.shape and domain.reduced in ((), node.params["axes"])
        else:
            per_row = bool(domain.reduced) and domain.whole_rows and value.shape == domain.reduced_shape
            fits = per_row or _same(value.shape, domain.shape)
        uses_reduction = any(leaf.node and isinstance(leaf.node.primitive, Reduction) for leaf in own)
        return fits and (domain.whole_rows or not uses_reduction)

    def add(self, value: Value, formula: Formula) -> None:
        if value.node and isinstance(value.node.primitive, Reduction):
            self.domain = self.domain._replace(reduced=value.node.params["axes"])
        self.leaves |= dict.fromkeys(leaf for leaf in formula.leaves if leaf not in self.members)
        self.nodes |= formula.nodes
        self.members.append(value)

    def steps(self, wanted: Collection[Value]) -> tuple[list[Step], list[tuple[int, int]], list[Value]]:
        """The kernel's steps, its stores as (step, operand), and its operands: the leaves and then the results.

        Members that are not `wanted` by anything outside are not stored after all.
        """
        steps = [Step("load", leaf.dtype, (index,)) for index, leaf in enumerate(self.leaves)]
        numbers = {leaf: index for index, leaf in enumerate(self.leaves)}
        for node in sorted(self.nodes, key=lambda node: node.order):
            primitive, value = node.primitive, node.outputs[0]
            numbers[value] = len(steps)
            operation = primitive if isinstance(primitive, Reduction) else primitive.name
            steps.append(Step(operation, value.dtype, tuple(numbers[item] for item in node.inputs)))
        results = [value for value in self.members if value in wanted]
        stores = [(numbers[value], len(self.leaves) + index) for index, value in enumerate(results)]
        return steps, stores, [*self.leaves, *results]


def reuses(results: Sequence[View], operands: Sequence[View]) -> list[tuple[Buffer, Buffer]]:
    """The (written, read) buffers that an elementwise kernel walks in step, so that the two may share memory."""
    return [
        (new.buffer, old.buffer)
        for new in results
        for old in operands
        if _in_step(new, old) and all(other.coincides(old) for other in operands if other.buffer is old.buffer)
    ]


def _in_step(new: View, old: View) -> bool:
    """Whether the two would touch the same bytes for the same element, if their buffers started together."""
    alike = (new.shape, new.dtype.itemsize, new.offset, old.offset) == (old.shape, old.dtype.itemsize, 0, 0)
    return alike and new.has_strides(old.strides) and new.buffer.size == new.size * new.dtype.itemsize
