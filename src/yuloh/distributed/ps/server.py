"""A server: it answers one request at a time, until every worker has stopped."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from yuloh.core.mode import using_mode
from yuloh.distributed.ps import checkpoint
from yuloh.distributed.ps.cluster import Cluster
from yuloh.distributed.ps.splitting import Split
from yuloh.distributed.ps.tables import DenseTable, SparseTable, State, homes_of


class Server:
    """A request is the name of a method here, and its arguments. Those that wait for other workers reply later."""

    def __init__(self, cluster: Cluster, split: Split) -> None:
        self._cluster, self._is_synchronous = cluster, split.is_synchronous
        with using_mode(recorder=None, grad=False):
            self._dense = {var.name: DenseTable(var, split.optimizer) for var in split.shares[cluster.index]}
            self._sparse = {
                var.name: SparseTable(var, split.optimizer, split.initializer(var), split.entries.get(var.name))
                for var in split.tables
            }
        self._tables: dict[str, Any] = self._dense | self._sparse
        self._active = list(cluster.workers.ranks)
        self._meeting: list[int] = []
        self._pushed: dict[int, tuple[Mapping[str, Any], float]] = {}
        self._loaded_from: Path | None = None
        self._clock = 0

    def run(self) -> None:
        with using_mode(recorder=None, grad=False):
            while self._active:
                worker, (request, *arguments) = self._cluster.receive(self._active)
                if request == "push":
                    self._pushed[worker] = tuple(arguments)
                elif request == "meet":
                    self._meeting.append(worker)
                else:
                    self._cluster.send(worker, self._answer(worker, request, arguments))
                self._release()
        self._cluster.sign_off()

    def _answer(self, worker: int, request: str, arguments: list[Any]) -> Any:
        if request == "stop":
            return self._active.remove(worker)
        try:
            return getattr(self, request)(*arguments)
        except (OSError, ValueError, IndexError) as error:  # the worker's to deal with
            return error

    def _release(self) -> None:
        """A synchronous step takes a gradient from every worker that is neither gone nor waiting for the rest."""
        is_complete = len(self._pushed) + len(self._meeting) == len(self._active)
        if self._pushed and (is_complete or not self._is_synchronous):
            pushed, self._pushed = dict(sorted(self._pushed.items())), {}
            gradients, rates = zip(*pushed.values())
            for name, table in self._tables.items():
                table.update([given[name] for given in gradients], rates[0])
            for worker in pushed:
                self._cluster.send(worker, self.parameters())
        elif len(self._meeting) == len(self._active):
            while self._meeting:
                self._cluster.send(self._meeting.pop(), None)

    def adopt(self, values: Mapping[str, np.ndarray]) -> Path | None:
        """Start from these parameters, except for those that were loaded. Give the folder that they came from."""
        for name, array in values.items():
            if self._dense[name].values is None:
                self._dense[name].values = array
        return self._loaded_from

    def parameters(self) -> dict[str, Any]:
        return {name: table.values for name, table in self._dense.items()}

    def reconcile(self, changes: Mapping[str, tuple[np.ndarray, np.ndarray]], since: int) -> tuple[dict[str, Any], int]:
        """For geo-SGD. Gives the rows that are news to a worker who last asked at `since`, and the time."""
        now = self._clock = self._clock + 1
        return {name: self._dense[name].reconcile(*some, now, since) for name, some in changes.items()}, now

    def rows(self, ids: Mapping[str, np.ndarray], grow: bool) -> dict[str, np.ndarray]:
        return {name: self._sparse[name].read(some, grow) for name, some in ids.items()}

    def ids(self, name: str) -> np.ndarray:
        return self._sparse[name].index.ids

    def height(self, name: str) -> int:
        return self._sparse[name].index.count

    def shrink(self, threshold: int) -> None:
        for table in self._sparse.values():
            table.shrink(threshold)

    def save(self, shard: Path, names: Collection[str]) -> None:
        checkpoint.write_shard(shard, {name: table.state() for name, table in self._tables.items() if name in names})

    def load(self, folder: Path, names: Collection[str]) -> None:
        """However many servers saved it. Nothing changes here unless all of these tables fit."""
        states = {name: self._saved(folder, name) for name in self._tables if name in names}
        with using_mode(recorder=None, grad=False):
            for name, state in states.items():
                self._tables[name].restore(state)
        self._loaded_from = folder

    def _saved(self, folder: Path, name: str) -> State:
        table, parts = self._tables[name], []
        for shard in checkpoint.listed_shards(folder):
            if part := checkpoint.read_table(shard, name):
                found = {column: array.shape for column, array in part.items()}
                expected = table.shapes() if name in self._dense else table.shapes(len(part.get("ids", ())))
                if found != expected:
                    raise ValueError(f"(InvalidArgument) {shard} has {name} as {found}, but it must be {expected}")
                if name in self._dense:
                    return part
                is_own = homes_of(part["ids"], len(self._cluster.servers)) == self._cluster.index
                parts.append(table.selected(part, is_own))
        if not parts:
            raise ValueError(f"(NotFound) {folder} has no table {name}")
        return table.joined(parts)
