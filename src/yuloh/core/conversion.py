"""Making tensors from Python and NumPy data."""

from __future__ import annotations

import contextlib
import struct
from typing import Any

import numpy as np

from yuloh.core.dtype import BY_NUMPY, DTypeLike, numpy_dtype
from yuloh.core.mode import Recorder, current_mode
from yuloh.core.place import Place, as_place, current_device, is_gpu
from yuloh.core.tensor import Tensor, copied, method, wrap
from yuloh.engine import dtypes
from yuloh.engine.device import on_host

_CODES = {int: "q", float: "d"}  # `struct` packs a list in a third of NumPy's time


def _unwrapped(data: Any) -> Any:
    if isinstance(data, Tensor):
        return on_host(data._data)
    if not isinstance(data, (list, tuple)):
        return data
    if not (kinds := set(map(type, data))) <= dtypes.NUMBER_TYPES.keys():
        return [_unwrapped(item) for item in data]
    if len(data) >= 64 and len(kinds) == 1 and (kind := kinds.pop()) in _CODES:
        with contextlib.suppress(struct.error):  # an integer is too large
            return np.frombuffer(struct.pack(f"{len(data)}{_CODES[kind]}", *data), dtypes.NUMBER_TYPES[kind])
    return data


def as_array(data: Any, dtype: DTypeLike = None) -> np.ndarray:
    """A fresh C-ordered NumPy array of a tensor dtype. Python floats take the default dtype; arrays keep their own."""
    typed = isinstance(data, np.ndarray | np.generic | Tensor)
    try:
        array = np.asarray(_unwrapped(data))
    except ValueError as error:
        raise ValueError(f"(InvalidArgument) to_tensor: the nested lists differ in length: {error}") from None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype not in BY_NUMPY:
        raise TypeError(f"(InvalidType) to_tensor: cannot make a tensor from {type(data).__name__} of {array.dtype}")
    if (
        array.dtype == np.uint16
        and not isinstance(data, Tensor)
        and numpy_dtype(dtype, dtypes.BFLOAT16) == dtypes.BFLOAT16
    ):
        array = array.view(dtypes.BFLOAT16)
    natural = array.dtype
    if not typed and natural in (dtypes.FLOAT64, dtypes.COMPLEX128):
        default = numpy_dtype(None)
        natural = default if natural == dtypes.FLOAT64 else dtypes.join(default, dtypes.COMPLEX64)
    wanted = numpy_dtype(dtype, natural)
    if wanted == array.dtype:
        return copied(array) if array.size > 4096 else np.array(array, order="C")
    if dtypes.is_complex(array.dtype) and wanted.kind not in "bc":
        array = array.real
    if limit := dtypes.FLOAT8S.get(wanted):
        array = array.astype(np.float32).clip(-limit, limit)
    with np.errstate(all="ignore"):
        return np.array(array, wanted, order="C")


def _holds_tensor(data: Any) -> bool:
    return isinstance(data, Tensor) or (isinstance(data, list | tuple) and any(map(_holds_tensor, data)))


def _recorded(data: Any, dtype: DTypeLike, recorder: Recorder) -> Tensor:
    if not _holds_tensor(data):
        return recorder.constant(as_array(data, dtype))
    if not isinstance(data, Tensor):
        data = recorder.stacked([_recorded(item, dtype, recorder) for item in data])
    return data.detach().cast(data.dtype if dtype is None else dtype)


def to_tensor(
    data: Any, dtype: DTypeLike = None, place: Place | str | None = None, stop_gradient: bool = True
) -> Tensor:
    """A new tensor holding a copy of a number, nested lists, an array or a tensor."""
    device, recorder = None if place is None else as_place(place).device, current_mode().recorder
    if recorder is not None:
        tensor = _recorded(data, dtype, recorder)
    elif isinstance(data, Tensor) and is_gpu(data._spec.device):
        tensor = wrap(data._data.astype(numpy_dtype(dtype, data._spec.dtype)), device or current_device())
    else:
        tensor = wrap(as_array(data, dtype), device)
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


def as_tensor(data: Any, beside: Tensor | None = None) -> Tensor:
    """Data that is not yet a tensor goes to the device of `beside`."""
    return data if isinstance(data, Tensor) else to_tensor(data, place=None if beside is None else beside.place)


def plain(argument: Any) -> Any:
    """An attribute as hashable Python data: tensors and arrays become numbers, and lists become tuples.

    Inside a list, a tensor of shape [1] counts as a number.
    """
    if isinstance(argument, Tensor | np.ndarray | np.generic):
        argument = argument.tolist()
    if isinstance(argument, list | tuple | range) and not hasattr(argument, "_fields"):
        return tuple(item.item() if isinstance(item, Tensor) and item.size == 1 else plain(item) for item in argument)
    return argument


@method
def __init__(
    self: Tensor,
    value: Any = (),
    place: Place | str | None = None,
    persistable: bool = False,
    zero_copy: bool = False,
    name: str | None = None,
    stop_gradient: bool = True,
) -> None:
    array = as_array(value)
    shares = zero_copy and isinstance(value, np.ndarray) and value.dtype == array.dtype and value.flags.aligned
    made = wrap(value if shares else array, as_place(place).device)
    self._data, self._spec = made._data, made._spec
    if shares and self._data is value:
        self._shared_data()
    self.persistable, self._name, self.stop_gradient = persistable, name, stop_gradient
