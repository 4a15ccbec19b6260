"""The steps of a `Model` that was made in static mode, where its parameters are variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.program.defaults import default_startup_program, program_guard, recording_into
from yuloh.program.ir import Program
from yuloh.program.state import held, persistables
from yuloh.static import Executor, InputSpec, data

Step = Callable[
    [list[Tensor], list[Tensor]], tuple[list[Any], list[Any]]
]  # from inputs and labels to outputs and losses


def _declared_shape(tensor: Tensor, spec: InputSpec | None) -> tuple[int, ...]:
    """The batch may have any size, and so may what the spec leaves open."""
    stated = spec.shape if spec is not None and len(spec.shape) == tensor.ndim else tensor.shape
    return tuple(-1 if axis == 0 or stated[axis] == -1 else size for axis, size in enumerate(tensor.shape))


class Programs:
    """A program for each kind of step, recorded when it is first taken."""

    def __init__(self, input_specs: Sequence[InputSpec]) -> None:
        self._specs, self._startup, self._executor = dict(enumerate(input_specs)), default_startup_program(), Executor()
        self._recorded: dict[Any, tuple[Program, list[Any], list[Any]]] = {}

    def initialize(self) -> None:
        """Give first values to the variables that have none, and leave those that were loaded or trained."""
        if missing := [var for var in persistables(self._startup) if held(var) is None]:
            self._executor.run(self._startup._prune(missing))

    def run(self, key: Any, step: Step, inputs: list[Tensor], labels: list[Tensor]) -> tuple[list[Any], list[Any]]:
        feed = {f"field_{index}": tensor for index, tensor in enumerate(inputs + labels)}
        types = [(_declared_shape(x, self._specs.get(index)), x.dtype) for index, x in enumerate(inputs + labels)]
        if (key := (key, *types)) not in self._recorded:
            with recording_into(program := Program()), program_guard(program, self._startup):
                fields: list[Any] = [data(name, *type) for name, type in zip(feed, types)]
                self._recorded[key] = program, *step(fields[: len(inputs)], fields[len(inputs) :])
            self.initialize()
        program, outputs, losses = self._recorded[key]
        results = [item.tensor for item in self._executor.run(program, feed, outputs + losses, return_numpy=False)]
        return results[: len(outputs)], results[len(outputs) :]
