"""Passes by name, and running them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

from yuloh.core.mode import using_mode
from yuloh.program.gradient import Gradient
from yuloh.program.ir import Program, program_of
from yuloh.program.passes.checker import check, unwritten_inputs
from yuloh.program.passes.dataflow import names_in_use, names_read
from yuloh.program.passes.drawing import to_dot
from yuloh.program.passes.graph import FETCHED, SCOPE, Attributes, Graph
from yuloh.program.scope import Scope

PassFunction: TypeAlias = Callable[[Graph, "Pass"], None]
PASSES: dict[str, PassFunction] = {}


def register_pass(function: PassFunction) -> PassFunction:
    """Register `function(graph, pass)` under its own name. Its docstring should say what it preserves."""
    if PASSES.setdefault(function.__name__, function) is not function:
        raise ValueError(f"(AlreadyExists) there is already a pass named {function.__name__}")
    return function


def _hand_inwards(program: Program, added: set[str]) -> None:
    """Make what a pass has added, such as folded weights, an input of the branches and loops that use it."""
    for op in (op for block in reversed(program.blocks) for op in block.ops):
        missing = [name for name in names_read(op) if name in added and name not in op.reads]
        if missing and not isinstance(op.definition, Gradient):
            slot = "X" if op.type == "while" else "Input"
            op.inputs = op.inputs | {slot: op.input(slot) + missing}


class Pass(Attributes):
    """A registered pass, with attributes of its own."""

    def __init__(self, name: str) -> None:
        super().__init__()
        if name not in PASSES:
            raise ValueError(f"(InvalidArgument) there is no pass named {name!r}, only {sorted(PASSES)}")
        self._name, self.__doc__ = name, PASSES[name].__doc__

    def type(self) -> str:
        return self._name

    def apply(self, graph: Graph) -> Graph:
        """Change the graph, drop the variables that this leaves unused, and check the result."""
        program, fetched = graph.program, graph.fetched
        used, fed = names_in_use(program), unwritten_inputs(program)
        check(program, fetched, fed)
        with using_mode(recorder=None, casting=None):
            PASSES[self._name](graph, self)
        _hand_inwards(program, names_in_use(program) - used)
        unused = used - names_in_use(program) - set(fetched)
        for block in program.blocks:
            block.vars = {name: var for name, var in block.vars.items() if var.is_data or name not in unused}
        vars(program).pop("recorder", None)  # it may remember tensors whose variables have gone
        program.changed()
        try:
            check(program, fetched, fed)
        except ValueError as error:
            raise RuntimeError(f"(Fatal) pass {self._name} is faulty. {error}") from None
        return graph


def get_pass(name: str) -> Pass:
    return Pass(name)


class PassBuilder:
    """A list of passes."""

    def __init__(self) -> None:
        self._passes: list[Pass] = []

    def all_passes(self) -> list[Pass]:
        return list(self._passes)

    def append_pass(self, name: str) -> Pass:
        return self.insert_pass(len(self._passes), name)

    def insert_pass(self, index: int, name: str) -> Pass:
        self._passes.insert(index, added := Pass(name))
        return added

    def remove_pass(self, index: int) -> None:
        del self._passes[index]


def apply_passes(
    program: Program, names: Iterable[str], fetch_list: Iterable[Any] | None = None, scope: Scope | None = None
) -> Program:
    """A copy of a program after the named passes. See `Graph` for what the last two arguments allow."""
    graph = Graph(program)
    if fetch_list is not None:
        graph.set(FETCHED, list(fetch_list))
    if scope is not None:
        graph.set(SCOPE, scope)
    for name in names:
        Pass(name).apply(graph)
    return graph.program


@register_pass
def graph_to_program_pass(graph: Graph, settings: Pass) -> None:
    """Make the pass's attribute `program` a copy of the graph's program. The graph stays as it is."""
    target, source = program_of(settings.get("program")), graph.program.copy()
    vars(target).clear()
    vars(target).update(vars(source))
    for block in target.blocks:
        block.program = target


@register_pass
def graph_viz_pass(graph: Graph, settings: Pass) -> None:
    """Write the graph as DOT text to the file that the pass's attribute `graph_viz_path` names."""
    Path(settings.get("graph_viz_path")).write_text(to_dot(graph.program), encoding="utf-8")
