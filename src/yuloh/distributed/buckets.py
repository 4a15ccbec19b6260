"""Sending many tensors as few messages: broadcasting parameters, and combining their gradients."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from yuloh.core import tape
from yuloh.core.history import ZEROS
from yuloh.core.selected_rows import SelectedRows
from yuloh.core.spec import spec_for
from yuloh.core.tensor import Tensor, device_of, wrap
from yuloh.distributed.collective import deliver
from yuloh.distributed.group import Group, ReduceOp, Task
from yuloh.engine import Value, cast
from yuloh.engine.device import DeviceArray

MEGABYTE = 2**20
_ALIGNMENT = 16  # elements, so that each tensor starts on a cache line


def memory_order(array: np.ndarray) -> tuple[int, ...]:
    """The axes, outermost first."""
    return tuple(np.argsort([-stride for stride in array.strides], kind="stable").tolist())


def _scaled(place: Value, x: Value, scale: Value) -> Value:
    return cast(x, place.dtype) * scale


class Bucket:
    """Places for tensors of one dtype in a flat buffer. Each has its axes in a given order in memory."""

    def __init__(self, tensors: list[Tensor], orders: list[tuple[int, ...]]) -> None:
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
            elif isinstance(place, DeviceArray):
                place.assign(_scaled, array, scale)
            else:
                np.multiply(array, scale, out=place, casting="unsafe")
        return buffer


def make_buckets(
    tensors: Sequence[Tensor],
    group: Group,
    limit: float,
    last_limit: float = math.inf,
    owner_of: Callable[[Tensor], int | None] = lambda tensor: None,
) -> list[Bucket]:
    """Buckets of about `limit` bytes, each with one owner.

    All follow the first rank's layouts, and so must have its shapes and dtypes.
    """
    types = [str(tensor._spec.type) for tensor in tensors]
    orders = [memory_order(tensor._data) for tensor in tensors]
    first_types, orders = group.broadcast_object((types, orders), 0)
    for theirs, ours in itertools.zip_longest(first_types, types, fillvalue="nothing"):
        if theirs != ours:
            raise ValueError(
                f"(InvalidArgument) the ranks' parameters differ: rank {group.ranks[0]} has {theirs} "
                f"where rank {group.ranks[group.rank]} has {ours}"
            )
    runs: list[list[int]] = []
    filling: dict[Any, tuple[list[int], float]] = {}  # by dtype and owner, with the bytes that still fit
    for index in reversed(range(len(tensors))):
        kind = (dtype := tensors[index]._spec.dtype), owner_of(tensors[index])
        run, room = filling.get(kind, ([], 0))
        if room <= 0:
            runs.insert(0, run := [])
            room = limit if kind in filling else min(limit, last_limit)
        run.insert(0, index)
        filling[kind] = run, room - tensors[index].size * dtype.itemsize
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

    owners: Mapping[Tensor, int] = {}

    def __init__(
        self,
        params: Sequence[Tensor],
        group: Group,
        scale: float | None = None,
        limits: tuple[float, float] = (25 * MEGABYTE, math.inf),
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
            self._types, self._buckets = types, make_buckets(dense, self.group, *self._limits, self.owners.get)
            self._homes = {param: index for index, bucket in enumerate(self._buckets) for param in bucket.tensors}
        self._tasks: list[Task] = []  # of the first buckets
        self._arrived: set[Tensor] = set()
        self._stale = [False] * len(self._buckets)  # a gradient grew after it was sent, as nested passes make it

    def watch(self) -> None:
        """From now on, each backward pass starts on a bucket as soon as it is full, and ends with `finish`."""
        self._begin()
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

    def _packed(self, bucket: Bucket) -> np.ndarray:
        arrays = (grad._data if isinstance(grad, Tensor) else None for grad in map(_gradient, bucket.tensors))
        wide = all(param._node and param._node.widens_grad for param in bucket.tensors)
        return bucket.packed(arrays, self._scale, wide)

    def _start(self, bucket: Bucket) -> Task:
        return self.group.all_reduce(self._packed(bucket))

    def _was_used(self, param: Tensor) -> bool:
        return _gradient(param) is not None

    def _amended(self, bucket: Bucket, stale: np.ndarray | None) -> np.ndarray | None:
        """The result for a bucket whose gradients grew after they were sent."""
        return self._start(bucket).result

    def finish(self) -> None:
        """Combine whatever is left. The new gradients are views of the buffers, which are never used again."""
        if not self._tasks:
            self._begin()
        tasks = self._tasks + [self._start(bucket) for bucket in self._buckets[len(self._tasks) :]]
        flags = np.array([*map(self._was_used, self.params), *self._stale], np.int32)
        flags = self.group.all_reduce(flags, ReduceOp.MAX).result
        is_used = dict(zip(self.params, flags))
        for bucket, task, is_stale in zip(self._buckets, tasks, flags[len(self.params) :]):
            if (buffer := self._amended(bucket, task.result) if is_stale else task.result) is None:
                continue
            for param, place in zip(bucket.tensors, bucket.places(buffer)):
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
        values = (values * self._scale).astype(values.dtype)
        param.grad = SelectedRows(wrap(rows, param._spec.device), wrap(values, param._spec.device), len(param))


class OwnersReducer(Reducer):
    """Leaves each mean gradient only with its owner. The others drop theirs as soon as it is on its way.

    Gradients are divided by the number of ranks as they appear, so that a later pass simply adds to an owner's mean.
    """

    def __init__(
        self,
        params: Sequence[Tensor],
        group: Group,
        owners: Mapping[Tensor, int],
        limit: float,
        sparse: Iterable[Tensor],
    ) -> None:
        self.owners, self._sent, self._divided = owners, set[Tensor](), set[Tensor]()
        super().__init__(params, group, 1, (limit, math.inf), sparse)

    def watch(self) -> None:
        super().watch()
        for param in set(self.params) - self._divided:
            param.register_hook(self._share_of)
            self._divided.add(param)

    def _share_of(self, grad: Tensor) -> Tensor:
        if isinstance(grad, SelectedRows):
            return SelectedRows(grad.row_indices, grad.row_values / self.group.nranks, len(grad))
        return grad / self.group.nranks

    def _start(self, bucket: Bucket) -> Task:
        task = self.group.reduce(self._packed(bucket), owner := self.owners[bucket.tensors[0]])
        for param in filter(self._was_used, bucket.tensors):
            self._sent.add(param)
            param.grad = None
        return task.then(lambda buffer: buffer if owner == self.group.rank else None)

    def _was_used(self, param: Tensor) -> bool:
        return param in self._sent or super()._was_used(param)

    def _amended(self, bucket: Bucket, stale: np.ndarray | None) -> np.ndarray | None:
        rest = self._start(bucket).result
        if stale is None:
            return None
        return spec_for(stale.shape, stale.dtype, device_of(stale), False).add(stale, rest)[0]

    def finish(self) -> None:
        super().finish()
        self._sent.clear()
        for param in self._sparse:
            if self.owners[param] != self.group.rank:
                param.grad = None


def combine_gradients(params: Iterable[Tensor], group: Group, scale: float | None = None) -> None:
    """What a `Reducer` does, once and now."""
    if group.nranks > 1 and (trained := [param for param in params if not param.stop_gradient]):
        Reducer(trained, group, scale).finish()
