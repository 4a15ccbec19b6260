"""Products of vectors and matrices."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Value
from yuloh.ops.math.arithmetic import spell

__all__ = ["matmul"]


@method
@operator("matmul_v2", names={"transpose_x": "trans_x", "transpose_y": "trans_y"})
def matmul(
    x: Value,
    y: Value,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Value:
    """The matrix product, broadcast over leading axes. A vector is never transposed."""
    x = E.swap_axes(x) if transpose_x and x.ndim > 1 else x
    y = E.swap_axes(y) if transpose_y and y.ndim > 1 else y
    return E.matmul(x, y)


spell("matmul", matmul)
