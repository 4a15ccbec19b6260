"""The pickles of `paddle.save`, such as .pdparams and .pdopt files.

A state dict is stored as a dict of arrays, with a table of the tensors' names. Anywhere else, a tensor is
stored as a pair of its name and its array.
"""

from __future__ import annotations

import inspect
import itertools
import pickle
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.dtype import BY_NUMPY
from yuloh.core.tensor import Size, Tensor, wrap
from yuloh.engine.device import on_host
from yuloh.engine.dtypes import BFLOAT16, FLOAT8S
from yuloh.formats import safe_pickle
from yuloh.formats.files import Reader

NAME_TABLE = "StructuredToParameterName@@"
SPLIT_TABLE = "UnpackBigParamInfor@@"
MAX_PIECE_BYTES = 2**30 - 1  # protocols 2 and 3 cannot hold an object of 4 GiB
_LARGE = 1 << 16  # bytes


def _contents(root: Any) -> Iterator[Any]:
    """An object and all that is nested in it, each once."""
    seen, frontier = set(), [root]
    while frontier:
        if id(item := frontier.pop()) not in seen:
            seen.add(id(item))
            yield item
            frontier += item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()


def stored_form(array: np.ndarray) -> np.ndarray:
    """In C order, with bfloat16 as its bit patterns."""
    array = np.asarray(array, order="C")
    return array.view(np.uint16) if array.dtype == BFLOAT16 else array


def _array_of(tensor: Tensor) -> np.ndarray:
    if tensor._spec.dtype == np.uint16:
        raise TypeError(f"(InvalidType) save: uint16 tensor {tensor.name} would load as bfloat16; cast it to int32")
    if tensor._spec.dtype in FLOAT8S:
        raise TypeError(f"(InvalidType) save: float8 tensor {tensor.name} would load as int8; use safetensors=True")
    return stored_form(on_host(tensor._data))


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Tensor):
            return tuple, ((item.name, _array_of(item)),)
        if isinstance(item, DenseTensor):  # Paddle's spelling, with the offsets where it does not look
            lod = [level.tolist() for level in item.checked_offsets()]
            return eval, ("data", {"data": _array_of(item._held()), "lod": lod})
        if isinstance(item, Size):
            return list, (tuple(item),)
        if inspect.isclass(item) or inspect.isroutine(item):
            if not safe_pickle.stand_in(str(item.__module__), item.__name__):
                message = f"paddle.load will refuse this file, since {item.__qualname__} is not plain data"
                warnings.warn(message, stacklevel=4)
        elif hasattr(type(item), "state_dict"):
            raise ValueError(f"(InvalidArgument) save: cannot save a {type(item).__name__}; save its state_dict()")
        return NotImplemented


class _UncopyingPickler(_Pickler):
    """Writes protocol 4, but the elements of large arrays straight from their memory, which only protocol 5 can.

    The two spell those as the same bytes. Otherwise a copy of every array would be kept until the end.
    """

    def __init__(self, stream: BinaryIO) -> None:
        turns = itertools.count()

        def write(data: Any) -> None:
            stream.write(memoryview(data) if next(turns) else pickle.PROTO + b"\x04" + data[2:])

        super().__init__(types.SimpleNamespace(write=write), 5)

    def reducer_override(self, item: Any) -> Any:
        if not isinstance(item, np.ndarray):
            return super().reducer_override(item)
        if not (type(item) is np.ndarray and item.nbytes >= _LARGE and _is_numeric(item) and item.flags.c_contiguous):
            return item.__reduce_ex__(4)
        elements = pickle.PickleBuffer(item.reshape(-1).view(np.uint8).data.toreadonly())
        return *np.empty(0).__reduce__()[:2], (1, item.shape, item.dtype, False, elements)


def _is_state_dict(item: Any) -> bool:
    """Whether it holds only tensors, and dicts of settings such as a scheduler's."""
    return isinstance(item, dict) and all(
        isinstance(entry, Tensor)
        or (isinstance(entry, dict) and not any(isinstance(inner, Tensor) for inner in _contents(entry)))
        for entry in item.values()
    )


def _split_big_arrays(state: dict[Any, Any]) -> None:
    for key, array in list(state.items()):
        if isinstance(array, np.ndarray) and array.size > (step := MAX_PIECE_BYTES // array.itemsize):
            flat = state.pop(key).reshape(-1)
            pieces = {f"{key}@@.{start // step}": flat[start : start + step] for start in range(0, flat.size, step)}
            state.update(pieces)
            state.setdefault(SPLIT_TABLE, {})[key] = {"OriginShape": array.shape, "slices": list(pieces)}


def _join_big_arrays(state: dict[Any, Any], reader: Reader) -> None:
    for key, entry in state.pop(SPLIT_TABLE, {}).items():
        if not all(isinstance(name, str) for name in entry["slices"]):
            raise TypeError("a piece of an array has no name")
        pieces = [state.pop(name) for name in entry["slices"]]
        if not all(map(_is_numeric, pieces)):
            raise TypeError("a piece of an array is something else")
        reader.spend(sum(piece.size * 16 for piece in pieces))  # in the widest dtype that they could be promoted to
        state[key] = np.concatenate(pieces).reshape(entry["OriginShape"])


def write(stream: BinaryIO, item: Any, protocol: int) -> None:
    if _is_state_dict(item):
        names = {key: entry.name for key, entry in item.items() if isinstance(entry, Tensor)}
        item = {**item, **{key: _array_of(item[key]) for key in names}, NAME_TABLE: names}
        if protocol == 4:
            return _UncopyingPickler(stream).dump(item)
        _split_big_arrays(item)
    _Pickler(stream, protocol).dump(item)


def _is_numeric(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.newbyteorder("=") in BY_NUMPY


def _is_named_array(item: Any) -> bool:
    return type(item) is tuple and len(item) == 2 and isinstance(item[0], str) and _is_numeric(item[1])


def _replaced(root: Any, matches: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """`root` with the matching objects converted. Lists and dicts change in place, so shared ones stay shared."""
    done: dict[int, tuple[Any, Any]] = {}  # with the original, which keeps its id from being used again

    # A closure that referred to itself would keep all the arrays until the collector next ran.
    def visit(item: Any, again: Callable[..., Any]) -> Any:
        if id(item) in done:
            return done[id(item)][1]
        if matches(item):
            done[id(item)] = item, convert(item)
        elif isinstance(item, tuple):
            done[id(item)] = item, tuple(again(member, again) for member in item)
        elif isinstance(item, list | dict):
            done[id(item)] = item, item
            for key in list(item) if isinstance(item, dict) else range(len(item)):
                item[key] = again(item[key], again)
        else:
            return item
        return done[id(item)][1]

    return visit(root, visit)


def _restored(reader: Reader, item: Any, as_numpy: bool, keep_name_table: bool) -> Any:
    taken: set[int] = set()

    def restore(name: str | None, array: np.ndarray) -> Any:
        shared = id(array) in taken  # as tied weights are in the file
        taken.add(id(array))
        reader.spend(array.nbytes)
        array = array.astype(array.dtype.newbyteorder("="), order="C", copy=shared)
        if as_numpy:
            return array
        tensor = wrap(array.view(BFLOAT16) if array.dtype == np.uint16 else array)
        tensor._name = name
        return tensor

    def sequences(stored: safe_pickle.Sequences) -> Any:
        if not _is_numeric(stored.array):
            raise TypeError(f"sequences are made of a {type(stored.array).__name__}")
        if as_numpy:
            return stored.array
        (result := DenseTensor(restore(None, stored.array), stored.lod)).checked_offsets()
        return result

    item = _replaced(item, lambda part: isinstance(part, safe_pickle.Sequences), sequences)
    if isinstance(item, dict):
        _join_big_arrays(item, reader)
        if NAME_TABLE in item:
            names = item[NAME_TABLE] if keep_name_table else item.pop(NAME_TABLE)
            # Tools that edit a checkpoint as a dict of arrays often leave its table stale.
            item.update({key: restore(names.get(key), entry) for key, entry in item.items() if _is_numeric(entry)})
            return item
    if any(map(_is_named_array, _contents(item))):
        return _replaced(item, _is_named_array, lambda pair: restore(*pair))
    return _replaced(item, _is_numeric, lambda array: restore(None, array))


def read(reader: Reader, as_numpy: bool, keep_name_table: bool) -> Any:
    """The next object. Bare arrays become tensors too, unless it marks its tensors with names."""
    item = safe_pickle.load(reader)
    try:
        return _restored(reader, item, as_numpy, keep_name_table)
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"its contents are inconsistent ({type(error).__name__}: {error})") from error
