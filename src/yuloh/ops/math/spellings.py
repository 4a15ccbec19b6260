"""The signatures and the spellings that many elementwise operators share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value

Public: TypeAlias = Callable[..., Any]


def _publish(body: Callable[..., Value], name: str, doc: str, type: str | None) -> Public:
    body.__name__ = body.__qualname__ = name
    body.__doc__ = doc
    return method(operator(type or name)(body))


def unary(name: str, formula: Callable[[Value], Value], doc: str, type: str | None = None) -> Public:
    """The function and method of one tensor. `type` is Paddle's name for the operator, where that differs."""

    def body(x: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
        return formula(x)

    return _publish(body, name, doc, type)


def binary(name: str, formula: Callable[[Value, Value], Value], doc: str, type: str | None = None) -> Public:
    """Like `unary`, for two tensors that broadcast together."""

    def body(x: Value, y: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
        return formula(x, y)

    return _publish(body, name, doc, type)


def synonym(name: str, function: Public) -> Public:
    """Offer a function as a method under a second name."""
    setattr(Tensor, name, function)
    return function


def spell(symbol: str, function: Public) -> None:
    """Make a function of two tensors a Python operator, such as "add" for `+`, from either side."""
    setattr(Tensor, f"__{symbol}__", function)
    setattr(Tensor, f"__r{symbol}__", lambda self, other: function(other, self))


def in_place_without_out(function: Public) -> Public:
    """The in-place form of a function that has `out` among its parameters, and not last."""
    kept = [p for p in inspect.signature(function).parameters.values() if p.name != "out"]
    signature = inspect.Signature([p.replace(kind=p.POSITIONAL_OR_KEYWORD) for p in kept])

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(**signature.bind(*args, **kwargs).arguments)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return in_place(call)


def boolean_in_place(function: Public) -> Public:
    """The in-place form of a test. A boolean tensor is overwritten, and any other becomes boolean."""

    @functools.wraps(function)
    def write(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(x, *args, **kwargs)
        if result.shape != x.shape:
            raise ValueError(
                f"(InvalidArgument) {write.__name__}: a result of shape {list(result.shape)} "
                f"cannot be written into {list(x.shape)}"
            )
        x._receive(result)
        return x

    write.__name__ = write.__qualname__ = f"{function.__name__}_"
    return method(write)
