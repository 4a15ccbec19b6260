"""Operators that few models have, and that Paddle exports as themselves."""

from __future__ import annotations

import numpy as np

from yuloh import engine as E
from yuloh.engine import Shape, Value
from yuloh.ops import array as A
from yuloh.ops import math as M
from yuloh.ops import spatial as S
from yuloh.program.vocabulary.attributes import FRESH_SEED, attribute, dtype_code
from yuloh.program.vocabulary.entry import alike, defines, entry, only, registered, unused
from yuloh.program.vocabulary.spatial import LAYOUT, layout

alike("gammaincc reduce_as")
alike("polygamma", n=int)
entry("baddbmm", "Input X Y -> Out", M.baddbmm, alpha=1.0, beta=1.0)
entry(
    "logspace",
    "Start Stop Base:base -> Out",
    A.logspace,
    num=attribute(int, slots="Num"),
    dtype=dtype_code(),
)


@defines("tril_indices", "-> out", rows=int, cols=int, offset=0, dtype=dtype_code("int64"))
def _tril_indices(rows: int, cols: int, offset: int, dtype: E.DType) -> Value:
    return E.constant(np.array(np.tril_indices(rows, offset, cols), dtype))


@defines("triu_indices", "-> out", row=int, col=int, offset=0, dtype=dtype_code("int64"))
def _triu_indices(row: int, col: int, offset: int, dtype: E.DType) -> Value:
    return E.constant(np.array(np.triu_indices(row, offset, col), dtype))


@defines("logcumsumexp", "X -> Out", exclusive=only(False), reverse=only(False))
def _logcumsumexp(x: Value, *, axis: int = -1, flatten: bool = False) -> Value:
    return M.logcumsumexp(x, None if flatten else axis)


def _define_median(type: str) -> None:
    @defines(type, "X -> Out MedianIndex", axis=(), mode=attribute("avg", among=("avg", "min")))
    def median(x: Value, axis: Shape, mode: str, *, keepdim: bool = True) -> Value:
        return registered(type)(x, axis[0] if len(axis) == 1 else axis or None, keepdim, mode)


_define_median("median")
_define_median("nanmedian")


@defines("rrelu", "X -> Out Noise", fresh_seed=FRESH_SEED)
def _rrelu(x: Value, fresh_seed: Value, *, lower: float = 1 / 8, upper: float = 1 / 3, is_test: bool = False) -> Value:
    if is_test:
        return registered("leaky_relu")(x, (lower + upper) / 2)
    return registered("rrelu")(x, fresh_seed, lower, upper)


@defines("gumbel_softmax", "X -> Out", fresh_seed=FRESH_SEED)
def _gumbel_softmax(
    x: Value, fresh_seed: Value, *, temperature: float = 1.0, hard: bool = False, axis: int = -1
) -> Value:
    return registered("gumbel_softmax")(x=x, seed=fresh_seed, temperature=temperature, hard=hard, axis=axis)


_WINDOW = {"ksize": list[int], "strides": list[int], "paddings": list[int], "data_format": LAYOUT}


@defines(
    "unpool unpool3d",
    "X Indices -> Out",
    **_WINDOW,
    output_size=attribute((), slots="OutputSize"),
    unpooling_type=only("max"),
)
def _unpool(
    x: Value, indices: Value, ksize: Shape, strides: Shape, paddings: Shape, data_format: str, output_size: Shape
) -> Value:
    unpool = S.max_unpool2d if x.ndim == 4 else S.max_unpool3d
    known = output_size if output_size and all(size > 0 for size in output_size) else None
    return unpool(x, indices, ksize, strides, paddings, layout(data_format, x.ndim - 2), known)


@defines(
    "lp_pool2d",
    "X -> Out",
    **_WINDOW,
    pooling_type=only("lp"),
    exclusive=unused(True),
    global_pooling=only(False),
    adaptive=only(False),
)
def _lp_pool(
    x: Value,
    ksize: Shape,
    strides: Shape,
    paddings: Shape,
    data_format: str,
    *,
    norm_type: float = 2.0,
    ceil_mode: bool = False,
    padding_algorithm: str = "EXPLICIT",
) -> Value:
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    return S.lp_pool2d(x, norm_type, ksize, strides, padding, ceil_mode, layout(data_format))
