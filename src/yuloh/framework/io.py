"""Saving and loading tensors, state dicts and whatever plain data holds them."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from yuloh.core.conversion import to_tensor
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.parameter import Parameter
from yuloh.core.tensor import Tensor, wrap
from yuloh.engine.device import on_host
from yuloh.formats import checkpoint, safe_tensors, tensor_record
from yuloh.formats.files import Reader, replacing

__all__ = ["save", "load"]

EagerParamBase = Parameter

Location: TypeAlias = str | os.PathLike[str] | BinaryIO


def _settings(caller: str, configs: dict[str, Any], **defaults: Any) -> list[Any]:
    if unknown := sorted(configs.keys() - defaults.keys()):
        raise ValueError(f"(InvalidArgument) {caller}: unknown settings {unknown}; choose from {list(defaults)}")
    return list((defaults | configs).values())


def _is_stream(path: Any, caller: str, ability: str) -> bool:
    if isinstance(path, str | os.PathLike):
        return False
    if not hasattr(path, ability):
        raise ValueError(f"(InvalidArgument) {caller}: expected a path or a binary stream, got {type(path).__name__}")
    return True


def _is_pickle(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as stream:
        return stream.read(1) == pickle.PROTO


def save(obj: Any, path: Location, protocol: int = 4, **configs: Any) -> None:
    """Write a tensor, a state dict or any nesting of them and plain data, to a file or a binary stream.

    A file is replaced only once the new one is complete. With `use_binary_format=True`, one tensor is written as
    a binary record instead of a pickle. With `safetensors=True`, a flat dict of tensors is written in that format.
    A Program that only infers is written as a model file, without the values of its parameters.
    """
    binary, safe, protocol = _settings(
        "save", configs, use_binary_format=False, safetensors=False, pickle_protocol=protocol
    )
    if protocol not in (2, 3, 4):
        raise ValueError(f"(InvalidArgument) save: protocol must be 2, 3 or 4, got {protocol!r}")
    if binary and not isinstance(obj, Tensor | DenseTensor):
        raise NotImplementedError(f"(Unimplemented) save: the binary format holds a tensor, got {type(obj).__name__}")
    if is_program := hasattr(obj, "global_block"):
        from yuloh.static.io import serialize_whole  # eager scripts need not load it

        obj = serialize_whole(obj, isinstance(path, str | os.PathLike) and os.fspath(path).endswith(".json"))
    target: Any = path
    if not (is_stream := _is_stream(path, "save", "write")) and not os.path.basename(target):
        raise ValueError(f"(InvalidArgument) save: the path {path!r} has no file name")
    with contextlib.nullcontext(target) if is_stream else replacing(target) as stream:
        if is_program:
            stream.write(obj)
        elif binary and isinstance(obj, DenseTensor):
            tensor_record.write(stream, on_host(obj._held()._data), obj.checked_offsets())
        elif binary:
            tensor_record.write(stream, on_host(obj._data))
        elif safe:
            safe_tensors.write(stream, obj)
        else:
            checkpoint.write(stream, obj, protocol)


def load(path: Location, **configs: Any) -> Any:
    """Read what `save` wrote. No code that the file names is run, so objects of other classes are refused.

    With `return_numpy=True` tensors come as arrays. With `keep_name_table=True` a state dict keeps its table
    from keys to tensor names. A safetensors file is recognised without `safetensors=True`. A model file whose name
    ends in ".pdmodel" or ".json" gives its Program.
    """
    as_numpy, keep_name_table, safe = _settings(
        "load", configs, return_numpy=False, keep_name_table=False, safetensors=False
    )
    source: Any = path
    if not (is_stream := _is_stream(path, "load", "read")) and not os.path.isfile(source):
        raise ValueError(f"(NotFound) load: there is no file {os.fspath(source)!r}")
    if not is_stream and os.fspath(source).endswith((".pdmodel", ".json")) and not _is_pickle(source):
        from yuloh.formats.reading import load_model  # eager scripts need not load it

        return load_model(source).program
    with contextlib.nullcontext(source) if is_stream else open(source, "rb") as stream:
        try:
            reader = Reader(stream)
            if safe or safe_tensors.is_next(reader):
                convert = checkpoint.stored_form if as_numpy else wrap
                return {name: convert(array) for name, array in safe_tensors.read(reader).items()}
            if reader.peek(len(tensor_record.VERSION)) != tensor_record.VERSION:
                return checkpoint.read(reader, as_numpy, keep_name_table)
            array, lod = tensor_record.read_with_offsets(reader)
            if reader.remaining and not is_stream:
                raise ValueError(f"{reader.remaining} bytes follow its first tensor")
            return checkpoint.stored_form(array) if as_numpy else DenseTensor(wrap(array), lod) if lod else wrap(array)
        except ValueError as error:
            name = repr(str(stream.name)) if hasattr(stream, "name") else "the stream"
            raise ValueError(f"(InvalidArgument) load: cannot read {name}: {error}") from error


# Libraries that unpickle checkpoints themselves finish the job with these.


def _parse_every_object(obj: Any, condition_func: Callable[[Any], bool], convert_func: Callable[[Any], Any]) -> Any:
    """The same nesting, with the parts that meet the condition converted."""
    if condition_func(obj):
        return convert_func(obj)
    parse = functools.partial(_parse_every_object, condition_func=condition_func, convert_func=convert_func)
    if type(obj) in (dict, OrderedDict):
        return type(obj)(zip(obj, map(parse, obj.values())))
    return type(obj)(map(parse, obj)) if type(obj) in (list, tuple, set) else obj


def _transformed_from_lodtensor(obj: Any) -> bool:
    return isinstance(obj, np.ndarray)


def _to_LodTensor(ndarray: np.ndarray) -> DenseTensor:
    return DenseTensor(to_tensor(ndarray))
