"""What a server holds: whole parameters, and its share of each sparse table. The user's optimizer steps both."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from yuloh.core.mutation import store
from yuloh.core.parameter import Parameter
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.tensor import Tensor, wrap
from yuloh.distributed.ps.entries import Entry

State: TypeAlias = dict[str, np.ndarray]


def _mixed(ids: np.ndarray, factor: int) -> np.ndarray:
    """32 bits that depend on all of an id's, since real ids come in strides and runs."""
    return (ids.view(np.uint64) * np.uint64(factor) >> 32).view(np.int64)


def homes_of(ids: np.ndarray, servers: int) -> np.ndarray:
    return _mixed(ids, 0xBF58476D1CE4E5B9) % servers


class Index:
    """Numbers ids in the order of their arrival. It is a hash table that probes for a whole batch at a time."""

    def __init__(self) -> None:
        self.count, self._ids, self._buckets = 0, np.zeros(1, np.int64), np.full(2, -1)

    @property
    def ids(self) -> np.ndarray:
        return self._ids[: self.count]

    def _first_buckets(self, ids: np.ndarray) -> np.ndarray:
        return _mixed(ids, 0x9E3779B97F4A7C15) % len(self._buckets)

    def find(self, ids: np.ndarray) -> np.ndarray:
        """Each id's number, or -1."""
        numbers, open_, buckets = np.empty(len(ids), np.int64), np.arange(len(ids)), self._first_buckets(ids)
        while len(open_):
            numbers[open_] = found = self._buckets[buckets]
            collides = (found >= 0) & (self._ids[found] != ids[open_])
            open_, buckets = open_[collides], (buckets[collides] + 1) % len(self._buckets)
        return numbers

    def add(self, ids: np.ndarray) -> None:
        """They must be distinct and new."""
        start, self.count = self.count, self.count + len(ids)
        self._ids = _written(self._ids, start, ids)
        if len(self._buckets) < 4 * self.count:
            start, self._buckets = 0, np.full(8 * self.count, -1)
        numbers, buckets = np.arange(start, self.count), self._first_buckets(self.ids[start:])
        while len(numbers):
            is_free = self._buckets[buckets] < 0
            self._buckets[buckets[is_free]] = numbers[is_free]
            lost = self._buckets[buckets] != numbers
            numbers, buckets = numbers[lost], (buckets[lost] + 1) % len(self._buckets)


def _written(array: np.ndarray, start: int, rows: np.ndarray) -> np.ndarray:
    """The array with these rows from `start` on, in new and ample memory if they do not fit."""
    if (stop := start + len(rows)) > len(array):
        array, old = np.zeros((2 * stop, *array.shape[1:]), array.dtype), array
        array[:start] = old[:start]
    array[start:stop] = rows
    return array


class _Trained:
    """Steps eager tensors as the optimizer would have stepped a program's parameter."""

    def __init__(self, var: Any, optimizer: Any, example: np.ndarray) -> None:
        self.name, self._var, self._optimizer = var.name, var, copy.copy(optimizer)
        self._optimizer._grad_clip = None  # the workers do that, since it may take all the gradients
        self._optimizer._prepare(None, [self._parameter(example)])
        kinds = self._optimizer._accumulators.items()
        self._accumulators: dict[str, Tensor] = {kind: found[var.name] for kind, found in kinds if var.name in found}

    def _parameter(self, values: np.ndarray) -> Parameter:
        parameter = Parameter(wrap(values), name=self.name)
        parameter.optimize_attr, parameter.regularizer = self._var.optimize_attr, self._var.regularizer
        return parameter

    def _step(self, values: np.ndarray, gradient: np.ndarray, rate: float) -> np.ndarray:
        self._optimizer._learning_rate, self._optimizer._prepared = rate, {}
        self._optimizer.apply_gradients([(parameter := self._parameter(values), wrap(gradient))])
        return parameter._data

    def state(self) -> State:
        return {kind: tensor.numpy() for kind, tensor in self._accumulators.items()}

    def _restore(self, state: State) -> None:
        for kind, tensor in self._accumulators.items():
            store(tensor, wrap(state[kind]))


class DenseTable(_Trained):
    """`values` is None until the first worker has supplied them, or they are loaded."""

    def __init__(self, var: Any, optimizer: Any) -> None:
        super().__init__(var, optimizer, np.zeros(var.sizes, var._spec.dtype))
        self.values: np.ndarray | None = None
        self._changed_at = np.zeros(var.sizes[:1] or 1, np.int64)

    def reconcile(self, rows: np.ndarray, changes: np.ndarray, now: int, since: int) -> tuple[np.ndarray, np.ndarray]:
        """Add to some rows, and give all that have changed after a given time."""
        assert self.values is not None
        values = np.atleast_1d(self.values)
        values[rows] += changes
        self._changed_at[rows] = now
        return (news := np.flatnonzero(self._changed_at > since)), values[news]

    def update(self, gradients: Sequence[np.ndarray], rate: float) -> None:
        assert self.values is not None
        mean = gradients[0] if len(gradients) == 1 else sum(gradients[1:], gradients[0]) / len(gradients)
        self.values = self._step(self.values, mean, rate)

    def state(self) -> State:
        assert self.values is not None
        return super().state() | {"values": self.values}

    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        return {"values": self._var.sizes} | {kind: item._spec.shape for kind, item in self._accumulators.items()}

    def restore(self, state: State) -> None:
        self._restore(state)
        self.values = state["values"]


class _Gate:
    """Counts the reads of the ids that have no row."""

    def __init__(self, entry: Entry) -> None:
        self.entry, self._index, self._reads = entry, Index(), np.zeros(1, np.int32)

    def admits(self, ids: np.ndarray) -> np.ndarray:
        unseen = ids[self._index.find(ids) < 0]
        self._reads = _written(self._reads, self._index.count, np.zeros(len(unseen), np.int32))
        self._index.add(unseen)
        self._reads[numbers := self._index.find(ids)] += 1
        return self.entry.admits(self._reads[numbers])


class SparseTable(_Trained):
    """A row, and its optimizer state, is made when training first reads it, and changes only when it is read again."""

    def __init__(
        self, var: Any, optimizer: Any, first_values: Callable[[np.ndarray], np.ndarray], entry: Entry | None
    ) -> None:
        super().__init__(var, optimizer, example := np.zeros((2, *var.sizes[1:]), var._spec.dtype))
        self._first_values, self.index, self._gate = first_values, Index(), entry and _Gate(entry)
        by_row = [kind for kind, item in self._accumulators.items() if item._spec.shape == example.shape]
        self._blank_state = {kind: self._accumulators.pop(kind).numpy()[0] for kind in by_row}
        self._blanks = self._blank_state | {"values": example[0], "age": np.zeros((), np.int32)}
        self._columns = {name: blank[None].copy() for name, blank in self._blanks.items()}

    def _append(self, ids: np.ndarray, columns: State) -> None:
        for name, blank in self._blanks.items():
            rows = np.broadcast_to(columns.get(name, blank), (len(ids), *blank.shape))
            self._columns[name] = _written(self._columns[name], self.index.count, rows)
        self.index.add(ids)

    def _rows(self, ids: np.ndarray) -> np.ndarray:
        """Their numbers, with new rows for those that are admitted, and -1 for the others."""
        new = np.flatnonzero((rows := self.index.find(ids)) < 0)
        if len(new := new[self._gate.admits(ids[new])] if self._gate else new):
            start = self.index.count
            self._append(ids[new], {"values": self._first_values(ids[new])})
            rows[new] = np.arange(start, self.index.count)
        return rows

    def read(self, ids: np.ndarray, grow: bool) -> np.ndarray:
        """The rows of distinct ids. Without `grow`, one that is not there reads as zeros."""
        rows = self._rows(ids) if grow else self.index.find(ids)
        values = self._columns["values"].take(rows, 0)
        values[rows < 0] = 0
        return values

    def update(self, gradients: Sequence[tuple[np.ndarray, np.ndarray]], rate: float) -> None:
        ids, gradient = summed(*map(np.concatenate, zip(*gradients))) if len(gradients) > 1 else gradients[0]
        if not (is_held := (rows := self.index.find(ids)) >= 0).all():  # not yet admitted, or shrunk away meanwhile
            rows, gradient = rows[is_held], gradient[is_held]
        count = len(rows)

        def padded(array: np.ndarray) -> np.ndarray:  # to a few shapes, each of which is planned once
            return _written(np.zeros((1 << count.bit_length(), *array.shape[1:]), array.dtype), 0, array)

        state = {kind: wrap(padded(self._columns[kind].take(rows, 0))) for kind in self._blank_state}
        for kind, tensor in state.items():
            self._optimizer._accumulators[kind][self.name] = tensor
        values = self._step(padded(self._columns["values"].take(rows, 0)), padded(gradient / len(gradients)), rate)
        for name, new in ({kind: tensor._data for kind, tensor in state.items()} | {"values": values}).items():
            self._columns[name][rows] = new[:count]
        self._columns["age"][rows] = 0

    def shrink(self, threshold: int) -> None:
        """Age every row by one, and drop those that are then older than `threshold`. An update makes a row new."""
        self._columns["age"] += 1
        self._gate = self._gate and _Gate(self._gate.entry)
        state = self.state()
        self.restore(self.selected(state, state["age"] <= threshold))

    def selected(self, state: State, keep: np.ndarray) -> State:
        return {name: array if name in self._accumulators else array[keep] for name, array in state.items()}

    def joined(self, states: Sequence[State]) -> State:
        return states[0] | {name: np.concatenate([state[name] for state in states]) for name in ("ids", *self._blanks)}

    def state(self) -> State:
        columns = {name: column[: self.index.count] for name, column in self._columns.items()}
        return super().state() | columns | {"ids": self.index.ids}

    def shapes(self, count: int) -> Mapping[str, tuple[int, ...]]:
        columns = {name: (count, *blank.shape) for name, blank in self._blanks.items()}
        return {"ids": (count,)} | columns | {kind: item._spec.shape for kind, item in self._accumulators.items()}

    def restore(self, state: State) -> None:
        self._restore(state)
        self.index, self._columns = Index(), {name: blank[None].copy() for name, blank in self._blanks.items()}
        self._append(state["ids"], state)


def summed(ids: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each id once, with the sum of its rows."""
    merged = SelectedRows(wrap(ids), wrap(rows), 0).merged()
    return merged.row_indices._data, merged.row_values._data
