"""Running a block: as few compiled stretches as possible, with any host operators in between."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from yuloh import engine as E
from yuloh.core.conversion import plain
from yuloh.core.errors import blame
from yuloh.core.mode import Live, current_mode, using_mode
from yuloh.core.place import common_device, current_device
from yuloh.core.plan import Traced, build_plan
from yuloh.core.watching import Watched, watchers
from yuloh.engine import Graph, Value
from yuloh.engine.deferring import Settled
from yuloh.engine.families import Family
from yuloh.engine.forking import lazy_property
from yuloh.engine.varying import current
from yuloh.program.definitions import gather_slots, named_results
from yuloh.program.elements import VaryingTracer
from yuloh.program.gradient import Gradient, run_taped
from yuloh.program.ir import Block, OpDesc, Reference, mapped
from yuloh.program.positions import with_moving_slices
from yuloh.program.sparse_steps import with_compiled_lookups
from yuloh.program.tracing import Tracer, UnknownValueError, blaming
from yuloh.program.variable import Variable

MAX_PLANS = 64  # per stretch, one for each combination of shapes; the one used longest ago goes first


@dataclass
class Frame:
    """One run of a block. A value is a tensor, or a list of them for an array."""

    values: dict[str, Any]
    numbers: dict[Live, Any] = field(default_factory=dict)
    tapes: dict[OpDesc, Any] = field(default_factory=dict)  # what host operators keep for their gradients

    def number(self, live: Live) -> Any:
        if live not in self.numbers:
            self.numbers[live] = live.type(live.get())
        return self.numbers[live]


class _Cut(Exception):
    """A stretch must end before this operator, which needs the elements or the sizes of an earlier result."""

    def __init__(self, position: int) -> None:
        self.position = position


@dataclass
class _Ports(Settled):
    """How a stretch's graph meets a frame."""

    lives: list[Live]  # the inputs that follow the tensors
    returned: list[str]  # the names of the first outputs
    updates: list[int]  # the inputs that the others overwrite


class _Stretch:
    """Consecutive operators that compile into one graph, of which only the results in `kept` are stored."""

    def __init__(self, owner: CompiledBlock, start: int, stop: int) -> None:
        self.owner, self.start, self.stop, self.ops = owner, start, stop, owner.ops[start:stop]
        self.name = self.ops[0].type if len(self.ops) == 1 else "program"
        self.readers: dict[str, OpDesc] = {}  # for each name that comes from outside, the first to read it
        self.steering: dict[str, None] = {}  # those of them that serve as attributes
        written: dict[str, None] = {}
        for op in self.ops:
            self.readers |= {name: op for name in op.reads if name not in written and name not in self.readers}
            self.steering |= {name: None for name in op.references if name not in written}
            written |= dict.fromkeys(op.output_arg_names)
        self.stored = [name for name in written if owner.block._var_recursive(name).is_stored]
        self.kept = [name for name in written if name in self.stored or owner.last_read.get(name, -1) >= stop]
        self.constants = {name for name in self.readers if owner.block._var_recursive(name).is_constant}
        operands = {name for op in self.ops for name in op.input_arg_names}
        self.anywhere = self.constants | (self.steering.keys() - operands)  # read by the host, whatever their device
        self.names = [name for name in self.readers if name not in self.constants or name in self.steering]
        self.names += [name for name in self.stored if name not in self.readers]
        self.dying = [
            name
            for name in self.readers
            if owner.last_read[name] < stop and not owner.block._var_recursive(name).is_stored
        ]
        self.plans: dict[Any, tuple[Callable[..., Any], _Ports]] = {}
        self._family = Family()
        self._planning = threading.Lock()

    def run(self, frame: Frame) -> None:
        values = frame.values
        tensors = list(map(values.get, self.names))
        specs = [None if tensor is None else tensor._spec for tensor in tensors]
        key = (current_mode().grad, current_device(), *specs, *[plain(values.get(name)) for name in self.steering])
        with self._planning:  # threads share the plans, and one compiles for all
            if (entry := self.plans.pop(key, None)) is None:
                entry = self._plan(tensors, values, key[2 + len(specs) :])
                if len(self.plans) >= MAX_PLANS:
                    del self.plans[next(iter(self.plans))]
            plan, ports = self.plans[key] = entry
        if watchers:
            given = [tensor for tensor in tensors if tensor is not None]
            plan = Watched(self.name, plan, lambda _: [given[index] for index in ports.updates])
        outputs = plan(tensors, [frame.number(live) for live in ports.lives])
        for name in self.dying:
            values.pop(name, None)
        values.update(zip(ports.returned, outputs))

    def _trace(self, given: dict[str, Any], values: dict[str, Any], types: Sequence[E.Type]) -> tuple[Graph, _Ports]:
        inputs = dict(zip(given, map(Value, types)))

        def read(name: str) -> Value:
            if name in self.constants and name in values:
                return E.constant(values[name]._data)
            if name not in inputs:
                raise unset(self.owner.block._var_recursive(name), self.readers.get(name, self.ops[0]).type)
            return inputs[name]

        kind = VaryingTracer if current.recording else Tracer
        tracer = kind(read, {name: given[name] for name in self.steering if name in given}, self.owner.differentiated)
        for position, op in enumerate(self.ops, self.start):
            try:
                results = tracer.step(op)
            except UnknownValueError:
                raise _Cut(position) from None
            if len(self.ops) > 1 and any(E.DATA_DEPENDENT in value.shape for value in results):
                raise _Cut(position + (position == self.start))  # alone, since only NumPy can run such a graph

        written = tracer.written
        updates = [n for n in self.stored if n in inputs and n in written and written[n].type == inputs[n].type]
        returned = [name for name in self.kept if name in written and name not in updates]
        graph = Graph([*inputs.values(), *tracer.lives.values()], [written[name] for name in (*returned, *updates)])
        return graph, _Ports(list(tracer.lives), returned, [list(inputs).index(name) for name in updates])

    def _plan(self, tensors: list[Any], values: dict[str, Any], steering: Any) -> tuple[Callable[..., Any], _Ports]:
        given = {name: tensor for name, tensor in zip(self.names, tensors) if tensor is not None}
        types = tuple([tensor._spec.type for tensor in given.values()])
        tracked = [i for i, tensor in enumerate(given.values()) if current_mode().grad and tensor._spec.requires_grad]
        try:
            device = common_device(x._spec.device for name, x in given.items() if name not in self.anywhere)
        except ValueError as error:
            raise blame(self.name, error) from None

        def planned(types: Sequence[E.Type]) -> tuple[Callable[..., Any], _Ports]:
            graph, ports = self._trace(given, values, types)
            arguments = [f"tensors[{index}]" for index, tensor in enumerate(tensors) if tensor is not None]
            arguments += [f"numbers[{index}]" for index in range(len(ports.lives))]
            traced = Traced(self.name, graph, device, arguments, tracked, ports.updates)
            return build_plan(traced, ["tensors", "numbers"], lambda names: f"[{', '.join(names)}]"), ports

        return self._family.planned(planned, (device, current_device(), steering, *given, *tracked), types)


def unset(var: Variable, reader: str) -> Exception:
    name = var.name
    if "@LOD" in name:
        owner = name.partition("@LOD")[0]
        return ValueError(f"(InvalidArgument) operator {reader} needs the offsets of {owner}. Feed it as a LoDTensor")
    if var.is_data:
        return ValueError(f"(InvalidArgument) operator {reader} reads {name}, which was not fed")
    cure = "Run the startup program or load the parameters first" if var.persistable else "Nothing has written it"
    return RuntimeError(f"(PreconditionNotMet) operator {reader} reads {name}, which is not initialized. {cure}")


class _HostStep:
    def __init__(self, owner: CompiledBlock, position: int) -> None:
        self.op, self.stop = owner.ops[position], position + 1
        self.taped = self.op in owner.differentiated

    def run(self, frame: Frame) -> None:
        op, values = self.op, frame.values

        def find(name: str) -> Any:
            if name not in values and not op.definition.takes_unset:
                raise unset(op.block._var_recursive(name), op.type)
            return values.get(name)

        inputs = gather_slots(op.inputs, find)
        attrs = {
            key: frame.number(item) if isinstance(item, Live) else mapped(item, Reference, lambda r: find(r.name))
            for key, item in op.attrs.items()
        }
        with blaming(op):
            if self.taped:
                results = run_taped(op, inputs, attrs, frame)
            else:
                with using_mode(grad=current_mode().grad and op.differentiable):
                    results = op.definition.run(op, inputs, attrs, frame)
        values.update(named_results(op, results))


def needed_ops(block: Block, wanted: Iterable[str], effects: bool = True) -> list[OpDesc]:
    """The operators that the wanted variables depend on and, with `effects`, all that change something stored."""
    live, found, forced = set(wanted), [], set()
    for op in reversed(block.ops):
        outputs = op.output_arg_names
        acts = effects and (
            op.definition.has_effects(op) or any(block._var_recursive(name).is_stored for name in outputs)
        )
        if acts or op in forced or not live.isdisjoint(outputs):
            found.append(op)
            live.difference_update(outputs if not op.definition.takes_unset else ())
            live.update(op.reads)
            if isinstance(op.definition, Gradient) and op.definition.on_host:
                forced.add(op.definition.forward)
    return found[::-1]


class CompiledBlock:
    """Get one from `compiled`. It runs on the values in a frame, and leaves the wanted ones there."""

    def __init__(self, block: Block, wanted: Collection[str], effects: bool) -> None:
        self.block, self.needed = block, needed_ops(block, wanted, effects)
        self.ops = with_compiled_lookups(self.needed, wanted)
        self.differentiated = {op.definition.forward for op in self.ops if isinstance(op.definition, Gradient)}
        if block.idx:
            block, self.ops = with_moving_slices(block, self.ops, self.differentiated)
            self.block = block
        self.last_read = {name: position for position, op in enumerate(self.ops) for name in op.reads}
        self.last_read |= dict.fromkeys(wanted, len(self.ops))
        used = dict.fromkeys([*self.last_read, *(name for op in self.ops for name in op.output_arg_names)])
        self.stored = [var for var in map(block._var_recursive, used) if var.is_stored]
        self._cuts = {len(self.ops)} | {
            p + side for p, op in enumerate(self.ops) if op.definition.on_host for side in (0, 1)
        }
        self._steps: dict[int, _Stretch | _HostStep] = {}
        # What the stretches after the last host operator write shares its memory with nothing.
        last = itertools.takewhile(lambda op: not op.definition.on_host, reversed(self.ops))
        written = map(block._var_recursive, {name for op in last for name in op.output_arg_names})
        self.fresh = {var.name for var in written if not (var.is_stored or var.is_data)}

    @lazy_property
    def _unfused(self) -> CompiledBlock:
        twin = copy.copy(self)
        twin._cuts, twin._steps = set(range(len(self.ops) + 1)), {}
        return twin

    def run(self, frame: Frame) -> None:
        (self._unfused if watchers and any(watchers.values()) else self)._run(frame)

    def _run(self, frame: Frame) -> None:
        position = 0
        while position < len(self.ops):
            if (step := self._steps.get(position)) is None:
                stop = min(cut for cut in self._cuts if cut > position)
                on_host = self.ops[position].definition.on_host
                step = self._steps[position] = _HostStep(self, position) if on_host else _Stretch(self, position, stop)
            try:
                step.run(frame)
            except _Cut as cut:
                self._cuts = self._cuts | {cut.position}  # a new set, since another thread may be reading the old
                self._steps.pop(position, None)
            else:
                position = step.stop


def compiled(block: Block, wanted: Iterable[str], effects: bool = True) -> CompiledBlock:
    """Kept with the program until it changes."""
    key, cache = (block.idx, tuple(wanted), effects), block.program.compiled
    if key not in cache:
        cache[key] = CompiledBlock(block, key[1], effects)
    return cache[key]
