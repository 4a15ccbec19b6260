"""`paddle.softmax` and `Tensor.softmax`, which take PyTorch's arguments rather than those of `functional.softmax`."""

from __future__ import annotations

from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor, method
from yuloh.ops.neural import activation


@method
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike = None, *, out: Tensor | None = None) -> Tensor:
    """The softmax along `dim`. By default that is axis 0 of a tensor with 0, 1 or 3 axes, and axis 1 of any other."""
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
    return activation.softmax(input, dim, dtype, out=out)
