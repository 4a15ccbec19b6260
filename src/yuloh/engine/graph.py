"""The intermediate representation: typed values, made by primitives, gathered into graphs.

Tracing keeps no state. A value points at the node that made it, so a graph is whatever its outputs reach.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from yuloh.engine.dtypes import DType

Shape: TypeAlias = tuple[int, ...]  # or symbolic sizes, which behave as integers
Operand: TypeAlias = "Value | bool | int | float | complex"
Function = TypeVar("Function", bound=Callable[..., Any])

# A size that only running the graph reveals, such as a count of non-zeros. A value that has one must be an output.
DATA_DEPENDENT = -1

_creation_order = itertools.count()


class Type(NamedTuple):
    shape: Shape
    dtype: DType
    weak: bool = False  # a Python number, which adopts the precision of whatever it meets

    def __str__(self) -> str:
        return f"{'~' * self.weak}{self.dtype}{list(self.shape)}"


def _sugar(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    if reflected:
        return lambda self, other: Primitive.named[name](other, self)
    return lambda self, other: Primitive.named[name](self, other)


class Value:
    """An array known only by its type. `==` is identity; use `equal` to compare elements."""

    __slots__ = ("dtype", "node", "shape", "type")
    __array_ufunc__ = None

    def __init__(self, type: Type, node: Node | None = None) -> None:
        self.type, self.node = type, node
        self.shape, self.dtype = type.shape, type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def made_by(self, primitive: Primitive) -> Node | None:
        return self.node if self.node and self.node.primitive is primitive else None

    __add__, __radd__ = _sugar("add"), _sugar("add", True)
    __sub__, __rsub__ = _sugar("subtract"), _sugar("subtract", True)
    __mul__, __rmul__ = _sugar("multiply"), _sugar("multiply", True)
    __truediv__, __rtruediv__ = _sugar("divide"), _sugar("divide", True)
    __floordiv__, __mod__ = _sugar("floor_divide"), _sugar("remainder")
    __and__, __or__, __xor__ = _sugar("bitwise_and"), _sugar("bitwise_or"), _sugar("bitwise_xor")
    __lshift__, __rshift__ = _sugar("left_shift"), _sugar("right_shift")
    __lt__, __gt__ = _sugar("less"), _sugar("less", True)
    __le__, __ge__ = _sugar("less_equal"), _sugar("less_equal", True)

    def __neg__(self) -> Value:
        return Primitive.named["negative"](self)

    def __invert__(self) -> Value:
        return Primitive.named["invert"](self)

    def __bool__(self) -> bool:
        raise TypeError("the elements of a traced value are unknown, so it cannot steer Python code")

    def __repr__(self) -> str:
        return f"Value({self.type})"


class Node:
    """One application of a primitive. A parameter may be a Graph: that is how regions nest."""

    __slots__ = ("inputs", "order", "outputs", "params", "primitive")

    def __init__(self, primitive: Primitive, inputs: Sequence[Value], params: dict[str, Any], types: Iterable[Type]):
        self.primitive, self.inputs, self.params = primitive, inputs, params
        self.outputs = [Value(type, self) for type in types]
        self.order = next(_creation_order)

    @property
    def has_empty(self) -> bool:
        return any(0 in value.shape for value in (*self.inputs, *self.outputs))

    def on(self, inputs: Sequence[Value]) -> list[Value]:
        """The same operation on other inputs of the same types."""
        return Node(self.primitive, inputs, self.params, [value.type for value in self.outputs]).outputs


@dataclass(eq=False)
class Primitive:
    """An operation that the back ends know.

    `infer(*values, **params)` checks the inputs and gives the result's type, or a list of types.
    `compute(*arrays, **params)` is its meaning, in NumPy.
    """

    name: str
    infer: Callable[..., Type | list[Type]]
    compute: Callable[..., Any]
    view: bool = False  # the result shares memory with the first input, where strides allow
    overwrites: bool = False  # `compute` writes into its first argument and returns it
    exact: bool = False  # it only moves elements, so half precision need not be widened
    multiple: bool = False  # it has a list of results
    rule: Callable[..., Any] | None = None
    shortcut: Callable[[Node], Callable[..., Any] | None] | None = None  # a quicker `compute` for some nodes

    named: ClassVar[dict[str, Primitive]] = {}

    def __post_init__(self) -> None:
        if self.named.setdefault(self.name, self) is not self:
            raise ValueError(f"there is already a primitive named {self.name}")

    def __call__(self, *inputs: Any, **params: Any) -> Value:
        return self.results(*inputs, **params)[0]

    def results(self, *inputs: Value, **params: Any) -> list[Value]:
        types = self.infer(*inputs, **params)
        return Node(self, inputs, params, types if isinstance(types, list) else [types]).outputs

    def derivative(self, rule: Function) -> Function:
        """Register `rule(cotangent, result, *inputs, **params)`, which gives a cotangent (or None) per input.

        With `multiple`, the first two are lists, and a result that nothing used has None for a cotangent.
        Rules need not undo broadcasting or promotion, and what they compute needlessly is dropped.
        """
        self.rule = rule
        return rule

    def evaluator(self, node: Node) -> Callable[..., Any]:
        """A function from the node's input arrays to its result."""
        if self.shortcut and (quick := self.shortcut(node)):
            return quick
        return partial(self.compute, **node.params) if node.params else self.compute

    def __repr__(self) -> str:
        return self.name


Rewrite: TypeAlias = Callable[[Node, list[Value]], Sequence[Value]]


class Graph:
    """A pure function from values to values. `nodes` are those that the outputs need, in a valid order."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        given, found, pending = set(inputs), set(), list(outputs)
        self.used: set[Value] = set()  # the inputs that the outputs depend on
        while pending:
            value = pending.pop()
            if value in given:
                self.used.add(value)
            elif value.node is None:
                raise ValueError(f"the graph depends on {value}, which is not among its inputs")
            elif value.node not in found:
                found.add(value.node)
                pending += value.node.inputs
        self.nodes: list[Node] = sorted(found, key=lambda node: node.order)

    def __call__(self, *arguments: Value, rewrite: Rewrite = Node.on) -> list[Value]:
        """Replay the graph on other values. `rewrite(node, new inputs)` gives each node's new outputs."""
        given = dict(zip(self.inputs, arguments, strict=True))
        image = dict(given)
        for node in self.nodes:
            for old, new in zip(node.outputs, rewrite(node, [image[value] for value in node.inputs])):
                image[old] = given.get(old, new)
        return [image[value] for value in self.outputs]

    def rewritten(self, rewrite: Rewrite) -> Graph:
        inputs = [Value(value.type) for value in self.inputs]
        return Graph(inputs, self(*inputs, rewrite=rewrite))

    def readers(self) -> dict[Value, list[Node]]:
        table: dict[Value, list[Node]] = {value: [] for value in self.inputs}
        for node in self.nodes:
            for value in node.inputs:
                table[value].append(node)
            for value in node.outputs:
                table.setdefault(value, [])
        return table

    def __str__(self) -> str:
        values = itertools.chain(self.inputs, *(node.outputs for node in self.nodes))
        names = {value: f"%{index}" for index, value in enumerate(values)}

        def declare(values: Sequence[Value]) -> str:
            return ", ".join(f"{names[value]}: {value.type}" for value in values)

        lines = [f"graph({declare(self.inputs)}):"]
        for node in self.nodes:
            arguments = [names[value] for value in node.inputs] + [f"{k}={v}" for k, v in node.params.items()]
            lines.append(f"{declare(node.outputs)} = {node.primitive}({', '.join(arguments)})".replace("\n", "\n  "))
        return "\n  ".join([*lines, "return " + ", ".join(names[value] for value in self.outputs)])


def trace(function: Callable[..., Sequence[Value]], types: Iterable[Type]) -> Graph:
    inputs = [Value(type) for type in types]
    return Graph(inputs, function(*inputs))
