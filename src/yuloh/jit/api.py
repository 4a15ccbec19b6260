"""Asking for functions and layers to be compiled."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from yuloh.jit import dy2static
from yuloh.jit.static_function import StaticFunction
from yuloh.nn import Layer

__all__ = ["to_static", "not_to_static", "ignore_module", "enable_to_static", "explain"]


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: str | None = "CINN",
    *,
    full_graph: bool | None = False,
) -> Any:
    """Compile a function, a method, or a layer's `forward`, at its first call. A layer is changed in place.

    What cannot be captured runs eagerly, or with `full_graph` is an error. `input_spec` describes the arguments for
    `jit.save`, and says which sizes will vary. There is one compiler, whatever `backend` and `build_strategy` say.
    """
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"input_spec must be a list or a tuple, got {type(input_spec).__name__}")
    if backend not in (None, "CINN"):
        raise ValueError(f"backend must be 'CINN' or None, got {backend!r}")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, full_graph=full_graph)
    if isinstance(function, Layer):
        function.forward = StaticFunction(function.forward, input_spec, bool(full_graph))  # type: ignore[method-assign]
        return function
    if not callable(function):
        raise TypeError(f"to_static takes a function or a Layer, got {type(function).__name__}")
    return StaticFunction(function, input_spec, bool(full_graph))


def not_to_static(func: Callable[..., Any] | None = None) -> Any:
    """Keep a function's `if`, `while` and `for` as they are. Its operators are still recorded."""
    return not_to_static if func is None else dy2static.leave(func)


def ignore_module(modules: Sequence[ModuleType]) -> None:
    """`not_to_static`, for all the functions of some modules."""
    for module in modules:
        dy2static.ignore(module)


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every compiled function runs as it was written, which helps in debugging."""
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"enable_to_static takes True or False, got {enable_to_static_bool!r}")
    StaticFunction.is_enabled = enable_to_static_bool


def explain(function: StaticFunction | Layer) -> str:
    """How often a function or layer has been captured, and why any of its calls ran eagerly."""
    static = function.forward if isinstance(function, Layer) else function
    if not isinstance(static, StaticFunction):
        raise TypeError(f"explain takes what to_static returned, got {type(function).__name__}")
    count = static.get_traced_count()
    details = [f"ran eagerly: {reason}" for reason in static.reasons]
    details += [explain(part) for part in static.parts.values() if part.get_traced_count() or part.reasons]
    return "\n".join([f"{static!r}: {count} program{'s' * (count != 1)}", *(textwrap.indent(d, "  ") for d in details)])
