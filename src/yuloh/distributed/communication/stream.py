"""The collectives with Paddle's choice of stream. The CPU has one, so `use_calc_stream` only requires `sync_op`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed import collective
from yuloh.distributed.collective import Parts
from yuloh.distributed.group import ReduceOp, Task

__all__ = [
    "all_gather", "all_reduce", "alltoall", "alltoall_single", "broadcast", "gather", "recv", "reduce",
    "reduce_scatter", "scatter", "send",
]  # fmt: skip


def _waits(sync_op: bool, use_calc_stream: bool) -> bool:
    if use_calc_stream and not sync_op:
        raise RuntimeError("(InvalidArgument) use_calc_stream=True needs sync_op=True")
    return sync_op


def all_gather(
    tensor_or_tensor_list: Parts, tensor: Tensor, group: Any = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task:
    return collective.all_gather(tensor_or_tensor_list, tensor, group, _waits(sync_op, use_calc_stream))


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Any = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task:
    return collective.all_reduce(tensor, op, group, _waits(sync_op, use_calc_stream))


def alltoall(
    out_tensor_or_tensor_list: Parts,
    in_tensor_or_tensor_list: Parts,
    group: Any = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    return collective.alltoall(
        out_tensor_or_tensor_list, in_tensor_or_tensor_list, group, _waits(sync_op, use_calc_stream)
    )


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: Sequence[int] | None = None,
    in_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    return collective.alltoall_single(
        out_tensor, in_tensor, in_split_sizes, out_split_sizes, group, _waits(sync_op, use_calc_stream)
    )


def broadcast(tensor: Tensor, src: int, group: Any = None, sync_op: bool = True, use_calc_stream: bool = False) -> Task:
    return collective.broadcast(tensor, src, group, _waits(sync_op, use_calc_stream))


def gather(
    tensor: Tensor,
    gather_list: Parts | None = None,
    dst: int = 0,
    group: Any = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    return collective.gather(tensor, gather_list, dst, group, _waits(sync_op, use_calc_stream))


def recv(tensor: Tensor, src: int = 0, group: Any = None, sync_op: bool = True, use_calc_stream: bool = False) -> Task:
    return collective.recv(tensor, src, group, _waits(sync_op, use_calc_stream))


def reduce(
    tensor: Tensor,
    dst: int = 0,
    op: int = ReduceOp.SUM,
    group: Any = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    return collective.reduce(tensor, dst, op, group, _waits(sync_op, use_calc_stream))


def reduce_scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts,
    op: int = ReduceOp.SUM,
    group: Any = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    return collective.reduce_scatter(tensor, tensor_or_tensor_list, op, group, _waits(sync_op, use_calc_stream))


def scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts | None = None,
    src: int = 0,
    group: Any = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    return collective.scatter(tensor, tensor_or_tensor_list, src, group, _waits(sync_op, use_calc_stream))


def send(tensor: Tensor, dst: int = 0, group: Any = None, sync_op: bool = True, use_calc_stream: bool = False) -> Task:
    return collective.send(tensor, dst, group, _waits(sync_op, use_calc_stream))
