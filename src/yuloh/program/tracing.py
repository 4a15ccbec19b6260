"""Running a stretch of a block on engine values, which gives one graph for all of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.errors import USER_ERRORS, blame
from yuloh.core.mode import Live
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine import Graph, Value, interpreter
from yuloh.engine.cpu import CPU
from yuloh.engine.dtypes import NUMBER_TYPES
from yuloh.engine.passes import lower
from yuloh.program.definitions import gather_slots, named_results
from yuloh.program.ir import OpDesc, Reference, Slots, mapped


class UnknownValueError(Exception):
    """An attribute is the value of a variable that tracing cannot work out."""


def evaluated(value: Value) -> np.ndarray | None:
    """The elements of a value that follows from constants alone."""
    try:
        graph = Graph([], [value])
    except ValueError:
        return None
    with np.errstate(all="ignore"):
        return np.array(interpreter.compile(lower(graph))()[0])


@contextlib.contextmanager
def blaming(op: OpDesc) -> Iterator[None]:
    """Say in an error which operator of the program it comes from."""
    try:
        yield
    except USER_ERRORS as error:
        if not getattr(error, "names_operator", False):
            inputs = ", ".join(f"{slot}={' '.join(names)}" for slot, names in op.inputs.items() if names)
            where = f"in operator {op.type}({inputs}){op.origin and ', from '}{op.origin}"
            error.args = (f"{blame(op.type, error)}\n  {where}",)
            error.names_operator = True  # type: ignore[attr-defined]
        raise


class Tracer:
    """Binds names to engine values, operator after operator.

    `read` gives the value of a name that no earlier operator of the stretch wrote, and `tensors` holds the
    elements of those that may serve as attributes. `differentiated` are the operators that have a gradient operator.
    """

    def __init__(
        self, read: Callable[[str], Value], tensors: dict[str, Tensor], differentiated: Collection[OpDesc] = ()
    ) -> None:
        self._read, self._tensors, self._differentiated = read, tensors, differentiated
        self.written: dict[str, Value] = {}
        self.lives: dict[Live, Value] = {}
        self._traced: dict[Any, tuple[Slots, Slots]] = {}

    def value(self, name: str) -> Value:
        return self.written[name] if name in self.written else self._read(name)

    def _tensor(self, reference: Reference) -> Tensor:
        if reference.name not in self.written and reference.name in self._tensors:
            return self._tensors[reference.name]
        if (array := evaluated(self.value(reference.name))) is None:
            raise UnknownValueError(reference.name)
        return wrap(array, CPU)

    def _live(self, live: Live) -> Value:
        return self.lives.setdefault(live, Value(E.Type((), NUMBER_TYPES[live.type], weak=True)))

    def attributes(self, op: OpDesc) -> dict[str, Any]:
        return {
            key: self._live(item) if isinstance(item, Live) else mapped(item, Reference, self._tensor)
            for key, item in op.attrs.items()
        }

    def isolated(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any]) -> tuple[Slots, Slots]:
        """The operator's inputs and outputs, as a piece of graph that can be differentiated on its own.

        A gradient operator finds here what its forward operator traced, and so shares that work.
        """
        # State that the operator itself updates, like running statistics, has moved on by then.
        state = {name for name in op.output_arg_names if op.block._var_recursive(name).is_stored}
        key = (
            op,
            *(v for slot, names in op.inputs.items() for name, v in zip(names, inputs[slot]) if name not in state),
        )
        if key not in self._traced:
            inputs = {slot: [None if v is None else E.alias(v) for v in inputs[slot]] for slot in op.inputs}
            self._traced[key] = inputs, op.definition.trace(op, inputs, attrs, self)
        return self._traced[key]

    def step(self, op: OpDesc) -> list[Value]:
        inputs, attrs = gather_slots(op.inputs, self.value), self.attributes(op)
        with blaming(op):
            if op in self._differentiated:
                results = self.isolated(op, inputs, attrs)[1]
            else:
                results = op.definition.trace(op, inputs, attrs, self)
        named = named_results(op, results)
        for name, value in named.items():
            stops = not op.differentiable or op.block._var_recursive(name).blocks_gradient
            self.written[name] = E.stop_gradient(value) if stops and E.is_inexact(value.dtype) else value
        return list(named.values())
