"""Selected rows as a scope holds them and a feed gives them, to be filled in piece by piece."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.selected_rows import SelectedRows, all_rows
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine.device import on_host


class SparseHolder(DenseTensor):
    """Paddle's `core.SelectedRows`: row numbers, the values of those rows, and the height of the whole."""

    def __init__(self, rows: Iterable[int] = (), height: int = 0) -> None:
        self._values, self._height, self.offsets = DenseTensor(), height, ()
        self.set_rows(rows)

    def rows(self) -> list[int]:
        return self._indices.tolist()

    def set_rows(self, rows: Iterable[int]) -> None:
        self._indices = wrap(np.fromiter(rows, np.int64))

    def height(self) -> int:
        return self._height

    def set_height(self, height: int) -> None:
        self._height = height

    def get_tensor(self) -> DenseTensor:
        return self._values

    def numel(self) -> int:
        return 0 if self._values.tensor is None else self._values.tensor.size

    @property
    def tensor(self) -> Tensor | None:
        if (values := self._values.tensor) is None:
            return None
        rows = on_host(self._indices._data)
        if values._spec.shape[:1] != rows.shape or not np.all((rows >= 0) & (rows < self._height)):
            raise ValueError(
                f"(InvalidArgument) values of shape {list(values.shape)} cannot be the rows "
                f"{np.array2string(rows, threshold=16)} of {self._height}"
            )
        return SelectedRows(self._indices.to(values.place), values, self._height)

    @tensor.setter
    def tensor(self, tensor: Tensor | None) -> None:
        if tensor is None:
            self._values = DenseTensor()
        else:
            sparse = all_rows(tensor)
            self._indices, self._values, self._height = sparse.row_indices, DenseTensor(sparse.row_values), len(sparse)
