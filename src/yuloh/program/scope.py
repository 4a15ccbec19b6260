"""Where the persistable variables of programs keep their elements between runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.sparse_holder import SparseHolder


class ScopeVariable:
    def __init__(self) -> None:
        self._tensor = DenseTensor()

    def get_tensor(self) -> DenseTensor:
        return self._tensor

    def get_selected_rows(self) -> SparseHolder:
        if not isinstance(self._tensor, SparseHolder):
            held, self._tensor = self._tensor.tensor, SparseHolder()
            self._tensor.tensor = held
            Scope.generation += 1
        return self._tensor

    def is_initialized(self) -> bool:
        return self._tensor._is_initialized()


class Scope:
    """Variables by name. A scope made by `new_scope` also sees those of its parent."""

    generation = 0  # counts the changes to which variables any scope has

    def __init__(self, parent: Scope | None = None) -> None:
        self._parent = parent
        self._variables: dict[str, ScopeVariable] = {}

    def var(self, name: str) -> ScopeVariable:
        """This scope's own variable of that name, made if need be."""
        if name not in self._variables:
            self._variables[name] = ScopeVariable()
            Scope.generation += 1
        return self._variables[name]

    def find_var(self, name: str) -> ScopeVariable | None:
        return self._variables.get(name) or (self._parent.find_var(name) if self._parent else None)

    def local_var_names(self) -> list[str]:
        return list(self._variables)

    def erase(self, names: list[str]) -> None:
        for name in names:
            self._variables.pop(name, None)
        Scope.generation += 1

    def new_scope(self) -> Scope:
        return Scope(self)

    def size(self) -> int:
        return len(self._variables)


_scope = ContextVar("scope", default=Scope())  # noqa: B039 - all threads start with the one global scope


def global_scope() -> Scope:
    """The scope that holds the values of persistable variables, unless a run names another."""
    return _scope.get()


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global one inside a `with` block."""
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
