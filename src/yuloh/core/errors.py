"""Paddle's error categories."""

from __future__ import annotations

from typing import TypeVar

Error = TypeVar("Error", bound=BaseException)

_CATEGORIES: dict[type[Exception], str] = {
    ValueError: "InvalidArgument",
    IndexError: "OutOfRange",
    OverflowError: "OutOfRange",
    TypeError: "InvalidType",
    NotImplementedError: "Unimplemented",
}
USER_ERRORS: tuple[type[Exception], ...] = tuple(_CATEGORIES)


class Unmet(ValueError, AssertionError):
    """A bad argument that Paddle refuses with an assertion, so that programs may catch either."""


class Mistyped(TypeError, AssertionError):
    """The same, where Python's own error would be a TypeError."""


def blame(operator: str, error: Error) -> Error:
    """Put the category and the operator's name in front of an error's message, once."""
    category = next((name for kind, name in _CATEGORIES.items() if isinstance(error, kind)), None)
    if category and not str(error).startswith(f"({category})"):
        error.args = (f"({category}) {operator}: {error}",)
    return error
