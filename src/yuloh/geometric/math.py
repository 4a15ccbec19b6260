"""Reductions over runs of rows. The ids are sorted, and an id that does not occur gives a row of zeros."""

from __future__ import annotations

from yuloh.core.tensor import Tensor
from yuloh.ops.sparse.segments import segment_pool


def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Row i is the sum of the rows whose id is i."""
    return segment_pool(data, segment_ids, "sum")


def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Row i is the mean of the rows whose id is i."""
    return segment_pool(data, segment_ids, "mean")


def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Row i is the elementwise minimum of the rows whose id is i."""
    return segment_pool(data, segment_ids, "min")


def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """Row i is the elementwise maximum of the rows whose id is i."""
    return segment_pool(data, segment_ids, "max")
