"""From a function's code to its source, and from the rewritten source back to code."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from yuloh.jit.dy2static.jumps import RUNTIME, Unconvertible, statements
from yuloh.jit.dy2static.rewriting import rewrite

_NAME = "_converted_"
_PAUSES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Rewritten(NamedTuple):
    code: CodeType
    tree: ast.FunctionDef


@functools.lru_cache(16)
def _definitions(text: str) -> list[tuple[ast.FunctionDef | ast.Lambda, str]]:
    """Each function of a file, with the name of the class around it."""

    def found(node: ast.AST, owner: str) -> Iterator[Any]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.Lambda):
                yield child, owner
            yield from found(child, child.name if isinstance(child, ast.ClassDef) else owner)

    return list(found(ast.parse(text), ""))


def _standalone(node: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    """A copy without what was evaluated when the function was defined."""
    node = copy.deepcopy(node)
    function: Any = ast.copy_location(statements(f"def {_NAME}(): pass", node)[0], node)
    function.args = node.args
    function.body = node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node.body)]
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return function


def _compiled(function: ast.FunctionDef, owner: str, like: CodeType) -> CodeType:
    """Compile it among the same free variables, and in a class that mangles private names in the same way."""
    (outer,) = statements(f"def outer({', '.join({RUNTIME, *like.co_freevars})}):\n class ___{owner}: pass", function)
    outer.body[0].body = [function]  # type: ignore[attr-defined]
    flags = like.co_flags & __future__.annotations.compiler_flag
    code = compile(ast.fix_missing_locations(ast.Module([outer], [])), like.co_filename, "exec", flags, True)
    for _ in range(3):
        (code,) = (item for item in code.co_consts if isinstance(item, CodeType))
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def _gist(code: CodeType) -> list[Any]:
    """What code does, apart from the details that depend on its surroundings."""
    return [
        (step.opname.replace("METHOD", "ATTR"), None if isinstance(step.argval, CodeType) else step.argval)
        for step in dis.get_instructions(code)
        if step.opcode not in dis.hasjrel and step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP")
    ]


def _first_line(node: ast.FunctionDef | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def rewritten(function: FunctionType) -> Rewritten | None:
    """None if the function cannot be converted, or has no source, or its file has changed since it was loaded."""
    code = function.__code__
    if code.co_flags & _PAUSES:
        return None
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    try:
        with warnings.catch_warnings(action="ignore"):  # they were given when the file was loaded
            for node, owner in _definitions(text):
                if (getattr(node, "name", "<lambda>"), _first_line(node)) != (code.co_name, code.co_firstlineno):
                    continue
                tree = _standalone(node)
                is_instrumented = "@pytest_ar" in function.__globals__ and isinstance(node, ast.FunctionDef)
                if is_instrumented or _gist(_compiled(tree, owner, code)) == _gist(code):
                    rewrite(tree)
                    return Rewritten(_compiled(tree, owner, code), tree)
    except (SyntaxError, RecursionError, Unconvertible):
        pass
    return None
