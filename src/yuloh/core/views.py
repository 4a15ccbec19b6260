"""Which tensors are views of which."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.core.history import owner
from yuloh.core.mode import current_mode
from yuloh.core.tensor import Sharers, Tensor
from yuloh.engine.layout import Buffer, View


def base_of(tensor: Tensor) -> Tensor:
    """The tensor whose memory and history this one shares. A view is on its own once its base has moved."""
    base = tensor._base
    return base if base is not None and owner(base._data) is owner(tensor._data) else tensor


def link_views(source: Tensor, views: Sequence[Tensor]) -> None:
    """Note that `views` came from `source` by an operator that Paddle's users expect to share memory."""
    if not isinstance(source, Tensor):
        return
    memory, base = owner(source._data), source._base
    if base is None or owner(base._data) is not memory:  # as `base_of` finds it
        base = source
    for view in views:
        if view._data.base is not memory and owner(view._data) is not memory:
            if not _make_room(view, source):
                continue
            memory, base = owner(source._data), base_of(source)
        (source._sharers or Sharers(source)).add(view)
        if base._spec.requires_grad == view._spec.requires_grad:  # else made under no_grad, so as good as detached
            view._base = base


def as_view(copy: Tensor, source: Tensor, strides_of: Callable[[np.ndarray], Sequence[int]], offset: int = 0) -> Tensor:
    """Move `copy` into the memory of `source`, where its elements already lie at these strides and offset in bytes.

    This is for views that no primitive can express. Where the memory does not allow one, it stays a copy.
    """
    if current_mode().recorder or not (isinstance(source, Tensor) and copy.size and source.is_dense()):
        return copy
    if not isinstance(array := source._data, np.ndarray):  # it lies on a GPU
        return copy
    retyped = copy._spec.dtype != source._spec.dtype
    memory, strides = owner(array).ravel("K"), strides_of(array)
    if owner(memory) is not owner(array) or any(step % copy._data.itemsize for step in strides):
        return copy
    if retyped and source._spec.requires_grad:  # a write could not be traced back to the elements of the base
        return copy
    offset += array.ctypes.data - memory.ctypes.data
    copy._data = np.ndarray(copy._spec.shape, copy._spec.dtype, memory, offset, strides)
    copy._data.flags.writeable = array.flags.writeable
    if retyped:
        source._shared_data()
        source._share_with(copy)
    else:
        link_views(source, (copy,))
    return copy


def _make_room(view: Tensor, source: Tensor) -> bool:
    """A reshape had to copy. If that is only because of a layout that users cannot see, give up the layout."""
    if source.is_selected_rows() or view._data.size != source._data.size or not view._data.size:
        return False
    if (sharers := source._sharers) is None:
        if view._data.flags.c_contiguous:
            source._data = view._data.reshape(source._spec.shape)
        return view._data.flags.c_contiguous
    if sharers.pinned or sharers.whole.flags.c_contiguous:
        return False
    whole = source._spec.device.empty(sharers.whole.shape, sharers.whole.dtype)
    if (moved := _counterpart(source._data, sharers.whole, whole)) is None or not moved.flags.c_contiguous:
        return False
    whole[...] = sharers.whole
    for tensor in sharers.tensors():
        # A view that row-major memory cannot express would have been a copy in Paddle, and now is one.
        if (array := _counterpart(tensor._data, sharers.whole, whole)) is None:
            tensor._sharers = None
        else:
            tensor._data = array
    sharers.whole, view._data = whole, moved.reshape(view._spec.shape)
    return True


def _counterpart(part: np.ndarray, whole: np.ndarray, twin: np.ndarray) -> np.ndarray | None:
    """The view of the row-major `twin` that holds what `part` holds of `whole`, if there is one."""
    order = np.argsort([-stride for stride in whole.strides], kind="stable")
    if not (part.size and whole.transpose(order).flags.c_contiguous):
        return None

    def position(offset: int) -> np.ndarray:
        return np.array(np.unravel_index(offset // whole.itemsize, np.take(whole.shape, order)))[np.argsort(order)]

    offset = part.ctypes.data - whole.ctypes.data
    start = position(offset)
    steps = np.array(
        [position(offset + stride * (size > 1)) - start for size, stride in zip(part.shape, part.strides)], int
    )
    steps = steps.reshape(part.ndim, whole.ndim)
    reach = steps * (np.array(part.shape, int)[:, None] - 1)
    if (start + reach.clip(max=0).sum(0) < 0).any() or (start + reach.clip(min=0).sum(0) >= whole.shape).any():
        return None
    return within(twin, part.shape, int(start @ twin.strides), (steps @ twin.strides).tolist())


def within(memory: Any, shape: Sequence[int], offset: int, strides: Sequence[int]) -> Any:
    """A view of a row-major array, by an offset and strides in bytes. One that reaches outside it is a ValueError."""
    if isinstance(memory, np.ndarray):
        return np.ndarray(shape, memory.dtype, memory.reshape(-1).view(np.uint8), offset, strides)
    return memory.restrided(tuple(shape), offset, tuple(strides))


def lay_out(tensor: Tensor, order: Sequence[int]) -> None:
    """Give a tensor's axes this order in memory, outermost first, unless that would part it from another tensor."""
    sharers = tensor._sharers
    if sharers is None or (not sharers.pinned and len(sharers.tensors()) == 1):
        tensor._take_layout(tuple(order))


def live_views(base: Tensor) -> list[Tensor]:
    views = base._sharers.tensors() if base._sharers else ()
    return [view for view in views if view._base is base and base_of(view) is base]


def positions_in_base(view: Tensor, base: Tensor) -> np.ndarray:
    """For each element of a view, its position in the flattened base."""
    (start, extent), item = View.of(base._data, Buffer()).span, base._data.itemsize
    low, table = base._data.ctypes.data + start, np.empty(extent // item, np.int64)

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
