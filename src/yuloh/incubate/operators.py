"""Softmax under a mask, and marking a loss."""

from __future__ import annotations

import math

from yuloh import Tensor, arange
from yuloh.nn.functional import softmax


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The softmax of `x + mask` over the last axis."""
    return softmax(x + mask).astype(x.dtype)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of each row of a batch of matrices, over the columns up to its own number."""
    return softmax(x.masked_fill(arange(x.shape[-1]) > arange(x.shape[-2]).unsqueeze(1), -math.inf))


def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """`x` reduced by "sum", "mean" or "none", which are also numbered 0, 1 and 2."""
    if reduction not in ("sum", "mean", "none", 0, 1, 2):
        raise ValueError(f"(InvalidArgument) identity_loss: reduction must be sum, mean or none, got {reduction!r}")
    return x.sum() if reduction in ("sum", 0) else x.mean() if reduction in ("mean", 1) else x
