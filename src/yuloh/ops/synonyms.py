"""Functions that Paddle offers under a second name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh.core.conversion import to_tensor
from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.ops import array, math
from yuloh.ops.array.arguments import PlaceLike
from yuloh.ops.math.spellings import synonym

__all__ = [
    "concatenate", "ger", "reverse", "swapdims", "as_tensor", "BoolTensor",
    "ByteTensor", "CharTensor", "ShortTensor", "IntTensor", "LongTensor", "HalfTensor", "BFloat16Tensor",
    "FloatTensor", "DoubleTensor",
]  # fmt: skip

concatenate, ger = array.concat, math.outer
reverse, swapdims = synonym("reverse", array.flip), synonym("swapdims", array.transpose)


def as_tensor(
    data: Any, dtype: DTypeLike = None, device: PlaceLike = None, requires_grad: bool = False, pin_memory: bool = False
) -> Tensor:
    """`to_tensor`, with PyTorch's parameters."""
    return to_tensor(data, dtype, device, not requires_grad)


def _constructor(dtype: str) -> Callable[..., Tensor]:
    def make(data: Any = 0, /, *sizes: int) -> Tensor:
        """A tensor of one dtype, from data or from its sizes."""
        return array.zeros([data, *sizes], dtype) if sizes or isinstance(data, int) else to_tensor(data, dtype)

    return make


BoolTensor, ByteTensor, CharTensor = map(_constructor, ("bool", "uint8", "int8"))
ShortTensor, IntTensor, LongTensor = map(_constructor, ("int16", "int32", "int64"))
HalfTensor, BFloat16Tensor = map(_constructor, ("float16", "bfloat16"))
FloatTensor, DoubleTensor = map(_constructor, ("float32", "float64"))
