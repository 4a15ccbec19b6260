"""Tensor methods that tell where the memory is, or move a tensor to other memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.history import owner
from yuloh.core.mutation import overwrite, rebind
from yuloh.core.sparse_holder import SparseHolder
from yuloh.core.tensor import Tensor, method, zeroed
from yuloh.core.views import row_major_strides, within
from yuloh.ops.array.arguments import attach
from yuloh.ops.array.shaping import flatten

__all__: list[str] = []


class DeviceName(str):
    """A device as text, such as "cpu", with its parts as attributes."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return int(number) if (number := self.partition(":")[2]) else None


def _device(self: Tensor) -> DeviceName:
    """The name of the tensor's device."""
    return DeviceName(str(self.place).removeprefix("Place(").removesuffix(")"))


@method
def get_device(self: Tensor) -> int:
    """The number of the tensor's GPU, or -1 on the CPU."""
    return -1 if (index := _device(self).index) is None else index


def _offset(self: Tensor) -> int:
    """How many bytes into its memory a view begins."""
    whole = self._data if self._sharers is None else self._sharers.whole
    return self._data.ctypes.data - whole.ctypes.data if owner(whole) is owner(self._data) else 0


@method
def value(self: Tensor) -> Tensor:
    """This tensor, which is its own variable. Scripts reach the memory by `value().get_tensor()`."""
    return self


@method
def get_tensor(self: Tensor) -> DenseTensor:
    """A holder of this tensor, whose `set` writes to it if the shape and the dtype stay the same."""
    return DenseTensor(self)


@method
def get_selected_rows(self: Tensor) -> SparseHolder | None:
    """A holder of a sparse gradient's rows, or None for any other tensor."""
    if not self.is_selected_rows():
        return None
    holder = SparseHolder()
    holder.tensor = self
    return holder


@method
def _is_shared_buffer_with(self: Tensor, other: Tensor) -> bool:
    return owner(self._data) is owner(other._data)


def _refuse_tracked(tensor: Tensor, name: str) -> None:
    if not tensor.stop_gradient:
        raise RuntimeError(f"(PermissionDenied) {name}: tensor {tensor.name} wants a gradient; detach it first")


@method
def apply(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`func(self)`, for a tensor that wants no gradient."""
    _refuse_tracked(self, "apply")
    return func(self)


@method
def apply_(self: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`apply`, written into this tensor."""
    return overwrite(self, apply(self, func))


@method
def set_(
    x: Tensor,
    source: Tensor | None = None,
    shape: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Share the memory of `source`, read with strides in elements from an offset in bytes; or else become empty."""
    if source is None:
        x._replace_data(np.empty(0, x._spec.dtype))
        return x
    shape = list(source.shape if shape is None else shape)
    strides = [step * source.itemsize for step in (row_major_strides(shape) if stride is None else stride)]
    if offset % source.itemsize:
        raise ValueError(f"(InvalidArgument) set_: offset {offset} lies inside an element of {source.dtype}")
    memory = flatten(source.detach().contiguous())._shared_data()
    x._replace_data(within(memory, shape, offset, strides), source._spec.device)
    x._shared_data()
    return x


@method
def resize_(x: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None) -> Tensor:
    """Take on another shape, keeping as many of the elements as fit. New ones are zero, whatever `fill_zero` says."""
    _refuse_tracked(x, "resize_")
    kept = flatten(x)[: math.prod(shape)]
    if kept.size == math.prod(shape):
        return rebind(x, kept.reshape(shape))
    grown = zeroed(tuple(shape), x._spec.dtype, x._spec.device)
    grown._data.reshape(-1)[: kept.size] = kept._data
    return rebind(x, grown)


@method
def reconstruct_from_(self: Tensor, other: Tensor) -> None:
    """Become `other`, with its memory and its history."""
    other._share_with(rebind(self, other))


attach(device=property(_device), offset=property(_offset))
