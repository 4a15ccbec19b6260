"""Norms of vectors and matrices, and the distances that they define."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.errors import Unmet
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value
from yuloh.ops.math.arithmetic import power
from yuloh.ops.math.formulas import Axis, length_from_square, reduced_axes, squared_modulus
from yuloh.ops.matrices.spectra import svdvals

__all__ = ["norm", "dist", "cdist", "pdist", "renorm", "renorm_"]

_COMPUTE_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")


def _p_norm(x: Value, p: float, axes: E.Axes, keepdim: bool) -> Value:
    if p == 2:
        return length_from_square(E.reduce_sum(squared_modulus(x), axes, keepdim))
    sizes = E.absolute(x)
    if p == 0:
        return E.reduce_sum(E.sign(sizes), axes, keepdim)
    if p == 1:
        return E.reduce_sum(sizes, axes, keepdim)
    if math.isinf(p):
        fold = E.reduce_min if p < 0 else E.reduce_max if x.size else E.reduce_sum
        return fold(sizes, axes, keepdim)
    return power_of_size(E.reduce_sum(power_of_size(sizes, p), axes, keepdim), 1 / p)


def power_of_size(size: Value, p: float) -> Value:
    """A power of a non-negative number, with a gradient of zero where that of a root would be infinite."""
    if not 0 < p < 1:
        return power(size, p)
    zero = E.equal(size, 0)
    return E.where(zero, 0, power(E.where(zero, 1, size), p))


@operator("p_norm", names={"p": "porder"})
def vector_norm(
    x: Value,
    p: float = 2.0,
    axis: Axis = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike = None,
    out: Tensor | None = None,
) -> Value:
    """The `p`-norm of the elements over some axes, by default all. With `p` of 0, the count of non-zeros."""
    if not isinstance(p, int | float):
        raise ValueError(f"the order of a vector norm must be a number, got {p!r}")
    return _p_norm(E.inexact(E.cast(x, numpy_dtype(dtype, x.dtype))), p, reduced_axes(axis), keepdim)


@operator("matrix_norm")
def matrix_norm(
    x: Value,
    p: float | str = "fro",
    axis: Sequence[int] = [-2, -1],
    keepdim: bool = False,
    name: str | None = None,
) -> Value:
    """A norm over two axes: "fro", "nuc", or the largest column sum (1), singular value (2) or row sum (inf).

    A negative order gives the smallest instead.
    """
    if x.ndim < 2 or not isinstance(axis, Sequence) or len(axis) != 2:
        raise ValueError(f"a matrix norm needs two axes, got axis {axis} for shape {list(x.shape)}")
    axes = E.normalize_axes(axis, x.ndim)
    order = [*(a for a in range(x.ndim) if a not in axes), *axis]
    matrices = E.transpose(E.inexact(x), order)
    if p == "fro":
        found = _p_norm(matrices, 2, (-2, -1), False)
    elif p == "nuc":
        found = E.reduce_sum(svdvals(matrices), -1)
    elif not isinstance(p, str) and abs(p) in (1, 2, math.inf):
        summed = -2 if abs(p) == 1 else -1
        candidates = svdvals(matrices) if abs(p) == 2 else _p_norm(matrices, 1, summed, False)
        found = _p_norm(candidates, math.copysign(math.inf, p), -1, False)
    else:
        raise ValueError(f"the order of a matrix norm must be 'fro', 'nuc', or plus or minus 1, 2 or inf, got {p!r}")
    return E.reshape(found, [1 if a in axes else size for a, size in enumerate(x.shape)]) if keepdim else found


@method
@operator("norm")
def norm(
    x: Value,
    p: float | str | None = None,
    axis: Axis = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Value:
    """`matrix_norm` over two axes, and otherwise `vector_norm`. By default, the root of the sum of squares."""
    x = E.cast(x, numpy_dtype(dtype, x.dtype))
    if p is None or p == "fro":
        return vector_norm(x, 2, axis, keepdim)
    if p == "nuc" or (isinstance(axis, Sequence) and len(axis) == 2):
        return matrix_norm(x, p, (-2, -1) if axis is None else axis, keepdim)
    return vector_norm(x, p, axis, keepdim)


@method
@operator("dist")
def dist(x: Value, y: Value, p: float = 2, name: str | None = None) -> Value:
    """The `p`-norm of `x - y`."""
    return vector_norm(x - y, p)


def _distances(x: Value, y: Value, p: float) -> Value:
    if p < 0:
        raise ValueError(f"p must not be negative, got {p}")
    return vector_norm(x - y, p, -1)


@method
@operator("cdist")
def cdist(
    x: Value,
    y: Value,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Value:
    """The distance from each row of `x` to each row of `y`.

    A matrix product finds Euclidean distances sooner, but small ones less exactly. By default it serves above 25 rows.
    """
    if compute_mode not in _COMPUTE_MODES:
        raise ValueError(f"compute_mode must be one of {list(_COMPUTE_MODES)}, got {compute_mode!r}")
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise Unmet(f"expected matrices with equally long rows, got shapes {list(x.shape)} and {list(y.shape)}")
    is_large = E.estimate(E.larger(x.shape[-2], y.shape[-2])) > 25
    by_product = is_large if compute_mode.endswith("if_necessary") else not compute_mode.startswith("donot")
    if p != 2 or not by_product or not E.is_floating(E.common_dtype([x, y])):
        return _distances(E.expand_dims(x, -2), E.expand_dims(y, -3), p)
    squares = E.reduce_sum(x * x, -1, True) + E.swap_axes(E.reduce_sum(y * y, -1, True))
    return length_from_square(E.maximum(squares - 2 * E.matmul(x, E.swap_axes(y)), 0))


@operator("pdist")
def pdist(x: Value, p: float = 2.0, name: str | None = None) -> Value:
    """The distance from each row of a matrix to each later row, as a vector."""
    if x.ndim != 2:
        raise Unmet(f"expected a matrix, got shape {list(x.shape)}")
    earlier, later = (E.gather(x, [E.constant(rows)]) for rows in np.triu_indices(int(x.shape[0]), 1))
    return _distances(earlier, later, p)


@method
@operator("renorm")
def renorm(x: Value, p: float, axis: int, max_norm: Operand) -> Value:
    """`x` with each slice along `axis` scaled down, if need be, to a `p`-norm of `max_norm`."""
    if p <= 0:
        raise ValueError(f"p must be positive, got {p}")
    others = [a for a in range(x.ndim) if a != E.normalize_axis(axis, x.ndim)]
    norms = _p_norm(E.inexact(x), p, others, True)
    too_long = norms > max_norm
    return x * E.where(too_long, max_norm / E.where(too_long, norms, 1), 1)


renorm_ = in_place(renorm)
