"""Sending many tensors as few messages: broadcasting parameters, and combining their gradients."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from yuloh.core import tape
from yuloh.core.history import ZEROS
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.tensor import Tensor, wrap
from yuloh.distributed.collective import deliver
from yuloh.distributed.group import Group, ReduceOp, Task

MEGABYTE = 2**20
_ALIGNMENT = 16  # elements, so that each tensor starts on a cache line


class Bucket:
    """Places for tensors of one dtype in a flat buffer. Each has its axes in a given order in memory."""

    def __init__(self, tensors: list[Tensor], orders: list[list[int]]) -> None:
        self.tensors, self._orders = tensors, orders
        self._starts = [0, *itertools.accumulate(math.ceil(x.size / _ALIGNMENT) * _ALIGNMENT for x in tensors)]

    def new_buffer(self, wide: bool = False) -> np.ndarray:
        spec = self.tensors[0]._spec
        return spec.device.empty((self._starts[-1],), np.dtype(np.float32) if wide else spec.dtype)

    def places(self, buffer: np.ndarray) -> Iterator[np.ndarray]:
        for tensor, order, start in zip(self.tensors, self._orders, self._starts):
            stored = buffer[start : start + tensor.size].reshape([tensor._spec.shape[axis] for axis in order])
            yield stored.transpose(np.argsort(order))

    def packed(self, arrays: Iterable[np.ndarray | None], scale: float = 1, wide: bool = False) -> np.ndarray:
        """None stands for zeros. With `wide`, the buffer is float32."""
        buffer = self.new_buffer(wide)
        for place, array, start, stop in zip(self.places(buffer), arrays, self._starts, self._starts[1:]):
            buffer[start + place.size : stop] = 0
            if array is None or scale == 1:
                place[...] = 0 if array is None else array
            else:
                np.multiply(array, scale, out=place, casting="unsafe")
        return buffer


def make_buckets(tensors: Sequence[Tensor], group: Group, limit: float, last_limit: float = math.inf) -> list[Bucket]:
    """Buckets of about `limit` bytes. All follow the first rank's layouts, and so must have its shapes and dtypes."""
    types = [str(tensor._spec.type) for tensor in tensors]
    orders = [np.argsort([-stride for stride in tensor._data.strides], kind="stable").tolist() for tensor in tensors]
    first_types, orders = group.broadcast_object((types, orders), 0)
    for theirs, ours in itertools.zip_longest(first_types, types, fillvalue="nothing"):
        if theirs != ours:
            raise ValueError(
                f"(InvalidArgument) the ranks' parameters differ: rank {group.ranks[0]} has {theirs} "
                f"where rank {group.ranks[group.rank]} has {ours}"
            )
    runs: list[list[int]] = []
    filling: dict[Any, tuple[list[int], float]] = {}  # by dtype, with the bytes that still fit
    for index in reversed(range(len(tensors))):
        dtype = tensors[index]._spec.dtype
        run, room = filling.get(dtype, ([], 0))
        if room <= 0:
            runs.insert(0, run := [])
            room = limit if dtype in filling else min(limit, last_limit)
        run.insert(0, index)
        filling[dtype] = run, room - tensors[index].size * dtype.itemsize
    return [Bucket([tensors[i] for i in run], [orders[i] for i in run]) for run in runs]


def broadcast_buckets(buckets: Iterable[Bucket], group: Group, root: int) -> None:
    for bucket in buckets:
        if group.rank == root:
            group.broadcast(bucket.packed(tensor._data for tensor in bucket.tensors), root).wait()
        else:
            for tensor, place in zip(bucket.tensors, bucket.places(group.broadcast(bucket.new_buffer(), root).result)):
                deliver(tensor, place)


def broadcast_tensors(tensors: Sequence[Tensor], group: Group, root: int = 0) -> None:
    """Overwrite these tensors with those of one rank of the group."""
    if group.nranks > 1:
        broadcast_buckets(make_buckets(tensors, group, 64 * MEGABYTE), group, root)


def _gradient(param: Tensor) -> Any:
    """A tensor, ZEROS or None."""
    return None if param._node is None else param._node.grad


class Reducer:
    """Sums the gradients of some parameters over a group, times `scale`, which by default gives their mean.

    The parameters should be listed in the order in which gradients appear. Those in `sparse` exchange only rows.
    A parameter that no rank has a gradient for gets none.
    """

    def __init__(
        self,
        params: Sequence[Tensor],
        group: Group,
        scale: float | None = None,
        limits: tuple[float, ...] = (25 * MEGABYTE,),
        sparse: Iterable[Tensor] = (),
    ) -> None:
        self.params, self.group, self._limits = list(params), group, limits
        self._scale = 1 / group.nranks if scale is None else scale
        self._sparse = dict.fromkeys(sparse)
        self._types: Any = None
        self.is_paused = False
        self._begin()

    def _begin(self) -> None:
        if (types := [(id(param), param._spec.type) for param in self.params]) != self._types:
            dense = [param for param in self.params if param not in self._sparse]
            self._types, self._buckets = types, make_buckets(dense, self.group, *self._limits)
            self._homes = {param: index for index, bucket in enumerate(self._buckets) for param in bucket.tensors}
        self._tasks: list[Task] = []  # of the first buckets
        self._arrived: set[Tensor] = set()
        self._stale = [False] * len(self._buckets)  # a gradient grew after it was sent, as nested passes make it

    def watch(self) -> None:
        """From now on, each backward pass starts on a bucket as soon as it is full, and ends with `finish`."""
        for param in self.params:
            if param._node is not None:
                param._node.on_grad = functools.partial(self._note, param)

    def _note(self, param: Tensor) -> None:
        if self.is_paused:
            return
        if tape.after_backward(self.finish):
            self._begin()
        self._arrived.add(param)
        if (home := self._homes.get(param, len(self._tasks))) < len(self._tasks):
            self._stale[home] = True
        for bucket in self._buckets[len(self._tasks) :]:  # in the same order on every rank
            if not all(tensor in self._arrived or tensor.stop_gradient for tensor in reversed(bucket.tensors)):
                break
            self._tasks.append(self._start(bucket))
        all(task.is_completed() for task in self._tasks)  # MPI makes progress only when it is polled

    def _start(self, bucket: Bucket) -> Task:
        arrays = (grad._data if isinstance(grad, Tensor) else None for grad in map(_gradient, bucket.tensors))
        wide = all(param._node and param._node.widens_grad for param in bucket.tensors)
        return self.group.all_reduce(bucket.packed(arrays, self._scale, wide))

    def finish(self) -> None:
        """Combine whatever is left. The new gradients are views of the buffers, which are never used again."""
        if not self._tasks:
            self._begin()
        tasks = self._tasks + [self._start(bucket) for bucket in self._buckets[len(self._tasks) :]]
        flags = np.array([_gradient(param) is not None for param in self.params] + self._stale, np.int32)
        flags = self.group.all_reduce(flags, ReduceOp.MAX).result
        is_used = dict(zip(self.params, flags))
        for bucket, task, is_stale in zip(self._buckets, tasks, flags[len(self.params) :]):
            task.wait()
            for param, place in zip(bucket.tensors, bucket.places((self._start(bucket) if is_stale else task).result)):
                if is_used[param]:
                    param.grad = wrap(place, param._spec.device)
        for param in self.params:
            if param in self._sparse and is_used[param]:
                self._join_rows(param)
        self._begin()

    def _join_rows(self, param: Tensor) -> None:
        if (grad := _gradient(param)) is None or grad is ZEROS:
            own = np.arange(0), param._data[:0]
        elif isinstance(grad, SelectedRows):
            merged = grad.merged()
            own = merged.row_indices._data, merged.row_values._data
        else:
            own = np.arange(len(param)), grad._data
        rows, values = map(np.concatenate, zip(*self.group.all_gather_objects(own)))
        param.grad = SelectedRows(wrap(rows), wrap((values * self._scale).astype(values.dtype)), len(param))


def combine_gradients(params: Iterable[Tensor], group: Group, scale: float | None = None) -> None:
    """What a `Reducer` does, once and now."""
    if group.nranks > 1 and (trained := [param for param in params if not param.stop_gradient]):
        Reducer(trained, group, scale).finish()
