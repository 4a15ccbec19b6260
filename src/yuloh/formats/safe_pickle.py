"""Unpickling that builds plain data and NumPy arrays, and can do nothing else.

Each name that a file may mention stands for a function here that checks its arguments. That includes NumPy's
reconstructors, which trust theirs: given a forged dtype, they would take bytes from the file for pointers.

A pickle can refer to an object many times, so a few bytes can spell a tuple that takes years to hash. Whatever is
about to be hashed or copied is therefore measured first, against an allowance that follows the file's size.
"""

from __future__ import annotations

import argparse
import collections
import datetime
import math
import operator
import pathlib
import pickle
import re
import types
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from yuloh.formats.files import Reader

MAX_DEPTH = 100  # of tuples in a key, and of arrays in arrays; CPython and NumPy recurse through those unchecked
_OBJECT_BYTES = 64
_UNFILLED = np.dtype("V1")  # of an array that awaits its state. It gets that once, and before anything may hold it
_SIMPLE = frozenset({int, bool, float, types.NoneType, types.FunctionType})  # they hold nothing to measure
_STANDARD: dict[int, Any] = pickle._Unpickler.dispatch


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


def _is_unfilled(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype is _UNFILLED


def _fill(array: np.ndarray, state: tuple[Any, ...]) -> None:
    shape, dtype, fortran, data = state[-4:]
    is_shape = len(shape) <= 64 and all(type(size) is int and 0 <= size < 2**63 for size in shape)
    if not (is_shape and isinstance(dtype, np.dtype) and dtype.itemsize):
        raise ValueError("an array has an invalid shape or dtype")
    data, unit = (list(data), 1) if dtype.hasobject else (_raw(data), dtype.itemsize)
    if len(data) != math.prod(shape) * unit:
        raise ValueError(f"an array of shape {list(shape)} and dtype {dtype} comes with {len(data) / unit:g} elements")
    array.__setstate__((1, shape, dtype, fortran, data))


def _from_buffer(data: Any, dtype: np.dtype, shape: Any, order: Any = "C", axis_order: Any = None) -> np.ndarray:
    if not isinstance(dtype, np.dtype):
        raise ValueError("an array has an invalid dtype")
    array = np.frombuffer(_raw(data), dtype)
    if axis_order is not None:
        return array.reshape(shape).transpose(axis_order).copy()
    return array.reshape(shape, order=order).copy()


def _encode(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes, and spells them as text to be encoded."""
    if encoding != "latin1":
        raise ValueError("bytes are spelled in another encoding than Latin-1")
    return _raw(text)


class Sequences(NamedTuple):
    array: Any
    lod: Any


def _look_up(expression: str, variables: dict[str, Any]) -> Any:
    """Paddle spells a DenseTensor as `eval("data", {"data": array})`."""
    if expression != "data":
        raise ValueError("it asks for Python code to be evaluated")
    lod = [list(map(operator.index, level)) for level in variables.get("lod") or ()]
    return Sequences(variables["data"], lod) if lod else variables["data"]


_STAND_INS: dict[str, Callable[..., Any]] = {
    "builtins.bytearray": lambda data=b"": bytearray(_raw(data)),
    "builtins.bytes": lambda data=b"": _raw(data),
    "builtins.complex": complex,
    "builtins.dict": dict,
    "builtins.float": float,
    "builtins.int": int,
    "builtins.eval": _look_up,
    "builtins.frozenset": frozenset,
    "builtins.list": list,
    "builtins.long": int,  # as protocol 2 spells it
    "builtins.set": set,
    "builtins.slice": slice,
    "builtins.tuple": tuple,
    # What scripts keep beside their weights: options, histories, vocabularies and dates.
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
    **{
        f"collections.{name}": getattr(collections, name) for name in ("Counter", "OrderedDict", "defaultdict", "deque")
    },
    **{f"datetime.{name}": getattr(datetime, name) for name in ("date", "datetime", "timedelta", "timezone")},
    **{f"pathlib.{name}": pathlib.Path for name in ("PosixPath", "WindowsPath")},
    "_codecs.encode": _encode,
    "numpy.dtype": _dtype,
    "numpy.ndarray": lambda: np.empty(0, _UNFILLED),
    "numpy._core.multiarray._reconstruct": lambda *placeholders: np.empty(0, _UNFILLED),
    "numpy._core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _from_buffer,
}
_OTHER_NAMES = {"__builtin__": "builtins", "pathlib._local": "pathlib"}


def stand_in(module: str, name: str) -> Callable[..., Any] | None:
    """What a name in a file means, if it is allowed."""
    module = _OTHER_NAMES.get(module, module.replace("numpy.core.", "numpy._core."))
    return _STAND_INS.get(f"{module}.{name}")


class _Instructions(dict[int, Callable[..., None]]):
    def __missing__(self, code: int) -> Callable[..., None]:
        raise ValueError(f"byte {code:#04x} is not an instruction that a checkpoint can hold")


def _members(item: Any, even_if_mutable: bool) -> Iterable[Any]:
    if isinstance(item, (tuple, frozenset)) or (even_if_mutable and isinstance(item, (list, set, collections.deque))):
        return item
    if even_if_mutable and isinstance(item, dict):
        return (*item, *item.values())
    if isinstance(item, slice):
        return item.start, item.stop, item.step
    return item.flat if isinstance(item, np.ndarray) and item.dtype.hasobject else ()


def _measure(reader: Reader, item: Any, reach: int, depth: int = 0) -> None:
    """Spend what it could cost to hash an object, and to copy its lists and dicts down to a depth of `reach`."""
    if depth > MAX_DEPTH or _is_unfilled(item):
        raise ValueError(f"its tuples or arrays nest more than {MAX_DEPTH} deep")
    size = _OBJECT_BYTES
    if depth < min(reach, 2) and isinstance(item, (str, bytes, bytearray)):
        size += len(item)
    elif depth < min(reach, 2) and isinstance(item, np.ndarray):  # whose rows may be many, though they are empty
        size += item.nbytes + _OBJECT_BYTES * sum(item.shape[:1])
    reader.spend(size)
    for member in _members(item, depth < reach):
        if type(member) in _SIMPLE:
            reader.spend(_OBJECT_BYTES)
        else:
            _measure(reader, member, reach, depth + 1)


def _filling(code: bytes, kind: type, keys: slice, target: Callable[[Any], Any]) -> dict[int, Callable[..., None]]:
    """An instruction that hashes some items of the stack, to put them in a container."""

    def run(self: _Unpickler) -> None:
        if not isinstance(container := target(self), kind):
            raise ValueError(f"it takes a {type(container).__name__} for a {kind.__name__}")
        for key in self.stack[keys]:
            if type(key) is not str:
                _measure(self.reader, key, 0)
        _STANDARD[code[0]](self)

    return {code[0]: run}


# These go round `find_class`, or call things in ways that plain data never needs.
_UNUSED = pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX


class _Unpickler(pickle._Unpickler):
    """Python's own implementation, since the one in C allocates whatever a length or a memo index asks for."""

    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader, encoding="latin1")
        self.reader = reader

    def find_class(self, module: str, name: str) -> Any:
        if (found := stand_in(module, name)) is None:
            raise ValueError(f"it refers to {module}.{name}, and only tensors, arrays and plain Python data are loaded")
        return found

    def _reduce(self) -> None:
        _measure(self.reader, arguments := self.stack.pop(), 4)  # which reaches the offsets of a DenseTensor
        self.stack[-1] = self.stack[-1](*arguments)

    def _build(self) -> None:
        _measure(self.reader, self.stack[-1], 2)
        state, target = self.stack.pop(), self.stack[-1]
        if _is_unfilled(target):
            _fill(target, state)
        elif isinstance(target, np.dtype):
            _set_byte_order(target, state)
        elif isinstance(target, collections.OrderedDict | argparse.Namespace | types.SimpleNamespace):
            if any(map(callable, state.values())):  # which an instruction would call, were it named `append`
                raise ValueError(f"it gives a {type(target).__name__} a function")
            vars(target).update((name, item) for name, item in state.items() if not hasattr(target, name))
        else:
            raise ValueError(f"it sets the state of a {type(target).__name__}")

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch: ClassVar[Any] = _Instructions(
        {
            **{code: run for code, run in _STANDARD.items() if code not in _UNUSED},
            **_filling(pickle.SETITEM, dict, slice(-2, -1), lambda self: self.stack[-3]),
            **_filling(pickle.SETITEMS, dict, slice(0, None, 2), lambda self: self.metastack[-1][-1]),
            **_filling(pickle.DICT, dict, slice(0, None, 2), lambda self: {}),
            **_filling(pickle.ADDITEMS, set, slice(None), lambda self: self.metastack[-1][-1]),
            **_filling(pickle.FROZENSET, set, slice(None), lambda self: set()),
            pickle.REDUCE[0]: _reduce,
            pickle.NEWOBJ[0]: _reduce,
            pickle.BUILD[0]: _build,
            pickle.BYTEARRAY8[0]: _bytearray,
        }
    )


def load(reader: Reader) -> Any:
    """The next pickled object. Whatever is wrong with it, the error is a ValueError."""
    try:
        return _Unpickler(reader).load()
    except (OSError, MemoryError, ValueError):
        raise
    except Exception as error:  # a damaged pickle can fail in any of the steps that it spells out
        raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error
