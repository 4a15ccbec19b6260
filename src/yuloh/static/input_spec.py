"""The description of a model's input."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from yuloh.core.dtype import DTypeLike, as_dtype
from yuloh.core.tensor import Tensor


def _size(size: Any) -> int:
    if size is not None and not isinstance(size, Integral):
        raise ValueError(f"the sizes of an InputSpec must be integers or None, got {size!r}")
    return -1 if size is None else max(int(size), -1)


class InputSpec:
    """The shape, dtype and name of an input. A size of None or -1 may be anything."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"the shape of an InputSpec must be a list or a tuple, got {shape!r}")
        self.shape = tuple(map(_size, shape))
        self.dtype = None if dtype is None else as_dtype(dtype)
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        if not isinstance(tensor, Tensor):
            raise ValueError(f"InputSpec.from_tensor takes a tensor, got {type(tensor).__name__}")
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> Self:
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int | None]) -> Self:
        """Put a batch axis in front, in place."""
        sizes = batch_size if isinstance(batch_size, Sequence) else [batch_size]
        if len(sizes) != 1:
            raise ValueError(f"a batch has one size, got {batch_size}")
        self.shape = (_size(sizes[0]), *self.shape)
        return self

    def unbatch(self) -> Self:
        """Drop the first axis, in place."""
        if not self.shape:
            raise ValueError("a 0-D InputSpec has no batch axis to drop")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((tuple(self.shape), self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={item}' for key, item in vars(self).items())})"
