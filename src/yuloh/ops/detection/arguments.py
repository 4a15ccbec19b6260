"""Checks and conversions that the detection operators share."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.engine import Value


def check_shape(what: str, x: Value, *shape: int | str) -> None:
    """A string stands for a size that may be anything."""
    if x.ndim != len(shape) or any(not isinstance(size, str) and size != found for size, found in zip(shape, x.shape)):
        raise ValueError(f"{what} must have the shape [{', '.join(map(str, shape))}], got {list(x.shape)}")


def as_data(*values: Value) -> list[Value]:
    """The values in one dtype of at least single precision, and without gradients."""
    dtype = E.FLOAT64 if any(value.dtype == E.FLOAT64 for value in values) else E.FLOAT32
    return [E.cast(E.stop_gradient(value), dtype) for value in values]


def columns(x: Value, axis: int = -1) -> list[Value]:
    return [E.squeeze(part, axis) for part in E.split(x, [1] * x.shape[axis], axis)]


def image_counts(counts: Value | None, rows: Value) -> Value:
    """How many of the rows belong to each image. By default there is one image."""
    if counts is None:
        return E.full([1], rows.shape[0], E.INT64)
    check_shape("the numbers of boxes", counts, "images")
    if not E.is_integer(counts.dtype):
        raise TypeError(f"the numbers of boxes must be integers, got {counts.dtype}")
    return counts


def owners(counts: np.ndarray, total: int) -> np.ndarray:
    """The image that each box belongs to."""
    if counts.min(initial=0) < 0 or counts.max(initial=0) > total or counts.sum() != total:
        raise ValueError(f"the numbers of boxes per image, {counts.tolist()}, do not add up to the {total} boxes")
    return np.repeat(np.arange(len(counts)), counts)


def rows_of(width: int, dtype: E.DType) -> E.Type:
    return E.Type((E.DATA_DEPENDENT, width), dtype)
