"""Conditions on elements, which can be checked only when a graph runs, and on the size of a graph."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.engine import Value

MAX_UNROLLED = 1 << 20


def unrolled(count: int, what: str) -> range:
    """The turns of a loop that adds to the graph at each, if they are not absurdly many."""
    if count > MAX_UNROLLED:
        raise ValueError(f"{what} must be at most {MAX_UNROLLED:,}, got {count:,}")
    return range(count)


def _require(x: np.ndarray, condition: np.ndarray, message: str) -> np.ndarray:
    if not condition.all():
        raise ValueError(message)
    return np.array(x)


_REQUIRE = E.Primitive("require", lambda x, *_, message: E.Type(x.shape, x.dtype), _require, exact=True)
_REQUIRE.derivative(lambda g, y, x, condition, message: g)


def provided(x: Value, condition: Value, message: str) -> Value:
    """`x`, unless the condition fails for some element. Then running the graph raises ValueError."""
    return _REQUIRE(x, condition, message=message)
