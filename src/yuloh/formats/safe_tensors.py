"""The safetensors file: named tensors, and nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from yuloh.core.conversion import as_array
from yuloh.core.dtype import BY_NAME
from yuloh.core.tensor import Tensor
from yuloh.formats.files import Reader

_FAMILIES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex", "BOOL": "bool"}
_FLOAT8S = {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}


def is_next(reader: Reader) -> bool:
    """It begins with the length of a JSON object."""
    start = reader.peek(9)
    return start[8:] == b"{" and int.from_bytes(start[:8], "little") < 2**32


def write(stream: BinaryIO, state: Any) -> None:
    import safetensors.numpy

    if not isinstance(state, Mapping):
        raise TypeError(f"(InvalidType) save: safetensors holds a dict of tensors, got {type(state).__name__}")
    for name, item in state.items():
        if not isinstance(name, str) or not isinstance(item, Tensor | np.ndarray):
            raise TypeError(
                f"(InvalidType) save: safetensors holds named tensors, but {name!r} is a {type(item).__name__}"
            )
    try:
        stream.write(safetensors.numpy.save({name: as_array(item) for name, item in state.items()}))
    except safetensors.SafetensorError as error:
        raise TypeError(f"(InvalidType) save: {error}") from None


def _array(name: str, dtype: str, shape: list[int], data: bytearray) -> np.ndarray:
    family = dtype.rstrip("0123456789")
    if (known := BY_NAME.get(_FLOAT8S.get(dtype) or _FAMILIES.get(family, family) + dtype[len(family) :])) is None:
        raise ValueError(f"{name} has the dtype {dtype}, which tensors cannot have")
    return np.require(np.frombuffer(data, known.numpy).reshape(shape), requirements=["A", "W"])


def read(reader: Reader) -> dict[str, np.ndarray]:
    import safetensors

    try:
        entries = safetensors.deserialize(reader.read(reader.remaining))
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    return {name: _array(name, **fields) for name, fields in sorted(entries, key=lambda entry: entry[0])}
