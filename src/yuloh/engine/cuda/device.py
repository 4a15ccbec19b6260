"""A GPU and its memory, and page-locked memory on the host."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from yuloh.engine.cpu import Cpu
from yuloh.engine.cuda import executable, nvrtc
from yuloh.engine.cuda.array import Allocation, CudaArray, from_cupy, transfer
from yuloh.engine.cuda.rewrites import PRODUCTS
from yuloh.engine.deferring import deferred
from yuloh.engine.device import Device, on_host
from yuloh.engine.dtypes import NUMBER_TYPES, DType
from yuloh.engine.graph import Graph, Shape, Type, Value, trace
from yuloh.engine.interpreter import Executable
from yuloh.engine.layout import Buffer, View, dense_strides
from yuloh.engine.passes import lower


class Usage:
    """Bytes in use now, and at most since the last reset."""

    def __init__(self) -> None:
        self.now = self.peak = 0


class Gpu(Device):
    """Work goes to CuPy's current stream. The thread's current device is put back after each call."""

    half_primitives = PRODUCTS

    def __init__(self, index: int) -> None:
        self.index, self.name = index, f"gpu:{index}"
        self.current = cupy.cuda.Device(index)  # a context in which this is the current device
        self.properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.pool = cupy.get_default_memory_pool()
        self.allocated, self.reserved = Usage(), Usage()
        self._kernels: dict[str, Any] = {}

    def stream(self) -> Any:
        return cupy.cuda.get_current_stream(self.index)

    def new_stream(self, urgent: bool) -> Any:
        with self.current:
            return cupy.cuda.Stream(non_blocking=True, priority=-1 if urgent else 0)

    def foreign_stream(self, handle: int) -> Any:
        return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))

    def record(self, stream: Any, **options: bool) -> Any:
        with self.current:
            return stream.record(cupy.cuda.Event(**options))

    def elapsed(self, start: Any, end: Any) -> float:
        start.synchronize()
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end)

    def free_and_total_memory(self) -> tuple[int, int]:
        with self.current:
            return cupy.cuda.runtime.memGetInfo()

    def synchronize(self) -> None:
        self.current.synchronize()

    def kernels(self, texts: list[str]) -> list[Any]:
        """Each text's kernel, loaded on this device, which must be current."""
        new = [text for text in dict.fromkeys(texts) if text not in self._kernels]
        capability = 10 * self.properties["major"] + self.properties["minor"]
        for text, code in zip(new, nvrtc.compile_all(new, capability)):
            (module := cupy.cuda.Module()).load(code)
            self._kernels.setdefault(text, module.get_function("fused"))
        return [self._kernels[text] for text in texts]

    def empty(self, shape: Shape, dtype: DType) -> CudaArray:
        with self.current:
            memory = Allocation(self, math.prod(shape) * dtype.itemsize)
        return memory.holding(View(Buffer(), dtype, tuple(shape), dense_strides(shape)))

    def empty_like(self, array: Any, dtype: DType | None = None) -> CudaArray:
        order = View.of(array, Buffer()).order
        room = self.empty(tuple(array.shape[axis] for axis in order), array.dtype if dtype is None else dtype)
        return room.transpose(np.argsort(order))

    def uniform(self, number: int, shape: Shape, dtype: DType) -> CudaArray:
        (element := self.empty((), dtype))[...] = number
        return element.restrided(shape, 0, (0,) * len(shape))

    def adopt(self, array: Any) -> CudaArray:
        if isinstance(array, CudaArray) and array.device is self:
            return array
        twin, array = self.empty_like(array), array.transpose(View.of(array, Buffer()).order)
        array = array if array.flags.c_contiguous else array.copy()
        if isinstance(array, CudaArray):
            array.device.stream().synchronize()
        transfer(self, twin.address, array.ctypes.data, twin.nbytes)
        return twin

    def shared(self, dlpack: Any) -> CudaArray:
        """The memory of a DLPack capsule or producer on this device."""
        with self.current:
            return from_cupy(self, cupy.from_dlpack(dlpack))

    def constant(self, array: np.ndarray) -> CudaArray:
        """A read-only copy with the very same strides, which counts as no tensor's memory."""
        start, size = (view := View.of(array, Buffer())).span
        with self.current:
            memory = Allocation(self, size, counted=False)
        transfer(self, memory.address, array.ctypes.data + start, size)
        memory.writeable = False
        return memory.holding(view, -start)

    def compile(self, graph: Graph, updates: dict[int, int] | None = None) -> Executable:
        return deferred(executable.compile, self, graph, updates or {})

    def evaluate(self, formula: Callable[..., Value], *operands: Any, updates: bool = False, **params: Any) -> Any:
        """A formula's results on arrays and numbers. With `updates`, its result overwrites the first operand."""
        types = [
            Type((), NUMBER_TYPES[type(x)], True) if type(x) in NUMBER_TYPES else Type(x.shape, x.dtype)
            for x in operands
        ]
        return self._compiled(formula, tuple(types), updates, **params)(*operands)

    @functools.lru_cache(1024)  # noqa: B019 - a device lives as long as the process
    def _compiled(
        self, formula: Callable[..., Value], types: tuple[Type, ...], updates: bool, **params: Any
    ) -> Executable:
        graph = lower(trace(lambda *values: [formula(*values, **params)], types))
        return self.compile(graph, {0: 0} if updates else {})


class Pinned(Cpu):
    """Host memory that a GPU copies from at full speed."""

    name = "gpu_pinned"

    def empty(self, shape: Shape, dtype: DType) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(max(size, 1)), np.uint8, size).view(dtype).reshape(shape)

    def adopt(self, array: Any) -> np.ndarray:
        root = array
        while isinstance(root, np.ndarray):
            root = root.base
        if isinstance(getattr(root, "obj", root), cupy.cuda.PinnedMemoryPointer):  # NumPy may hold a memoryview
            return array
        (twin := self.empty(array.shape, array.dtype))[...] = on_host(array)
        return twin
