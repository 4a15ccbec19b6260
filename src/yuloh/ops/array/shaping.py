"""Views of a tensor with another shape or order of axes."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import engine as E
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import method
from yuloh.engine import Value

__all__ = ["reshape", "reshape_", "transpose"]


@method
@operator("reshape2", view=True)
def reshape(x: Value, shape: Sequence[int], name: str | None = None) -> Value:
    """A size of -1 is inferred, and 0 keeps the size that the axis had, unless the tensor is empty."""
    keeps = [size == 0 and axis < x.ndim and x.size != 0 for axis, size in enumerate(shape)]
    return E.reshape(x, [x.shape[axis] if keeps[axis] else size for axis, size in enumerate(shape)])


@method
@operator("transpose2", names={"perm": "axis"}, view=True)
def transpose(x: Value, perm: Sequence[int], name: str | None = None) -> Value:
    return E.transpose(x, perm)


reshape_ = in_place(reshape, reshapes=True)
