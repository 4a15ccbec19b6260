"""Groups of ranks, and their collectives on arrays. A group of one never touches MPI."""

from __future__ import annotations

import copy
import datetime
import enum
import functools
import importlib.util
import itertools
import os
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.core.mode import CaptureError, recording_tape
from yuloh.core.place import OWN_GPU, current_device, is_gpu
from yuloh.core.tensor import device_of
from yuloh.device import device_count, set_device
from yuloh.distributed.environment import JOB_GPUS, default_timeout, position
from yuloh.distributed.job import connect, is_connected, wait_until
from yuloh.engine import HALVES
from yuloh.engine.device import DeviceArray, on_host

__all__ = [
    "ReduceOp", "init_parallel_env", "is_initialized", "is_available", "get_backend", "get_rank", "get_world_size",
    "get_group", "new_group", "destroy_process_group", "gloo_init_parallel_env", "gloo_barrier", "gloo_release",
]  # fmt: skip


class ReduceOp(enum.IntEnum):
    """How a collective combines the ranks' elements."""

    SUM = 0
    MAX = 1
    MIN = 2
    PROD = 3
    AVG = 4


class Task:
    """An operation under way. `result` is valid once `wait` has returned or `is_completed` has said so."""

    def __init__(
        self, result: Any = None, request: Any = None, check: Callable[[float], None] = lambda _: None
    ) -> None:
        self._result, self._request, self._check = result, request, check
        self._steps: list[Callable[[Any], Any]] = []
        if request is not None:
            _unfinished[self] = None

    def then(self, step: Callable[[Any], Any]) -> Task:
        """Replace the result by `step` of it, as soon as there is one."""
        if self._request is None:
            self._result = step(self._result)
        else:
            self._steps.append(step)
        return self

    def is_completed(self) -> bool:
        if self._request is not None and self._request.Test():
            self._request = None
            del _unfinished[self]
            while self._steps:
                self.then(self._steps.pop(0))
        return self._request is None

    def wait(self) -> bool:
        wait_until(self.is_completed, self._check)
        return True

    @property
    def result(self) -> Any:
        self.wait()
        return self._result


_unfinished: dict[Task, None] = {}  # MPI uses their memory whether or not the caller kept them


def finish_tasks() -> None:
    for task in list(_unfinished):
        task.wait()


def _bytes(array: np.ndarray) -> np.ndarray:
    assert array.flags.c_contiguous
    return array.reshape(-1).view(np.uint8)


def _on_any_device(method: Callable[..., Task]) -> Callable[..., Task]:
    """An array on a GPU goes to the method of the same name in `_nccl.GpuGroup`."""

    @functools.wraps(method)
    def call(self: Group, array: Any, *args: Any, **kwargs: Any) -> Task:
        if not isinstance(array, DeviceArray):
            return method(self, array, *args, **kwargs)
        if (key := (self._channel, array.device)) not in self._on_gpus:
            from yuloh.distributed._nccl import GpuGroup

            self._on_gpus[key] = GpuGroup(self, array.device)
        return getattr(self._on_gpus[key], method.__name__)(array, *args, **kwargs)

    return call


class Group:
    """Processes that communicate with one another. All must start its collectives in the same order.

    The methods take ranks within the group, and give a `Task`. They may overwrite the arrays that they are given,
    which must be C-contiguous and be left alone until the task is done.
    """

    def __init__(self, ranks: Sequence[int], id: int, timeout: float | None = None) -> None:
        self.timeout = default_timeout() if timeout is None else timeout
        self.ranks, self.id, self.name = list(ranks), id, f"_default_pg{id or ''}"
        self.rank = self.get_group_rank(position().rank)
        self._channel: tuple[Any, ...] = (id,)
        self._twins = itertools.count()
        self._on_gpus: dict[Any, Any] = {}
        self.nranks = self.world_size = len(self.ranks) if self.is_member() else -1

    @property
    def backend(self) -> str:
        return "NCCL" if is_gpu(current_device()) else "MPI"

    def is_member(self) -> bool:
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """The position of a global rank in this group, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        return self.ranks[rank] if 0 <= rank < len(self.ranks) else -1

    def __deepcopy__(self, memo: Any) -> Group:
        return self

    def __repr__(self) -> str:
        return f"rank: {self.rank}, nranks: {self.nranks}, id: {self.id}, ranks: {self.ranks}; name: {self.name}"

    @functools.cached_property
    def comm(self) -> Any:
        """The mpi4py communicator. Its point-to-point tag 0 is taken."""
        job = connect()
        if self.id == 0:
            return job.world
        # Creating one blocks, so first make sure around a ring that no member has exited.
        before, after, channel = self.ranks[self.rank - 1], self.ranks[(self.rank + 1) % self.nranks], ("new", self.id)
        job.started[channel] += 1
        ring = [job.control.Isend(b"", after, self.id), job.control.Irecv(bytearray(), before, self.id)]
        check = functools.partial(job.require, self.ranks, channel, 1, "new_group", default_timeout())
        wait_until(lambda: job.MPI.Request.Testall(ring), check)
        return job.world.Create_group(job.world.group.Incl(self.ranks), self.id)

    def twin(self) -> Group:
        """The same ranks, with an order of operations of their own. All members must ask for it."""
        twin = copy.copy(self)
        twin._channel = (*self._channel, next(self._twins))

        def begin(comm: Any, mpi: Any) -> Any:
            twin.comm, request = comm.Idup()
            return request

        return self._start("new group", twin, begin).result

    def _start(self, name: str, result: Any, begin: Callable[[Any, Any], Any], pair: tuple[int, ...] = ()) -> Task:
        """`begin` gets the communicator and the MPI module. For a lone rank, `result` is already right."""
        if self.nranks == 1:
            return Task(result)
        if recording_tape():
            raise CaptureError(f"a program cannot hold this {name}")
        for task in list(itertools.islice(_unfinished, 1)):  # so that forgotten tasks do not pile up
            task.is_completed()
        job, channel, request = connect(), (self._channel, *pair), begin(self.comm, connect().MPI)
        job.started[channel] += 1
        peers = [self.ranks[rank] for rank in pair] or self.ranks
        check = functools.partial(job.require, peers, channel, job.started[channel], name, self.timeout)
        return Task(result, request, check)

    def _reduce(self, name: str, array: np.ndarray, op: int, begin: Callable[..., Any]) -> Task:
        """MPI has no arithmetic for half precision or booleans, and no mean."""
        op, dtype = ReduceOp(op), array.dtype
        work = array.astype("float32" if dtype in HALVES else "int32" if dtype == np.bool_ else dtype, copy=False)
        flat, kind = work.reshape(-1), "SUM" if op == ReduceOp.AVG else op.name

        def finish(_: None) -> np.ndarray:
            if op == ReduceOp.AVG:
                np.divide(work, self.nranks, out=work, casting="unsafe")
            return work.astype(dtype, copy=False)

        return self._start(name, None, lambda comm, mpi: begin(comm, mpi.IN_PLACE, flat, getattr(mpi, kind))).then(
            finish
        )

    def barrier(self) -> Task:
        return self._start("barrier", None, lambda comm, mpi: comm.Ibarrier())

    @_on_any_device
    def all_reduce(self, array: np.ndarray, op: int = ReduceOp.SUM) -> Task:
        return self._reduce("all_reduce", array, op, lambda comm, *arguments: comm.Iallreduce(*arguments))

    @_on_any_device
    def reduce(self, array: np.ndarray, root: int, op: int = ReduceOp.SUM) -> Task:
        """Only the root's result has a meaning."""

        def begin(comm: Any, in_place: Any, flat: np.ndarray, op: Any) -> Any:
            return comm.Ireduce(*((in_place, flat) if self.rank == root else (flat, None)), op, root)

        return self._reduce("reduce", array, op, begin)

    @_on_any_device
    def reduce_scatter(self, parts: np.ndarray, op: int = ReduceOp.SUM) -> Task:
        """Rank r gets the combination of everyone's `parts[r]`."""
        task = self._reduce("reduce_scatter", parts, op, lambda comm, *rest: comm.Ireduce_scatter_block(*rest))
        return task.then(lambda parts: parts[0, ...])

    @_on_any_device
    def broadcast(self, array: np.ndarray, root: int) -> Task:
        return self._start("broadcast", array, lambda comm, mpi: comm.Ibcast(_bytes(array), root))

    def _stack_with(self, array: Any) -> Any:
        stack = device_of(array).empty((self.nranks, *array.shape), array.dtype)
        stack[self.rank] = array
        return stack

    @_on_any_device
    def all_gather(self, array: np.ndarray) -> Task:
        """Everyone's array, stacked. The one given may have any layout, and is only read."""
        stack = self._stack_with(array)
        return self._start("all_gather", stack, lambda comm, mpi: comm.Iallgather(mpi.IN_PLACE, _bytes(stack)))

    @_on_any_device
    def gather(self, array: np.ndarray, root: int) -> Task:
        """The root gets everyone's array, stacked."""
        if self.rank != root:
            return self._start("gather", None, lambda comm, mpi: comm.Igather(_bytes(array), None, root))
        stack = self._stack_with(array)
        return self._start("gather", stack, lambda comm, mpi: comm.Igather(mpi.IN_PLACE, _bytes(stack), root))

    @_on_any_device
    def scatter(self, array: np.ndarray, root: int) -> Task:
        """The root gives a stack of parts, and each of the others room for one. Each gets its part."""
        if self.rank != root:
            return self._start("scatter", array, lambda comm, mpi: comm.Iscatter(None, _bytes(array), root))
        own = array[root, ...]
        return self._start("scatter", own, lambda comm, mpi: comm.Iscatter(_bytes(array), mpi.IN_PLACE, root))

    @_on_any_device
    def all_to_all(self, array: np.ndarray, sent: Sequence[int], received: Sequence[int]) -> Task:
        """Send each rank its number of consecutive rows. The result joins the rows that arrive."""
        if self.nranks == 1:
            return Task(array)
        room, row = np.empty((sum(received), *array.shape[1:]), array.dtype), array.itemsize * np.prod(array.shape[1:])
        buffers = [[_bytes(rows), [int(n * row) for n in counts]] for rows, counts in ((array, sent), (room, received))]
        return self._start("alltoall", room, lambda comm, mpi: comm.Ialltoallv(*buffers))

    def send(self, array: np.ndarray, peer: int) -> Task:
        """By way of the host. NCCL's would wait for the peer, so two ranks that both send first would never go on."""
        array = on_host(array)
        return self._start("send", None, lambda comm, mpi: comm.Isend(_bytes(array), peer, 0), (self.rank, peer))

    def receive(self, room: np.ndarray, peer: int) -> Task:
        if isinstance(room, DeviceArray):
            return self.receive(np.empty(room.shape, room.dtype), peer).then(device_of(room).adopt)
        return self._start("recv", room, lambda comm, mpi: comm.Irecv(_bytes(room), peer, 0), (peer, self.rank))

    # Python objects. These wait, except for the one that sends.

    def send_object(self, item: Any, peer: int) -> Task:
        data = _pickled(item)
        self.send(np.array(len(data)), peer)
        return self.send(data, peer)

    def receive_object(self, peer: int) -> Any:
        size = self.receive(np.array(0), peer).result
        return pickle.loads(self.receive(np.empty(size, np.uint8), peer).result)

    def broadcast_object(self, item: Any, root: int) -> Any:
        data = _pickled(item if self.rank == root else None)
        size = self.broadcast(np.array(len(data)), root).result
        return pickle.loads(self.broadcast(data if self.rank == root else np.empty(size, np.uint8), root).result)

    def exchange_objects(self, items: Sequence[Any]) -> list[Any]:
        """Send each rank its item, and give what each sent here."""
        parts, ones = [_pickled(item) for item in items], [1] * self.nranks
        sent = [len(part) for part in parts]
        received = self.all_to_all(np.array(sent), ones, ones).result
        data = self.all_to_all(np.concatenate(parts), sent, received).result
        return [pickle.loads(part.data) for part in np.split(data, np.cumsum(received)[:-1])]

    def all_gather_objects(self, item: Any) -> list[Any]:
        data = _pickled(item)
        padded = np.pad(data, (0, self.all_reduce(np.array(len(data)), ReduceOp.MAX).result - len(data)))
        return [pickle.loads(part) for part in self.all_gather(padded).result]


def _pickled(item: Any) -> np.ndarray:
    return np.frombuffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), np.uint8)


_groups: dict[int, Group] = {}
_ids = itertools.count(1)


def get_group(id: int = 0) -> Group:
    """The group with this id. All processes are in group 0."""
    if id == 0 and (0 not in _groups or len(_groups[0].ranks) != position().size):
        _groups[0] = Group(range(position().size), 0)
    if id not in _groups:
        raise ValueError(f"(InvalidArgument) get_group: there is no group {id}")
    return _groups[id]


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta | None = None,
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """A group of these ranks, or of all. Every rank must make the same groups in the same order.

    A wait for its members fails after `timeout`, which by default is `PADDLE_PG_TIMEOUT` milliseconds or half an hour.
    """
    everyone = get_group().ranks
    members = everyone if ranks is None else sorted(map(int, ranks))
    if not members or len(set(members) & set(everyone)) != len(members):
        raise ValueError(f"(InvalidArgument) new_group: got ranks {members}, but the job has {len(everyone)} ranks")
    init_parallel_env()
    group = Group(members, next(_ids), None if timeout is None else timeout.total_seconds())
    if group.nranks > 1:
        group.comm  # noqa: B018 - made now, while all the members are here
    return _groups.setdefault(group.id, group)


def destroy_process_group(group: Group | None = None) -> None:
    """Release a group, or all that `new_group` made. The connection itself lasts until the process exits."""
    finish_tasks()
    for made in list(_groups.values()) if group is None or group.id == 0 else [get_group(group.id)]:
        if made.id:
            del _groups[made.id]
            if made.nranks > 1:
                made.comm.Free()


@functools.cache
def _take_own_gpu() -> None:
    """Go to this rank's GPU, if the launcher was given GPUs or the program has asked for one."""
    if count := device_count():
        own = os.environ.setdefault(OWN_GPU, str(position().local_rank % count)) if position().size > 1 else ""
        if os.environ.get(JOB_GPUS) or (own and is_gpu(current_device())):
            set_device(f"gpu:{os.environ[OWN_GPU]}")


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Connect to the other processes of the job, and give the group of all. A lone process has nothing to do."""
    if position().size == 1:
        _take_own_gpu()
        return None
    connect()
    _take_own_gpu()
    return get_group()


def gloo_init_parallel_env(rank_id: int, rank_num: int, server_endpoint: str) -> None:
    """`init_parallel_env`, for a job whose launcher gave this process the same place."""
    if (rank_id, rank_num) != position()[:2]:
        raise ValueError(
            f"(InvalidArgument) this process is rank {position().rank} of {position().size}, not {rank_id} of "
            f"{rank_num}; start the ranks with paddle.distributed.spawn or `python -m paddle.distributed.launch`"
        )
    init_parallel_env()


def gloo_barrier() -> None:
    """Wait for all the ranks."""
    get_group().barrier().wait()


def gloo_release() -> None:
    """Finish what is under way. The connection itself lasts until the process exits."""
    finish_tasks()


def is_initialized() -> bool:
    """Whether this process is connected to others. As in Paddle, a lone one never is."""
    return is_connected()


def is_available() -> bool:
    """Whether the extra `distributed` is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def get_backend(group: Group | None = None) -> str:
    """The name of the back end of the group, or of the job."""
    return (group or get_group()).backend


def get_rank(group: Group | None = None) -> int:
    """This process's index in the group, or in the job."""
    return (group or get_group()).rank


def get_world_size(group: Group | None = None) -> int:
    """The number of processes in the group, or in the job."""
    return (group or get_group()).nranks


_get_global_group = get_group
