"""A group's collectives on GPU arrays, by NCCL. MPI still starts the job, and notices a rank that has left it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from cupy.cuda import nccl

from yuloh.distributed.group import Group, ReduceOp, Task
from yuloh.engine import is_complex, real_dtype


def _reducible(array: Any, op: ReduceOp) -> Any:
    """NCCL has no booleans, no 16-bit integers and no complex numbers."""
    if is_complex(array.dtype):
        if op not in (ReduceOp.SUM, ReduceOp.AVG):
            raise ValueError(f"(InvalidArgument) complex numbers on a GPU can be summed or averaged, not {op.name}")
        return array[..., None].view(real_dtype(array.dtype))
    return array.astype(np.int32) if array.dtype in (np.bool_, np.int16, np.uint16) else array


class GpuGroup:
    """Has the methods of `Group` that take arrays. They run on a stream of their own, beside the computation."""

    def __init__(self, group: Group, device: Any) -> None:
        self._group, self._device, self._stream = group, device, device.new_stream(urgent=True)
        if group.nranks == 1:
            return
        if not nccl.available:
            raise ImportError("collectives on GPUs need NCCL, which the extra 'cuda' installs on Linux")
        key = group.broadcast_object(nccl.get_unique_id() if group.rank == 0 else None, 0)
        with device.current:
            self._comm = nccl.NcclCommunicator(group.nranks, key, group.rank)

    def _start(self, name: str, result: Any, call: Callable[[int], Any]) -> Task:
        """`call` gets the stream. The task keeps it, and with it the arrays, until they are no longer in use."""

        def begin(*_: Any) -> Any:
            device, stream = self._device, self._stream
            with device.current:
                stream.wait_event(device.record(device.stream(), disable_timing=True))
                call(stream.ptr)
            end = device.record(stream, disable_timing=True)
            return SimpleNamespace(Test=lambda: end.done, call=call)

        return self._group._start(name, result, begin)

    def _reduce(self, name: str, array: Any, op: int, call: Callable[..., Any]) -> Task:
        work = _reducible(array, op := ReduceOp(op))
        names = f"NCCL_{work.dtype.name.upper()}", f"NCCL_{op.name}"
        task = self._start(name, array, lambda stream: call(work, *(getattr(nccl, name) for name in names), stream))
        return task if work.base is array.base else task.then(lambda _: work.astype(array.dtype))

    def all_reduce(self, array: Any, op: int = ReduceOp.SUM) -> Task:
        return self._reduce(
            "all_reduce", array, op, lambda x, *how: self._comm.allReduce(x.address, x.address, x.size, *how)
        )

    def reduce(self, array: Any, root: int, op: int = ReduceOp.SUM) -> Task:
        def call(x: Any, kind: int, op: int, stream: int) -> None:
            self._comm.reduce(x.address, x.address, x.size, kind, op, root, stream)

        return self._reduce("reduce", array, op, call)

    def reduce_scatter(self, parts: Any, op: int = ReduceOp.SUM) -> Task:
        own = self._group.rank

        def call(x: Any, *how: int) -> None:
            self._comm.reduceScatter(x.address, x[own].address, x[own].size, *how)

        return self._reduce("reduce_scatter", parts, op, call).then(lambda parts: parts[own])

    def broadcast(self, array: Any, root: int) -> Task:
        def call(stream: int) -> None:
            self._comm.broadcast(array.address, array.address, array.nbytes, nccl.NCCL_UINT8, root, stream)

        return self._start("broadcast", array, call)

    def all_gather(self, array: Any) -> Task:
        own = (stack := self._group._stack_with(array))[self._group.rank]

        def call(stream: int) -> None:
            self._comm.allGather(own.address, stack.ctypes.data, own.nbytes, nccl.NCCL_UINT8, stream)

        return self._start("all_gather", stack, call)

    def _exchange(
        self, name: str, result: Any, sent: Iterable[tuple[int, Any]], received: Iterable[tuple[int, Any]]
    ) -> Task:
        """Arrays to and from peers, all at once."""
        going, coming = dict(sent), dict(received)
        if (own := self._group.rank) in going and own in coming:
            coming.pop(own)[...] = going.pop(own)

        def call(stream: int) -> None:
            nccl.groupStart()
            for post, arrays in (self._comm.send, going), (self._comm.recv, coming):
                for peer, array in arrays.items():
                    post(array.address, array.nbytes, nccl.NCCL_UINT8, peer, stream)
            nccl.groupEnd()

        return self._start(name, result, call)

    def gather(self, array: Any, root: int) -> Task:
        stack = self._group._stack_with(array) if self._group.rank == root else None
        return self._exchange("gather", stack, [(root, array)], () if stack is None else enumerate(stack))

    def scatter(self, array: Any, root: int) -> Task:
        is_root = self._group.rank == root
        room = np.empty_like(array[root]) if is_root else array
        return self._exchange("scatter", room, enumerate(array) if is_root else (), [(root, room)])

    def all_to_all(self, array: Any, sent: Sequence[int], received: Sequence[int]) -> Task:
        def runs(rows: Any, counts: Sequence[int]) -> Iterable[tuple[int, Any]]:
            return enumerate(rows[a:b] for a, b in itertools.pairwise(itertools.accumulate(counts, initial=0)))

        room = self._device.empty((sum(received), *array.shape[1:]), array.dtype)
        return self._exchange("alltoall", room, runs(array, sent), runs(room, received))
