"""Which callables are converted, and how each kind is."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from yuloh.jit.dy2static.jumps import RUNTIME
from yuloh.jit.dy2static.source import Rewritten, rewritten
from yuloh.nn.layer.layers import stand_ins

Function = TypeVar("Function", bound=Callable[..., Any])

_LEAVE = "__jit_not_to_static"
_ignored = {*sys.stdlib_module_names, "yuloh", "numpy", "scipy", "PIL", "ml_dtypes", "rich"} - {"__main__"}
_seen: ContextVar[list[FunctionType] | None] = ContextVar("seen", default=None)
# Code objects that differ only in their file compare equal.
_known: weakref.WeakKeyDictionary[CodeType, dict[str, Rewritten | None]] = weakref.WeakKeyDictionary()


def leave(function: Function) -> Function:
    """Mark a function as one that is never converted."""
    setattr(getattr(function, "__func__", function), _LEAVE, True)
    return function


def ignore(module: ModuleType) -> None:
    """Leave the functions of a module, and of those under it, as they are."""
    _ignored.add(module.__name__)


@contextlib.contextmanager
def watching() -> Iterator[list[FunctionType]]:
    """Collect the user's functions, as written and each once, that converted code calls within the block."""
    seen: list[FunctionType] = []
    token = _seen.set(seen)
    try:
        yield seen
    finally:
        _seen.reset(token)


def _is_ignored(function: FunctionType) -> bool:
    parts = str(function.__globals__.get("__name__")).split(".")
    is_generated = function.__code__.co_filename == "<generated>"
    return is_generated or any(".".join(parts[: count + 1]) in _ignored for count in range(len(parts)))


def _rewritten(function: FunctionType) -> Rewritten | None:
    code = function.__code__
    if code.co_filename not in (by_file := _known.setdefault(code, {})):
        by_file[code.co_filename] = rewritten(function)
    return by_file[code.co_filename]


def _rebuilt(function: FunctionType, code: CodeType, replaced: dict[str, Any]) -> FunctionType:
    """The same function, sharing its closure, with other code or with other values for some free variables."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    closure = tuple(CellType(replaced[name]) if name in replaced else cells[name] for name in code.co_freevars)
    twin = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _converted_function(function: FunctionType) -> Callable[..., Any]:
    if not _is_ignored(function):
        if (seen := _seen.get()) is not None and function not in seen:
            seen.append(function)
        if not getattr(function, _LEAVE, False) and (found := _rewritten(function)):
            runtime = importlib.import_module(f"{__package__}.runtime")  # it builds on this module
            return _rebuilt(function, found.code, {RUNTIME: runtime})
    elif (inner := getattr(function, "__wrapped__", None)) and not getattr(function, _LEAVE, False):
        # A library's decorator, such as `no_grad`, may be around a function of the user's.
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                if cell.cell_contents is inner and (new := converted(inner)) is not inner:
                    return _rebuilt(function, function.__code__, {name: new})
    return function


def converted(callee: Any) -> Any:
    if isinstance(callee, FunctionType):
        return _converted_function(callee)
    if isinstance(callee, MethodType):
        return MethodType(converted(callee.__func__), callee.__self__)
    if type(callee) is functools.partial:
        return functools.partial(converted(callee.func), *callee.args, **callee.keywords)
    call = inspect.getattr_static(type(callee), "__call__", None)
    if isinstance(call, FunctionType) and not _is_ignored(call):
        return MethodType(converted(call), callee)
    return callee


class _EveryLayer(dict[Any, Any]):
    """Stands in for the `forward` of any layer, so that it is converted even when a container of ours calls it."""

    def __bool__(self) -> bool:
        return True

    def __contains__(self, layer: Any) -> bool:
        return True

    def __getitem__(self, layer: Any) -> Any:
        return converted(layer.forward)


def convert(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callable that does what `function` does, with control flow that can be recorded, as has all that it calls."""

    # A layer's `__getattr__` may answer for `__name__` too, with anything.
    @functools.wraps(function, functools.WRAPPER_ASSIGNMENTS if inspect.isroutine(function) else (), ())
    def entry(*args: Any, **kwargs: Any) -> Any:
        token = stand_ins.set(_EveryLayer())
        try:
            return converted(function)(*args, **kwargs)
        finally:
            stand_ins.reset(token)

    return entry


def converted_source(function: Callable[..., Any]) -> str:
    """The source of a function, a method or a layer's `forward`, as it is run during a capture."""
    function = inspect.unwrap(getattr(function, "forward", function))
    plain = getattr(function, "__func__", function)
    found = isinstance(plain, FunctionType) and converted(plain) is not plain and _rewritten(plain)
    return ast.unparse(found.tree).replace(found.tree.name, plain.__name__, 1) if found else inspect.getsource(plain)
