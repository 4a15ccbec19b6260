"""CuPy's arrays, which refuse to become NumPy's or to mix with them, and the functions on them."""

import contextlib
import contextvars
import ctypes
import inspect
from types import SimpleNamespace

import numpy as np
import scipy.fft
import scipy.special

from simulated_gpu import runtime


def _signatures(names, signature):
    return dict.fromkeys(names.split(), signature)


_UFUNCS = """gcd lcm isfinite sign rint power sqrt exp expm1 log log1p log2 log10
    sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"""

# By module: what computes its functions here, and their signatures in CuPy, which are often not NumPy's.
LIBRARIES = {
    "cupy": (
        np,
        _signatures(_UFUNCS, None)
        | _signatures("argwhere flatnonzero", lambda a: 0)
        | _signatures("cumsum cumprod", lambda a, axis=None, dtype=None, out=None: 0)
        | _signatures("argsort", lambda a, axis=-1, kind=None, *, descending=False: 0)
        | _signatures("broadcast_to", lambda array, shape: 0)
        | _signatures("empty", lambda shape, dtype=float, order="C": 0)
        | _signatures("isin", lambda element, test_elements, assume_unique=False, invert=False: 0)
        | _signatures("searchsorted", lambda a, v, side="left", sorter=None: 0),
    ),
    "cupy.linalg": (
        np.linalg,
        _signatures("cholesky det inv slogdet", lambda a: 0)
        | _signatures("eigh eigvalsh", lambda a, UPLO="L": 0)
        | _signatures("qr", lambda a, mode="reduced": 0)
        | _signatures("solve", lambda a, b: 0)
        | _signatures("svd", lambda a, full_matrices=True, compute_uv=True: 0),
    ),
    "cupy.fft": (scipy.fft, _signatures("fftn ifftn rfftn irfftn", lambda a, s=None, axes=None, norm=None: 0)),
    "cupyx.scipy.special": (scipy.special, _signatures("digamma gammaln gammainc gammaincc i0 i1 i0e i1e", None)),
}

_raises = contextvars.ContextVar("raises", default=False)


@contextlib.contextmanager
def errstate(*, linalg=None):
    token = _raises.set(linalg == "raise")
    try:
        yield
    finally:
        _raises.reset(token)


def _unwrapped(item):
    if isinstance(item, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(item, tuple):
        return tuple(map(_unwrapped, item))
    return item.get_window() if isinstance(item, ndarray) else item


def _wrapped(item):
    if isinstance(item, tuple):
        return tuple(map(_wrapped, item))
    item = np.asarray(item)
    array = ndarray(item.shape, item.dtype)
    array.get_window()[...] = item
    return array


def _computed(function, *args, **kwargs):
    return _wrapped(function(*map(_unwrapped, args), **{name: _unwrapped(item) for name, item in kwargs.items()}))


def _function(module, name, signature):
    """One without a signature is a ufunc."""

    def function(*args, **kwargs):
        assert _raises.get() or module is not np.linalg, "CuPy would ignore a failure"
        assert name != "solve" or args[0].shape[:-1] == args[1].shape[:-1], "CuPy's does not broadcast"
        inspect.signature(signature or (lambda *inputs: 0)).bind(*args, **kwargs)
        return _computed(getattr(module, name), *args, **kwargs, **({"kind": "stable"} if name == "argsort" else {}))

    if signature:
        function.__signature__ = inspect.signature(signature)
    return function


def library(path):
    module, signatures = LIBRARIES[path]
    return {name: _function(module, name, signature) for name, signature in signatures.items()}


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        self.shape, self.dtype, self.size = tuple(shape), np.dtype(dtype), int(np.prod(shape))
        self.ndim, self.itemsize, self.nbytes = len(shape), self.dtype.itemsize, self.size * self.dtype.itemsize
        self.data = memptr or runtime.get_default_memory_pool().malloc(self.nbytes)
        self.strides = np.empty(shape, dtype).strides if strides is None else strides

    def get_window(self):
        runtime.get_current_stream().synchronize()
        return runtime.window(self.data.ptr, self.shape, self.dtype, self.strides)

    def __array__(self, dtype=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def all(self, axis=None, out=None, keepdims=False):
        return _computed(np.all, self, axis, out, keepdims)

    def __rsub__(self, other):
        return _computed(np.subtract, other, self)

    def __bool__(self):
        return bool(self.get_window())

    def __getitem__(self, slices):
        return _computed(np.ndarray.__getitem__, self, slices)

    def __setitem__(self, slices, value):
        self.get_window()[_unwrapped(slices)] = _unwrapped(value)

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "typestr": self.dtype.str, "data": (self.data.ptr, False), "version": 3}

    def __dlpack_device__(self):
        return 2, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device == (1, 0):
            return self.get_window().copy().__dlpack__(max_version=max_version)
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("copy=True only supported for copy to CPU.")
        assert stream is None or stream in (-1, 1, 2) or stream in runtime.streams
        owner = SimpleNamespace(__array_interface__=self.get_window().__array_interface__, array=self)
        capsule = np.asarray(owner).__dlpack__(max_version=max_version)
        _device_field(capsule)[:] = self.__dlpack_device__()
        return capsule


def _device_field(capsule):
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return (ctypes.c_int32 * 2).from_address(get(capsule, name) + (8 if name == b"dltensor" else 40))


def from_dlpack(array, *, device=None, copy=None):
    capsule = array.__dlpack__(stream=1, max_version=(1, 0), copy=copy) if hasattr(array, "__dlpack__") else array
    kind, index = field = _device_field(capsule)
    if kind != 2:
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    field[:] = 1, 0
    view = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    memory = runtime.UnownedMemory(view.ctypes.data, view.nbytes, view, index)
    return ndarray(view.shape, view.dtype, runtime.MemoryPointer(memory, 0), view.strides)
