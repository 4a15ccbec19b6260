"""Small functions that `paddle` offers beside its operators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from yuloh import engine as E
from yuloh.core import rng
from yuloh.core.dtype import DTypeLike
from yuloh.core.place import as_place
from yuloh.core.tensor import Tensor, method
from yuloh.lists import batched
from yuloh.ops import array
from yuloh.ops.array.arguments import PlaceLike
from yuloh.ops.synonyms import as_tensor

__all__ = ["asarray", "range", "broadcast_shape", "broadcast_shapes", "Generator", "batch"]


@method
def split_with_sizes(self: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """`split` into parts of these sizes."""
    return array.split(self, list(split_sizes), dim)


def asarray(
    obj: Any,
    *,
    dtype: DTypeLike = None,
    device: PlaceLike = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`as_tensor`. With `copy=False`, `obj` must be a tensor that needs no conversion, and is itself the result."""
    if copy is not False:
        return as_tensor(obj, dtype, device, requires_grad)
    if not isinstance(obj, Tensor) or obj.to(device=device, dtype=dtype) is not obj:
        raise ValueError(f"(InvalidArgument) asarray: this {type(obj).__name__} cannot be converted without a copy")
    return obj.requires_grad_() if requires_grad else obj


def range(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    dtype: DTypeLike = None,
    *,
    out: Tensor | None = None,
    device: PlaceLike = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """`arange`, but including `end` if a step lands on it, and by default as floats."""
    start, end = (0, start) if end is None else (start, end)
    beyond = start + ((end - start) / step // 1 + 0.5) * step if step else end
    return array.arange(start, beyond, step, dtype, out=out, device=device, requires_grad=requires_grad)


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape in which two others meet. An unknown size, -1, yields to any known one but 1."""
    known = E.broadcast_shapes(*(tuple(1 if size == -1 else size for size in shape) for shape in (x_shape, y_shape)))
    unknown = {axis for shape in (x_shape, y_shape) for axis, size in enumerate(shape, -len(shape)) if size == -1}
    return [-1 if size == 1 and axis in unknown else size for axis, size in enumerate(known, -len(known))]


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """`broadcast_shape` for any number of shapes."""
    return functools.reduce(broadcast_shape, shapes, list[int]())


class Generator(rng.Generator):
    """A stream of random numbers apart from the one that `paddle.seed` sets."""

    def __init__(self, device: PlaceLike = None) -> None:
        as_place(device)  # refuses one that is not available
        super().__init__()


def batch(reader: Callable[[], Iterable[Any]], batch_size: int, drop_last: bool = False) -> Callable[[], Iterator[Any]]:
    """From a function that iterates over samples, one that iterates over lists of them."""
    if batch_size < 1:
        raise ValueError(f"(InvalidArgument) batch: batch_size must be positive, got {batch_size}")
    return lambda: batched(reader(), batch_size, drop_last)
