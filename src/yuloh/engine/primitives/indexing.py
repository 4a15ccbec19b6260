"""Reading and writing at positions that are themselves data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from yuloh.engine import dtypes
from yuloh.engine.graph import Node, Operand, Primitive, Type, Value
from yuloh.engine.primitives.elementwise import broadcast_shapes, cast, equal, where
from yuloh.engine.primitives.movement import broadcast_to, full, iota, normalize_axis, reshape, zeros_like

__all__ = ["gather", "scatter", "along_axis", "in_range", "lies_within", "segment_ids"]


def _infer_gather(x: Value, *indices: Value, axis: int) -> Type:
    if axis + len(indices) > x.ndim:
        raise IndexError(f"too many indices for shape {list(x.shape)}")
    for index in indices:
        if not dtypes.is_integer(index.dtype):
            raise TypeError(f"indices must be integers, got {index.dtype}")
    chosen = broadcast_shapes(*(index.shape for index in indices))
    return Type(x.shape[:axis] + chosen + x.shape[axis + len(indices) :], x.dtype)


def _key(indices: Sequence[np.ndarray], axis: int) -> tuple[Any, ...]:
    return (slice(None),) * axis + tuple(indices)


def _gather(x: np.ndarray, *indices: np.ndarray, axis: int) -> np.ndarray:
    if len(indices) == 1 and x.flags.c_contiguous and x.size:  # `take` is quicker, but would copy any other array
        return x.take(indices[0], axis)
    return np.array(x[_key(indices, axis)], copy=True if indices[0].ndim == 0 else None)


def _gather_by_coordinates(x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    return x[indices]


def _gather_shortcut(node: Node) -> Callable[..., Any] | None:
    is_plain = len(node.inputs) > 2 and not node.params["axis"] and node.inputs[1].ndim
    return _gather_by_coordinates if is_plain else None


GATHER = Primitive("gather", _infer_gather, _gather, exact=True, shortcut=_gather_shortcut)
GATHER.derivative(lambda g, y, x, *indices, axis: (scatter(zeros_like(x), indices, g, axis, "add"),))


def gather(x: Value, indices: Sequence[Value], axis: int = 0) -> Value:
    """`x[:, ..., i, j]`: the indices broadcast together and replace adjacent axes, from `axis` on.

    Negative indices count from the end. One out of range raises IndexError when the graph runs.
    """
    return GATHER(x, *indices, axis=normalize_axis(axis, x.ndim))


_COMBINERS = {"add": np.add, "multiply": np.multiply, "maximum": np.maximum, "minimum": np.minimum}
Combine = Literal["set", "add", "multiply", "maximum", "minimum"]


def _scatter(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray, axis: int, combine: Combine) -> np.ndarray:
    key = _key(indices, axis) if axis else indices
    if combine == "set":
        x[key] = updates
    else:
        _COMBINERS[combine].at(x, key, updates)
    return x


SCATTER = Primitive(
    "scatter", lambda x, *_, axis, combine: Type(x.shape, x.dtype), _scatter, overwrites=True, exact=True
)


def scatter(x: Value, indices: Sequence[Value], updates: Operand, axis: int = 0, combine: Combine = "set") -> Value:
    """`x` with `updates` written where `gather` would read. Of repeated positions under "set", the last wins."""
    axis = normalize_axis(axis, x.ndim)
    updates = broadcast_to(cast(updates, x.dtype), _infer_gather(x, *indices, axis=axis).shape)
    if x.dtype in dtypes.HALVES and combine != "set":
        return cast(scatter(cast(x, dtypes.FLOAT32), indices, updates, axis, combine), x.dtype)
    return SCATTER(x, updates, *indices, axis=axis, combine=combine)


@SCATTER.derivative
def _scatter_rule(
    g: Value, y: Value, x: Value, updates: Value, *indices: Value, axis: int, combine: Combine
) -> tuple[Value, Value]:
    def read(value: Value) -> Value:
        return gather(value, indices, axis)

    def count(own: Value, written: Value) -> Value:
        return scatter(cast(own, g.dtype), indices, written, axis, "add")

    if combine == "add":
        return g, read(g)
    if combine == "set":
        turn = reshape(iota((updates.size,)), updates.shape)
        kept = equal(read(scatter(full(x.shape, -1, turn.dtype), indices, turn, axis)), turn)
        return scatter(g, indices, 0, axis), where(kept, read(g), 0)
    if combine == "multiply":
        zero = equal(updates, 0)
        safe = where(zero, 1, updates)
        lone = where(equal(count(zeros_like(x), zero), 1), scatter(g * x, indices, safe, axis, combine), 0)
        return scatter(g, indices, updates, axis, combine), where(zero, read(lone), read(g * y) / safe)
    own, written = equal(x, y), equal(updates, read(y))
    share = g / count(own, written)
    return where(own, share, 0), where(written, read(share), 0)


def along_axis(index: Value, axis: int) -> list[Value]:
    """The indices that pick `index` along one axis and stay in place along the others."""
    axis = normalize_axis(axis, index.ndim)
    return [index if a == axis else iota(index.shape, a) for a in range(index.ndim)]


def lies_within(array: np.ndarray, least: float, most: float) -> bool:
    """Whether all elements do, which NaN never does. `min` and `max` would take five times as long to start."""
    return not array.size or (least <= array.item(array.argmin()) and array.item(array.argmax()) <= most)


def _in_range(index: np.ndarray, low: int, high: int, what: str, spare: int | None, error: type) -> np.ndarray:
    if not lies_within(index := np.array(index), low, high - 1):
        stray = index[(index < low) | (index >= high)]
        if (stray := stray[stray != spare]).size:
            raise error(f"{what} {stray.flat[0]} is outside [{low}, {high})")
    return index


IN_RANGE = Primitive("in_range", lambda index, **_: Type(index.shape, index.dtype), _in_range, exact=True)


def in_range(
    index: Value, low: int, high: int, what: str = "index", spare: int | None = None, error: type = ValueError
) -> Value:
    """`index`, checked when the graph runs: each element lies in [low, high) or equals `spare`."""
    return IN_RANGE(index, low=low, high=high, what=what, spare=spare, error=error)


def _segment_ids(offsets: np.ndarray, rows: int, count: int, spare: bool) -> np.ndarray:
    if len(offsets) != count + 1:
        raise ValueError(f"there are {len(offsets) - 1} sequences, but {count} rows to go with them")
    if offsets[-1] > rows or (offsets[-1] < rows and not spare):
        raise ValueError(f"the last sequence ends at {offsets[-1]}, but there are {rows} rows")
    edges = np.append(offsets, rows)
    if offsets[0] or (lengths := edges[1:] - edges[:-1]).min() < 0:
        raise ValueError(f"offsets must start at 0 and never decrease, got {np.array2string(offsets, threshold=16)}")
    return np.arange(count + 1).repeat(lengths)


SEGMENT_IDS = Primitive("segment_ids", lambda _, rows, **__: Type((rows,), dtypes.INT64), _segment_ids)


def segment_ids(offsets: Value, rows: int, count: int, spare: bool = False) -> Value:
    """For each row, which of `count` segments it lies in. Their int64 offsets are checked when the graph runs.

    With `spare`, rows may follow the last segment. They count as one more.
    """
    return SEGMENT_IDS(offsets, rows=rows, count=count, spare=spare)
