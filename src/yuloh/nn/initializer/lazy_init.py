"""Building a network without drawing its weights, for when a checkpoint will replace them."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from yuloh.core.tensor import Tensor, method
from yuloh.engine.device import on_host
from yuloh.nn.initializer.initializer import initializing

__all__ = ["LazyGuard"]

is_lazy = ContextVar("is_lazy", default=False)


class LazyGuard:
    """Parameters made inside this context are zero until they are loaded, or their `initialize` is called."""

    def __enter__(self) -> None:
        self._token = is_lazy.set(True)

    def __exit__(self, *exception: Any) -> None:
        is_lazy.reset(self._token)


@method
def _is_initialized(self: Tensor) -> bool:
    """False only for a parameter that `LazyGuard` left blank, and to which nothing has been written since."""
    return "_postponed" not in vars(self) or self.inplace_version > 0 or bool(on_host(self._data).any())


@method
def initialize(self: Tensor) -> None:
    """Run the initializer that `LazyGuard` put off."""
    if (initializer := vars(self).pop("_postponed", None)) is None:
        raise RuntimeError(f"(PreconditionNotMet) initialize: {self.name} is not waiting for its initializer")
    with initializing():
        initializer(self)
