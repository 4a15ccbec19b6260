"""Making one batch out of samples."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from yuloh.core.conversion import as_tensor, to_tensor
from yuloh.core.dtype import BY_NUMPY
from yuloh.core.mutation import is_recorded
from yuloh.core.tensor import Tensor, wrap
from yuloh.ops.array import stack


def _stacked(arrays: Sequence[Any]) -> np.ndarray:
    try:
        return np.array(arrays, order="C")
    except ValueError:
        shapes = [list(shape) for shape in dict.fromkeys(map(np.shape, arrays))]
        raise ValueError(f"cannot batch samples of shapes {shapes}; pad them, or pass a collate_fn that does") from None


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack numbers, arrays and tensors along a new first axis, field by field. Strings stay in lists."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, np.ndarray | np.generic | Number):
        return _stacked(batch)
    if isinstance(first, Tensor) and (first.place.is_gpu_place() or is_recorded(*batch)):
        return stack([as_tensor(sample, first) for sample in batch])
    if isinstance(first, Tensor):
        return wrap(_stacked([sample._data if isinstance(sample, Tensor) else sample for sample in batch]))
    if isinstance(first, Mapping):
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"cannot batch samples that have {sorted(lengths)} fields")
        return [default_collate_fn(field) for field in zip(*batch)]
    raise TypeError(
        f"cannot batch samples of type {type(first).__name__}; give numbers, strings, arrays or tensors, "
        "perhaps in lists or dicts, or pass a collate_fn"
    )


def _map_arrays(convert: Callable[[np.ndarray], Any], data: Any) -> Any:
    if isinstance(data, np.ndarray):
        return convert(data)
    if isinstance(data, Mapping):
        return {key: _map_arrays(convert, item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_map_arrays(convert, item) for item in data]
    return data


def default_convert_fn(batch: Any) -> Any:
    """What a loader that does not batch does to a sample: tuples become lists, and mappings dicts."""
    return _map_arrays(np.asarray, batch)


def as_tensors(batch: Any, fresh: bool) -> Any:
    """The batch with tensors for its numeric arrays. `fresh` arrays belong to nobody else, so they need no copy."""

    def convert(array: np.ndarray) -> Any:
        if array.dtype.kind in "OSUM":
            return array
        ready = fresh and array.dtype in BY_NUMPY and array.dtype != np.uint16  # which stands for bfloat16
        return wrap(array) if ready else to_tensor(array)

    return _map_arrays(convert, batch)
