"""The positions of each row's elements in sorted order. NaN sorts above everything, and ties keep their order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.engine import dtypes
from yuloh.engine.deferring import deferred
from yuloh.engine.graph import Node, Primitive, Type, Value

__all__ = ["RANKING", "ARGMAX", "ARGMIN", "sorted_positions"]

_PARTITION_RATIO = 8  # selecting before sorting pays only when few of the elements are wanted
_LONG, _MANY = 24, 1024  # elements in a row and in all, from which sorting keys pays for making them


def _short_keys(rows: np.ndarray) -> np.ndarray | None:
    """Fresh int64 in the same order that fit in 32 bits, if there are such."""
    if rows.dtype == dtypes.FLOAT32:
        bits = (rows + 0).view(np.int32)  # which has no negative zero
        keys = (bits >> 31 & 0x7FFFFFFF ^ bits).astype(np.int64)
        keys[np.isnan(rows)] = 0x7FFFFFFF
        return keys
    fits = rows.dtype.kind == "i" and rows.min() >= -(2**31) and rows.max() < 2**31
    return rows.astype(np.int64) if fits else None


def sorted_positions(rows: np.ndarray, descending: bool = False) -> np.ndarray:
    length = rows.shape[-1]
    if _LONG <= length < 2**32 and rows.size >= _MANY and (keys := _short_keys(rows)) is not None:
        # With its position in its low bits no key has an equal, so NumPy's vectorised but unstable sort will do.
        keys = np.invert(keys, keys) if descending else keys
        keys <<= 32
        keys |= np.arange(length)
        keys.sort()
        keys &= 0xFFFFFFFF
        return keys
    if not descending:
        return rows.argsort(kind="stable")
    # Reversing before and after keeps ties in order, and unlike negating, suits NaN and unsigned types.
    return length - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]


def _ranking(rows: np.ndarray, count: int, descending: bool) -> np.ndarray:
    """The positions of the first `count` elements of each row, in sorted order."""
    length = rows.shape[-1]
    if rows.size < _MANY or not 0 < count * _PARTITION_RATIO <= length:
        return np.ascontiguousarray(sorted_positions(rows, descending)[..., :count])
    edge = length - count if descending else count - 1
    parted = np.argpartition(rows, edge)
    chosen = np.sort(parted[..., edge:] if descending else parted[..., :count])
    found = np.take_along_axis(chosen, sorted_positions(np.take_along_axis(rows, chosen, -1), descending), -1)
    # Partitioning chooses at will among elements that tie for the last place, so such rows are sorted whole.
    last = np.take_along_axis(rows, found[..., -1:], -1)
    tied = np.count_nonzero(rows == last, axis=-1) != 1
    found[tied] = sorted_positions(rows[tied], descending)[..., :count]
    return found


def _positions_type(x: Value, count: int = 1, **_: Any) -> Type:
    if dtypes.is_complex(x.dtype):
        raise TypeError(f"{x.dtype} numbers have no order")
    return Type((*x.shape[:-1], count), dtypes.INT64)


def _ranking_shortcut(node: Node) -> Callable[..., Any] | None:
    """The same in fewer calls, for few elements."""
    (rows,), count = node.inputs, node.params["count"]
    if rows.size >= _MANY or not node.params["descending"]:
        return None
    last, leading = deferred(np.array, rows.shape[-1] - 1), (..., slice(None, -count - 1, -1))
    return lambda rows: last - rows[..., ::-1].argsort(-1, "stable")[leading]


RANKING = Primitive("ranking", _positions_type, _ranking, shortcut=_ranking_shortcut)
# To both of these, the first NaN is the extreme.
ARGMAX = Primitive("argmax", _positions_type, lambda rows: rows.argmax(-1, keepdims=True))
ARGMIN = Primitive("argmin", _positions_type, lambda rows: rows.argmin(-1, keepdims=True))
