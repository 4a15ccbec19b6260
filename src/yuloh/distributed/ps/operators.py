"""The operators through which a worker's program reaches the servers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from yuloh.core.mutation import store
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.tensor import Tensor, wrap
from yuloh.distributed.ps.cluster import Cluster
from yuloh.distributed.ps.tables import homes_of, summed
from yuloh.program.definitions import Definition
from yuloh.program.execution import Frame
from yuloh.program.ir import OpDesc, Slots
from yuloh.program.variable import Variable


def _flat_ids(ids: Tensor) -> np.ndarray:
    return ids._data.reshape(-1).astype(np.int64, casting="same_kind", copy=False)


def _by_server(ids: np.ndarray, cluster: Cluster) -> list[np.ndarray]:
    """For each server, the positions of its ids."""
    homes = homes_of(ids, len(cluster.servers))
    return [np.flatnonzero(homes == server) for server in range(len(cluster.servers))]


def pulled(cluster: Cluster, wanted: Mapping[str, np.ndarray], grow: bool) -> dict[str, np.ndarray]:
    """The rows of some ids of each table. Each distinct row travels once."""
    requests: list[dict[str, np.ndarray]] = [{} for _ in cluster.servers]
    places = {}
    for name, ids in wanted.items():
        distinct, inverse = np.unique(ids, return_inverse=True)
        for request, positions in zip(requests, shares := _by_server(distinct, cluster)):
            request[name] = distinct[positions]
        places[name] = np.argsort(np.concatenate(shares))[inverse]
    replies = cluster.ask([("rows", request, grow) for request in requests])
    return {name: np.concatenate([reply[name] for reply in replies]).take(places[name], 0) for name in wanted}


class _Remote(Definition):
    on_host = True

    def infer(self, op: OpDesc) -> None:
        """The outputs were described by the operators that this one replaces."""


@dataclass
class Pull(_Remote):
    """Several lookups at once. With the attribute `is_test`, the tables do not grow."""

    cluster: Cluster
    tables: Sequence[str]
    paddings: Sequence[int | None]

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        flat, results = list(map(_flat_ids, inputs["Ids"])), {}
        users = {name: [index for index, table in enumerate(self.tables) if table == name] for name in self.tables}
        wanted = {name: np.concatenate([flat[index] for index in indices]) for name, indices in users.items()}
        for name, rows in pulled(self.cluster, wanted, not attrs["is_test"]).items():
            for index in users[name]:
                own, rows = np.split(rows, [len(flat[index])])
                if self.paddings[index] is not None:
                    own[flat[index] == self.paddings[index]] = 0
                results[index] = wrap(own.reshape(*inputs["Ids"][index]._spec.shape, own.shape[1]))
        return {"Outputs": [results[index] for index in range(len(flat))]}


@dataclass
class LookupGradient(_Remote):
    padding: int | None
    height: int

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        ids, rows = _flat_ids(inputs["Ids"][0]), inputs["Out@GRAD"][0]._data
        rows = rows.reshape(len(ids), rows.shape[-1])
        if self.padding is not None and not (is_real := ids != self.padding).all():
            ids, rows = ids[is_real], rows[is_real]
        return {"W@GRAD": [SelectedRows(wrap(ids), wrap(rows), self.height)]}


@dataclass
class Push(_Remote):
    """Sends the gradients, and takes the dense parameters as they are after the servers have applied them."""

    cluster: Cluster
    optimizer: Any
    names: Sequence[str]  # of the parameter that each gradient belongs to
    tables: Sequence[str]
    shares: Sequence[Sequence[Variable]]

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        gradients = dict(zip(self.names, inputs["X"]))
        parcels: list[dict[str, Any]] = [{var.name: gradients[var.name]._data for var in own} for own in self.shares]
        for name in self.tables:
            ids, rows = summed(gradients[name].row_indices._data, gradients[name].row_values._data)
            for parcel, positions in zip(parcels, _by_server(ids, self.cluster)):
                parcel[name] = ids[positions], rows.take(positions, 0)
        for reply in self.cluster.ask([("push", parcel, self.optimizer.get_lr()) for parcel in parcels]):
            for name, values in reply.items():
                store(frame.values[name], wrap(values))
        return {}


@dataclass
class Reconcile(_Remote):
    """Geo-SGD: a worker trains its own copy, and every `period` steps adds its share of the changes to the servers'."""

    cluster: Cluster
    shares: Sequence[Sequence[Variable]]
    period: int

    def __post_init__(self) -> None:
        self.agreed: dict[str, np.ndarray] = {}  # the parameters as they last came from the servers
        self._steps, self._times = 0, [0] * len(self.shares)

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        self._steps += 1
        if self._steps % self.period == 0:
            self.exchange(frame.values)
        return {}

    def _changes(self, name: str, own: Tensor) -> tuple[np.ndarray, np.ndarray]:
        new, old = np.atleast_1d(own._data, self.agreed.get(name, own._data))
        rows = np.flatnonzero((new != old).any(tuple(range(1, new.ndim))))
        return rows, (new[rows] - old[rows]) / len(self.cluster.workers.ranks)

    def exchange(self, tensors: Mapping[str, Any]) -> None:
        """Only the rows that have changed travel, either way."""
        parcels = [{var.name: self._changes(var.name, tensors[var.name]) for var in own} for own in self.shares]
        replies = self.cluster.ask([("reconcile", *request) for request in zip(parcels, self._times)])
        self._times = [time for _, time in replies]
        for news, _ in replies:
            for name, (rows, values) in news.items():
                np.atleast_1d(self.agreed[name])[rows] = values
                store(tensors[name], wrap(self.agreed[name]))
