"""Operators whose number of rows depends on data. The host works out which rows, and one gather fetches them."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.core import lod
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine import Value
from yuloh.engine.device import on_host
from yuloh.ops.array import gather, reshape

__all__ = ["sequence_expand", "sequence_slice", "sequence_unpad", "sequence_erase"]

_OUTPUTS = ("Out", "OutOffsets")


def _spans(x: Tensor | None, offsets: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Where each sequence starts, and its length."""
    (level,) = lod.checked(lod.as_levels([on_host(offsets._data)]), None if x is None else len(x), 0)
    return level[:-1], lod.lengths_from(level)


def _one_each(numbers: Tensor, count: int, what: str) -> np.ndarray:
    return _counted(lod.as_levels([on_host(numbers._data).reshape(-1)])[0], count, what)


def _counted(found: np.ndarray, count: int, what: str) -> np.ndarray:
    if len(found) != count:
        raise ValueError(f"there are {count} sequences, but {len(found)} {what}")
    return found


def _taken(x: Tensor, starts: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    """Runs of rows as sequences, and the offsets of those."""
    offsets = lod.offsets_from(lengths)
    rows = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
    return gather(x, wrap(rows, x._spec.device)), wrap(offsets, x._spec.device)


def _described(row: E.Shape, x: Value, levels: int) -> tuple[Value, Value]:
    return Value(E.Type((E.DATA_DEPENDENT, *row), x.dtype)), Value(E.Type((levels,), E.INT64))


def _expand(x: Tensor, offsets: Tensor | None, reference: Tensor) -> tuple[Tensor, Tensor]:
    starts, lengths = (np.arange(len(x)), None) if offsets is None else _spans(x, offsets)
    repeats = _counted(_spans(None, reference)[1], len(starts), "in the reference")
    if lengths is not None:
        return _taken(x, starts.repeat(repeats), lengths.repeat(repeats))
    rows, device = starts.repeat(repeats), x._spec.device
    return gather(x, wrap(rows, device)), wrap(np.arange(len(rows) + 1), device)


@operator("sequence_expand", outputs=_OUTPUTS, run=_expand)
def sequence_expand(x: Value, offsets: Value | None, reference: Value) -> tuple[Value, Value]:
    """Each sequence, or without offsets each row, as often as that sequence of the offsets `reference` is long."""
    return _described(x.shape[1:], x, E.DATA_DEPENDENT)


def _check_within(starts: np.ndarray, lengths: np.ndarray, limits: np.ndarray) -> None:
    for at in ((starts < 0) | (lengths < 0) | (lengths > limits - starts)).nonzero()[0][:1]:
        raise ValueError(f"sequence {at} has {limits[at]} rows, so not {lengths[at]} from {starts[at]} on")


def _slice(x: Tensor, offsets: Tensor, offset: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    starts, limits = _spans(x, offsets)
    skipped, lengths = _one_each(offset, len(starts), "offsets"), _one_each(length, len(starts), "lengths")
    _check_within(skipped, lengths, limits)
    return _taken(x, starts + skipped, lengths)


@operator("sequence_slice", outputs=_OUTPUTS, run=_slice)
def sequence_slice(x: Value, offsets: Value, offset: Value, length: Value) -> tuple[Value, Value]:
    """Of each sequence, `length` rows from `offset` on."""
    return _described(x.shape[1:], x, offsets.shape[0])


def _unpadded_row(shape: E.Shape) -> E.Shape:
    if len(shape) < 2:
        raise ValueError(f"expected a shape [sequences, steps, ...], got {list(shape)}")
    return shape[2:] or (1,)


def _unpad(x: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    row, (count, steps) = _unpadded_row(x._spec.shape), x._spec.shape[:2]
    lengths = _one_each(length, count, "lengths")
    _check_within(np.zeros_like(lengths), lengths, np.full(count, steps))
    return _taken(reshape(x, [count * steps or -1, *row]), np.arange(count) * steps, lengths)


@operator("sequence_unpad", outputs=_OUTPUTS, run=_unpad)
def sequence_unpad(x: Value, length: Value) -> tuple[Value, Value]:
    """The reverse of `sequence_pad`."""
    return _described(_unpadded_row(x.shape), x, x.shape[0] + 1)


def _erase(x: Tensor, offsets: Tensor, tokens: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    _spans(x, offsets)
    kept, device = ~np.isin(on_host(x._data).reshape(len(x)), tokens), x._spec.device
    return gather(x, wrap(np.flatnonzero(kept), device)), wrap(lod.offsets_from(kept)[on_host(offsets._data)], device)


@operator("sequence_erase", outputs=_OUTPUTS, run=_erase)
def sequence_erase(x: Value, offsets: Value, tokens: tuple[int, ...]) -> tuple[Value, Value]:
    """A column of ids without some of them."""
    return _described(x.shape[1:], x, offsets.shape[0])
