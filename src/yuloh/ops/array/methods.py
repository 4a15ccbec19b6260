"""Tensor methods that concern memory, place and history rather than mathematics."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.core import tape
from yuloh.core.aliases import aliased
from yuloh.core.conversion import as_tensor, to_tensor
from yuloh.core.dlpack import share_array
from yuloh.core.dtype import BY_NAME, DTypeLike, as_dtype, numpy_dtype
from yuloh.core.mode import CaptureError, current_mode, using_mode
from yuloh.core.mutation import clone, store, write
from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor, copied, method, set_history, wrap
from yuloh.core.views import apparent_strides, row_major_strides
from yuloh.engine.device import Device
from yuloh.ops.array.arguments import PlaceLike, Scalar, attach, variadic
from yuloh.ops.array.shaping import flatten, reshape

__all__ = ["view"]


@method
def set_value(self: Tensor, value: Any) -> None:
    """Take on the elements of an array or tensor of the same shape, in the same memory and outside the history."""
    source = value if isinstance(value, Tensor | np.ndarray) else to_tensor(value, self.dtype)
    if self.shape != list(source.shape):
        raise AssertionError(f"set_value: {self.name} has shape {list(self.shape)}, not {list(source.shape)}")
    with using_mode(grad=False):
        store(self, as_tensor(source, self))


@method
def copy_(self: Tensor, other: Tensor, blocking: bool = True, *, non_blocking: bool = False) -> Tensor:
    """Like `set_value`, but a tensor of another shape brings its shape along."""
    other = as_tensor(other)
    if other.shape == self.shape:
        set_value(self, other)
    else:
        self._replace_data(other.detach().cast(self.dtype)._data)
    return self


@method
def fill_(x: Tensor, value: Scalar) -> Tensor:
    """Set every element to `value`, in place."""
    return write(x, value.reshape([]) if isinstance(value, Tensor) else value)


@method
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero, in place."""
    return write(x, 0)


@method
def detach_(self: Tensor) -> Tensor:
    """Forget how this tensor was computed."""
    self.stop_gradient = True
    return set_history(self, None)


def _set_requires_grad(self: Tensor, requires_grad: bool) -> None:
    self.stop_gradient = not requires_grad


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Set `stop_gradient` to the opposite, and give this tensor back."""
    _set_requires_grad(self, requires_grad)
    return self


@method
def gradient(self: Tensor) -> np.ndarray | None:
    """`grad`, as an array."""
    return None if self.grad is None else self.grad.numpy()


def _set_data(self: Tensor, value: Tensor) -> None:
    value = as_tensor(value)
    self._replace_data(value._data, value._spec.device)
    value._share_with(self)


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """This tensor in the dtype of `other`."""
    return self.astype(other.dtype)


@method
def to(
    self: Tensor,
    *args: Any,
    device: PlaceLike = None,
    dtype: DTypeLike = None,
    other: Tensor | None = None,
    blocking: bool | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    """This tensor on a device and in a dtype, given in any order or by another tensor. Itself if nothing changes."""
    for argument in (*args, other):
        if isinstance(argument, Tensor):
            device, dtype = argument.place, argument.dtype
        elif isinstance(argument, Place) or (isinstance(argument, str) and argument not in BY_NAME):
            device = argument
        elif argument is not None and not isinstance(argument, bool):
            dtype = argument
    result = self if dtype is None or as_dtype(dtype) is self.dtype else self.astype(dtype)
    result = result if device is None else _moved(result, as_place(device).device)
    return clone(self) if copy and result is self else result


def _moved(x: Tensor, device: Device) -> Tensor:
    """A copy on another device, through which gradients flow."""
    source, recorder = x._spec.device, current_mode().recorder
    if device is source or (recorder and recorder.is_static):  # the executor places a whole program
        return x
    if recorder:
        raise CaptureError(f"a program runs on one device, so it cannot move a tensor to {device.name}")
    if x.is_selected_rows():
        return x.on(device)
    if x.is_sparse():
        raise NotImplementedError("(Unimplemented) to: move a sparse tensor's indices and values, and build it anew")
    array = device.adopt(x._data)
    result = wrap(copied(array) if array is x._data else array, device)
    tape.record("to", [x], [result], lambda given: [_moved(part, source) for part in given if part is not None])
    return result


@method
def _to(self: Tensor, device: PlaceLike = None, dtype: DTypeLike = None, blocking: bool | None = None) -> Tensor:
    return to(self, device=device, dtype=dtype)


@method
def _copy_to(self: Tensor, place: PlaceLike, blocking: bool = True) -> Tensor:
    return self.detach().clone().to(place)


@method
def cpu(self: Tensor) -> Tensor:
    """This tensor on the CPU."""
    return to(self, "cpu")


@method
def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """This tensor on a GPU."""
    return to(self, "gpu" if device_id is None else f"gpu:{device_id}")


@method
def pin_memory(self: Tensor, blocking: bool = True) -> Tensor:
    """The tensor in pinned host memory, from which copies to a GPU are quicker."""
    return to(self, "gpu_pinned")


def _converter(name: str, dtype: str) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return to(self, dtype=dtype)

    convert.__name__ = convert.__qualname__ = name
    convert.__doc__ = f"This tensor as {dtype}."
    return convert


_NICKNAMES = {
    "byte": "uint8", "char": "int8", "short": "int16", "int": "int32", "long": "int64",
    "half": "float16", "float": "float32", "double": "float64", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
for _name, _dtype in (_NICKNAMES | {name: name for name in ("bool", "bfloat16", *_NICKNAMES.values())}).items():
    method(_converter(_name, _dtype))


@method
def is_contiguous(self: Tensor) -> bool:
    """Whether the elements appear to lie in row-major order, which only a view can fail to do."""
    if self._base is None:
        return True
    strides = zip(self.shape, apparent_strides(self), row_major_strides(self.shape))
    return not self.size or all(size == 1 or stride == dense for size, stride, dense in strides)


@method
def contiguous(self: Tensor) -> Tensor:
    """This tensor if `is_contiguous` holds, and otherwise a copy."""
    return self if is_contiguous(self) else clone(self)


@method
def stride(self: Tensor, dim: int | None = None) -> list[int] | int:
    """The distance in elements between neighbours along each axis, or along one."""
    return apparent_strides(self) if dim is None else apparent_strides(self)[dim]


@method
@variadic(1)
@aliased
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """`reshape`, or the same bytes read as another dtype, for which the last axis grows or shrinks."""
    if isinstance(shape_or_dtype, list | tuple | int | np.integer | Tensor):
        return reshape(x, shape_or_dtype)
    dtype, shape = numpy_dtype(shape_or_dtype), list(x.shape)
    if dtype == x._spec.dtype:
        return reshape(x, shape)
    if dtype.itemsize != x.itemsize:
        if not shape or shape[-1] * x.itemsize % dtype.itemsize:
            raise ValueError(f"(InvalidArgument) view: the rows of {x._spec.type} do not divide into {dtype}")
        shape[-1] = shape[-1] * x.itemsize // dtype.itemsize
    flat = flatten(x)._shared_data()
    return share_array((flat if flat.flags.c_contiguous else copied(flat)).view(dtype).reshape(shape))


@method
def data_ptr(self: Tensor) -> int:
    """The address of the first element."""
    return self._shared_data().ctypes.data


@method
def _md5sum(self: Tensor) -> str:
    """A digest of the elements' bytes, for comparing runs."""
    return hashlib.md5(self.numpy().tobytes(), usedforsecurity=False).hexdigest()


@method
def dim(var: Tensor) -> int:
    """The number of axes."""
    return var.ndim


@method
def _numel(self: Tensor) -> int:
    return self.size


@method
def _slice(self: Tensor, begin_idx: int, end_idx: int) -> Tensor:
    """Some rows, in the same memory and without the history."""
    return self.detach()[begin_idx:end_idx]


@method
def _grad_ivar(self: Tensor) -> Tensor | None:
    """The same as `grad`."""
    return self.grad


@method
def is_dist(self: Tensor) -> bool:
    """False: a tensor is never spread over processes."""
    return False


@method
def element_size(self: Tensor) -> int:
    """The bytes of one element."""
    return self.dtype.itemsize


@method
def __contains__(self: Tensor, element: Scalar) -> bool:
    return bool((self == element).any())


attach(
    data=property(Tensor.detach, _set_data),
    requires_grad=property(lambda self: not self.stop_gradient, _set_requires_grad, doc="`not stop_gradient`."),
    strides=property(apparent_strides),
    grad_=property(_grad_ivar),
    get_strides=apparent_strides,
    itemsize=property(element_size),
    is_cuda=property(lambda self: self.place.is_gpu_place(), doc="Whether the tensor is on a GPU."),
    ndimension=dim,
)
