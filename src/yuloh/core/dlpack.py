"""Sharing memory with other array libraries.

CuPy does the exchange on a GPU, and NumPy on the host. NumPy lacks bfloat16, which therefore travels through it as
uint16, with the type code in the capsule changed on the way.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from yuloh.core.dtype import BY_NUMPY
from yuloh.core.place import Place, as_place
from yuloh.core.tensor import Tensor, copied, device_of, method, wrap
from yuloh.engine import cuda
from yuloh.engine.device import ARRAYS
from yuloh.engine.dtypes import BFLOAT16

_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13  # DLPack's device types
_ON_GPU = _CUDA, _CUDA_MANAGED
_UNSIGNED, _BFLOAT = 1, 4  # DLPack's type codes

# Where the DLTensor begins, by the name of a capsule that nobody has consumed yet.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


def _header(capsule: Any) -> _Header:
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"expected a DLPack capsule or an object with __dlpack__, got {type(capsule).__name__}")
    if (name := _capsule_name(capsule)) not in _TENSOR_OFFSETS:
        raise ValueError(f"the capsule is named {name!r}: it holds no DLPack tensor, or has been used already")
    return _Header.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])


def _export(x: Tensor, **options: Any) -> Any:
    array: Any = x._shared_data()
    if x.place.is_gpu_place():
        return array.export(**options)
    if array.dtype != BFLOAT16:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _header(capsule).code = _BFLOAT
    return capsule


def to_dlpack(x: Tensor) -> Any:
    """A capsule that shares the tensor's memory, for one consumer."""
    if not isinstance(x, Tensor):
        raise TypeError(f"to_dlpack needs a tensor, got {type(x).__name__}")
    return _export(x)


@method
def __dlpack__(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if not self.stop_gradient:
        raise BufferError("a tensor that records gradients cannot be exported; export tensor.detach()")
    return _export(self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    return (_CUDA, self.place.gpu_device_id()) if self.place.is_gpu_place() else (_CPU, 0)


@property  # type: ignore[misc]
def _cuda_array_interface(self: Tensor) -> dict[str, Any]:
    if not self.place.is_gpu_place():
        raise AttributeError(f"a tensor on {self.place} has no __cuda_array_interface__")
    if not self.stop_gradient:
        raise RuntimeError("a tensor that records gradients cannot be exported; export tensor.detach()")
    array: Any = self._shared_data()
    return array.interface()


Tensor.__cuda_array_interface__ = _cuda_array_interface  # type: ignore[attr-defined]


def _capsule_of(producer: Any) -> Any:
    try:
        return producer.__dlpack__(max_version=(1, 0))
    except TypeError:  # it predates versioned capsules
        return producer.__dlpack__()


def _consume(capsule: Any) -> np.ndarray:
    header, versioned = _header(capsule), _capsule_name(capsule) != b"dltensor"
    if is_bfloat16 := (header.code, header.bits) == (_BFLOAT, 16):
        header.code = _UNSIGNED
    try:
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    finally:
        if is_bfloat16:
            header.code = _BFLOAT
    if not versioned:  # such a capsule cannot say whether it may be written to: NumPy assumes not, and Paddle so
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return array.view(BFLOAT16) if is_bfloat16 else array


def _imported(source: Any) -> Any:
    if isinstance(source, Tensor):
        return source._shared_data()  # directly, so that the tape sees writes through either
    if hasattr(source, "__dlpack_device__") and (where := source.__dlpack_device__())[0] in _ON_GPU:
        return cuda.gpu(where[1]).shared(source)  # CuPy tells the producer which stream will use the memory
    capsule = _capsule_of(source) if hasattr(source, "__dlpack__") else source
    kind, index = _header(capsule).device
    return cuda.gpu(index).shared(capsule) if kind in _ON_GPU else _consume(capsule)


def share_array(array: np.ndarray) -> Tensor:
    """A tensor in memory that others hold too. Only a misaligned array is copied."""
    if not isinstance(array, ARRAYS) or array.dtype not in BY_NUMPY:
        raise TypeError(f"a tensor cannot share the memory of {getattr(array, 'dtype', type(array).__name__)}")
    array = np.require(array, requirements=("A", "E")).view() if isinstance(array, np.ndarray) else array
    tensor = wrap(array, device_of(array))
    tensor._shared_data()
    return tensor


def from_dlpack(dlpack: Any, *, device: Place | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of a capsule, or of any object with `__dlpack__`."""
    array = _imported(dlpack)
    target = device_of(array) if device is None else as_place(device).device
    if target is not device_of(array):
        if copy is False:
            raise BufferError(f"the memory is on {device_of(array).name}, so {target.name} needs a copy")
        return wrap(array, target)
    if copy is False and isinstance(array, np.ndarray) and not array.flags.aligned:
        raise BufferError("the memory is misaligned, so it cannot be used without a copy")
    return wrap(copied(array), target) if copy else share_array(array)
