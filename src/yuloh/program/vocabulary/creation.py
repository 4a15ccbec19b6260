"""Operators that make new tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.tensor import Tensor
from yuloh.engine import Shape, Value
from yuloh.ops import array as A
from yuloh.program.vocabulary.attributes import FRESH_SEED, attribute, dtype_code, tensor_in
from yuloh.program.vocabulary.entry import defines, entry, only, registered, unused

_SHAPE = attribute((), slots="ShapeTensor ShapeTensorList*")
_RANDOM = {"seed": 0, "fresh_seed": FRESH_SEED}
_full, _uniform, _gaussian = map(registered, ("fill_constant", "uniform_random", "gaussian_random"))


def _exactly(value: float, text: str, dtype: E.DType) -> Value:
    """A fill value. As text it has all its digits, while the number may have been rounded to float32."""
    number = value if not text else int(text) if text.lstrip("-").isdigit() else float(text)
    return E.constant(np.array(number).astype(dtype))


@defines("fill_constant", "ValueTensor? -> Out", shape=_SHAPE, value=0.0, str_value="", dtype=dtype_code())
def _fill_constant(given: Value | None, shape: Shape, value: float, str_value: str, dtype: E.DType) -> Value:
    return _full(shape, _exactly(value, str_value, dtype) if given is None else given, dtype)


@defines("fill_constant_batch_size_like", "Input -> Out", shape=list[int], value=0.0, str_value="", dtype=dtype_code())
def _fill_like_batch(x: Value, shape: Shape, *, input_dim_idx: int = 0, output_dim_idx: int = 0, **fill: Any) -> Value:
    sizes = list(shape)
    sizes[output_dim_idx] = x.shape[input_dim_idx]
    return _fill_constant(None, sizes, **fill)


LISTED_VALUES = {
    "shape": (),
    "dtype": dtype_code(),
    **dict.fromkeys(["values", "fp16_values", "fp32_values", "fp64_values"], attribute((), kind=float)),
    **dict.fromkeys(["bool_values", "int32_values", "int64_values"], ()),
}


@defines("assign_value", "-> Out", **LISTED_VALUES)
def listed_values(shape: Shape, dtype: E.DType, **lists: tuple[Any, ...]) -> Value:
    """The elements are in whichever of the lists is not empty."""
    return E.constant(np.array(max(lists.values(), key=len)).astype(dtype).reshape(shape))


@defines("empty", "-> Out", shape=_SHAPE, dtype=dtype_code())
def _empty(shape: Shape, dtype: E.DType) -> Value:
    return _full(shape, 0, dtype)


entry("fill_any_like", "X -> Out", registered("fill_any_like"), value=0.0, dtype=dtype_code(None))
entry("fill_zeros_like", "X -> Out", lambda x: E.zeros_like(x))
entry("linspace", "Start Stop -> Out", registered("linspace"), num=attribute(int, slots="Num"), dtype=dtype_code())


@defines(
    "range", "-> Out", **{name: tensor_in(name.title()) for name in ("start", "end", "step")}, dtype=dtype_code(None)
)
def _range(start: Tensor, end: Tensor, step: Tensor, dtype: E.DType | None) -> Any:
    if dtype is None and start._spec.dtype.hasobject:  # a symbolic size has forgotten its dtype
        raise NotImplementedError("a range that starts at an unknown size needs a dtype")
    return A.arange(start, end, step, start.dtype if dtype is None else dtype)


@defines("eye", "-> Out", num_rows=int, num_columns=-1, dtype=dtype_code())
def _eye(num_rows: int, num_columns: int, dtype: E.DType) -> Value:
    return registered("eye")(num_rows, None if num_columns == -1 else num_columns, dtype)


@defines("seed", "-> Out", **_RANDOM)
def _seed(seed: int, fresh_seed: Value) -> Value:
    return _full((1,), seed or fresh_seed % 2**31, E.INT32)


@defines(
    "uniform_random",
    "-> Out",
    shape=_SHAPE,
    dtype=dtype_code(),
    diag_num=only(0),
    diag_step=unused(0),
    diag_val=unused(1.0),
    **_RANDOM,
)
def _uniform_random(
    shape: Shape, dtype: E.DType, seed: int, fresh_seed: Value, *, min: float = -1.0, max: float = 1.0
) -> Value:
    return _uniform(seed or fresh_seed, shape, min, max, dtype)


@defines("gaussian_random", "-> Out", shape=_SHAPE, mean=0.0, std=1.0, dtype=dtype_code(), **_RANDOM)
def _gaussian_random(shape: Shape, mean: float, std: float, dtype: E.DType, seed: int, fresh_seed: Value) -> Value:
    return _gaussian(seed or fresh_seed, shape, mean, std, dtype)


@defines(
    "truncated_gaussian_random",
    "-> Out",
    shape=list[int],
    mean=0.0,
    std=1.0,
    a=-2.0,
    b=2.0,
    dtype=dtype_code(),
    **_RANDOM,
)
def _truncated_gaussian_random(
    shape: Shape, mean: float, std: float, a: float, b: float, dtype: E.DType, seed: int, fresh_seed: Value
) -> Value:
    bounds = mean + a * std, mean + b * std
    return registered("truncated_gaussian_random")(seed or fresh_seed, shape, mean, std, *bounds, dtype)


@defines("randint", "-> Out", shape=_SHAPE, low=0, high=0, dtype=dtype_code("int64"), **_RANDOM)
def _randint(shape: Shape, low: int, high: int, dtype: E.DType, seed: int, fresh_seed: Value) -> Value:
    return registered("randint")(seed or fresh_seed, low, high, shape, dtype)


@defines("randperm", "-> Out", n=int, dtype=dtype_code("int64"), **_RANDOM)
def _randperm(n: int, dtype: E.DType, seed: int, fresh_seed: Value) -> Value:
    return registered("randperm")(seed or fresh_seed, n, dtype)


@defines("bernoulli", "X -> Out", fresh_seed=FRESH_SEED)
def _bernoulli(x: Value, fresh_seed: Value) -> Value:
    return registered("bernoulli")(fresh_seed, x, x)


@defines("multinomial", "X -> Out", num_samples=1, replacement=False, fresh_seed=FRESH_SEED)
def _multinomial(x: Value, num_samples: int, replacement: bool, fresh_seed: Value) -> Value:
    return registered("multinomial")(fresh_seed, x, num_samples, replacement)
