"""Rewriting a function's syntax tree, so that `runtime` decides what its control flow and its calls do.

The blocks of `if`, `while` and `for` become inner functions that share the function's variables through `nonlocal`.
Functions and classes that the user defines inside are left alone: they are converted if they are called.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable
from typing import Any

from yuloh.jit.dy2static.jumps import RUNTIME, Unconvertible, remove_jumps, statements
from yuloh.jit.dy2static.names import SCOPES, Liveness, appended, assigned, private_lists, walk

_NEEDS_ITS_FRAME = {"locals", "vars", "dir", "eval", "exec"}
_PAUSES = (ast.Yield, ast.YieldFrom, ast.Await)


def _expression(text: str, at: ast.AST) -> Any:
    return statements(text, at)[0].value  # type: ignore[attr-defined]


def _runtime(name: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    call = _expression(f"{RUNTIME}.{name}()", at)
    call.args = list(arguments)
    return ast.copy_location(call, at) if isinstance(at, ast.expr) else call


def _deferred(node: ast.expr) -> ast.Lambda:
    function = _expression("lambda: None", node)
    function.body = node
    return function


def _binds(node: ast.AST) -> bool:
    """Whether an expression assigns a variable, which it could not do from inside a lambda."""
    return any(isinstance(part, ast.NamedExpr) for part in walk([node]))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef) -> None:
        def declared(kind: Any) -> set[str]:
            return {name for node in walk(function.body) if isinstance(node, kind) for name in node.names}

        self.globals, self.nonlocals = declared(ast.Global), declared(ast.Nonlocal)
        self.receiver = [argument.arg for argument in function.args.posonlyargs + function.args.args][:1]
        self.needed = Liveness(function).needed
        self.lists: dict[ast.stmt, set[str]] = {
            node: names & private_lists(function, node) - self.globals - self.nonlocals
            for node in walk(function.body)
            if isinstance(node, ast.If | ast.For | ast.While) and (names := appended(node))
        }
        self.numbers = itertools.count()

    def declarations(self, shared: set[str], at: ast.AST) -> list[ast.stmt]:
        pairs = (("global", self.globals), ("nonlocal", shared - self.globals))
        return statements("\n".join(f"{keyword} {_listed(names)}" for keyword, names in pairs if names), at)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal):  # `declarations` puts them first
            return statements("pass", node)
        return node if isinstance(node, SCOPES) else super().visit(node)

    def block(self, nodes: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(nodes, [])).body  # type: ignore[attr-defined]

    # Statements

    def _function(self, role: str, body: list[ast.stmt], at: ast.stmt, parameter: str = "") -> Any:
        (function,) = statements(f"def _{role}_{next(self.numbers)}_({parameter}): pass", at)
        function.body = self.declarations(assigned(*body), at) + self.block(body) or function.body  # type: ignore[attr-defined]
        return function

    def _variables(self, node: ast.stmt) -> ast.expr:
        """Lambdas that are never called: their closures give `runtime` the variables."""
        changed, needed = assigned(node) - self.globals, self.needed[node]
        groups = changed & needed, changed - needed, self.lists.get(node, set()) - changed
        return _expression(f"{RUNTIME}.Variables({', '.join(f'lambda: [{_listed(names)}]' for names in groups)})", node)

    def _statement(self, name: str, node: ast.stmt, functions: list[Any], *arguments: ast.expr) -> list[ast.stmt]:
        call = _runtime(name, node, *arguments, *(_expression(function.name, node) for function in functions))
        return [*functions, ast.copy_location(ast.Expr(call), call)]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        variables = self._variables(node)
        arms = [self._function("then", node.body, node), self._function("else", node.orelse, node)]
        return self._statement("if_", node, arms, self.condition(node.test), variables)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        variables, test = self._variables(node), self._function("test", [], node)
        declarations = self.declarations(assigned(node.test), node)
        test.body = [*declarations, ast.copy_location(ast.Return(self.condition(node.test)), node.test)]
        return self._statement("while_", node, [test, self._function("turn", node.body, node)], variables)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        variables, stop = self._variables(node), _expression(f"lambda: {getattr(node, 'stop', False)}", node)
        take = ast.copy_location(ast.Assign([node.target], _expression("_item_", node)), node.target)
        turn = self._function("turn", [take, *node.body], node, "_item_")
        return self._statement("for_", node, [turn], self.iterable(node.iter), stop, variables)

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        message = node.msg if isinstance(node.msg, ast.Constant) else _expression(repr(ast.unparse(node.test)), node)
        node.test = _runtime("assert_", node.test, self.condition(node.test), message)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """A variable that is declared `nonlocal` cannot be annotated."""
        if node.value is None:
            return statements("pass", node)
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Try(self, node: ast.Try) -> ast.Try:
        self.generic_visit(node)
        if node.handlers:  # in eager mode they would not have seen this error
            (passing,) = statements(f"try: pass\nexcept {RUNTIME}.CaptureError: raise", node)
            node.handlers[:0] = passing.handlers  # type: ignore[attr-defined]
        return node

    # Expressions

    def condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and not _binds(node):
            return self._logical(node, [_runtime("truth", part, self.condition(part)) for part in node.values])
        return self.visit(node)

    def iterable(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(func=ast.Name(id="range" | "enumerate" | "zip" | "reversed")):
                node.func = _runtime("iterating", node.func, node.func)
                node.args, node.keywords = list(map(self.iterable, node.args)), list(map(self.visit, node.keywords))
                return node
        return self.visit(node)

    def _logical(self, node: ast.BoolOp, operands: list[Any]) -> ast.expr:
        return _runtime("and_" if isinstance(node.op, ast.And) else "or_", node, *map(_deferred, operands))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self.generic_visit(node) if _binds(node) else self._logical(node, list(map(self.visit, node.values)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        is_not = isinstance(node.op, ast.Not)
        return _runtime("not_", node, self.condition(node.operand)) if is_not else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`a < b < c` hides an `and`. It can be spelled out if evaluating `b` twice does no harm."""
        middle = node.comparators[:-1]
        if not middle or not all(isinstance(part, ast.Name | ast.Constant) for part in middle):
            return self.generic_visit(node)
        links = zip([node.left, *middle], node.ops, node.comparators)
        parts: list[ast.expr] = [ast.copy_location(ast.Compare(a, [op], [b]), node) for a, op, b in links]
        return self.visit(ast.copy_location(ast.BoolOp(ast.And(), parts), node))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _binds(node):
            return self.generic_visit(node)
        arms = (_deferred(self.visit(arm)) for arm in (node.body, node.orelse))
        return _runtime("choose", node, self.condition(node.test), *arms)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]):  # it would look at the inner function's arguments
                node.args = [_expression(name, node) for name in ("__class__", *self.receiver)]
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner))) if owner == RUNTIME:
                pass
            case _:
                node.func = _runtime("callee", node.func, node.func)
        return node


def _is_convertible(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in _NEEDS_ITS_FRAME:
            return bool(arguments) and name in ("vars", "dir")
    return not isinstance(node, (*_PAUSES, ast.TryStar))


def rewrite(function: ast.FunctionDef) -> None:
    if not all(map(_is_convertible, walk(function.body))):
        raise Unconvertible
    remove_jumps(function)
    rewriter = _Rewriter(function)
    # An annotation makes a variable local without giving it a value, and `nonlocal` needs it to be that.
    own = assigned(*function.body) - rewriter.globals - rewriter.nonlocals
    preamble = statements("\n".join(f"{name}: object" for name in sorted(own)), function)
    function.body = rewriter.declarations(rewriter.nonlocals, function) + preamble + rewriter.block(function.body)
