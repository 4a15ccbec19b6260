"""Paddle's binary record of one tensor: a header, a TensorDesc message, and the elements in C order."""

from __future__ import annotations

import io
import math
import struct
from typing import BinaryIO

import numpy as np

from yuloh.core.dtype import BY_NAME, TYPE_CODES
from yuloh.core.lod import LoD, fault
from yuloh.engine.cpu import CPU
from yuloh.formats.files import Reader

VERSION = bytes(4)  # how every record starts, and no pickle does
MAX_RANK = 64  # as in NumPy

_DTYPES = {code: BY_NAME[name].numpy for name, code in TYPE_CODES.items()}
_DTYPE_FIELD, _SIZE_FIELD = 0x08, 0x10  # protobuf's tags for the integer fields 1 and 2


def dtype_of(code: int) -> np.dtype:
    if code not in _DTYPES:
        raise ValueError(f"a tensor has the unknown dtype code {code}")
    return _DTYPES[code]


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def _read_varint(reader: Reader) -> int:
    number = 0
    for shift in range(0, 64, 7):
        (byte,) = reader.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number in a tensor's description does not end")


def _read_description(message: bytes) -> tuple[np.dtype, list[int]]:
    reader = Reader(io.BytesIO(message))
    fields: dict[int, list[int]] = {_DTYPE_FIELD: [], _SIZE_FIELD: []}
    while reader.remaining:
        if (tag := _read_varint(reader)) not in fields:
            raise ValueError(f"a tensor's description has the unknown tag {tag}")
        fields[tag].append(_read_varint(reader))
    if len(codes := fields[_DTYPE_FIELD]) != 1:
        raise ValueError(f"a tensor has {len(codes)} dtypes")
    if len(fields[_SIZE_FIELD]) > MAX_RANK:
        raise ValueError(f"a tensor has more than {MAX_RANK} axes")
    return dtype_of(codes[0]), fields[_SIZE_FIELD]


def write(stream: BinaryIO, array: np.ndarray, lod: LoD = ()) -> None:
    numbers = [_DTYPE_FIELD, TYPE_CODES[array.dtype.name], *(n for size in array.shape for n in (_SIZE_FIELD, size))]
    description = b"".join(map(_varint, numbers))
    levels = b"".join(struct.pack("<Q", level.nbytes) + level.astype("<i8").tobytes() for level in lod)
    stream.write(struct.pack("<4sQ", VERSION, len(lod)) + levels)
    stream.write(struct.pack("<4si", VERSION, len(description)) + description)
    stream.write(array.ravel().view(np.uint8).data)


def read(reader: Reader) -> np.ndarray:
    return read_with_offsets(reader)[0]


def read_with_offsets(reader: Reader) -> tuple[np.ndarray, LoD]:
    version, lod_levels = reader.unpack("<4sQ")
    lod = tuple(np.frombuffer(reader.read(*reader.unpack("<Q")), "<i8") for _ in range(lod_levels))
    inner_version, length = reader.unpack("<4si")
    if not version == inner_version == VERSION:
        raise ValueError("a tensor record has an unknown version")
    dtype, shape = _read_description(reader.read(length))
    if reason := fault(lod, (*shape, 0)[0], 0):
        raise ValueError(f"a tensor's sequence offsets are wrong: {reason}")
    stored = np.frombuffer(reader.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    aligned = CPU.empty(tuple(shape), dtype)  # which products read a fifth faster than NumPy's own memory
    aligned[...] = stored
    return aligned, lod
