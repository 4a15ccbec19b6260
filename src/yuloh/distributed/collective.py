"""Collective operations, in a group whose one member already holds everything."""

from __future__ import annotations

import copy
import enum
from typing import Any

from yuloh.core.mutation import clone
from yuloh.core.tensor import Tensor
from yuloh.distributed.environment import Group, require_one_process

__all__ = [
    "ReduceOp",
    "all_reduce",
    "reduce",
    "broadcast",
    "broadcast_object_list",
    "all_gather",
    "all_gather_object",
    "barrier",
]


class ReduceOp(enum.IntEnum):
    SUM = 0
    MAX = 1
    MIN = 2
    PROD = 3
    AVG = 4


class Task:
    """A collective operation that has finished."""

    def wait(self) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def _finished(name: str, root: int = 0) -> Task:
    require_one_process()
    if root != 0:
        raise ValueError(f"(InvalidArgument) {name}: there is no rank {root} in a job of one process")
    return Task()


def all_reduce(tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True) -> Task:
    """Combine every rank's `tensor`, in place."""
    ReduceOp(op)
    return _finished("all_reduce")


def reduce(tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True) -> Task:
    """Combine every rank's `tensor` into that of rank `dst`."""
    ReduceOp(op)
    return _finished("reduce", dst)


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Overwrite every rank's `tensor` with that of rank `src`."""
    return _finished("broadcast", src)


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Overwrite every rank's objects with those of rank `src`."""
    _finished("broadcast_object_list", src)


def all_gather(
    tensor_list: list[Tensor] | Tensor, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fill `tensor_list` with a copy of each rank's `tensor`."""
    task = _finished("all_gather")
    tensor_list[:] = tensor.detach() if isinstance(tensor_list, Tensor) else [clone(tensor.detach())]
    return task


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Append a copy of each rank's `obj` to `object_list`."""
    _finished("all_gather_object")
    object_list.append(copy.deepcopy(obj))


def barrier(group: Group | None = None) -> None:
    """Wait until every rank has come this far."""
    _finished("barrier")
