"""Turning the recording of history off and on."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from yuloh.core.mode import change_mode, current_mode, using_mode

__all__ = ["no_grad", "enable_grad", "set_grad_enabled", "is_grad_enabled"]


def is_grad_enabled() -> bool:
    """Whether operators called now, in this thread, are recorded for a backward pass."""
    return current_mode().grad


def _stepped(generator: Generator[Any, Any, Any], enabled: bool) -> Generator[Any, Any, Any]:
    """The generator with the setting in force while it runs, but not while it is suspended."""
    resume: Callable[[Any], Any] = generator.send
    argument: Any = None
    while True:
        try:
            with using_mode(grad=enabled):
                item = resume(argument)
        except StopIteration as stop:
            return stop.value
        try:
            resume, argument = generator.send, (yield item)
        except BaseException as error:
            resume, argument = generator.throw, error


def _decorated(function: Callable[..., Any], enabled: bool) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        before = change_mode(grad=enabled)
        try:
            return function(*args, **kwargs)
        finally:
            change_mode(grad=before.grad)

    def generate(*args: Any, **kwargs: Any) -> Any:
        return (yield from _stepped(function(*args, **kwargs), enabled))

    return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class _Switch:
    """A context manager that is also a decorator, with or without parentheses."""

    _enabled: bool

    def __new__(cls, function: Any = None) -> Any:
        return super().__new__(cls) if function is None else _decorated(function, cls._enabled)

    def __init__(self) -> None:
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(change_mode(grad=self._enabled).grad)

    def __exit__(self, *exception: object) -> None:
        change_mode(grad=self._outer.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _decorated(function, self._enabled)


class no_grad(_Switch):
    """Within this block or function nothing is recorded, and results have `stop_gradient=True`."""

    _enabled = False


class enable_grad(_Switch):
    """Within this block or function operators are recorded, even inside `no_grad`."""

    _enabled = True


class set_grad_enabled:
    """Turn recording on or off from now on; or, as a context manager or decorator, for a block or function."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        self._outer = change_mode(grad=self.mode).grad

    def __enter__(self) -> None:
        change_mode(grad=self.mode)

    def __exit__(self, *exception: object) -> None:
        change_mode(grad=self._outer)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return _decorated(function, self.mode)
