"""Which tensors are views of which."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence

import numpy as np

from yuloh.core.history import owner
from yuloh.core.tensor import Tensor


def base_of(tensor: Tensor) -> Tensor:
    """The tensor whose memory and history this one shares. A view is on its own once its base has moved."""
    base = tensor._base
    return base if base is not None and owner(base._data) is owner(tensor._data) else tensor


def link_view(view: Tensor, source: Tensor) -> None:
    """Note that `view` came from `source` by an operator that Paddle's users expect to share memory."""
    if not isinstance(source, Tensor):
        return
    if owner(view._data) is not owner(source._data):
        # A reshape had to copy, since `source` is laid out in some order other than the one its shape suggests.
        # If nothing else holds its memory it moves into the copy, and the layout stays invisible.
        movable = source._base is None and source._views is None and not source.is_selected_rows()
        if not (movable and view._data.size == source._data.size and view._data.flags.c_contiguous):
            return
        source._data = view._data.reshape(source._spec.shape)
    base = source if source._base is None else base_of(source)
    if base._views is None:
        base._views = []
    if base._spec.requires_grad != view._spec.requires_grad:  # made under no_grad, so as good as detached
        view._views = []
        return
    view._base, views = base, base._views
    views.append(weakref.ref(view))
    if len(views) & (len(views) - 1) == 0 and len(views) >= 64:
        views[:] = [reference for reference in views if reference() is not None]


def live_views(base: Tensor) -> list[Tensor]:
    views = (reference() for reference in base._views or ())
    return [view for view in views if view is not None and view._base is base and base_of(view) is base]


def positions_in_base(view: Tensor, base: Tensor) -> np.ndarray:
    """For each element of a view, its position in the flattened base."""
    low, high = np.lib.array_utils.byte_bounds(base._data)
    item = base._data.itemsize
    table = np.empty((high - low) // item, np.int64)

    def like(array: np.ndarray) -> np.ndarray:
        offset = (array.ctypes.data - low) // item * 8 if array.size else 0
        return np.ndarray(array.shape, np.int64, table, offset, [stride // item * 8 for stride in array.strides])

    like(base._data)[...] = np.arange(base.size).reshape(base._spec.shape)
    return np.array(like(view._data))


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def apparent_strides(tensor: Tensor) -> list[int]:
    """The strides in elements that a tensor would have if its base were row-major, as users take it to be."""
    base, dense = base_of(tensor), row_major_strides(tensor._spec.shape)
    if base is tensor or not tensor.size:
        return dense
    if base._data.flags.c_contiguous:
        return [stride // tensor._data.itemsize for stride in tensor._data.strides]
    positions = positions_in_base(tensor, base).ravel()
    return [int(positions[step] - positions[0]) if size > 1 else step for size, step in zip(tensor.shape, dense)]
