"""The IDX format of MNIST: two zero bytes, a type, a rank, big-endian 32-bit sizes, then the elements."""

from __future__ import annotations

import gzip
import io
import math
import os
import struct
import zlib

import numpy as np

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 0x08
_CHUNK = 1 << 22


def _take(stream: io.BufferedIOBase, count: int, what: str) -> bytearray:
    """Read in chunks, so that memory follows what the file holds rather than what its header claims."""
    data = bytearray()
    while len(data) < count and (chunk := stream.read(min(count - len(data), _CHUNK))):
        data += chunk
    if len(data) < count:
        raise ValueError(f"it is truncated: {what} needs {count} bytes, and only {len(data)} are there")
    return data


def _parse(stream: io.BufferedIOBase, rank: int) -> np.ndarray:
    magic, expected = _take(stream, 4, "the header"), bytes([0, 0, _UNSIGNED_BYTES, rank])
    if magic != expected:
        raise ValueError(
            f"it starts with {magic.hex()}, and a {rank}-D IDX array of bytes starts with {expected.hex()}"
        )
    shape = list(struct.unpack(f">{rank}I", _take(stream, 4 * rank, "the header")))
    data = _take(stream, math.prod(shape), f"its shape {shape}")
    if stream.read(1):  # reaching the end is also what makes gzip verify its checksum
        raise ValueError(f"it holds more data than its shape {shape} allows")
    return np.frombuffer(data, np.uint8).reshape(shape)


def read_idx(path: str | os.PathLike[str], rank: int) -> np.ndarray:
    """The array of bytes in a file, which may be gzipped whatever its name."""
    with open(path, "rb") as file:
        try:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file, rank)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"cannot read {path}: its gzip data is truncated or corrupt ({error})") from None
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from None
