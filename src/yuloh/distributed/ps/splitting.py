"""Dividing a training program between the roles: the optimizer goes to the servers, and the tables with it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.core.mode import using_mode
from yuloh.distributed.ps.cluster import Cluster
from yuloh.distributed.ps.entries import Entry
from yuloh.distributed.ps.operators import LookupGradient, Pull, Push, Reconcile
from yuloh.lists import shared_out
from yuloh.optimizer import SGD
from yuloh.optimizer.static import optimizing
from yuloh.program.defaults import program_guard
from yuloh.program.gradient import Gradient
from yuloh.program.ir import Block, OpDesc, Program, Role
from yuloh.program.scope import Scope
from yuloh.program.state import held
from yuloh.program.variable import Variable
from yuloh.static.executor import Executor

_SPARSE_LOOKUP = "lookup_table_sparse"
_FRESH_ELEMENTS = 1 << 18  # first values for new rows are drawn this many at a time


class Split:
    """Changes the programs into a worker's. A parameter that only sparse lookups read becomes a sparse table.

    With geo-SGD, a worker keeps the optimizer and all the parameters, and the servers only add up its changes.
    """

    def __init__(self, cluster: Cluster, optimizer: Any, pairs: Sequence[Any], startup: Program, strategy: Any) -> None:
        if optimizer._groups():
            raise NotImplementedError("(Unimplemented) parameter servers do not take groups of parameters")
        self.optimizer, self.is_synchronous = optimizer, not strategy.a_sync
        self.program: Program = pairs[0][1].block.program
        block, period = self.program.global_block(), max(strategy.a_sync_configs["k_steps"], 0) * strategy.a_sync
        parameters = [self.program.recorder.variable(parameter) for parameter, _ in pairs]
        self.tables = [var for var in parameters if not period and _is_only_looked_up(var)]
        names = [var.name for var in self.tables]
        self.shares = _shared_out([var for var in parameters if var.name not in names], len(cluster.servers))
        self.dense = [var for share in self.shares for var in share]
        guards = [op for op in block.ops if isinstance(op.definition, Entry) and op.attrs["table"] in names]
        self.entries: dict[str, Any] = {op.attrs["table"]: op.definition for op in guards}
        block.ops = [op for op in block.ops if op not in guards]
        self.undivided, self._startup = self.program.clone(for_test=True), startup.copy()
        self.geo = Reconcile(cluster, self.shares, period) if period else None
        if self.geo:
            self.optimizer, sent = SGD(), list[Any]()  # which has no state for the servers to keep
            with program_guard(self.program, startup):
                optimizer.apply_gradients(pairs)
        else:
            _move_tables(self.tables, block, startup, cluster)
            with optimizing(self.program, startup):
                sent = list(pairs) if optimizer._grad_clip is None else optimizer._grad_clip(list(pairs))
        with optimizing(self.program, startup):
            push = self.geo or Push(cluster, optimizer, [var.name for var in parameters], names, self.shares)
            slots = {"X": [gradient.name for _, gradient in sent]}, {"Out": [var.name for var in self.dense]}
            self.push = block.insert(self.program.recorder.new_op("send", push, *slots, {}))

    def flush(self) -> None:
        """Bring the servers up to date with this worker."""
        if self.geo:
            with using_mode(recorder=None, grad=False):
                self.geo.exchange({var.name: held(var) for var in self.dense})

    def initializer(self, table: Variable) -> Callable[[np.ndarray], np.ndarray]:
        """From new ids to their first rows, by the table's own operators in the startup program."""
        program = self._startup._prune(table.name)
        block = program.global_block()
        block.var(table.name).persistable = False

        def run() -> np.ndarray:
            return Executor().run(program, fetch_list=[table.name], scope=Scope())[0]

        if len(block.ops) != 1 or not block.ops[0].type.endswith(("_random", "fill_constant")):
            whole = run()  # its values depend on their place
            return lambda ids: whole[ids]
        block.ops[0]._set_attr("shape", (max(_FRESH_ELEMENTS // table.sizes[1], 1), table.sizes[1]))
        fresh = run()

        def draw(ids: np.ndarray) -> np.ndarray:
            nonlocal fresh
            while len(fresh) < len(ids):
                fresh = np.concatenate([fresh, run()])
            rows, fresh = np.split(fresh, [len(ids)])
            return rows

        return draw


def _is_only_looked_up(var: Variable) -> bool:
    ops = (op for block in var.block.program.blocks for op in block.ops if op.role is Role.Forward)
    readers = [op for op in ops if var.name in op.reads]
    return var.tensor is None and all(op.type == _SPARSE_LOOKUP and op.block is var.block for op in readers)


def _shared_out(parameters: Sequence[Variable], servers: int) -> list[list[Variable]]:
    ordered = sorted(parameters, key=lambda var: -math.prod(var.sizes))
    return shared_out(ordered, servers, lambda var: math.prod(var.sizes))


def _move_tables(tables: Sequence[Variable], block: Block, startup: Program, cluster: Cluster) -> None:
    """A worker neither makes nor keeps them."""
    names, initializing = [var.name for var in tables], startup.global_block()
    _look_up_remotely(block, names, cluster)
    initializing.ops = [op for op in initializing.ops if not set(names).intersection(op.output_arg_names)]
    for var in [*tables, *(initializing.vars[name] for name in names if name in initializing.vars)]:
        var.persistable = False
    startup.changed()


def _look_up_remotely(block: Block, tables: Sequence[str], cluster: Cluster) -> None:
    """Each pull stands for all the lookups whose ids are ready by then, since a round trip costs more than its rows."""
    lookups = [op for op in block.ops if op.type == _SPARSE_LOOKUP and op.inputs["W"][0] in tables]
    for op in block.ops:
        if isinstance(op.definition, Gradient) and (forward := op.definition.forward) in lookups:
            op.definition = LookupGradient(_padding(forward), block.var(op.inputs.pop("W")[0]).sizes[0])
    early = [var.op for op in lookups if _is_reshaped_feed(var := block.var(op.inputs["Ids"][0])) and var.op]
    block.ops = list(dict.fromkeys([*early, *block.ops]))
    while lookups:
        position = lookups[0].idx
        pending = set(itertools.chain.from_iterable(op.output_arg_names for op in block.ops[position:]))
        ready = [lookups[0], *(op for op in lookups[1:] if op.inputs["Ids"][0] not in pending)]
        inputs, outputs = [op.inputs["Ids"][0] for op in ready], [op.outputs["Out"][0] for op in ready]
        pull = Pull(cluster, [op.inputs["W"][0] for op in ready], list(map(_padding, ready)))
        block.ops = [op for op in block.ops if op not in ready]
        slots = {"Ids": inputs}, {"Outputs": outputs}
        block.insert(OpDesc(block, "distributed_lookup_table", pull, *slots, {"is_test": False}), position)
        lookups = [op for op in lookups if op not in ready]


def _is_reshaped_feed(var: Variable) -> bool:
    if var.op is None or not var.op.type.startswith(("squeeze", "reshape")):
        return False
    return all(source.is_data and source.op is None for source in map(var.block.var, var.op.reads))


def _padding(lookup: OpDesc) -> int | None:
    index = lookup.attrs.get("padding_idx")
    return index + lookup.block.var(lookup.inputs["W"][0]).sizes[0] if index is not None and index < 0 else index
