"""Weights as whole numbers of 8 or 4 bits, in the order of bytes that Paddle's checkpoints have them in."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value

_BITS = {"weight_only_int8": 8, "weight_only_int4": 4, "llm.int8": 8}


def _bits(algo: str) -> int:
    if algo not in _BITS:
        raise ValueError(f"algo must be one of {list(_BITS)}, got {algo!r}")
    return _BITS[algo]


def _interleaving(rows: int, columns: int, algo: str, arch: int | None) -> tuple[Sequence[int], Sequence[int]]:
    """A reshape and a transposition, from the weights to the order in which that generation of GPU reads them."""
    if algo == "llm.int8":
        return (rows, columns), (1, 0)
    run = 16 // _bits(algo)
    if rows % 64 or columns % 16:
        raise ValueError(f"the weight's sizes must be multiples of 64 and 16, got {rows} and {columns}")
    if arch == 70:
        return (rows, columns // (2 * run), run, 2), (0, 1, 3, 2)
    return (rows // 64, 8 // run, run, 8, columns // run, run), (4, 0, 5, 1, 3, 2)


def _grouped(x: Value, group_size: int) -> Value:
    """[groups, rows of a group, columns], where the rows of a group share a scale."""
    if group_size != -1 and (group_size not in (64, 128) or x.shape[0] % group_size):
        raise ValueError(f"group_size must be -1, or 64 or 128 and divide the {x.shape[0]} rows, got {group_size}")
    return E.expand_dims(x, 0) if group_size == -1 else E.reshape(x, (-1, group_size, x.shape[1]))


def rounded_away(x: Value) -> Value:
    return E.sign(x) * E.floor(E.absolute(x) + 0.5)


@operator("weight_quantize", outputs=["Out", "Scale"])
def weight_quantize(
    x: Value, algo: str = "weight_only_int8", arch: int | None = None, group_size: int = -1
) -> tuple[Value, Value]:
    """The int8 bytes of a weight [in, out], as [out, in] or for 4 bits [out / 2, in], and the scale of each column.

    With a `group_size`, each run of that many rows has its own scales. Only `arch=70` has another order of bytes.
    """
    if x.ndim != 2 or not E.is_floating(x.dtype):
        raise ValueError(f"expected a floating matrix, got {x.type}")
    (rows, columns), bits = x.shape, _bits(algo)
    top, groups = 2 ** (bits - 1) - 1, _grouped(E.cast(E.stop_gradient(x), E.FLOAT32), group_size)
    scale = E.cast(E.reduce_max(E.absolute(groups), 1, True) / top, E.FLOAT32 if algo == "llm.int8" else x.dtype)
    levels = rounded_away(groups / E.where(E.equal(scale, 0), 1, E.cast(scale, E.FLOAT32)))
    shape, order = _interleaving(rows, columns, algo, arch)
    levels = E.transpose(E.reshape(E.cast(E.maximum(E.minimum(levels, top), -top), E.INT32), shape), order)
    unsigned = E.reshape(levels + (0 if algo == "llm.int8" else top + 1), (rows * columns * bits // 8, 8 // bits))
    octets = E.reduce_sum(unsigned << E.iota(unsigned.shape, 1, E.INT32) * bits, 1)
    packed = E.reshape(E.cast(octets, np.dtype(np.int8)), (columns * bits // 8, rows))
    return packed, E.squeeze(scale, (0, 1) if group_size == -1 else 1)


@operator("weight_dequantize")
def unpacked_weight(x: Value, scale: Value, algo: str, arch: int | None, group_size: int) -> Value:
    """The weight that `weight_quantize` took, but for its rounding, in the dtype of the scales."""
    if x.ndim != 2 or x.dtype != np.int8:
        raise ValueError(f"expected a matrix of int8, got {x.type}")
    bits, levels = _bits(algo), E.expand_dims(E.cast(x, E.INT32), 2)
    rows, columns = x.shape[1], x.shape[0] * 8 // bits
    if algo != "llm.int8":
        levels = ((levels >> E.iota((8 // bits,), 0, E.INT32) * bits) & (2**bits - 1)) - 2 ** (bits - 1)
    shape, order = _interleaving(rows, columns, algo, arch)
    levels = E.transpose(E.reshape(levels, [shape[axis] for axis in order]), np.argsort(order).tolist())
    groups = _grouped(E.reshape(E.cast(levels, scale.dtype), (rows, columns)), group_size)
    if scale.size != math.prod(needed := (groups.shape[0], 1, columns)):
        raise ValueError(f"expected {needed[0]} by {columns} scales, got shape {list(scale.shape)}")
    return E.reshape(groups * E.reshape(scale, needed), (rows, columns))


@operator("round_inliers")
def rounded_inliers(x: Value, threshold: float) -> Value:
    """Each row rounded to 255 levels, but for the columns in which some magnitude exceeds `threshold`."""
    wide = E.cast(x, E.FLOAT32)
    is_outlier = E.reduce_max(E.absolute(wide), range(x.ndim - 1), True) > threshold
    step = E.reduce_max(E.where(is_outlier, 0, E.absolute(wide)), -1, True) / 127
    return E.cast(E.where(is_outlier | E.equal(step, 0), wide, rounded_away(wide / step) * step), x.dtype)
