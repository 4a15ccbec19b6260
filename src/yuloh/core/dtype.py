"""Paddle's element types, and the ways in which users spell them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from yuloh.engine.dtypes import BFLOAT16, FLOAT8S, FLOAT32, DType, is_floating

DTypeLike: TypeAlias = Any  # a `dtype`, its name, a NumPy dtype or a Python type


class dtype:
    """The type of a tensor's elements, such as `paddle.float32`. There is one object per type."""

    def __init__(self, numpy: DType, code: int) -> None:
        self.numpy, self.value = numpy, code
        self.name = numpy.name.upper()
        self.itemsize = numpy.itemsize

    def __repr__(self) -> str:
        return f"paddle.{self.numpy.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.numpy.name,)


_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]
_NAMES = ["bool", *_INTEGERS, "float32", "float64", "complex64", "complex128"]
BY_NAME = {name: dtype(np.dtype(name), code) for code, name in enumerate(_NAMES, 1)}
BY_NAME |= {"float16": dtype(np.dtype("float16"), 15), "bfloat16": dtype(BFLOAT16, 16)}
BY_NAME |= {item.name: dtype(item, code) for code, item in enumerate(FLOAT8S, 17)}
for _item in BY_NAME.values():
    setattr(dtype, _item.name, _item)  # as in Paddle, where this is an enumeration
BY_NUMPY = {item.numpy: item for item in BY_NAME.values()}

# The numbers that Paddle's files and operators use, which are not those of `dtype.value`.
TYPE_CODES = {
    **{"bool": 0, "int16": 1, "int32": 2, "int64": 3, "float16": 4, "float32": 5, "float64": 6, "uint8": 20},
    **{"int8": 21, "bfloat16": 22, "complex64": 23, "complex128": 24, "uint16": 36, "uint32": 37, "uint64": 38},
    **{"float8_e4m3fn": 32, "float8_e5m2": 33},
}

# Paddle keeps bfloat16 in NumPy as uint16, so only `paddle.uint16` itself names the integer type.
_SPELLINGS: dict[Any, DType] = {
    **{name: item.numpy for name, item in BY_NAME.items()},
    **{item: item.numpy for item in BY_NAME.values()},
    "uint16": BFLOAT16,
}

_default = FLOAT32


def numpy_dtype(spelling: DTypeLike, default: DType | None = None) -> DType:
    """The engine's type for any spelling of a dtype. None means `default`, or else the default float type."""
    if spelling is None:
        return _default if default is None else default
    try:
        return _SPELLINGS[
            spelling if isinstance(spelling, str | dtype) and spelling in _SPELLINGS else np.dtype(spelling).name
        ]
    except (KeyError, TypeError):
        raise TypeError(f"{spelling!r} is not a tensor dtype; choose from {', '.join(BY_NAME)}") from None


def as_dtype(spelling: DTypeLike) -> dtype:
    return BY_NAME[spelling] if isinstance(spelling, str) and spelling in BY_NAME else BY_NUMPY[numpy_dtype(spelling)]


def set_default(spelling: DTypeLike) -> None:
    global _default
    if not is_floating(chosen := numpy_dtype(spelling)) or chosen in FLOAT8S:
        raise TypeError(f"the default dtype must be float16, bfloat16, float32 or float64, got {chosen}")
    _default = chosen
