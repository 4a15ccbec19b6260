"""Operators on lists of integer positions. What they cost depends on how many there are, not on how large."""

from __future__ import annotations

import math

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value

SOME = E.Type((E.DATA_DEPENDENT,), E.INT64)


def check_vectors(**vectors: Value) -> None:
    """They must be integer vectors of one length."""
    shape = next(iter(vectors.values())).shape
    if not all(E.is_integer(item.dtype) and item.ndim == 1 and item.shape == shape for item in vectors.values()):
        got = ", ".join(f"{name} {item.type}" for name, item in vectors.items())
        raise ValueError(f"expected integer vectors of one length, got {got}")


def runs(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranges laid end to end: for each member, which range it is from, and the member."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(lengths) - lengths))[owners]


def _packed(keys: np.ndarray) -> np.ndarray:
    """Columns of one integer each that sort alike, if they fit."""
    lows = keys.min(1).tolist()
    spans = [high - low + 1 for low, high in zip(lows, keys.max(1).tolist())]
    if math.prod(spans) >= 2**63:
        return keys
    packed = keys[:1] - lows[0]
    for row, low, span in zip(keys[1:], lows[1:], spans[1:]):
        packed *= span
        packed += row - low
    return packed


def grouped(keys: np.ndarray, ascending: bool) -> list[np.ndarray]:
    """For columns of integers: where each distinct one first occurs, and which of those each column is."""
    if not keys.size:
        return [np.zeros(min(keys.shape[1], 1), np.int64), np.zeros(keys.shape[1], np.int64)]
    keys = _packed(np.ascontiguousarray(keys, np.int64))
    # Coordinates mostly come in a sorted run or two, which NumPy's stable sort only has to merge.
    is_shuffled = len(keys) == 1 and np.count_nonzero(keys[0, 1:] < keys[0, :-1]) > 4
    order = E.sorted_positions(keys[0]) if is_shuffled else np.lexsort(keys[::-1])
    ordered = keys.take(order, 1)
    opens = np.concatenate([[True], (ordered[:, 1:] != ordered[:, :-1]).any(0)])
    firsts, numbers = order[opens], np.empty_like(order)
    numbers[order] = opens.astype(np.int64).cumsum() - 1
    if ascending:
        return [firsts, numbers]
    is_first = np.zeros(len(order), bool)
    is_first[firsts] = True
    return [np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts][numbers]]


_GROUPED = E.Primitive("grouped", lambda keys, **_: [SOME, E.Type(keys.shape[1:], E.INT64)], grouped, multiple=True)


@operator("group_columns", outputs=["Firsts", "Groups"])
def group_columns(keys: Value, ascending: bool = True) -> list[Value]:
    """Where each distinct column first occurs, and each column's group. Unless `ascending`, they go by appearance."""
    if keys.ndim != 2 or not E.is_integer(keys.dtype):
        raise ValueError(f"expected a matrix of integers, got {keys.type}")
    return _GROUPED.results(keys, ascending=ascending)


def matched(left: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(right, kind="stable")
    first, last = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    owners, members = runs(first, last - first)
    return [owners, order[members]]


_MATCHED = E.Primitive("matched", lambda *_: [SOME, SOME], matched, multiple=True)


@operator("equal_pairs", outputs=["LeftIndex", "RightIndex"])
def equal_pairs(left: Value, right: Value) -> list[Value]:
    """Every i and j for which `left[i] == right[j]`, in ascending order."""
    check_vectors(left=left)
    check_vectors(right=right)
    return _MATCHED.results(left, right)


@operator("checked_coordinates")
def checked_coordinates(indices: Value, shape: tuple[int, ...]) -> Value:
    """`indices`, which has a row for each axis, checked against the sizes."""
    if not E.is_integer(indices.dtype):
        raise TypeError(f"indices must be integers, got {indices.dtype}")
    rows = E.split(indices, [1] * len(shape))
    return E.concat([E.in_range(row, 0, shape[axis], f"on axis {axis}, index") for axis, row in enumerate(rows)])


def _expanded(crows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    lengths = np.diff(crows)
    if crows[:, 0].any() or (lengths < 0).any() or lengths.sum() != len(cols):
        raise ValueError(f"crows must rise from 0 in each matrix, and count the {len(cols)} entries of cols")
    return np.array([*divmod(np.repeat(np.arange(lengths.size), lengths.ravel()), lengths.shape[1]), cols], cols.dtype)


_EXPANDED = E.Primitive("expanded_rows", lambda crows, cols: E.Type((3, *cols.shape), cols.dtype), _expanded)


@operator("csr_coordinates")
def csr_coordinates(crows: Value, cols: Value, height: int) -> Value:
    """The matrix, row and column of each entry of a batch of compressed matrices."""
    check_vectors(crows=crows)
    check_vectors(cols=cols)
    return _EXPANDED(E.reshape(crows, (crows.size // (height + 1), height + 1)), cols)
