"""Matrices of first and second derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from yuloh.autograd.grad_mode import enable_grad
from yuloh.autograd.gradients import grad
from yuloh.core.tensor import Tensor
from yuloh.ops.array import stack, zeros_like

__all__ = ["jacobian", "hessian"]


def _batch_shape(x: Tensor, batch_axis: int | None) -> list[int]:
    if batch_axis not in (None, 0):
        raise ValueError(f"(InvalidArgument) batch_axis must be None or 0, got {batch_axis}")
    return [] if batch_axis is None else list(x.shape[:1])


def _slope(y: Tensor, x: Tensor) -> Tensor:
    (found,) = grad(y, x, create_graph=True, allow_unused=True)
    return zeros_like(x) if found is None else found


def derivative_matrix(y: Tensor, x: Tensor, batch_axis: int | None) -> Tensor:
    """With a row for each element of `y` and a column for each of `x`, whatever their shapes."""
    flat = y.reshape(shape := [*_batch_shape(x, batch_axis), -1])
    return stack([_slope(flat[..., row], x).reshape(shape) for row in range(flat.shape[-1])], -2)


@enable_grad()
def jacobian(ys: Tensor | Sequence[Tensor], xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """The derivative of each element of `ys` by each of `xs`, as a matrix, or with `batch_axis=0` one per sample.

    A side that is one number has no axis. A sequence on either side gives a tuple, and on both a tuple of tuples.
    """
    if not isinstance(ys, Tensor):
        return tuple(jacobian(y, xs, batch_axis) for y in ys)
    if not isinstance(xs, Tensor):
        return tuple(jacobian(ys, x, batch_axis) for x in xs)
    batch = _batch_shape(xs, batch_axis)
    matrix = derivative_matrix(ys, xs, batch_axis)
    has_columns = xs.ndim > len(batch)
    has_rows = ys.ndim > len(batch) or (has_columns and bool(batch))  # Paddle keeps a single row in that one case
    return matrix.reshape([*batch, *matrix.shape[-2:-1] * has_rows, *matrix.shape[-1:] * has_columns])


@enable_grad()
def hessian(ys: Tensor, xs: Tensor | Sequence[Tensor], batch_axis: int | None = None) -> Any:
    """The second derivatives of one number, or with `batch_axis=0` of one per sample, arranged as by `jacobian`."""
    if ys.size != math.prod(_batch_shape(ys, batch_axis)):
        raise ValueError(f"(InvalidArgument) hessian: ys must be one number per sample, got shape {list(ys.shape)}")
    return jacobian(_slope(ys, xs) if isinstance(xs, Tensor) else [_slope(ys, x) for x in xs], xs, batch_axis)
