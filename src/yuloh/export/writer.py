"""Walking a traced program, and handing each operation that a file has to that file's writer."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.engine import Type, Value
from yuloh.engine.graph import Node
from yuloh.engine.sizes import Size
from yuloh.export.neutral import NEUTRAL, Region, Stored, kind_of
from yuloh.export.rules import FALLBACKS, RULES
from yuloh.export.tracing import ProgramTracer, refusal

# Runtimes have kernels for few dtypes, so the others are computed in a wider one.
_WIDER = {
    **dict.fromkeys(E.HALVES, E.FLOAT32),
    **dict.fromkeys(map(np.dtype, ("bool", "int8", "uint8", "int16")), E.INT32),
}
REAL_DTYPES = {*_WIDER, E.INT32, E.INT64, E.FLOAT32, E.FLOAT64}
ALL_DTYPES = {*REAL_DTYPES, E.COMPLEX64, E.COMPLEX128}
_FOR_ANY_DTYPE = ("cast", "logical_", "shape", "reshape", "nonzero", "verbatim")
_TESTS = ("equal", "not_equal", "less", "less_equal")
_MOST_INLINE = 64  # elements of an integer vector in the program; any other array goes with the parameters


class Step(NamedTuple):
    """An operator as a file spells it. `extra` are the results beyond the node's own, which nothing reads."""

    name: str
    inputs: Any
    attrs: dict[str, Any]
    extra: Any = ()


@dataclass
class _Scope:
    start: int
    block: Any
    handles: dict[Value, Any] = field(default_factory=dict)
    sizes: dict[str, Value] = field(default_factory=dict)


class Writer(abc.ABC):
    """A handle is whatever names a value in the file, and a block whatever lists its operators.

    A row of `table` takes a node's inputs and attributes, and gives a Step, or a value that means the same.
    """

    name: ClassVar[str]
    table: ClassVar[Mapping[str, Callable[..., Any]]]
    dtypes: ClassVar[set[E.DType]] = REAL_DTYPES

    def __init__(self, tracer: ProgramTracer) -> None:
        self.tracer = tracer
        self.stored: dict[str, Stored] = {}
        self._scopes: list[_Scope] = []
        self._blamed: Node | None = None

    @abc.abstractmethod
    def serialize(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> bytes: ...

    @abc.abstractmethod
    def parameter(self, stored: Stored) -> Any: ...

    @abc.abstractmethod
    def step(self, step: Step, results: Sequence[Value]) -> list[Any]: ...

    @abc.abstractmethod
    def branch(self, condition: Value, regions: Sequence[Region], results: Sequence[Value]) -> list[Any]: ...

    @abc.abstractmethod
    def loop(self, condition: Value, initial: Sequence[Value], body: Region, results: Sequence[Value]) -> list[Any]: ...

    @property
    def block(self) -> Any:
        return self._scopes[-1].block

    @contextlib.contextmanager
    def inside(self, block: Any, start: int, handles: Mapping[Value, Any]) -> Iterator[None]:
        self._scopes.append(_Scope(start, block, dict(handles)))
        yield
        self._scopes.pop()

    def bind(self, value: Value, handle: Any) -> None:
        self._scopes[-1].handles[value] = handle

    def _found(self, value: Value) -> Any:
        return next((scope.handles[value] for scope in reversed(self._scopes) if value in scope.handles), None)

    def handle(self, value: Value) -> Any:
        """Write whatever the value needs that is not yet written, each node in the block that it came from."""
        nodes, pending = set(), [value]
        while pending:
            if self._found(item := pending.pop()) is not None or item.node in nodes:
                continue
            if item.node is None:
                self._scopes[0].handles[item] = self._store(self.tracer.stored[item])
            elif not (item.made_by(E.Primitive.named["constant"]) and item is not value):  # it may become an attribute
                nodes.add(item.node)
                pending += item.node.inputs
        for node in sorted(nodes, key=lambda node: node.order):
            depth = max(index for index, scope in enumerate(self._scopes) if scope.start <= node.order) + 1
            self._scopes, suspended = self._scopes[:depth], self._scopes[depth:]
            if self._found(node.outputs[0]) is None:
                self._write(node)
            self._scopes += suspended
        return self._resolved(self._found(value))

    def _resolved(self, handle: Any) -> Any:
        """A rule's results are written only when they are needed."""
        return self.handle(handle) if isinstance(handle, Value) else handle

    def _store(self, stored: Stored) -> Any:
        self.stored[stored.name] = stored
        return self.parameter(stored)

    def _write(self, node: Node) -> None:
        before = self._blamed
        self._blamed = before if before is not None and node.order > self.tracer.end else node
        try:
            handles = self._translated(node)
        except NotImplementedError as error:
            raise refusal(self.tracer.origin(self._blamed.order), error) from None
        self._scopes[-1].handles.update(zip(node.outputs, handles))
        self._blamed = before

    def _translated(self, node: Node) -> Sequence[Any]:
        kind, inputs, results = kind_of(node), node.inputs, node.outputs
        params = {key: item for key, item in node.params.items() if key != "kind" or node.primitive is not NEUTRAL}
        if strange := [value.dtype for value in (*inputs, *results) if value.dtype not in self.dtypes]:
            raise NotImplementedError(f"it computes in {strange[0]}")
        if kind == "if":
            return self.branch(inputs[0], params["regions"], results)
        if kind == "while":
            return self.loop(inputs[0], inputs[1:], params["body"], results)
        found = self.tracer.unknowns.answering(lambda: self._rewritten(node, kind, params))
        if isinstance(found, Stored):
            return [self._store(found)]
        if isinstance(found, Step):
            if unknown := [key for key, item in found.attrs.items() if isinstance(item, Size)]:
                raise NotImplementedError(f"its {unknown[0]} is an unknown size. Give that a number in the InputSpec")
            return self.step(found, results)
        return [self.handle(found)] if isinstance(found, Value) else [self.handle(found[0]), *found[1:]]

    def _rewritten(self, node: Node, kind: str, params: dict[str, Any]) -> Any:
        inputs, y = node.inputs, node.outputs[0]
        if kind == "size":
            return self._size(params["size"])
        if node.primitive is not NEUTRAL and kind in RULES and (found := RULES[kind](y, *inputs, **params)) is not None:
            return found
        if kind == "constant":
            array = node.primitive.compute(**params)
            if E.is_complex(array.dtype):
                return E.make_complex(E.constant(array.real.copy()), E.constant(array.imag.copy()))
            if array.ndim == 0 or (array.ndim == 1 and array.dtype == E.INT64 and array.size <= _MOST_INLINE):
                return self.table[kind](array)
            return Stored(f"exported_constant_{len(self.stored)}", array)
        if kind in self.table:
            return _widened(node, kind) or self.table[kind](*inputs, **params)
        if kind in FALLBACKS or isinstance(node.primitive, E.Composite):
            return FALLBACKS.get(kind, node.primitive.compute)(*inputs, **params)
        raise NotImplementedError(f"it needs `{kind}`, which is not written to {self.name}")

    def _size(self, size: Size) -> Value:
        def apply(name: str, *operands: Any) -> Value:
            return E.Primitive.named[name](*operands)

        for scope in self._scopes:
            if repr(size) in scope.sizes:
                return scope.sizes[repr(size)]
        return self._scopes[-1].sizes.setdefault(repr(size), size.fold(self.tracer.unknowns.sources.get, apply))


def _widened(node: Node, kind: str) -> list[Value] | None:
    kept = 1 if kind == "where" else 0
    if kind.startswith(_FOR_ANY_DTYPE) or all(value.dtype not in _WIDER for value in node.inputs[kept:]):
        return None
    inputs = [*node.inputs[:kept], *(E.cast(x, _WIDER.get(x.dtype, x.dtype)) for x in node.inputs[kept:])]
    types = [y.type if kind in _TESTS else Type(y.shape, _WIDER.get(y.dtype, y.dtype)) for y in node.outputs]
    wide = Node(node.primitive, inputs, node.params, types).outputs
    return [E.cast(new, old.dtype) for new, old in zip(wide, node.outputs)]
