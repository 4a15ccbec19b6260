"""Making tensors of sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh.core.conversion import as_array
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.errors import Unmet
from yuloh.core.place import Place
from yuloh.core.tensor import Tensor, wrap

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]


def create_lod_tensor(data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Place) -> DenseTensor:
    """A copy of an array's rows, as sequences of the given lengths. A list of sequences of numbers gives a column."""
    if isinstance(data, list):
        if (lengths := list(map(len, data))) != list(recursive_seq_lens[-1] if recursive_seq_lens else ()):
            raise AssertionError(f"the sequences have lengths {lengths}, not {recursive_seq_lens}")
        data = np.array([item for sequence in data for item in sequence])[..., None]
    elif not isinstance(data, np.ndarray | DenseTensor | Tensor):
        raise TypeError(f"data must be an array, a DenseTensor or a list of sequences, got {type(data).__name__}")
    result = DenseTensor(wrap(as_array(np.asarray(data))))
    result.set_recursive_sequence_lengths(recursive_seq_lens)
    if result.offsets and result.offsets[-1][-1] != result._rows:
        raise Unmet(f"lengths {recursive_seq_lens} do not add up to the rows of shape {result.shape()}")
    return result


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]], base_shape: Sequence[int], place: Place, low: int, high: int
) -> DenseTensor:
    """Sequences of rows of shape `base_shape`, which NumPy draws from `low` to `high` inclusive."""
    shape = (sum(recursive_seq_lens[-1]), *base_shape)
    return create_lod_tensor(np.random.randint(low, high + 1, shape, np.int64), recursive_seq_lens, place)
