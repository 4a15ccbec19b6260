"""Collective and point-to-point operations on tensors and on Python objects.

Ranks such as `src` and `dst` are those of the whole job, whatever the group. With `sync_op=False`, the results are
written once the task has been waited for. The inputs are copied at once, so they may have any layout.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from yuloh.core.mode import current_mode, using_mode
from yuloh.core.mutation import store
from yuloh.core.tensor import Tensor, copied, device_of, wrap
from yuloh.distributed.group import Group, ReduceOp, Task, finish_tasks, get_group
from yuloh.distributed.operators import exchange
from yuloh.ops.array import stack

__all__ = [
    "all_reduce", "reduce", "reduce_scatter", "broadcast", "all_gather", "gather", "scatter", "alltoall",
    "alltoall_single", "send", "recv", "isend", "irecv", "P2POp", "batch_isend_irecv", "barrier", "wait",
    "all_gather_object", "broadcast_object_list", "scatter_object_list", "send_object_list", "recv_object_list",
]  # fmt: skip

Parts: TypeAlias = list[Tensor] | Tensor  # one for each rank, in a list or along the first axis


def _collective(function: Callable[..., Task | None]) -> Callable[..., Any]:
    """Supply the default group, turn global ranks into the group's, leave out non-members, and honour `sync_op`."""
    signature, name = inspect.signature(function), function.__name__

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Task | None:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        group = given["group"] = given["group"] or get_group()
        if not group.is_member():
            warnings.warn(f"{name}: this rank is not in the group of ranks {group.ranks}", stacklevel=2)
            return None
        for key in given.keys() & {"src", "dst"}:
            if (inner := given.get(f"{key}_in_group")) is not None:
                given[key] = group.get_global_rank(inner)
            if given[key] not in group.ranks:
                raise ValueError(f"(InvalidArgument) {name}: there is no rank {given[key]} among {group.ranks}")
            given[key] = group.get_group_rank(given[key])
        if "tensor" in given and not isinstance(tensor := given["tensor"], Tensor):
            raise TypeError(f"(InvalidType) {name}: expected a tensor, got {type(tensor).__name__}")
        if (task := function(**given)) is not None and given.get("sync_op", True):
            task.wait()
        return task

    return call


def _overwrite(target: Tensor, source: Tensor) -> None:
    with using_mode(grad=False, casting=None):
        store(target, source)


def deliver(target: Tensor, array: np.ndarray) -> None:
    """Write what has arrived into a tensor, leaving its history and its layout as they are."""
    if array.size != target.size or array.dtype != target._spec.dtype:
        raise ValueError(f"(InvalidArgument) {array.size} elements of {array.dtype} do not fit {target._spec.type}")
    with using_mode(recorder=None):
        _overwrite(target, wrap(array.reshape(target._spec.shape), target._spec.device))


def _into(target: Tensor, task: Task) -> Task:
    return task.then(functools.partial(deliver, target))


def _fill(parts: Parts, arrays: np.ndarray) -> None:
    """A list that is empty gets new tensors. One that has a tensor for each rank keeps them."""
    if isinstance(parts, Tensor):
        deliver(parts, arrays)
        return
    arrived = [wrap(copied(arrays[rank, ...]), device_of(arrays)) for rank in range(len(arrays))]
    if [part._spec.type for part in parts if isinstance(part, Tensor)] == [part._spec.type for part in arrived]:
        for part, new in zip(parts, arrived):
            deliver(part, new._data)
    else:
        parts[:] = arrived


def _stacked(parts: Parts | None, group: Group) -> np.ndarray:
    if isinstance(parts, Tensor):
        if not parts.ndim or len(parts) % group.nranks:
            raise ValueError(f"(InvalidArgument) shape {list(parts.shape)} cannot be shared by {group.nranks} ranks")
        return copied(parts._data).reshape(group.nranks, len(parts) // group.nranks, *parts.shape[1:])
    _one_each(parts, group, "tensors")
    with using_mode(grad=False, casting=None, recorder=None):
        return copied(stack(parts)._data)


def _one_each(items: Sequence[Any] | None, group: Group, what: str) -> None:
    if len(items or ()) != group.nranks:
        raise ValueError(f"(InvalidArgument) expected {group.nranks} {what}, one for each rank, got {len(items or ())}")


@_collective
def all_reduce(tensor: Tensor, op: int = ReduceOp.SUM, group: Any = None, sync_op: bool = True) -> Task:
    """Combine every rank's `tensor`, in place."""
    if current_mode().recorder:
        _overwrite(tensor, exchange(tensor.detach(), group, ReduceOp(op).name.lower()))
        return Task()
    return _into(tensor, group.all_reduce(copied(tensor._data), op))


@_collective
def reduce(tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Any = None, sync_op: bool = True) -> Task:
    """Combine every rank's `tensor` into that of rank `dst`."""
    task = group.reduce(copied(tensor._data), dst, op)
    return _into(tensor, task) if group.rank == dst else task


@_collective
def reduce_scatter(
    tensor: Tensor, tensor_list: Parts, op: int = ReduceOp.SUM, group: Any = None, sync_op: bool = True
) -> Task:
    """Combine every rank's `tensor_list[r]` into the `tensor` of rank r."""
    return _into(tensor, group.reduce_scatter(_stacked(tensor_list, group), op))


@_collective
def broadcast(tensor: Tensor, src: int, group: Any = None, sync_op: bool = True) -> Task:
    """Overwrite every rank's `tensor` with that of rank `src`."""
    if current_mode().recorder:
        _overwrite(tensor, exchange(tensor.detach(), group, "broadcast", root=src))
        return Task()
    task = group.broadcast(copied(tensor._data), src)
    return task if group.rank == src else _into(tensor, task)


@_collective
def all_gather(tensor_list: Parts, tensor: Tensor, group: Any = None, sync_op: bool = True) -> Task:
    """Fill `tensor_list` with each rank's `tensor`."""
    if current_mode().recorder is None:
        return group.all_gather(tensor._data).then(functools.partial(_fill, tensor_list))
    everyone = exchange(tensor.detach().unsqueeze(0).clone(), group, "all_gather", axis=0)
    if isinstance(tensor_list, Tensor):
        _overwrite(tensor_list, everyone.reshape(tensor_list.shape))
    else:
        tensor_list[:] = everyone.unbind()
    return Task()


@_collective
def gather(
    tensor: Tensor, gather_list: Parts | None = None, dst: int = 0, group: Any = None, sync_op: bool = True
) -> Task:
    """Fill the `gather_list` of rank `dst` with each rank's `tensor`."""
    if group.rank == dst and gather_list is None:
        raise ValueError("(InvalidArgument) gather: rank dst needs a gather_list")
    task = group.gather(copied(tensor._data), dst)
    return task.then(functools.partial(_fill, gather_list)) if group.rank == dst else task  # type: ignore[arg-type]


@_collective
def scatter(
    tensor: Tensor, tensor_list: Parts | None = None, src: int = 0, group: Any = None, sync_op: bool = True
) -> Task:
    """Overwrite the `tensor` of rank r with `tensor_list[r]` of rank `src`."""
    return _into(
        tensor, group.scatter(_stacked(tensor_list, group) if group.rank == src else copied(tensor._data), src)
    )


@_collective
def alltoall(out_tensor_list: Parts, in_tensor_list: Parts, group: Any = None, sync_op: bool = True) -> Task:
    """Send `in_tensor_list[r]` to rank r, and put what it sends into `out_tensor_list[r]`."""
    ones = [1] * group.nranks
    return group.all_to_all(_stacked(in_tensor_list, group), ones, ones).then(functools.partial(_fill, out_tensor_list))


def _row_counts(tensor: Tensor, sizes: Sequence[int] | None, group: Group) -> list[int]:
    counts = list(map(int, sizes)) if sizes else [len(tensor) // group.nranks] * group.nranks
    _one_each(counts, group, "split sizes")
    if sum(counts) != len(tensor) or min(counts) < 0:
        raise ValueError(f"(InvalidArgument) alltoall_single: {len(tensor)} rows cannot be split into {counts}")
    return counts


@_collective
def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    sync_op: bool = True,
) -> Task:
    """`alltoall` on consecutive rows, by default equally many for each rank."""
    sent, received = _row_counts(in_tensor, in_split_sizes, group), _row_counts(out_tensor, out_split_sizes, group)
    return _into(out_tensor, group.all_to_all(copied(in_tensor._data), sent, received))


def _other(peer: int, group: Group) -> int:
    if peer == group.rank:
        raise ValueError(f"(InvalidArgument) rank {group.ranks[peer]} cannot exchange a message with itself")
    return peer


@_collective
def send(tensor: Tensor, dst: int = 0, group: Any = None, sync_op: bool = True) -> Task:
    """Send `tensor` to rank `dst`, which must call `recv`."""
    return group.send(copied(tensor._data), _other(dst, group))


@_collective
def recv(tensor: Tensor, src: int = 0, group: Any = None, sync_op: bool = True) -> Task:
    """Overwrite `tensor` with the next one that rank `src` sends."""
    return _into(tensor, group.receive(copied(tensor._data), _other(src, group)))


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """Start a `send`, and give the task to wait for."""
    return send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task:
    """Start a `recv`. The tensor holds the result once the task has been waited for."""
    return recv(tensor, src, group, sync_op=False)


class P2POp(NamedTuple):
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Task]
    tensor: Tensor
    peer: int
    group: Group | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Start several sends and receives in order, and give the task of each."""
    return [op(tensor, peer, group) for op, tensor, peer, group in p2p_op_list]


@_collective
def barrier(group: Any = None) -> None:
    """Wait until every rank has come this far."""
    group.barrier().wait()


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Finish every operation that this rank has started, and so those on `tensor`."""
    finish_tasks()


@_collective
def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Append each rank's `obj` to `object_list`, or fill the list if it holds a None for each rank."""
    has_places = len(object_list) == group.nranks and all(item is None for item in object_list)
    object_list[0 if has_places else len(object_list) :] = group.all_gather_objects(obj)


@_collective
def broadcast_object_list(object_list: list[Any], src: int, group: Any = None) -> None:
    """Overwrite every rank's objects with those of rank `src`."""
    received = group.broadcast_object(object_list, src)
    if group.rank != src:
        object_list[:] = received


@_collective
def scatter_object_list(
    out_object_list: list[Any], in_object_list: list[Any] | None = None, src: int = 0, group: Any = None
) -> None:
    """Make `in_object_list[r]` of rank `src` the only item of rank r's `out_object_list`."""
    items = in_object_list if group.rank == src else [None] * group.nranks
    _one_each(items, group, "objects")
    out_object_list[:] = [group.exchange_objects(items)[src]]


@_collective
def send_object_list(
    object_list: list[Any], dst: Any = None, group: Any = None, dst_in_group: int | None = None
) -> None:
    """Send picklable objects to rank `dst`, which must call `recv_object_list`."""
    group.send_object(object_list, _other(dst, group)).wait()


@_collective
def recv_object_list(
    object_list: list[Any], src: Any = None, group: Any = None, src_in_group: int | None = None
) -> None:
    """Overwrite `object_list` with the next one that rank `src` sends."""
    object_list[:] = group.receive_object(_other(src, group))


def __getattr__(name: str) -> Any:
    """Paddle also keeps the groups and the steps of tensor parallelism here."""
    if name.startswith(("_c_", "_mp_")):
        return getattr(importlib.import_module("yuloh.distributed.fleet.layers.mpu.mp_ops"), name)
    if name in ("_get_global_group", "new_group", "is_initialized"):
        return getattr(importlib.import_module("yuloh.distributed.group"), name)
    raise AttributeError(f"module 'paddle.distributed.collective' has no attribute {name!r}")
