"""Tensors that lie in a file."""

from __future__ import annotations

import os

import numpy as np

from yuloh.core.dlpack import share_array
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.tensor import Tensor


class MmapStorage:
    """The first `nbytes` of a file, mapped into memory. Writing to a slice leaves the file alone."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        if not 0 < nbytes <= (size := os.path.getsize(filename)):
            raise ValueError(f"(InvalidArgument) cannot map {nbytes} bytes of {filename}, which has {size}")
        self._bytes = np.asarray(np.memmap(filename, np.uint8, "c", shape=nbytes))

    def get_slice(self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1) -> Tensor:
        """`stop - start` elements from the byte `start` on, as Paddle counts them. A `stop` of -1 takes them all."""
        size, rest = (dtype := numpy_dtype(dtype)).itemsize, self._bytes[start:]
        count = len(rest) // size if stop == -1 else stop - start
        if step != 1 or start < 0 or not 0 <= count * size <= len(rest):
            raise ValueError(
                f"(InvalidArgument) get_slice: {len(self._bytes)} bytes have no slice {start}:{stop}:{step} of {dtype}"
            )
        return share_array(np.require(rest[: count * size].view(dtype), requirements="A"))
