"""Row-sparse tensors: the gradient of a large table of which few rows were read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.mode import using_mode
from yuloh.core.operator import operator
from yuloh.core.spec import spec_for
from yuloh.core.tensor import EagerTensor, Tensor, wrap
from yuloh.engine import Value
from yuloh.engine.device import Device, on_host


@operator("get_tensor_from_selected_rows")
def _sum_rows(rows: Value, values: Value, height: int) -> Value:
    return E.scatter(E.full((height, *values.shape[1:]), 0, values.dtype), [rows], values, combine="add")


class SteadySize:
    """Rounds up counts that change from step to step. A size stays while it fits, so that few shapes are planned."""

    _PER_OCTAVE = 4

    def __init__(self) -> None:
        self._size = 0

    def __call__(self, count: int) -> int:
        if not count <= (size := self._size) < 2 * count:
            step = max(1, (1 << count.bit_length()) // (2 * self._PER_OCTAVE))
            size = self._size = -(-count // step) * step
        return size


def _power_of_two(count: int) -> int:
    return count and 1 << (count - 1).bit_length()


class SelectedRows(EagerTensor):
    """A tensor that is zero but for some rows. A row may be listed more than once, and then its values add up.

    Any operator accepts it, as the dense tensor that it stands for. Optimizers and clipping use the rows.
    """

    def __init__(self, row_indices: Tensor, row_values: Tensor, height: int) -> None:
        self.row_indices, self.row_values = row_indices, row_values
        self._spec = spec_for((height, *row_values.shape[1:]), row_values._spec.dtype, row_values._spec.device, False)

    @property
    def _data(self) -> np.ndarray:  # type: ignore[override]
        with using_mode(recorder=None):
            return _sum_rows(self.row_indices, self.row_values, len(self))._data

    def _writable_data(self) -> np.ndarray:
        """Turn into an ordinary tensor."""
        dense = self._data
        del self.row_indices, self.row_values
        self.__class__ = EagerTensor  # type: ignore[assignment]
        vars(self)["_data"] = dense
        return dense

    def on(self, device: Device) -> SelectedRows:
        return SelectedRows(wrap(self.row_indices._data, device), wrap(self.row_values._data, device), len(self))

    def is_selected_rows(self) -> bool:
        return True

    def rows(self) -> list[int]:
        return self.row_indices.tolist()

    def joined(self, other: SelectedRows) -> SelectedRows:
        """The sum of the two."""
        indices = np.concatenate([self.row_indices._data, other.row_indices._data])
        values = np.concatenate([self.row_values._data, other.row_values._data])
        return SelectedRows(wrap(indices, self._spec.device), wrap(values, self._spec.device), len(self))

    def merged(self, padded: bool = False) -> SelectedRows:
        """The same tensor with each row listed once, in order.

        The count of distinct rows changes from step to step, and each new shape is traced anew. `padded` rounds it up
        to a power of two, by listing the last row again with zeros.
        """
        rows, sums, count = self._grouped(_power_of_two)
        if not padded:
            rows, sums = rows[:count], wrap(sums._data[:count], self._spec.device)
        return SelectedRows(wrap(rows, self._spec.device), sums, len(self))

    def whole_rows(self, rounded: Callable[[int], int] = _power_of_two) -> tuple[Tensor, Tensor]:
        """Indices, and the whole value of the row at each. They are padded as in `merged`, but with true repeats."""
        rows, sums, count = self._grouped(rounded)
        sums._data[count:] = sums._data[count - 1 : count]
        return wrap(rows, self._spec.device), sums

    def _grouped(self, rounded: Callable[[int], int]) -> tuple[np.ndarray, Tensor, int]:
        distinct, groups = np.unique(on_host(self.row_indices._data), return_inverse=True)
        height = rounded(count := len(distinct))
        sums = _sum_rows(wrap(groups, self._spec.device), self.row_values, height)
        return distinct.take(np.arange(height), mode="clip"), sums, count

    def __reduce__(self) -> tuple[Any, ...]:
        return SelectedRows, (self.row_indices, self.row_values, len(self))


def all_rows(x: Tensor) -> SelectedRows:
    """A program may give a dense tensor for selected rows, such as the zeros of a branch that did not run."""
    return x if isinstance(x, SelectedRows) else SelectedRows(wrap(np.arange(len(x)), x._spec.device), x, len(x))


def _merge(x: Tensor) -> tuple[Tensor, Tensor]:
    merged = all_rows(x).merged(padded=True)
    return merged.row_indices, merged.row_values


def _some_rows(x: Value) -> tuple[Value, Value]:
    return Value(E.Type((E.DATA_DEPENDENT,), E.INT64)), Value(E.Type((E.DATA_DEPENDENT, *x.shape[1:]), x.dtype))


@operator("merged_rows", outputs=("Rows", "Values"), run=_merge)
def merged_rows(x: Value) -> tuple[Value, Value]:
    """The indices and the values of `SelectedRows.merged`, padded."""
    return _some_rows(x)


@operator("whole_rows", outputs=("Rows", "Values"), run=lambda x: all_rows(x).whole_rows())
def whole_rows(x: Value) -> tuple[Value, Value]:
    """`SelectedRows.whole_rows`."""
    return _some_rows(x)


@operator("selected_rows", run=SelectedRows, sparse=["Out"])
def selected_rows(row_indices: Value, row_values: Value, height: int) -> Value:
    return Value(E.Type((height, *row_values.shape[1:]), row_values.dtype))
