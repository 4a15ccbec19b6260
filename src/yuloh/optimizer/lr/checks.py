"""Checks of a schedule's arguments. Each gives the value back."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

from yuloh.core.errors import Unmet


def number(name: str, value: Any, low: float = 0, high: float = math.inf) -> Any:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not low <= float(value) <= high:
        raise Unmet(f"{name} must lie in [{low}, {high}], got {value}")
    return value


def count(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    return number(name, value, low=1)


def shrinking(name: str, value: float) -> float:
    if number(name, value) >= 1:
        raise ValueError(f"{name} must be less than 1, got {value}")
    return value


def choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def function(name: str, value: Callable[[Any], float]) -> Callable[[Any], float]:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {type(value).__name__}")
    return value
