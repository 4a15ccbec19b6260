"""Seeing what the compiler does with a program or a function."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from yuloh import engine as E
from yuloh.core.mode import using_mode
from yuloh.core.rng import default_generator
from yuloh.engine.observer import observing
from yuloh.engine.timings import Timing, timing_kernels
from yuloh.program.ir import Program
from yuloh.program.passes import apply_passes
from yuloh.program.passes.drawing import to_dot
from yuloh.program.scope import Scope, global_scope
from yuloh.program.state import held
from yuloh.static.executor import Executor

__all__ = ["Inspection", "Stretch", "Kernel", "inspect_program", "inspect_function"]


class Kernel(NamedTuple):
    label: str
    tasks: int  # that threads can share
    bytes: int  # of the operands that it reads and writes


@dataclass
class Stretch:
    """Operators that were compiled as one graph. It has no kernels if NumPy runs it, as it does small graphs."""

    graphs: dict[str, E.Graph] = field(default_factory=dict)  # as traced, and after each of the engine's passes
    kernels: list[Kernel] = field(default_factory=list)
    memory: int = 0  # the bytes that a run of the kernels allocates, for results and for the arena

    def __str__(self) -> str:
        counts = ", ".join(f"{stage} {len(graph.nodes)}" for stage, graph in self.graphs.items())
        plan = f"{len(self.kernels)} kernels in {self.memory:,} bytes" if self.kernels else "runs on NumPy"
        rows = [f"  {kernel.bytes:>13,} bytes {kernel.tasks:>5} tasks  {kernel.label}" for kernel in self.kernels]
        return "\n".join([f"primitives: {counts}", plan, *rows])


@dataclass
class Inspection:
    """Print it for a summary."""

    programs: list[tuple[str, Program]]  # as given, and after each pass
    stretches: list[Stretch] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)  # for each launch of a run, in order

    def to_dot(self, index: int = -1) -> str:
        """A drawing of one of `programs`, for Graphviz."""
        return to_dot(self.programs[index][1])

    def timing_table(self) -> str:
        """The time per kernel, longest first. Launches that do the same kind of work share a row."""
        by_label: dict[str, list[float]] = {}
        for label, seconds, *_ in self.timings:
            by_label.setdefault(label, []).append(seconds)
        total = sum(timing.seconds for timing in self.timings)
        rows = [
            f"{sum(times) * 1e3:>9.3f} {sum(times) / total:>6.1%} {len(times):>8}  {label}"
            for label, times in sorted(by_label.items(), key=lambda item: -sum(item[1]))
        ]
        return "\n".join([f"{'ms':>9} {'share':>6} {'launches':>8}  kernel", *rows])

    def __str__(self) -> str:
        counts = ", ".join(f"{name} {sum(len(b.ops) for b in program.blocks)}" for name, program in self.programs)
        parts = [f"operators: {counts}", *(f"stretch {index}\n{each}" for index, each in enumerate(self.stretches))]
        return "\n\n".join([*parts, self.timing_table()] if self.timings else parts)

    def _note(self, stage: str, result: Any) -> None:
        if stage == "traced":
            self.stretches.append(Stretch())
        if isinstance(result, E.Graph):
            self.stretches[-1].graphs[stage] = result
        else:
            self.stretches[-1].kernels = list(map(_kernel, result.commands))
            self.stretches[-1].memory = sum(result.sizes) + result.arena_size


def _extent(view: Any) -> int:
    """How many different elements a view has, if it is broadcast."""
    return math.prod(size for size, stride in zip(view.shape, view.strides) if stride)


def _kernel(command: Any) -> Kernel:
    touched = {view.buffer: _extent(view) * view.dtype.itemsize for view in command.views()}
    return Kernel(command.label, getattr(command, "tasks", 1), sum(touched.values()))


def _isolated(program: Program, scope: Scope) -> tuple[Program, Scope]:
    """Copies of a program and of all that it stores, which can run without consequences."""
    twin, copies = program.copy(), Scope()
    for var in twin.list_vars():
        if var.tensor is not None:
            var.tensor = var.tensor.clone()
        elif var.persistable and (tensor := held(var, scope)) is not None:
            copies.var(var.name).get_tensor().tensor = tensor.clone()
    return twin, copies


def inspect_program(
    program: Program,
    feed: Mapping[str, Any] | None = None,
    fetch_list: Sequence[Any] = (),
    passes: Iterable[str] = (),
    scope: Scope | None = None,
    runs: int = 5,
) -> Inspection:
    """Apply the named passes, compile the program for this feed, and take each kernel's median time over `runs`.

    Parameters and the random generator are left as they were.
    """
    seeds, fetched = (
        default_generator.get_state(),
        [item if isinstance(item, str) else item.name for item in fetch_list],
    )
    with using_mode(recorder=None, grad=False):
        program, scope = _isolated(program, scope or global_scope())
    found, logs = Inspection([("given", program)]), []
    for name in passes:
        found.programs.append((name, program := apply_passes(program, [name], fetched, scope)))
    try:
        with observing(found._note):
            Executor().run(program, feed, fetched, scope=scope)
        for _ in range(runs):
            with timing_kernels() as log:
                Executor().run(program, feed, fetched, scope=scope)
            logs.append(log)
    finally:
        default_generator.set_state(seeds)
    # Working out an attribute, or copying a feed, also takes a graph.
    found.stretches = [
        s for s in found.stretches if s.graphs["traced"].nodes and (s.graphs["traced"].inputs or s.kernels)
    ]
    alike = [log for log in logs if [t.label for t in log] == [t.label for t in logs[0]]]  # loops may vary
    found.timings = [Timing(same[0].label, statistics.median(t.seconds for t in same)) for same in zip(*alike)]
    return found


def inspect_function(
    function: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    passes: Iterable[str] = (),
    runs: int = 5,
) -> Inspection:
    """`inspect_program` for one call of a function or a layer, whether or not it has been given to `to_static`."""
    from yuloh.jit.capture import capture, is_input  # it builds on this package
    from yuloh.jit.nesting import outline

    concrete = capture(function, args, kwargs)
    leaves: list[Any] = []
    outline((tuple(args), dict(kwargs or {})), leaves)
    with using_mode(recorder=None, grad=False):
        feed = {var.name: tensor.clone() for var, tensor in zip(concrete.inputs, filter(is_input, leaves))}
    return inspect_program(concrete.main_program, feed, concrete.outputs, passes, runs=runs)
