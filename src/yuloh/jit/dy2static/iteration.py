"""What a `for` loop runs over, when the number of its turns is not known until the program runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

from yuloh.core.conversion import to_tensor
from yuloh.core.mode import CaptureError, current_mode
from yuloh.core.tensor import Tensor
from yuloh.ops.array import gather, shape
from yuloh.ops.math import minimum
from yuloh.program.arrays import Array
from yuloh.program.variable import Variable


class Steps(NamedTuple):
    """A number of items, and how to get one by a position that is a variable."""

    length: Any
    item: Callable[[Any], Any]


def _integer(item: Any) -> Any:
    if isinstance(item, Tensor) and item._spec.dtype.kind not in "iub":
        raise TypeError(f"range takes integers, got {item._spec.type}")
    return item.reshape([]).astype("int64") if isinstance(item, Tensor) else to_tensor(item.__index__())


def length_of(item: Tensor) -> Tensor:
    return item.length().reshape([]) if isinstance(item, Array) else shape(item)[0]


def is_open(item: Any) -> bool:
    """Whether its length may differ between runs."""
    return isinstance(item, Steps | Array) or (isinstance(item, Variable) and item.sizes[:1] == (-1,))


def steps_of(item: Any) -> Steps:
    if isinstance(item, Steps):
        return item
    if isinstance(item, range):
        return Steps(len(item), lambda position: position * item.step + item.start)
    if isinstance(item, Tensor):
        return Steps(length_of(item), item.__getitem__ if isinstance(item, Array) else functools.partial(gather, item))
    if isinstance(item, list | tuple):
        return Steps(len(item), Array.of(current_mode().recorder, item).__getitem__)  # type: ignore[arg-type]
    raise CaptureError(f"a loop that a tensor steers cannot run over a {type(item).__name__}")


def _range(*bounds: Any) -> Steps:
    start, stop, step = map(_integer, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    return Steps((-((start - stop) // step)).clip(0), lambda position: position * step + start)


def _enumerate(iterable: Any, start: Any = 0) -> Steps:
    steps = steps_of(iterable)
    return Steps(steps.length, lambda position: (position + start, steps.item(position)))


def _zip(*iterables: Any, strict: bool = False) -> Steps:
    if strict:
        raise CaptureError("a loop that a tensor steers cannot run over zip(strict=True)")
    parts = list(map(steps_of, iterables))
    length = functools.reduce(minimum, (_integer(part.length) for part in parts))
    return Steps(length, lambda position: tuple(part.item(position) for part in parts))


def _reversed(sequence: Any) -> Steps:
    steps = steps_of(sequence)
    return Steps(steps.length, lambda position: steps.item(steps.length - 1 - position))


_COUNTERPARTS: dict[str, Callable[..., Steps]] = {f.__name__[1:]: f for f in (_range, _enumerate, _zip, _reversed)}


def iterating(function: Any) -> Callable[..., Any]:
    """`range`, `enumerate`, `zip` or `reversed`, as called in the head of a `for`."""
    if function not in (range, enumerate, zip, reversed) or current_mode().recorder is None:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        steered = any(isinstance(item, Tensor) if function is range else is_open(item) for item in args)
        return (_COUNTERPARTS[function.__name__] if steered else function)(*args, **kwargs)

    return call


def can_look_ahead(iterable: Any) -> bool:
    """Whether taking the remaining items, in case a loop goes on, has no effect that anyone could see."""
    return isinstance(iterable, Sized | enumerate | zip | reversed) or "reverse" in type(iterable).__name__
