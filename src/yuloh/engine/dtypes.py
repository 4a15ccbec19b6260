"""Element types, as NumPy dtypes, and the lattice that joins them."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT32: DType = np.dtype(np.uint32)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)
FLOAT8_E4M3FN: DType = np.dtype(ml_dtypes.float8_e4m3fn)
FLOAT8_E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)

HALVES = frozenset({FLOAT16, BFLOAT16})
FLOAT8S = {dtype: float(ml_dtypes.finfo(dtype).max) for dtype in (FLOAT8_E4M3FN, FLOAT8_E5M2)}  # and their limits
NARROW = HALVES.union(FLOAT8S)  # stored so, but computed in float32

# The type of a Python number, until it meets an array and adopts that array's precision.
NUMBER_TYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}


class Category(enum.IntEnum):
    BOOLEAN = 0
    INTEGER = 1
    FLOATING = 2
    COMPLEX = 3


_CATEGORIES = {"b": Category.BOOLEAN, "i": Category.INTEGER, "u": Category.INTEGER, "c": Category.COMPLEX}
USUAL = {Category.BOOLEAN: BOOL, Category.INTEGER: INT64, Category.FLOATING: FLOAT32, Category.COMPLEX: COMPLEX64}


def category(dtype: DType) -> Category:
    return _CATEGORIES.get(dtype.kind, Category.FLOATING)


def is_floating(dtype: DType) -> bool:
    return category(dtype) is Category.FLOATING


def is_integer(dtype: DType) -> bool:
    return category(dtype) is Category.INTEGER


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DType) -> bool:
    """Whether values of this type can carry a gradient."""
    return dtype.kind not in "biu"


def real_dtype(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def join(a: DType, b: DType) -> DType:
    """The type in which two arrays meet. Unlike in NumPy, an integer never widens a float."""
    if a == b:
        return a
    low, high = sorted((a, b), key=category)
    if is_inexact(low):
        return np.promote_types(*(FLOAT32 if dtype in NARROW else dtype for dtype in (a, b)))
    return high if is_inexact(high) else np.promote_types(a, b)


def extremes(dtype: DType) -> tuple[float, float]:
    """The values that nothing of this type lies below or above."""
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == BOOL else (-np.inf, np.inf)


def as_bits(dtype: DType) -> DType:
    """The unsigned type of the same size."""
    return np.dtype(f"u{dtype.itemsize}")
