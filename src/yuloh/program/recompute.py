"""Trading time for memory: the backward pass computes again what the forward pass made between checkpoints."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from yuloh import engine as E
from yuloh.program.definitions import Definition
from yuloh.program.ir import EMPTY, Block, OpDesc, Role, Slots

if TYPE_CHECKING:
    from yuloh.program.tracing import Tracer


class Replayed(Definition):
    """A forward operator, run again. Barriers on what was kept stop the compiler from merging the two."""

    def __init__(self, definition: Definition, kept: Collection[str]) -> None:
        self.definition, self.kept = definition, kept

    def relinked(self, ops: Mapping[OpDesc, OpDesc]) -> Definition:
        return Replayed(self.definition.relinked(ops), self.kept)

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Tracer) -> Slots:
        guarded = {
            slot: [E.barrier(value) if name in self.kept else value for name, value in zip(names, inputs[slot])]
            for slot, names in op.inputs.items()
        }
        return self.definition.trace(op, guarded, attrs, tracer)


def _name_seed(op: OpDesc) -> None:
    """A replay shares any seed that is drawn for the run. Paddle's own dropout is given it as a variable."""
    if op.type == "dropout" and "fresh_seed" in op.attrs and not (op.input("Seed") or op.attrs["fix_seed"]):
        seed = op.block.program.recorder.temporary("seed", E.INT32)
        op.block._insert_op(op.idx, "seed", outputs={"Out": seed}).role = op.role
        op.inputs["Seed"] = [seed.name]


def _marked(ops: list[OpDesc]) -> list[range]:
    """What lies inside the outermost calls of `recompute`. A call's two operators share their definition."""
    starts = {op.definition: at + 1 for at, op in enumerate(ops) if op.type == "recompute_begin"}
    spans = [
        range(starts[op.definition], at)
        for at, op in enumerate(ops)
        if op.type == "recompute_end" and op.definition in starts
    ]
    return [span for span in spans if not any(span.start in other for other in spans if other is not span)]


class Recomputation:
    """Cuts a block into segments, each ending with the operator that writes a checkpoint, or marked by `recompute`.

    The rest of the block is not replayed, and nor are host operators or what a later segment reads.
    `snapshot(op, name)` gives a name that keeps what the operator read.
    """

    def __init__(self, block: Block, checkpoints: Collection[str], snapshot: Callable[[OpDesc, str], str]) -> None:
        self._block, self._checkpoints, self._snapshot, self._ops = block, checkpoints, snapshot, list(block.ops)
        self._last_write = {name: at for at, op in enumerate(self._ops) for name in op.output_arg_names}
        self._last_read = {name: at for at, op in enumerate(self._ops) for name in op.reads}
        stops = sorted({self._last_write[name] + 1 for name in checkpoints if name in self._last_write})
        spans = reversed([range(*ends) for ends in itertools.pairwise([0, *stops])] or _marked(self._ops))
        self._segments = {self._ops[at]: (number, span) for number, span in enumerate(spans) for at in span}
        self._stand_ins: dict[OpDesc, OpDesc] = {}

    def stand_in(self, op: OpDesc) -> OpDesc | None:
        """The operator as it reads replayed values, if it does. The first request appends its segment's replay."""
        if op in self._segments:
            self._replay(*self._segments[op])
        return self._stand_ins.get(op)

    def _is_dropped(self, name: str, at: int, span: range) -> bool:
        kept = name in self._checkpoints or self._block._var_recursive(name).is_stored
        return not kept and at < self._last_read.get(name, -1) < span.stop

    def _replay(self, number: int, span: range) -> None:
        replays: dict[str, str] = {}
        for at in span:
            op = self._ops[at]
            del self._segments[op]
            dropped = [name for name in op.output_arg_names if self._is_dropped(name, at, span)]
            can_repeat = not (op.definition.on_host or op.definition.has_effects(op))
            if can_repeat and (dropped or replays.keys() & op.reads):
                self._stand_ins[op] = self._reading(op, at, replays)
            for name in op.output_arg_names:
                replays.pop(name, None)
            if can_repeat and dropped:
                replays |= self._append(self._stand_ins[op], set(replays.values()), number)

    def _reading(self, op: OpDesc, at: int, replays: dict[str, str]) -> OpDesc:
        _name_seed(op)
        twin = copy.copy(op)
        for name in dict.fromkeys(op.reads):
            if name in replays:
                twin._rename_input(name, replays[name])
            elif self._last_write.get(name, -1) >= at:
                twin._rename_input(name, self._snapshot(op, name))
        return twin

    def _append(self, twin: OpDesc, fresh: Collection[str], number: int) -> dict[str, str]:
        """Add the operator with outputs of its own, and give the names of those to read from now on."""
        block, names = self._block, {}
        for name in twin.output_arg_names:
            if not (var := block._var_recursive(name)).is_stored:  # state moves on only once
                wanted = f"{name}.subprog_{number}"
                taken = block._find_var_recursive(wanted) is not None
                names[name] = block.program.unused_name(wanted) if taken else wanted
                block.declare(var.twin(block, names[name]))
        twin.inputs = dict(twin.inputs)
        twin.outputs = {slot: [names.get(name, EMPTY) for name in items] for slot, items in twin.outputs.items()}
        twin.definition, twin.role = Replayed(twin.definition, set(twin.reads).difference(fresh)), Role.Backward
        block.insert(twin)
        return {name: new for name, new in names.items() if name not in self._checkpoints}
