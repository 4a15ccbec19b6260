"""Which variables a piece of a function assigns, and which are still needed afterwards."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)


def walk(nodes: Iterable[ast.AST], opaque: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """Like `ast.walk`, without entering some kinds of node: by default, those that have variables of their own."""
    for node in nodes:
        yield node
        if not isinstance(node, opaque):
            parts = [node.iter, *node.ifs] if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
            yield from walk(parts, opaque)


def assigned(*nodes: ast.AST) -> set[str]:
    found = set()
    name: Any
    for node in walk(nodes):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.MatchMapping(rest=str(name)):
                found.add(name)
            case ast.alias():
                found.add(node.asname or node.name.partition(".")[0])
            case _ if isinstance(
                name := getattr(node, "name", None), str
            ):  # a definition, an `except ... as`, or a pattern
                found.add(name)
    return found


def read(*nodes: ast.AST) -> set[str]:
    found = set()
    for node in walk(nodes, ()):
        match node:
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                found.add(name)
            case ast.For(stop=name):  # type: ignore[misc]
                found.add(name)
    return found


def _is_new(target: ast.expr, value: ast.expr) -> bool:
    """Whether an assignment makes a list, or replaces it with something made from it, as in `x = stack(x)`."""
    if isinstance(value, ast.Call):
        return ast.unparse(value.func) == "list" or ast.unparse(target) in read(*value.args, *value.keywords)
    return isinstance(value, ast.List | ast.ListComp | ast.BinOp)


def _until(block: list[ast.stmt], statement: ast.stmt) -> Iterator[ast.AST]:
    """What may run before a statement has ended for the last time."""
    for node in walk(block):
        if node is statement or (isinstance(node, LOOPS) and statement in walk([node])):
            yield from walk([node])
            return
        yield node


def private_lists(function: ast.FunctionDef, statement: ast.stmt) -> set[str]:
    """The variables that, up to the end of a statement, hold only lists made on the spot that get no second name."""
    made, stores, shared = set[ast.AST](), [], {node.arg for node in ast.walk(function.args) if type(node) is ast.arg}
    for node in _until(function.body, statement):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            pairs = [(targets[0], node.value)]
            if isinstance(targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = list(zip(targets[0].elts, node.value.elts))
            made |= {to for to, value in pairs if _is_new(to, value) and len(targets) == 1}
            shared |= {n.id for n in walk([node.value], (ast.Call, ast.Subscript, ast.BinOp)) if type(n) is ast.Name}
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            stores.append(node)
    return {node.id for node in stores} - {node.id for node in stores if node not in made} - shared


def appended(node: ast.AST) -> set[str]:
    calls = (part for part in walk([node]) if isinstance(part, ast.Attribute) and part.attr in ("append", "extend"))
    return {call.value.id for call in calls if isinstance(call.value, ast.Name)}


class Liveness:
    """For each `if`, the variables that may be read after it; for each loop, after any turn. There are no jumps."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.needed: dict[ast.AST, set[str]] = {}
        deferred = (node for node in walk(function.body) if isinstance(node, (*SCOPES, ast.GeneratorExp)))
        declared = (name for node in walk(function.body) if isinstance(node, ast.Nonlocal) for name in node.names)
        self._always = read(*deferred).union(declared)
        self._before(function.body, set())

    def _before(self, block: list[ast.stmt], live: set[str]) -> set[str]:
        for statement in reversed(block):
            live = self._step(statement, live | self._always)
        return live

    def _step(self, node: ast.stmt, live: set[str]) -> set[str]:
        match node:
            case ast.If():
                self.needed[node] = live
                return read(node.test) | self._before(node.body, live) | self._before(node.orelse, live)
            case ast.While():
                self.needed[node] = live = live | read(node.test) | self._before(node.body, set())
                self._before(node.body, live)
                return live
            case ast.For():
                exposed = self._before(node.body, set()) - assigned(node.target) | read(node.target)
                self.needed[node] = live = live | exposed | ({node.stop} if hasattr(node, "stop") else set())
                self._before(node.body, live)
                return live | read(node.iter)
            case ast.With():
                return self._before(node.body, live) | read(*node.items)
            case ast.Assign():
                return live - assigned(*node.targets) | read(node)
            case ast.Try() | ast.Match():  # any part may follow any other
                self.needed |= dict.fromkeys(walk([node]), live | read(node))
        return live | read(node)
