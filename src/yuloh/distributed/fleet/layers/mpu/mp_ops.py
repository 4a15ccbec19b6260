"""The steps between a tensor that all ranks hold and one of which each holds a part. Gradients step back."""

from __future__ import annotations

from typing import Any

from yuloh.core.tensor import Tensor
from yuloh.distributed.group import Group, ReduceOp, get_group
from yuloh.distributed.operators import exchange
from yuloh.ops.array import take_along_axis, where
from yuloh.ops.neural import embedding


def _c_identity(tensor: Tensor, group: Group | None = None, skip_c_identity_dynamic: bool = False) -> Tensor:
    """The same tensor, whose gradient is summed over the ranks."""
    return exchange(tensor, group or get_group(), "identity", "sum")


def _mp_allreduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    use_calc_stream: bool = True,
    use_model_parallel: bool = True,
    skip_c_identity_dynamic: bool = False,
) -> Tensor:
    """The sum over the ranks, whose gradient each passes on as it is."""
    if op != ReduceOp.SUM:
        raise ValueError(f"(InvalidArgument) _mp_allreduce can only sum, got {ReduceOp(op).name}")
    return exchange(tensor, group or get_group(), "sum", "identity")


def _c_concat(tensor: Tensor, group: Group | None = None) -> Tensor:
    """The ranks' tensors, joined along the last axis."""
    return exchange(tensor, group or get_group(), "all_gather", "split")


def _c_split(tensor: Tensor, group: Group | None = None) -> Tensor:
    """This rank's part of the last axis."""
    return exchange(tensor, group or get_group(), "split", "all_gather")


def _local_ids(ids: Tensor, start: int, count: int) -> tuple[Tensor, Tensor]:
    """Ids relative to this rank's range, or 0 outside it, and which of them lie inside."""
    inside = (ids >= start) & (ids < start + count)
    return (ids - start) * inside.astype(ids.dtype), inside


def _c_lookup_table(
    table: Tensor, index: Tensor, start_index: int = 0, vocab_size: int = -1, name: str | None = None
) -> Tensor:
    """Rows of a table that starts at `start_index`, and zeros for other ranks' ids."""
    ids, inside = _local_ids(index, start_index, len(table))
    if vocab_size >= 0:  # an id that no rank has stays out of range, for the lookup to refuse
        ids = where((index < 0) | (index >= vocab_size), index, ids)
    return where(inside.unsqueeze(-1), embedding(ids, table), 0)


def _c_softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, group: Group | None = None, return_softmax: bool = False, ignore_index: int = -100
) -> Any:
    """The loss for logits whose last axis is split over the ranks. It keeps that axis, with a size of 1."""
    group, width, dtype = group or get_group(), logits.shape[-1], logits.dtype
    label = label.unsqueeze(-1) if label.ndim < logits.ndim else label
    logits = logits.astype("float32") if dtype.itemsize == 2 else logits
    shifted = logits - exchange(logits.detach().max(-1, keepdim=True), group, "max")
    ids, inside = _local_ids(label, group.rank * width, width)
    counts = label != ignore_index
    ids = where(counts & ((label < 0) | (label >= width * group.nranks)), label.abs() + width, ids)  # to be refused
    picked = _mp_allreduce(where(inside, take_along_axis(shifted, ids, -1), 0), group=group)
    powers = shifted.exp()
    total = _mp_allreduce(powers.sum(-1, keepdim=True), group=group)
    loss = where(counts, total.log() - picked, 0).astype(dtype)
    return (loss, (powers / _c_identity(total, group)).astype(dtype)) if return_softmax else loss
