"""Row-sparse tensors: the gradient of a large table of which few rows were read."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.spec import spec_for
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine import Value


@operator("get_tensor_from_selected_rows")
def _sum_rows(rows: Value, values: Value, height: int) -> Value:
    return E.scatter(E.full((height, *values.shape[1:]), 0, values.dtype), [rows], values, combine="add")


@operator("merge_selected_rows")
def _merge_rows(groups: Value, values: Value) -> Value:
    # As tall as `values`, so that the plan does not depend on how many rows were distinct.
    return E.scatter(E.zeros_like(values), [groups], values, combine="add")


class SelectedRows(Tensor):
    """A tensor that is zero but for some rows. A row may be listed more than once, and then its values add up.

    Any operator accepts it, as the dense tensor that it stands for. Optimizers and clipping use the rows.
    """

    def __init__(self, row_indices: Tensor, row_values: Tensor, height: int) -> None:
        self.row_indices, self.row_values = row_indices, row_values
        self._spec = spec_for((height, *row_values.shape[1:]), row_values._spec.dtype, row_values._spec.device, False)

    @property
    def _data(self) -> np.ndarray:  # type: ignore[override]
        return _sum_rows(self.row_indices, self.row_values, len(self))._data

    def _writable_data(self) -> np.ndarray:
        """Turn into an ordinary tensor."""
        dense = self._data
        del self.row_indices, self.row_values
        self.__class__ = Tensor  # type: ignore[assignment]
        vars(self)["_data"] = dense
        return dense

    def is_selected_rows(self) -> bool:
        return True

    def rows(self) -> list[int]:
        return self.row_indices.tolist()

    def joined(self, other: SelectedRows) -> SelectedRows:
        """The sum of the two."""
        indices = np.concatenate([self.row_indices._data, other.row_indices._data])
        values = np.concatenate([self.row_values._data, other.row_values._data])
        return SelectedRows(wrap(indices), wrap(values), len(self))

    def merged(self) -> SelectedRows:
        """The same tensor with each row listed once, in order."""
        distinct, groups = np.unique(self.row_indices._data, return_inverse=True)
        sums = _merge_rows(wrap(groups), self.row_values)._data[: len(distinct)]
        return SelectedRows(wrap(distinct), wrap(sums), len(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return SelectedRows, (self.row_indices, self.row_values, len(self))
