"""Views, and the primitives that rearrange elements without computing."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from yuloh.engine.dtypes import INT64, DType
from yuloh.engine.graph import Node, Operand, Primitive, Shape, Type, Value
from yuloh.engine.primitives.elementwise import as_value, broadcast_shapes, cast, equal, promote, where
from yuloh.engine.sizes import Size, from_start, larger, smaller
from yuloh.engine.varying import is_varying

__all__ = [
    "AxisError", "Span", "normalize_axis", "normalize_axes", "reshape", "expand_dims", "squeeze", "transpose",
    "swap_axes", "move_axis", "broadcast_to", "full", "zeros_like", "iota", "strided_slice", "narrow", "flip",
    "update_slice", "pad", "concat", "stack", "split", "diagonal", "barrier",
]  # fmt: skip

MAX_RANK = 32


class AxisError(ValueError, IndexError):
    """An axis that does not exist. As in NumPy, it can be caught as either kind."""


def normalize_axis(axis: int, rank: int) -> int:
    """A non-negative axis. A 0-D value accepts 0 and -1, as if it had one axis."""
    limit = max(rank, 1)
    if not -limit <= operator.index(axis) < limit:
        raise AxisError(f"axis {axis} is outside [{-limit}, {limit}) for a tensor of rank {rank}")
    return int(axis) % limit


def normalize_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted non-negative axes. None means all of them."""
    if axes is None:
        return tuple(range(rank))
    given = list(axes) if isinstance(axes, Iterable) else [axes]
    found = sorted({normalize_axis(axis, rank) for axis in given})
    if len(found) < len(given):
        raise ValueError(f"axes {given} name an axis twice")
    return tuple(found) if rank else ()


def _checked_shape(shape: Iterable[int]) -> Shape:
    shape = tuple(int(size) if isinstance(size, np.integer) else size for size in shape)
    if not all(hasattr(size, "__index__") for size in shape):
        raise TypeError(f"a shape must hold integers, got {list(shape)}")
    if any(size < 0 for size in shape):
        raise ValueError(f"shape {list(shape)} has a negative size")
    if len(shape) > MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} axes, got {len(shape)}")
    return shape


def _view(name: str, infer: Callable[..., Any], compute: Callable[..., Any], **options: Any) -> Primitive:
    return Primitive(name, infer, compute, view=True, exact=True, **options)


def _with_shape(x: Value, shape: Shape) -> Type:
    return Type(shape, x.dtype)


RESHAPE = _view("reshape", _with_shape, lambda x, shape: x.reshape(shape))
RESHAPE.shortcut = lambda node: operator.methodcaller("reshape", node.params["shape"])
RESHAPE.derivative(lambda g, y, x, shape: reshape(g, x.shape))


def reshape(x: Value, shape: Iterable[int]) -> Value:
    """`x` with another shape, in which one size may be -1."""
    wanted = list(shape)
    known = math.prod(size for size in wanted if size != -1)
    if wanted.count(-1) == 1 and known > 0 and x.size % known == 0:
        wanted[wanted.index(-1)] = x.size // known
    elif -1 in wanted or known != x.size:
        raise ValueError(f"shape {list(x.shape)} ({x.size} elements) cannot be reshaped to {wanted}")
    shape = _checked_shape(wanted)
    if node := x.made_by(RESHAPE):
        x = node.inputs[0]
    return x if shape == x.shape else RESHAPE(x, shape=shape)


def expand_dims(x: Value, axis: int) -> Value:
    axis = normalize_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Value, axes: int | Iterable[int]) -> Value:
    dropped = normalize_axes(axes, x.ndim)
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


TRANSPOSE = _view(
    "transpose",
    lambda x, axes: Type(tuple(x.shape[axis] for axis in axes), x.dtype),
    lambda x, axes: x.transpose(axes),
    shortcut=lambda node: operator.attrgetter("T") if node.params["axes"] == (1, 0) else None,
)
TRANSPOSE.derivative(lambda g, y, x, axes: transpose(g, [axes.index(axis) for axis in range(x.ndim)]))


def transpose(x: Value, axes: Sequence[int]) -> Value:
    order = tuple(normalize_axis(axis, x.ndim) for axis in axes)
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"{list(axes)} is not a permutation of the axes of shape {list(x.shape)}")
    if node := x.made_by(TRANSPOSE):
        x, order = node.inputs[0], tuple(node.params["axes"][axis] for axis in order)
    return x if order == tuple(range(x.ndim)) else TRANSPOSE(x, axes=order)


def swap_axes(x: Value, a: int = -2, b: int = -1) -> Value:
    a, b = normalize_axis(a, x.ndim), normalize_axis(b, x.ndim)
    return transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def move_axis(x: Value, source: int, destination: int) -> Value:
    source, destination = normalize_axis(source, x.ndim), normalize_axis(destination, x.ndim)
    order = [axis for axis in range(x.ndim) if axis != source]
    return transpose(x, [*order[:destination], source, *order[destination:]]) if x.ndim else x


def _broadcast_shortcut(node: Node) -> Callable[..., Any] | None:
    # np.broadcast_to takes ten times as long as this.
    (shape, dtype, _), own = node.outputs[0].type, node.inputs[0].shape
    strides = [0] * (len(shape) - len(own))
    strides += [dtype.itemsize * math.prod(own[axis + 1 :]) * (size > 1) for axis, size in enumerate(own)]

    def broadcast(x: np.ndarray) -> np.ndarray:
        return np.ndarray(shape, dtype, x, 0, strides) if x.flags.c_contiguous else np.broadcast_to(x, shape)

    return None if dtype.kind == "V" or node.has_empty else broadcast


BROADCAST = _view("broadcast", _with_shape, np.broadcast_to, shortcut=_broadcast_shortcut)
BROADCAST.derivative(lambda g, y, x, shape: g)


def broadcast_to(x: Value, shape: Iterable[int]) -> Value:
    shape = _checked_shape(shape)
    if broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"shape {list(x.shape)} cannot be broadcast to {list(shape)}")
    return x if shape == x.shape else BROADCAST(x, shape=shape)


def full(shape: Iterable[int], value: Operand, dtype: DType) -> Value:
    return broadcast_to(cast(value, dtype), shape)


def zeros_like(x: Value) -> Value:
    return full(x.shape, 0, x.dtype)


IOTA = Primitive("iota", lambda stop, dtype: Type((stop,), dtype), lambda stop, dtype: np.arange(stop, dtype=dtype))


def iota(shape: Sequence[int], axis: int = 0, dtype: DType = INT64) -> Value:
    """Each element's position along one axis of `shape`, with size 1 on the other axes."""
    axis = normalize_axis(axis, len(shape))
    return reshape(IOTA(stop=shape[axis], dtype=dtype), [size if a == axis else 1 for a, size in enumerate(shape)])


class Span(NamedTuple):
    """`length` positions along an axis, `step` apart."""

    start: int
    length: int
    step: int = 1

    @classmethod
    def of(cls, key: slice, size: int) -> Span:
        """What a Python slice selects from an axis of this size."""
        if key == slice(None):
            return cls(0, size)
        if any(isinstance(item, Size) for item in (size, key.start, key.stop)):
            return cls._without_branching(key, size)
        if is_varying(size, key.start, key.stop):
            return span if (span := cls._without_branching(key, size)).length else cls(0, 0)
        chosen = range(size)[key]
        return cls(chosen.start, len(chosen), chosen.step) if chosen else cls(0, 0)

    @classmethod
    def _without_branching(cls, key: slice, size: int) -> Span:
        step = range(0)[:: key.step].step
        low, high = (0, size) if step > 0 else (-1, size - 1)
        start, stop = (
            default if given is None else smaller(larger(from_start(given, size), low), high)
            for given, default in zip((key.start, key.stop), (low, high) if step > 0 else (high, low))
        )
        return cls(start, larger(-((start - stop) // step), 0), step)

    def as_slice(self) -> slice:
        stop = self.start + self.length * self.step
        return slice(self.start, stop if stop >= 0 else None, self.step) if self.length else slice(0, 0)


def _key(spans: Sequence[Span]) -> tuple[Any, ...]:
    return (*(span.as_slice() for span in spans), ...)


def _infer_slice(x: Value, spans: Sequence[Span]) -> Type:
    for size, (start, length, step) in zip(x.shape, spans, strict=True):
        if length < 0 or (length and not (0 <= start < size and 0 <= start + (length - 1) * step < size)):
            raise IndexError(f"{length} elements from position {start} do not fit in an axis of size {size}")
    return Type(tuple(span.length for span in spans), x.dtype)


SLICE = _view(
    "slice",
    _infer_slice,
    lambda x, spans: x[_key(spans)],
    shortcut=lambda node: operator.itemgetter(_key(node.params["spans"])),
)
SLICE.derivative(lambda g, y, x, spans: update_slice(zeros_like(x), g, spans))


def strided_slice(x: Value, spans: Sequence[Span]) -> Value:
    """A span of each axis."""
    whole = all(span == Span(0, size) for span, size in zip(spans, x.shape, strict=True))
    return x if whole else SLICE(x, spans=tuple(spans))


def narrow(x: Value, axis: int, start: int, length: int, step: int = 1) -> Value:
    axis = normalize_axis(axis, x.ndim)
    return strided_slice(x, [Span(start, length, step) if a == axis else Span(0, n) for a, n in enumerate(x.shape)])


def flip(x: Value, axes: int | Iterable[int]) -> Value:
    flipped = normalize_axes(axes, x.ndim)
    return strided_slice(x, [Span(n - 1, n, -1) if a in flipped else Span(0, n) for a, n in enumerate(x.shape)])


def _assign(key: Any, x: np.ndarray, part: np.ndarray) -> np.ndarray:
    x[key] = part
    return x


UPDATE_SLICE = Primitive(
    "update_slice",
    lambda x, part, spans: Type(x.shape, x.dtype),
    lambda x, part, spans: _assign(_key(spans), x, part),
    overwrites=True,
    exact=True,
    shortcut=lambda node: functools.partial(_assign, _key(node.params["spans"])),
)
UPDATE_SLICE.derivative(lambda g, y, x, part, spans: (update_slice(g, 0, spans), strided_slice(g, spans)))


def update_slice(x: Value, part: Operand, spans: Sequence[Span]) -> Value:
    """`x` with a slice replaced by `part`, which is cast and broadcast to fit."""
    part = broadcast_to(cast(part, x.dtype), _infer_slice(x, spans).shape)
    return UPDATE_SLICE(x, part, spans=tuple(spans))


def pad(x: Value, widths: Sequence[tuple[int, int]], value: Operand = 0) -> Value:
    """Add (before, after) elements to each axis. A negative width removes some."""
    cuts = [(larger(-before, 0), larger(-after, 0)) for before, after in widths]
    x = strided_slice(x, [Span(a, size - a - b) for size, (a, b) in zip(x.shape, cuts, strict=True)])
    widths = [(larger(before, 0), larger(after, 0)) for before, after in widths]
    if not any(before or after for before, after in widths):
        return x
    frame = full([before + size + after for size, (before, after) in zip(x.shape, widths)], value, x.dtype)
    return update_slice(frame, x, [Span(before, size) for size, (before, _) in zip(x.shape, widths)])


def _infer_concat(*parts: Value, axis: int) -> Type:
    first = parts[0].shape
    others = [(part.ndim, part.shape[:axis] + part.shape[axis + 1 :]) for part in parts]
    if not first or any(other != others[0] for other in others):
        raise ValueError(f"shapes {[list(part.shape) for part in parts]} cannot be joined along axis {axis}")
    return Type((*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :]), parts[0].dtype)


CONCAT = Primitive("concat", _infer_concat, lambda *parts, axis: np.concatenate(parts, axis), exact=True)
CONCAT.derivative(lambda g, y, *parts, axis: split(g, [part.shape[axis] for part in parts], axis))


def concat(parts: Sequence[Value], axis: int = 0) -> Value:
    if not parts:
        raise ValueError("there must be at least one tensor to join")
    axis = normalize_axis(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 and parts[0].ndim else CONCAT(*promote(*parts), axis=axis)


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    values = [as_value(part) for part in parts]
    if any(value.shape != values[0].shape for value in values):
        raise ValueError(f"shapes {[list(value.shape) for value in values]} differ, so they cannot be stacked")
    return concat([expand_dims(value, axis) for value in values], axis)


def _infer_split(x: Value, sizes: Sequence[int], axis: int) -> list[Type]:
    if not x.shape or sum(sizes) != x.shape[axis] or any(size < 0 for size in sizes):
        raise ValueError(f"sections {list(sizes)} do not add up to axis {axis} of shape {list(x.shape)}")
    return [Type((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype) for size in sizes]


def _splitter(sizes: Sequence[int], axis: int) -> Callable[[np.ndarray], list[np.ndarray]]:
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    keys = [(slice(None),) * axis + (slice(*ends),) for ends in edges]
    return lambda x: list(map(x.__getitem__, keys))


# Slices could do the same, but their gradients would each fill a whole array with zeros.
SPLIT = _view("split", _infer_split, lambda x, sizes, axis: _splitter(sizes, axis)(x), multiple=True)
SPLIT.shortcut = lambda node: _splitter(**node.params)
SPLIT.derivative(
    lambda gs, ys, x, sizes, axis: concat([zeros_like(y) if g is None else g for g, y in zip(gs, ys)], axis)
)


def split(x: Value, sizes: Sequence[int], axis: int = 0) -> list[Value]:
    return SPLIT.results(x, sizes=tuple(sizes), axis=normalize_axis(axis, x.ndim))


BARRIER = _view("barrier", lambda x, tag: x.type, lambda x, tag: x, rule=lambda g, y, x, tag: g)


def barrier(x: Value) -> Value:
    """`x` as a new value: what is computed from it is computed again, from here on, even if it was before."""
    return BARRIER(x, tag=object())


DIAGONAL = _view("diagonal", lambda x: Type(x.shape[:-1], x.dtype), lambda x: np.einsum("...ii->...i", x))
DIAGONAL.derivative(lambda g, y, x: where(equal(iota(x.shape, -2), iota(x.shape, -1)), expand_dims(g, -1), 0))


def diagonal(x: Value) -> Value:
    """The main diagonal of the last two axes."""
    side = smaller(*x.shape[-2:])
    return DIAGONAL(narrow(narrow(x, -1, 0, side), -2, 0, side))
