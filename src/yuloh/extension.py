"""Operators of your own, which work wherever the built-in ones do."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from yuloh import engine as E
from yuloh.core import operator as registry
from yuloh.core.dtype import numpy_dtype
from yuloh.engine import Value
from yuloh.program.definitions import DEFINITIONS
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import alike

__all__ = ["E", "Value", "attribute", "numpy_operator", "operator"]

Function: TypeAlias = Callable[..., Any]


def _as_input(parameter: inspect.Parameter) -> inspect.Parameter:
    if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD or parameter.default not in (None, parameter.empty):
        raise TypeError(f"{parameter} must be an input, with no default but None, or else keyword-only")
    is_list = any(word in str(parameter.annotation) for word in ("Sequence", "list"))
    return parameter.replace(
        annotation=("Sequence[Value]" if is_list else "Value") + " | None" * (not parameter.default)
    )


def operator(type: str, outputs: Sequence[str] = ("Out",)) -> Callable[[Function], Function]:
    """Register a formula over engine values, and give back the function on tensors.

    Its positional parameters are the inputs, and its keyword-only ones the attributes. Each of those has for its
    default a value or an `attribute`.
    """

    def register(formula: Function) -> Function:
        if type in DEFINITIONS or type in registry.OPERATORS:
            raise ValueError(f"(AlreadyExists) there is already an operator named {type}")
        parameters = inspect.signature(formula).parameters.values()
        if reserved := [p.name for p in parameters if p.name in ("name", "out")]:
            raise TypeError(f"a parameter cannot be called {reserved[0]}")
        inputs = [_as_input(p) for p in parameters if p.kind is not p.KEYWORD_ONLY]
        settings = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        if untyped := [p.name for p in settings if p.default in (None, p.empty)]:
            raise TypeError(f"attribute {untyped[0]} needs a default, or a type as in attribute(float)")
        declared = {p.name: attribute(p.default) for p in settings}
        defaults = {
            name: item.argument(name, item.default) for name, item in declared.items() if item.default is not None
        }

        def checked(**arguments: Any) -> Any:
            if missing := [name for name in declared if arguments[name] is None]:
                raise ValueError(f"attribute {missing[0]} is required")
            return formula(
                **arguments | {name: item.argument(name, arguments[name]) for name, item in declared.items()}
            )

        settings = [p.replace(default=defaults.get(p.name), annotation="Any") for p in settings]
        functools.update_wrapper(checked, formula)
        vars(checked)["__signature__"] = inspect.Signature([*inputs, *settings])
        function = registry.operator(type, outputs=outputs)(checked)
        alike(type, **declared)
        return function

    return register


class _Call(NamedTuple):
    """A function from arrays to a list of them, and its derivative if it has one."""

    name: str
    function: Function
    backward: Function | None = None


def _read_only(array: Any) -> np.ndarray:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _listed(returned: Any) -> list[Any]:
    return list(returned) if isinstance(returned, list | tuple) else [returned]


def _compute(*arrays: np.ndarray, call: _Call, types: Sequence[E.Type]) -> list[np.ndarray]:
    returned = _listed(call.function(*map(_read_only, arrays)))
    results = [np.zeros(t.shape, t.dtype) if r is None else np.array(r, t.dtype) for r, t in zip(returned, types)]
    if len(returned) != len(types) or any(result.shape != type.shape for result, type in zip(results, types)):
        shapes, expected = [np.shape(item) for item in returned], [type.shape for type in types]
        raise ValueError(f"(InvalidArgument) {call.name} gave arrays of shapes {shapes}, where {expected} were due")
    return results


_NUMPY_CALL = E.Primitive("numpy_call", lambda *_, call, types: list(types), _compute, exact=True, multiple=True)


@_NUMPY_CALL.derivative
def _(arriving: list[Value | None], results: list[Value], *inputs: Value, call: _Call, types: Any) -> list[Value]:
    def refuse(*arrays: np.ndarray) -> NoReturn:  # only once the gradient is really needed
        raise NotImplementedError(f"(Unimplemented) {call.name} cannot be differentiated: it has no backward function")

    given = [E.zeros_like(result) if part is None else part for part, result in zip(arriving, results)]
    backward = _Call(f"the gradient of {call.name}", call.backward or refuse)
    return _NUMPY_CALL.results(*given, *results, *inputs, call=backward, types=tuple(_plain_type(x) for x in inputs))


def _plain_type(value: Value) -> E.Type:
    return E.Type(tuple(map(int, value.shape)), value.dtype)


def numpy_operator(
    type: str, outputs: Sequence[str] = ("Out",), *, infer: Function | None = None, backward: Function | None = None
) -> Callable[[Function], Function]:
    """Like `operator`, for a pure function of NumPy arrays.

    `infer` has the function's parameters, sees only each input's `shape` and `dtype`, and gives `(shape, dtype)` for
    each output. Without it the outputs are like the first input. `backward` takes the outputs' gradients, the outputs
    and then the function's arguments, and gives each input's gradient, or None.
    """

    def register(forward: Function) -> Function:
        parameters = inspect.signature(forward).parameters.values()
        names = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        if any(_as_input(p).annotation != "Value" for p in parameters if p.name in names):
            raise TypeError("each input of a NumPy operator must be one required array")

        @functools.wraps(forward)
        def formula(**attrs: Any) -> Any:
            inputs = [attrs.pop(name) for name in names]
            known = list(map(_plain_type, inputs))
            described = [known[0][:2]] * len(outputs) if infer is None else infer(*known, **attrs)
            described = [described] if infer and len(outputs) == 1 else described
            types = tuple(E.Type(tuple(shape), numpy_dtype(dtype)) for shape, dtype in described)
            if len(types) != len(outputs) or any(size < 0 for found in types for size in found.shape):
                raise ValueError(f"infer must give a shape and a dtype for each of {list(outputs)}, got {described}")
            call = _Call(type, functools.partial(forward, **attrs), backward and functools.partial(backward, **attrs))
            results = _NUMPY_CALL.results(*inputs, call=call, types=types)
            return results[0] if len(outputs) == 1 else tuple(results)

        return operator(type, outputs)(formula)

    return register
