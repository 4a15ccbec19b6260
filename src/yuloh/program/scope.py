"""Where the persistable variables of programs keep their elements between runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from yuloh.core.conversion import as_array
from yuloh.core.dtype import dtype
from yuloh.core.mode import using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor, wrap


class DenseTensor:
    """A place for a tensor, which may be empty. It converts to NumPy."""

    def __init__(self, tensor: Tensor | None = None) -> None:
        self.tensor = tensor

    def _is_initialized(self) -> bool:
        return self.tensor is not None

    def _held(self) -> Tensor:
        if self.tensor is None:
            raise ValueError("(InvalidArgument) the tensor is not initialized")
        return self.tensor

    def set(self, array: Any, place: Any = None, zero_copy: bool = False) -> None:
        """Hold a copy of an array, in the same memory and layout as before if the type is the same."""
        new = wrap(as_array(array._held() if isinstance(array, DenseTensor) else array))
        if self.tensor is None or self.tensor._spec.type != new._spec.type:
            self.tensor = new
            return
        with using_mode(recorder=None):
            store(self.tensor, new)

    def shape(self) -> list[int]:
        return [] if self.tensor is None else list(self.tensor.shape)

    def _dtype(self) -> dtype:
        return self._held().dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._held().__array__(dtype)


class ScopeVariable:
    def __init__(self) -> None:
        self._tensor = DenseTensor()

    def get_tensor(self) -> DenseTensor:
        return self._tensor

    def is_initialized(self) -> bool:
        return self._tensor._is_initialized()


class Scope:
    """Variables by name. A scope made by `new_scope` also sees those of its parent."""

    def __init__(self, parent: Scope | None = None) -> None:
        self._parent = parent
        self._variables: dict[str, ScopeVariable] = {}

    def var(self, name: str) -> ScopeVariable:
        """This scope's own variable of that name, made if need be."""
        if name not in self._variables:
            self._variables[name] = ScopeVariable()
        return self._variables[name]

    def find_var(self, name: str) -> ScopeVariable | None:
        return self._variables.get(name) or (self._parent.find_var(name) if self._parent else None)

    def local_var_names(self) -> list[str]:
        return list(self._variables)

    def erase(self, names: list[str]) -> None:
        for name in names:
            self._variables.pop(name, None)

    def new_scope(self) -> Scope:
        return Scope(self)

    def size(self) -> int:
        return len(self._variables)


_scope = ContextVar("scope", default=Scope())  # noqa: B039 - all threads start with the one global scope


def global_scope() -> Scope:
    return _scope.get()


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
