"""Where a value lies in memory, known before the graph runs."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from yuloh.engine.constants import Same
from yuloh.engine.deferring import deferred
from yuloh.engine.dtypes import DType
from yuloh.engine.graph import Shape
from yuloh.engine.primitives.movement import Span
from yuloh.engine.varying import Term, is_varying

Order = tuple[int, ...]  # axes, from the outermost in memory to the innermost


@dataclass(eq=False)
class Buffer:
    """A piece of memory. One without a size is an array that is handed to us: an input, a constant, NumPy's result."""

    size: int | None = None
    constant: np.ndarray | None = None
    # A constant that is never needed as it is, but only packed: a key for it, and what makes it.
    recipe: tuple[Hashable, Callable[[], np.ndarray]] | None = None


@dataclass(eq=False, slots=True)
class View:
    """Elements in a buffer. The offset and strides count elements."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    step: int = 0  # how far the offset moves with each turn of the enclosing loop
    path: tuple[Callable[[Any], Any], ...] = ()  # what makes this view from an array that was handed to us

    @classmethod
    def of(cls, array: Any, buffer: Buffer) -> View:
        return cls(buffer, array.dtype, array.shape, tuple(stride // array.itemsize for stride in array.strides))

    @classmethod
    def given(cls, shape: Shape, dtype: DType, byte_strides: Shape | None, buffer: Buffer) -> View:
        """For an array that is known by its strides, or by None if it is row-major."""
        strides = [stride // dtype.itemsize for stride in byte_strides] if byte_strides else dense_strides(shape)
        return cls(buffer, dtype, shape, tuple(strides))

    @classmethod
    def constant(cls, array: np.ndarray) -> View:
        strides = None if array.flags.c_contiguous else array.strides
        return cls.given(array.shape, array.dtype, strides, Buffer(constant=array))

    @classmethod
    def made(cls, shape: Shape, dtype: DType, make: Callable[..., np.ndarray], *arguments: Any) -> View:
        """A row-major constant that is made from sizes."""
        return cls.given(shape, dtype, None, Buffer(constant=deferred(make, *arguments)))

    @classmethod
    def new(cls, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> View:
        return cls(Buffer(math.prod(shape) * dtype.itemsize), dtype, shape, dense_strides(shape, order))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_strides(self) -> Shape:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)

    @property
    def span(self) -> tuple[int, int]:
        """Where its bytes start, counted from the first element, and how far they extend."""
        reach = [stride * (size - 1) for size, stride in zip(self.shape, self.byte_strides)]
        return (
            (sum(min(part, 0) for part in reach), sum(map(abs, reach)) + self.dtype.itemsize) if self.size else (0, 0)
        )

    @property
    def repeats(self) -> bool:
        """Whether it is broadcast, so that several of its elements are one in memory."""
        return self.size > 0 and any(size > 1 and not stride for size, stride in zip(self.shape, self.strides))

    @property
    def order(self) -> Order:
        """An axis that tells nothing, being broadcast or of size 1, stays beside its neighbour in the shape."""
        telling = [axis for axis, (size, stride) in enumerate(zip(self.shape, self.strides)) if size > 1 and stride]

        def place(axis: int) -> tuple[int, int]:
            beside = next((other for other in telling if other >= axis), telling[-1]) if telling else axis
            return -abs(self.strides[beside]) if telling else 0, axis

        return tuple(sorted(range(len(self.shape)), key=place))

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        """Whether it fills its memory in the given order, by default the logical one."""
        return self.has_strides(dense_strides(self.shape, order))

    def has_strides(self, strides: Shape) -> bool:
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, strides))

    def coincides(self, other: View) -> bool:
        starts_alike = (self.buffer, self.offset, self.step) == (other.buffer, other.offset, other.step)
        return starts_alike and self.shape == other.shape and self.has_strides(other.strides)

    @property
    def is_constant(self) -> bool:
        """Whether its elements are known ahead, which they are not if it moves along a constant in a loop."""
        return (self.buffer.constant is not None or self.buffer.recipe is not None) and not self.step

    @property
    def is_known(self) -> bool:
        """Whether it is a constant that is the same for all the sizes that a recording serves."""
        numbers = (self.offset, *self.shape, *self.strides)
        return self.is_constant and not isinstance(self.buffer.constant, Term) and not is_varying(*numbers)

    def of_constant(self) -> np.ndarray:
        """The elements of a constant."""
        source = self.buffer.recipe[1]() if self.buffer.recipe else self.buffer.constant
        assert source is not None and self.is_constant
        start = as_strided(source, (2,), (self.offset * self.dtype.itemsize,))[1:]
        return as_strided(start, self.shape, self.byte_strides)

    @property
    def key(self) -> Hashable:
        """What tells a constant's elements from all others, for sharing what is derived from them."""
        source = self.buffer.recipe[0] if self.buffer.recipe else Same(self.buffer.constant)
        return source, self.offset, self.shape, self.strides

    def restrided(self, shape: Iterable[int], strides: Iterable[int], skip: int = 0) -> View:
        """Other elements of the same memory, for kernels only."""
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + skip, self.step, self.path)

    def broadcast(self, shape: Shape) -> View:
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides)]
        return self.restrided(shape, [0] * (len(shape) - len(strides)) + strides)

    def through(self, function: Callable[[Any], Any]) -> View:
        """The view that a NumPy function would make of this one. It is tried on an array without memory."""
        phantom = as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        result = function(phantom)
        skip = result.ctypes.data - phantom.ctypes.data
        return self.restrided(result.shape, result.strides, skip).by(function)

    def by(self, function: Callable[[Any], Any]) -> View:
        """This new view, knowing the NumPy function that makes it from the one before."""
        self.path += (function,)
        return self

    def sliced(self, spans: Sequence[Span]) -> View:
        skip = sum(span.start * stride for span, stride in zip(spans, self.strides) if span.length)
        strides = (stride * span.step for span, stride in zip(spans, self.strides))
        key = (*(span.as_slice() for span in spans), ...)
        return self.restrided((span.length for span in spans), strides, skip).by(operator.itemgetter(key))

    def narrow(self, axis: int, start: int, length: int) -> View:
        shape, key = list(self.shape), (*[slice(None)] * axis, slice(start, start + length))
        shape[axis] = length
        return self.restrided(shape, self.strides, start * self.strides[axis]).by(operator.itemgetter(key))

    def reshaped(self, shape: Shape) -> View | None:
        """Unless that would take a copy."""
        runs = merge_axes(zip(self.shape, self.strides)) if self.size else []
        strides, length, stride, covered = list[int](), 1, 1, 1
        for size in reversed(shape):
            if runs and size != 1 and covered == length:
                (length, stride), covered = runs.pop(), 1
            strides.insert(0, stride * covered)
            if (covered := covered * size) > length and self.size:
                return None
        return self.restrided(shape, strides).by(operator.methodcaller("reshape", shape))

    def __getitem__(self, key: Any) -> View:
        """For integers, slices, new axes and an ellipsis."""
        items = list(key) if isinstance(key, tuple) else [key]
        at = items.index(...) if ... in items else len(items)
        items[at : at + 1] = [slice(None)] * (len(self.shape) - sum(item not in (None, ...) for item in items))
        shape, strides, skip, axes = list[int](), list[int](), 0, zip(self.shape, self.strides)
        for item in items:
            size, stride = (1, 0) if item is None else next(axes)
            if item is None or isinstance(item, slice):
                start, length, step = Span.of(item or slice(None), size)
                shape, strides, skip = [*shape, length], [*strides, stride * step], skip + start * stride
            else:
                skip += (item + size if item < 0 else item) * stride
        return self.restrided(shape, strides, skip).by(operator.itemgetter(key))


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    strides, size = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], size = size, size * shape[axis]
    return tuple(strides)


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def prevailing_order(views: Iterable[View], shape: Shape) -> Order:
    """The order in which most of the largest operands lie. On a tie, a layout that some kernel chose wins."""
    logical = tuple(range(len(shape)))
    spread = [view.broadcast(shape) for view in views if view.shape]
    spans = [sum(stride != 0 for stride in view.strides) for view in spread]
    votes = Counter(view.order for view, span in zip(spread, spans) if span == max(spans))
    return max(votes, key=lambda order: (votes[order], order != logical), default=logical)


def merge_axes(axes: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
    """Given (size, *strides) from the outermost axis in, drop the unit axes and join those that step as one."""
    merged: list[tuple[int, ...]] = []
    for size, *strides in axes:
        if size == 1:
            continue
        if merged and all(outer == size * inner for outer, inner in zip(merged[-1][1:], strides)):
            size *= merged.pop()[0]
        merged.append((size, *strides))
    return merged
