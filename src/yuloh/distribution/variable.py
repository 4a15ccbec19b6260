"""The domains of transforms: a constraint, and how many axes one event has."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from yuloh.core.tensor import Tensor
from yuloh.distribution import constraint as constraints
from yuloh.ops import array as A


class Variable:
    def __init__(
        self, is_discrete: bool = False, event_rank: int = 0, constraint: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        self.is_discrete, self.event_rank, self._constraint = is_discrete, event_rank, constraint or constraints.real

    def constraint(self, value: Tensor) -> Tensor:
        """Whether the variable can take this value."""
        return self._constraint(value)


class Real(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraints.real)


class Positive(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraints.positive)


class Independent(Variable):
    """`base`, with more axes in each event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        def holds(value: Tensor) -> Tensor:
            each = base.constraint(value)
            return each.all(list(range(-reinterpreted_batch_rank, 0))) if reinterpreted_batch_rank else each

        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank, holds)


class Stack(Variable):
    """One variable for each position along an axis."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        def holds(value: Tensor) -> Tensor:
            return A.stack([var.constraint(part) for var, part in zip(vars, value.unbind(axis), strict=True)], axis)

        rank = max(var.event_rank for var in vars)
        super().__init__(any(var.is_discrete for var in vars), rank + (-rank <= axis < 0), holds)


real, positive = Real(), Positive()
