"""The arrays that tensors hold on a GPU.

They are not CuPy's own, which cost more to make, cannot be read-only, and compute with kernels of their own. One of
these is an address with a shape and strides. Whatever moves its elements is a formula, compiled like any other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np

from yuloh import engine as E
from yuloh.engine.device import DeviceArray, on_host, warn_of_host
from yuloh.engine.dtypes import NUMBER_TYPES, DType
from yuloh.engine.graph import Shape, Value
from yuloh.engine.layout import Buffer, View, dense_strides

if TYPE_CHECKING:
    from yuloh.engine.cuda.device import Gpu

UNIT = 256  # bytes; what Paddle rounds each allocation up to when it counts them
_BYTE = np.dtype(np.uint8)


def transfer(device: Gpu, destination: int, source: int, size: int) -> None:
    """Copy between the host and a device, or two devices, after the work before. Both ends are free on return."""
    if size:
        with device.current:
            stream = device.stream()
            cupy.cuda.runtime.memcpyAsync(destination, source, size, cupy.cuda.runtime.memcpyDefault, stream.ptr)
            stream.synchronize()


def _assigned(target: Value, source: Value) -> Value:
    return E.copy(E.broadcast_to(E.cast(source, target.dtype), target.shape))


def _joined(*parts: Value, axis: int) -> Value:
    return E.copy(E.concat(parts, axis))


class CudaArray(DeviceArray):
    __slots__ = ("__weakref__", "address", "base", "device", "dtype", "shape", "strides", "writeable")
    device: Gpu
    writeable: bool

    def __init__(
        self, base: CudaArray, address: int, shape: Shape, dtype: DType, strides: Shape, writeable: bool
    ) -> None:
        self.base: Any = base if base.base is None else base.base  # the allocation
        self.device, self.address, self.writeable = base.device, address, writeable and base.writeable
        self.shape, self.dtype, self.strides = shape, dtype, strides

    def holding(self, view: View, start: int = 0) -> CudaArray:
        """The elements of a view, whose buffer begins `start` bytes after this array's first element."""
        address = self.address + start + view.offset * view.dtype.itemsize
        return CudaArray(self, address, view.shape, view.dtype, view.byte_strides, not view.repeats)

    # What NumPy's arrays tell about themselves.
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    flags = property(lambda self: self)  # which are `writeable` and `c_contiguous`
    c_contiguous = property(lambda self: not self.size or self._view().is_dense())
    ctypes = property(lambda self: SimpleNamespace(data=self.address))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"CudaArray({self.dtype}{list(self.shape)} on {self.device.name})"

    def _view(self) -> View:
        return View.of(self, Buffer())

    def _through(self, function: Callable[[Any], Any]) -> CudaArray:
        return self.holding(self._view().through(function))

    def __getitem__(self, key: Any) -> CudaArray:
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or part is ... or isinstance(part, slice | int | np.integer) for part in parts):
            raise TypeError(f"only integers and slices give a view of {self}")
        return self._through(lambda array: array[parts if ... in parts else (*parts, ...)])

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def transpose(self, axes: Sequence[int] | np.ndarray) -> CudaArray:
        return self._through(lambda array: array.transpose(axes))

    def reshape(self, *shape: Any) -> CudaArray:
        try:
            return self._through(lambda array: array.reshape(*shape, copy=False))
        except ValueError:
            return self.copy()._through(lambda array: array.reshape(*shape, copy=False))

    def view(self, dtype: Any) -> CudaArray:
        """The bytes of a row-major array, read as another type."""
        dtype, shape = np.dtype(dtype), self.shape
        if dtype.itemsize != self.itemsize:
            shape = (*shape[:-1], shape[-1] * self.itemsize // dtype.itemsize)
        if not self.c_contiguous or math.prod(shape) * dtype.itemsize != self.nbytes or self.address % dtype.itemsize:
            raise ValueError(f"the memory of {self} cannot be read as {dtype}")
        return self.holding(View(Buffer(), dtype, shape, dense_strides(shape)))

    def restrided(self, shape: Shape, offset: int, strides: Shape) -> CudaArray:
        """Other elements of a row-major array, by an offset and strides in bytes."""
        view = View(Buffer(), self.dtype, shape, tuple(stride // self.itemsize for stride in strides))
        start, size = view.span
        if len(shape) != len(strides) or min(shape, default=0) < 0 or not 0 <= offset + start <= self.nbytes - size:
            raise ValueError(f"shape {list(shape)} with strides {list(strides)} does not fit in {self.nbytes} bytes")
        return self.holding(view, offset)

    def __setitem__(self, key: Any, source: Any) -> None:
        target = self if key is ... else self[key]
        if not target.writeable:
            raise ValueError("the tensor's memory is read-only")
        if type(source) not in NUMBER_TYPES:
            source = self.device.adopt(source if isinstance(source, CudaArray) else np.asarray(source))
            source = source.copy() if source.base is self.base else source
        target.assign(_assigned, source)

    def assign(self, formula: Callable[..., Value], *operands: Any) -> None:
        """Overwrite this array with a formula of itself and other arrays or numbers."""
        self.device.evaluate(formula, self, *operands, updates=True)

    def _filled(self, twin: CudaArray) -> CudaArray:
        twin[...] = self
        return twin

    def copy(self) -> CudaArray:
        return self._filled(self.device.empty(self.shape, self.dtype))

    def astype(self, dtype: Any) -> CudaArray:
        return self._filled(self.device.empty_like(self, np.dtype(dtype)))

    def download(self) -> np.ndarray:
        order = self._view().order
        source = self if self._view().is_dense(order) else self.astype(self.dtype)
        array = np.empty([self.shape[axis] for axis in order], self.dtype)
        transfer(self.device, array.ctypes.data, source.address, array.nbytes)
        return array.transpose(np.argsort(order))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle opens on any machine."""
        return np.asarray, (self.download(),)

    def __deepcopy__(self, memo: Any) -> CudaArray:
        return self.astype(self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        warn_of_host("a step that is written in NumPy")
        array = np.asarray(self.download(), dtype)
        array.flags.writeable = bool(copy)  # a write to it would never reach the GPU
        return array

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.copy:
            return self.astype(self.dtype)
        if function in (np.empty_like, np.zeros_like, np.ones_like):
            array = self.device.empty_like(self, *(np.dtype(dtype) for dtype in args[1:] if dtype is not None))
            if function is not np.empty_like:
                array[...] = int(function is np.ones_like)
            return array
        if function is np.concatenate:
            return self.device.evaluate(_joined, *map(self.device.adopt, args[0]), axis=(*args, 0)[1])[0]
        warn_of_host(f"numpy.{function.__name__}")
        return function(*map(on_host, args), **{name: on_host(item) for name, item in kwargs.items()})

    def export(self, copy: bool | None = None, dl_device: Any = None, **options: Any) -> Any:
        """A DLPack capsule. CuPy orders the consumer's stream after ours, and copies only to the host."""
        here = copy and dl_device in (None, (2, self.device.index))
        with self.device.current:
            array = (self.copy() if here else self).as_cupy()
            return array.__dlpack__(copy=None if here else copy, dl_device=dl_device, **options)

    def interface(self) -> dict[str, Any]:
        with self.device.current:
            return self.as_cupy().__cuda_array_interface__

    def as_cupy(self) -> Any:
        memory = cupy.cuda.UnownedMemory(self.address, self.nbytes, self, self.device.index)
        return cupy.ndarray(self.shape, self.dtype, cupy.cuda.MemoryPointer(memory, 0), self.strides)


class Allocation(CudaArray):
    """Bytes from the pool of a device, which must be current. All arrays are views of one of these."""

    __slots__ = ("_counted", "_memory")

    def __init__(self, device: Gpu, size: int, counted: bool = True) -> None:
        self._counted = 0  # in case there is no memory
        self._own(device, (memory := device.pool.malloc(size)), memory.ptr, size)
        self._counted = -(-size // UNIT) * UNIT * counted
        usage = device.allocated
        usage.now += self._counted
        usage.peak = max(usage.peak, usage.now)
        device.reserved.peak = max(device.reserved.peak, device.pool.total_bytes())

    def _own(self, device: Gpu, memory: Any, address: int, size: int) -> None:
        self._memory, self.device, self.address, self.base, self.writeable = memory, device, address, None, True
        self.shape, self.dtype, self.strides, self._counted = (size,), _BYTE, (1,), 0

    def __del__(self) -> None:
        if self._counted:
            self.device.allocated.now -= self._counted


def borrowed(device: Gpu, address: int, like: View, owner: Any = None) -> CudaArray:
    """An array with its first element at an address, in memory that is not ours to free."""
    memory = object.__new__(Allocation)
    memory._own(device, owner, address, 0)
    return CudaArray(memory, address, like.shape, like.dtype, like.byte_strides, not like.repeats)


def from_cupy(device: Gpu, array: Any) -> CudaArray:
    """The same memory, which must be on that device."""
    if any(number % array.dtype.itemsize for number in (array.data.ptr, *array.strides)):
        raise BufferError("the memory is misaligned")  # a kernel that touched it would end all work on the GPU
    return borrowed(device, array.data.ptr, View.of(array, Buffer()), array)
