"""The spellings of names and arguments that the functions of this family share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor

Ints: TypeAlias = int | Sequence[int]
ShapeLike: TypeAlias = Ints | Tensor
PlaceLike: TypeAlias = Place | str | None
Scalar: TypeAlias = complex | Tensor
Function: TypeAlias = Callable[..., Any]

_AXIS_KEYWORDS = {"dim", "dim0", "axis0"}


def as_ints(ints: Ints) -> tuple[int, ...]:
    return tuple(ints) if isinstance(ints, Iterable) else (ints,)


def _is_integer(argument: Any) -> bool:
    return hasattr(type(argument), "__index__")


def variadic(position: int) -> Callable[[Function], Function]:
    """Let the list at this position also be given as separate arguments: `zeros(2, 3)`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if len(args) > position + 1 and _is_integer(args[position + 1]):
                return function(*args[:position], args[position:], **kwargs)
            return function(*args, **kwargs)

        return call

    return decorate


_INTEGERS = (int, np.integer)


def given_an_axis(alternative: Function) -> Callable[[Function], Function]:
    """Call `alternative` instead when an integer follows the tensor: `x.transpose(0, 1)`, `x.gather(1, index)`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            has_axis = isinstance(args[1], _INTEGERS) if len(args) > 1 else not _AXIS_KEYWORDS.isdisjoint(kwargs)
            return (alternative if has_axis else function)(*args, **kwargs)

        return call

    return decorate


def attach(**members: Any) -> None:
    """Give Tensor properties, or methods under other names than their own."""
    for name, member in members.items():
        setattr(Tensor, name, member)


def delivered(tensor: Tensor, out: Tensor | None, device: PlaceLike, requires_grad: bool) -> Tensor:
    """A new tensor, as the keywords common to the creation functions ask for it."""
    if device is not None:
        tensor = tensor.to(as_place(device))
    if out is not None:
        out._receive(tensor)
        tensor = out
    if requires_grad:
        tensor.stop_gradient = False
    return tensor
