"""Turning `return`, `break` and `continue` into flags, so that every block runs to its end."""

from __future__ import annotations

import ast
import itertools
from typing import NamedTuple

from yuloh.jit.dy2static.names import LOOPS, SCOPES, walk

RUNTIME = "_yuloh_"  # what converted code calls the module `runtime`
_RETURNED, _RESULT = "_returned_", "_result_"


class Unconvertible(Exception):
    """The function would not mean the same afterwards."""


def statements(text: str, at: ast.AST) -> list[ast.stmt]:
    """New code, which tracebacks attribute to the first line of a node."""
    module, line = ast.parse(text), at.lineno  # type: ignore[attr-defined]
    for node in ast.walk(module):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return module.body


class _Flags(NamedTuple):
    broke: str
    skipping: str  # the rest of this turn


def _returns(*nodes: ast.AST) -> bool:
    return any(isinstance(node, ast.Return) for node in walk(nodes))


def _own(kind: type, nodes: list[ast.stmt]) -> bool:
    """Whether a `break` or `continue` among these belongs to the loop around them."""
    return any(
        isinstance(node, kind) or (isinstance(node, LOOPS) and _own(kind, node.orelse))
        for node in walk(nodes, SCOPES + LOOPS)
    )


def _jumps(*nodes: ast.stmt) -> bool:
    return _returns(*nodes) or _own(ast.Break, list(nodes)) or _own(ast.Continue, list(nodes))


def _leaves(block: list[ast.stmt], unless_suppressed: bool = False) -> bool:
    """Whether the end of a block is never reached."""
    match block[-1:]:
        case [ast.Return() | ast.Break() | ast.Continue() | ast.Raise()]:
            return True
        case [ast.If(body=body, orelse=orelse)]:
            return _leaves(body, unless_suppressed) and _leaves(orelse, unless_suppressed)
        case [ast.While(test=ast.Constant(value=endless), body=body)]:
            return bool(endless) and not _own(ast.Break, body)
        case [ast.With(body=body)]:
            return unless_suppressed and _leaves(body, True)
        case [ast.Try(body=body, orelse=orelse, handlers=handlers)]:
            return all(_leaves(part, unless_suppressed) for part in (body + orelse, *(h.body for h in handlers)))
    return False


def _unless(flag: str, block: list[ast.stmt]) -> list[ast.stmt]:
    if not block:
        return []
    (guard,) = statements(f"if not {flag}: pass", block[0])
    guard.body = block  # type: ignore[attr-defined]
    return [guard]


class _Lowering:
    def __init__(self, lowers_returns: bool) -> None:
        self.lowers_returns, self.loops, self.numbers = lowers_returns, list[_Flags](), itertools.count()

    @property
    def skipping(self) -> str:
        return self.loops[-1].skipping if self.loops else _RETURNED

    def _all_flags(self) -> str:
        return " = ".join([_RETURNED, *itertools.chain(*self.loops)])

    def block(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for index, node in enumerate(nodes):
            if not (_jumps(node) and (self.loops or self.lowers_returns)):
                done += self.statement(node)
                continue
            rest = nodes[index + 1 :]
            # What follows an early exit goes into the other branch, where it needs no flag.
            if isinstance(node, ast.If) and _leaves(node.body) != _leaves(node.orelse):
                (node.orelse if _leaves(node.body) else node.body).extend(rest)
                rest = []
            return done + self.statement(node) + _unless(self.skipping, self.block(rest))
        return done

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Return() if self.lowers_returns:
                keep, leave = statements(f"{_RESULT} = None; {self._all_flags()} = True", node)
                keep.value = node.value or keep.value  # type: ignore[attr-defined]
                return [keep, leave]
            case ast.Break():
                return statements(f"{' = '.join(self.loops[-1])} = True", node)
            case ast.Continue():
                return statements(f"{self.skipping} = True", node)
            case ast.For() | ast.While():
                return self.loop(node)
            case ast.If():
                node.body, node.orelse = self.block(node.body), self.block(node.orelse)
            case ast.With():
                node.body = self.block(node.body)
            case ast.Match():
                for case in node.cases:
                    case.body = self.block(case.body)
            case ast.Try():
                self.attempt(node)
        return [node]

    def attempt(self, node: ast.Try) -> None:
        if _jumps(*node.finalbody):
            raise Unconvertible
        jumps = _jumps(*node.body) and (self.loops or self.lowers_returns)
        node.body, node.orelse, node.finalbody = map(self.block, (node.body, node.orelse, node.finalbody))
        node.orelse = _unless(self.skipping, node.orelse) if jumps else node.orelse
        for handler in node.handlers:  # an exception on the way out cancels the jump
            cancel = statements(f"{self._all_flags()} = False", handler) if jumps else []
            handler.body = cancel + self.block(handler.body)

    def loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        stops, jumps = _returns(*node.body) or _own(ast.Break, node.body), _jumps(*node.body)
        flags = _Flags(*(f"_{name}_{number}_" for number in [next(self.numbers)] for name in _Flags._fields))
        self.loops.append(flags)
        node.body = statements(f"{flags.skipping} = False" * jumps, node) + self.block(node.body)
        self.loops.pop()
        orelse, node.orelse = self.block(node.orelse), []
        if not stops:
            return [node, *orelse]
        if isinstance(node, ast.For):
            node.stop = flags.broke  # type: ignore[attr-defined]
        else:
            test = statements(f"not {flags.broke} and True", node)[0].value  # type: ignore[attr-defined]
            test.values[1], node.test = node.test, test
        return [*statements(f"{flags.broke} = False", node), node, *_unless(flags.broke, orelse)]


def remove_jumps(function: ast.FunctionDef) -> None:
    """Loops also lose their `else`. A `for` that may end early gets the attribute `stop`, which names its flag."""
    body = function.body
    if not any(isinstance(node, (ast.If, *LOOPS)) and _returns(node) for node in walk(body)):
        function.body = _Lowering(False).block(body)
        return
    body += [] if _leaves(body, unless_suppressed=True) else statements("return", body[-1])
    first, last = statements(f"{_RETURNED} = False; return {RUNTIME}.result(lambda: {_RESULT})", function)
    function.body = [first, *_Lowering(True).block(body), last]
