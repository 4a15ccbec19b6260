"""Errors that are of the type Python expects and also of the types that programs written for Paddle catch."""

from numbers import Integral

from yuloh.core.errors import Unmet


class UnknownLength(TypeError, ValueError, RuntimeError):
    """A stream was asked for its length. `list` asks too, and carries on after a TypeError."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Unmet(message)


def require_positive(**counts: object) -> None:
    for name, count in counts.items():
        require(isinstance(count, Integral) and int(count) > 0, f"{name} must be a positive integer, got {count!r}")
