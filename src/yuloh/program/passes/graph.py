"""What passes work on: a copy of a program, with attributes, which can also be walked as a graph of nodes."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from yuloh.program.ir import Block, OpDesc, Program, program_of
from yuloh.program.passes.dataflow import Dataflow, Version, open_blocks
from yuloh.program.scope import Scope
from yuloh.program.variable import Variable

SCOPE, FETCHED = "__param_scope__", "fetch_list"  # the attributes that the passes here understand


class Attributes:
    """Values by name, which graphs and passes carry."""

    def __init__(self) -> None:
        self.attrs: dict[str, Any] = {}

    def has(self, name: str) -> bool:
        return name in self.attrs

    def get(self, name: str) -> Any:
        if name not in self.attrs:
            raise ValueError(f"(NotFound) there is no attribute {name!r}, only {sorted(self.attrs)}")
        return self.attrs[name]

    def erase(self, name: str) -> None:
        self.get(name)
        del self.attrs[name]

    def set(self, name: str, value: Any) -> None:
        self.attrs[name] = value

    set_not_owned = set
    get_bool = get_int = get_float = get_double = get_string = get


class Graph(Attributes):
    """A program for passes to change. It is a copy, unless `in_place`.

    Set `fetch_list` to the variables, or names, that will be fetched, and `__param_scope__` to let passes read
    parameters and add new ones.
    """

    def __init__(self, program: Any, in_place: bool = False) -> None:
        super().__init__()
        self.origin = program_of(program)
        self.program = self.origin if in_place else self.origin.copy()
        self._ids: dict[Any, int] = collections.defaultdict(lambda: len(self._ids))

    @property
    def scope(self) -> Scope | None:
        return self.attrs.get(SCOPE)

    @property
    def fetched(self) -> list[str]:
        return [item if isinstance(item, str) else item.name for item in self.attrs.get(FETCHED, ())]

    @property
    def blocks(self) -> list[Block]:
        """Those that passes may rewrite."""
        return open_blocks(self.program)

    def dataflow(self, block: Block | None = None) -> Dataflow:
        """Of a block, by default the global one. It is out of date once the program has changed."""
        block, fetched = block or self.program.global_block(), frozenset(self.fetched)
        if (key := (Dataflow, block.idx, fetched)) not in self.program.compiled:
            self.program.compiled[key] = Dataflow(block, fetched)
        return self.program.compiled[key]

    def nodes(self) -> frozenset[Node]:
        """The global block's operators, and a node for each value of each of its variables."""
        flow = self.dataflow()
        counts = {name: len(flow.versions.get(name, ())) or 1 for name in flow.block.vars}
        variables = [Node(self, name, index) for name, count in counts.items() for index in range(count)]
        return frozenset([*(Node(self, op) for op in flow.block.ops), *variables])

    def clone(self) -> Graph:
        twin = Graph(self.program)
        twin.origin, twin.attrs = self.origin, dict(self.attrs)
        return twin

    def to_program(self) -> Program:
        return self.program.copy()

    def origin_program_desc(self) -> Any:
        return self.origin.desc


@dataclass(frozen=True)
class Node:
    """An operator, or the `index`th value of a named variable. Its links follow the operators' slots."""

    graph: Graph = field(repr=False)
    subject: OpDesc | str
    index: int = 0

    def is_op(self) -> bool:
        return isinstance(self.subject, OpDesc)

    def is_var(self) -> bool:
        return not self.is_op()

    def name(self) -> str:
        return self.subject if isinstance(self.subject, str) else self.subject.type

    def id(self) -> int:
        return self.graph._ids[self.subject, self.index]

    def op(self) -> OpDesc | None:
        return None if isinstance(self.subject, str) else self.subject

    def var(self) -> Variable | None:
        return self.graph.program.global_block().var(self.subject) if isinstance(self.subject, str) else None

    def _values(self, versions: Iterable[Version]) -> list[Node]:
        every = self.graph.dataflow().versions
        return [type(self)(self.graph, version.name, every[version.name].index(version)) for version in versions]

    def _version(self) -> Version:
        versions = self.graph.dataflow().versions.get(self.name(), ())
        return versions[self.index] if self.index < len(versions) else Version(self.name(), None)

    @property
    def inputs(self) -> list[Node]:
        if op := self.op():
            return self._values(self.graph.dataflow().read[op].values())
        return [type(self)(self.graph, writer)] if (writer := self._version().writer) else []

    @property
    def outputs(self) -> list[Node]:
        if op := self.op():
            return self._values(self.graph.dataflow().written[op].values())
        return [type(self)(self.graph, reader) for reader in self._version().readers]
