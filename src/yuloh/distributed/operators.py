"""Collectives as an operator, which the tape can differentiate and a program can hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core import tape
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, copied, wrap
from yuloh.distributed.group import Group, ReduceOp, get_group
from yuloh.engine import Value
from yuloh.ops.array import concat


def _result_shape(shape: tuple[Any, ...], kind: str, ranks: int, axis: int) -> tuple[Any, ...]:
    if kind not in ("all_gather", "split", "reduce_scatter"):
        return shape
    axis = E.normalize_axis(axis, len(shape))
    if kind != "all_gather" and shape[axis] % ranks:
        raise ValueError(f"axis {axis} of shape {list(shape)} cannot be shared equally by {ranks} ranks")
    size = shape[axis] * ranks if kind == "all_gather" else shape[axis] // ranks
    return (*shape[:axis], size, *shape[axis + 1 :])


def _shares(array: np.ndarray, ranks: int, axis: int) -> np.ndarray:
    """Equal parts of an axis, along a new first one."""
    axis, shape = axis % array.ndim, array.shape
    parted = array.reshape(*shape[:axis], ranks, shape[axis] // ranks, *shape[axis + 1 :])
    return parted.transpose([axis, *range(axis), *range(axis + 1, parted.ndim)])


def _exchanged(array: np.ndarray, kind: str, group: Group, axis: int, root: int) -> np.ndarray:
    _result_shape(array.shape, kind, group.nranks, axis)
    match kind:
        case "identity":
            return copied(array)
        case "broadcast":
            return group.broadcast(copied(array), root).result
        case "all_gather":
            return np.concatenate(list(group.all_gather(array).result), axis)
        case "split":
            return copied(_shares(array, group.nranks, axis)[group.rank])
        case "reduce_scatter":
            return copied(group.reduce_scatter(copied(_shares(array, group.nranks, axis))).result)
    return group.all_reduce(copied(array), ReduceOp[kind.upper()]).result


def _run(x: Tensor, forward: str, backward: str | None, ring_id: int, axis: int, root: int) -> Tensor:
    result = wrap(_exchanged(x._data, forward, get_group(ring_id), axis, root), x._spec.device)
    if backward:
        tape.record(
            forward, [x], [result], lambda given: [_collective(given[0], backward, forward, ring_id, axis, root)]
        )
    return result


@operator("c_collective", run=_run)
def _collective(x: Value, forward: str, backward: str | None, ring_id: int, axis: int, root: int) -> Value:
    return Value(E.Type(_result_shape(x.shape, forward, get_group(ring_id).nranks, axis), x.dtype))


_collective.operator.has_effects = True  # type: ignore[attr-defined]  # the other ranks wait for it


def exchange(
    x: Tensor, group: Group, forward: str, backward: str | None = None, axis: int = -1, root: int = 0
) -> Tensor:
    """`x` after one collective, with another one as its gradient. In a group of one, that is `x` itself.

    Each is "identity", "broadcast" from `root`, a reduction such as "sum" or "max", or along `axis` "all_gather",
    "reduce_scatter" or "split", which keeps this rank's part.
    """
    return x if group.nranks == 1 else _collective(x, forward, backward, group.id, axis, root)


def exchange_together(tensors: list[Tensor], group: Group, kind: str) -> list[Tensor]:
    """`exchange` of many, in one message for each dtype."""
    results = list(tensors)
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        chosen = [index for index, tensor in enumerate(tensors) if tensor.dtype == dtype]
        flat = exchange(concat([tensors[index].flatten() for index in chosen]), group, kind)
        for index, part in zip(chosen, flat.split([int(tensors[index].size) for index in chosen])):
            results[index] = part.reshape(tensors[index].shape)
    return results
