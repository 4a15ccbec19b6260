"""Unpickling that builds plain data and NumPy arrays, and can do nothing else.

Each name that a file may mention stands for a function here that checks its arguments. That includes NumPy's
reconstructors, which trust theirs: given a forged dtype, they would take bytes from the file for pointers.
"""

from __future__ import annotations

import collections
import math
import pickle
import re
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from yuloh.formats.files import Reader


def _dtype(code: str, *flags: Any) -> np.dtype:
    if not re.fullmatch(r"[biufcSUO]\d+", code):
        raise ValueError(f"arrays of dtype {code!r} are not supported")
    return np.dtype("O" if code[0] == "O" else code, False, True)


def _set_byte_order(dtype: Any, state: tuple[Any, ...]) -> None:
    """Take the byte order from a dtype's state. Its sizes and flags follow from the type code."""
    _, _, true_state = dtype.newbyteorder(state[1]).__reduce__()
    dtype.__setstate__(true_state)


def _raw(data: Any) -> bytes:
    if not isinstance(data, bytes | bytearray | str):
        raise ValueError(f"expected bytes, got {type(data).__name__}")
    return data.encode("latin1") if isinstance(data, str) else bytes(data)  # Python 2 wrote them as a string


def _fill(array: np.ndarray, state: tuple[Any, ...]) -> None:
    shape, dtype, fortran, data = state[-4:]
    if not isinstance(dtype, np.dtype) or not dtype.itemsize or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("an array has an invalid shape or dtype")
    data, unit = (list(data), 1) if dtype.hasobject else (_raw(data), dtype.itemsize)
    if len(data) != math.prod(shape) * unit:
        raise ValueError(f"an array of shape {list(shape)} and dtype {dtype} comes with {len(data) / unit:g} elements")
    array.__setstate__((1, shape, dtype, fortran, data))


def _from_buffer(data: Any, dtype: np.dtype, shape: Any, order: Any = "C", axis_order: Any = None) -> np.ndarray:
    array = np.frombuffer(_raw(data), dtype)
    if axis_order is not None:
        return array.reshape(shape).transpose(axis_order).copy()
    return array.reshape(shape, order=order).copy()


def _encode(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes, and spells them as text to be encoded."""
    if encoding != "latin1":
        raise ValueError(f"bytes are spelled in the encoding {encoding!r}")
    return _raw(text)


class Sequences(NamedTuple):
    array: Any
    lod: Any


def _look_up(expression: str, variables: dict[str, Any]) -> Any:
    """Paddle spells a DenseTensor as `eval("data", {"data": array})`."""
    if expression != "data":
        raise ValueError("it asks for Python code to be evaluated")
    return Sequences(variables["data"], variables["lod"]) if variables.get("lod") else variables["data"]


_STAND_INS: dict[str, Callable[..., Any]] = {
    "builtins.bytearray": lambda data=b"": bytearray(_raw(data)),
    "builtins.bytes": lambda data=b"": _raw(data),
    "builtins.complex": complex,
    "builtins.eval": _look_up,
    "builtins.frozenset": frozenset,
    "builtins.list": list,
    "builtins.set": set,
    "builtins.slice": slice,
    "builtins.tuple": tuple,
    "collections.OrderedDict": collections.OrderedDict,
    "_codecs.encode": _encode,
    "numpy.dtype": _dtype,
    "numpy.ndarray": lambda: np.empty(0),
    "numpy._core.multiarray._reconstruct": lambda *placeholders: np.empty(0),
    "numpy._core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _from_buffer,
}


def stand_in(module: str, name: str) -> Callable[..., Any] | None:
    """What a name in a file means, if it is allowed."""
    module = "builtins" if module == "__builtin__" else module.replace("numpy.core.", "numpy._core.")
    return _STAND_INS.get(f"{module}.{name}")


class _Instructions(dict[int, Callable[..., None]]):
    def __missing__(self, code: int) -> Callable[..., None]:
        raise ValueError(f"byte {code:#04x} is not an instruction that a checkpoint can hold")


class _Unpickler(pickle._Unpickler):
    """Python's own implementation, since the one in C allocates whatever a length or a memo index asks for."""

    stack: list[Any]
    read: Callable[[int], bytes]

    def find_class(self, module: str, name: str) -> Any:
        if (found := stand_in(module, name)) is None:
            raise ValueError(f"it refers to {module}.{name}, and only tensors, arrays and plain Python data are loaded")
        return found

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, np.ndarray):
            _fill(target, state)
        elif isinstance(target, np.dtype):
            _set_byte_order(target, state)
        elif isinstance(target, collections.OrderedDict):
            vars(target).update((name, item) for name, item in state.items() if not hasattr(target, name))
        else:
            raise ValueError(f"it sets the state of a {type(target).__name__}")

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch: ClassVar[Any] = _Instructions(
        {
            **{
                code: run
                for code, run in pickle._Unpickler.dispatch.items()
                if code not in pickle.EXT1 + pickle.EXT2 + pickle.EXT4  # these go round `find_class`
            },
            pickle.BUILD[0]: _build,
            pickle.BYTEARRAY8[0]: _bytearray,
        }
    )


def load(reader: Reader) -> Any:
    """The next pickled object. Whatever is wrong with it, the error is a ValueError."""
    try:
        return _Unpickler(reader, encoding="latin1").load()
    except (OSError, MemoryError, ValueError):
        raise
    except Exception as error:  # a damaged pickle can fail in any of the steps that it spells out
        raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error
