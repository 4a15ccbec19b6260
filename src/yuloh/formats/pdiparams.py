"""The `.pdiparams` file: a program's stored tensors as nameless records, in the order of their names."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import BinaryIO

import numpy as np

from yuloh.formats import tensor_record
from yuloh.formats.files import Reader


def write(stream: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    for name in sorted(arrays):
        tensor_record.write(stream, arrays[name])


def read(stream: BinaryIO, names: Collection[str]) -> dict[str, np.ndarray]:
    reader = Reader(stream)
    arrays: dict[str, np.ndarray] = {}
    for name in sorted(names):
        if not reader.remaining:
            raise ValueError(f"it holds {len(arrays)} tensors, but the program has {len(names)}")
        try:
            arrays[name] = tensor_record.read(reader)
        except ValueError as error:
            raise ValueError(f"{error} (while reading {name})") from None
    if reader.remaining:
        raise ValueError(f"{reader.remaining} bytes are left after the {len(names)} tensors that the program has")
    return arrays
