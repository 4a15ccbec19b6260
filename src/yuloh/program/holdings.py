"""The stored variables of a run, looked up in a scope once instead of at each run."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor
from yuloh.program.scope import Scope
from yuloh.program.state import hold
from yuloh.program.variable import Variable

_TENSOR = operator.attrgetter("tensor")


class Holdings:
    def __init__(self, variables: Sequence[Variable], scope: Scope) -> None:
        self._scope, self._generation = scope, Scope.generation
        self._variables, self._names = variables, [var.name for var in variables]
        # A variable itself stands in where the scope has none: its `tensor` is the eager one that it is bound to.
        found = [None if var.tensor is not None else scope.find_var(var.name) for var in variables]
        self._holders = [var if place is None else place.get_tensor() for var, place in zip(variables, found)]
        self._overridden = [var for var in variables if var.override]

    def serves(self, variables: Sequence[Variable], scope: Scope) -> bool:
        return variables is self._variables and scope is self._scope and self._generation == Scope.generation

    def read(self) -> dict[str, Any]:
        """The tensors that are initialized, by name."""
        tensors = list(map(_TENSOR, self._holders))
        values = dict(
            itertools.compress(zip(self._names, tensors), map(operator.is_not, tensors, itertools.repeat(None)))
        )
        for var in self._overridden:
            if var.override and var.name in values and (number := var.override()) is not None:
                store(values[var.name], number)
        return values

    def keep(self, values: dict[str, Any]) -> None:
        """Store the tensors that a run made anew. The others it has written in place."""
        tensors = list(map(values.get, self._names))
        if any(map(operator.is_not, tensors, map(_TENSOR, self._holders))):
            for var, holder, tensor in zip(self._variables, self._holders, tensors):
                if isinstance(tensor, Tensor) and tensor is not _TENSOR(holder) and var.persistable:
                    hold(var, tensor, self._scope)
