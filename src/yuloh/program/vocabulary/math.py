"""Arithmetic, products, reductions and sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from yuloh import engine as E
from yuloh.engine import Shape, Value
from yuloh.ops import array as A
from yuloh.ops import math as M
from yuloh.ops.math.arithmetic import power
from yuloh.ops.scaling import clip_by_norm
from yuloh.program.backward import added
from yuloh.program.definitions import DEFINITIONS
from yuloh.program.ir import OpDesc
from yuloh.program.variable import Kind
from yuloh.program.vocabulary.attributes import attribute, dtype_code
from yuloh.program.vocabulary.entry import Entry, alike, defines, entry, only, registered, unused


def _aligned(combine: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def formula(x: Value, y: Value, *, axis: int = -1) -> Value:
        """The operand of lower rank lines up with the other from `axis` on, or for -1 with its end."""
        rank, spare = max(x.ndim, y.ndim), abs(x.ndim - y.ndim)
        if axis == -1 or not spare:
            return combine(x, y)
        if not 0 <= axis <= spare:
            raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} cannot be lined up at axis {axis}")
        return combine(*(v if v.ndim == rank else E.reshape(v, v.shape + (1,) * (spare - axis)) for v in (x, y)))

    return formula


def _divide(x: Value, y: Value) -> Value:
    return M.divide(x, y, rounding_mode=None if E.is_inexact(E.common_dtype([x, y])) else "trunc")


for _type in (
    *(
        f"elementwise_{name}"
        for name in ("add", "sub", "mul", "floordiv", "mod", "max", "min", "fmax", "fmin", "heaviside")
    ),
    *("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"),
):
    entry(_type, "X Y -> Out", _aligned(registered(_type)))
entry("elementwise_div", "X Y -> Out", _aligned(_divide))
entry("elementwise_pow", "X Y -> Out", _aligned(E.power))
alike("exp expm1 log log1p log2 log10 sqrt rsqrt square reciprocal erf erfinv lgamma digamma")
alike("sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh sigmoid stanh")
alike("abs sign floor ceil round trunc real imag conj angle complex as_real as_complex")
alike("logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not")
alike("isnan_v2 isinf_v2 isfinite_v2 equal_all matmul_v2 bmm mv dot kron cross trace lerp squared_l2_norm")
alike("mode")
entry("renorm", "X -> Out", M.renorm, p=float, axis=int, max_norm=float)
entry("histogram", "X -> Out", M.histogram, bins=100, min=0.0, max=0.0)
entry("bincount", "X Weights? -> Out", M.bincount, minlength=0)
entry("cummax", "x -> out indices", M.cummax, axis=-1, dtype=dtype_code("int64"))
entry("cummin", "x -> out indices", M.cummin, axis=-1, dtype=dtype_code("int64"))
alike("logit", eps=1e-6)
alike("dist", p=2.0)
alike("cumprod", dim=int)
alike("kthvalue", k=1, axis=-1)
entry("searchsorted", "SortedSequence Values -> Out", M.searchsorted, out_int32=False, right=False)
entry("clip_by_norm", "X -> Out", clip_by_norm, max_norm=float)
entry("cast", "X -> Out", M.cast, out_dtype=dtype_code(to="dtype"))
entry("mean", "X -> Out", M.mean)


class _Sum(Entry):
    """Selected rows add up to selected rows and arrays to an array, on the host. A dense term makes the sum dense."""

    def check(self, op: OpDesc) -> None:
        super().check(op)
        kinds = {op.block._var_recursive(name).kind for name in op.inputs["X"]}
        if len(kinds) > 1 and Kind.DENSE_TENSOR_ARRAY in kinds:
            raise ValueError("an array can only be added to other arrays")
        for name in op.output_arg_names:
            op.block._var_recursive(name).kind = min(kinds)
        op.definition = _DENSE_SUM if Kind.DENSE_TENSOR in kinds else _HOST_SUM


_DENSE_SUM = DEFINITIONS["sum"] = _Sum("X* -> Out", registered("sum"), {})
_HOST_SUM = _Sum("X* -> Out", registered("sum"), {}, lambda parts: (functools.reduce(added, parts),))


def _tolerant(compare: Callable[..., Value]) -> Callable[..., Value]:
    def formula(
        x: Value, y: Value, *given: Value, rtol: str = "1e-5", atol: str = "1e-8", equal_nan: bool = False
    ) -> Value:
        tolerances = (float(text) if tensor is None else tensor for tensor, text in zip(given, (rtol, atol)))
        return compare(x, y, *tolerances, equal_nan)

    return formula


entry("isclose", "Input Other Rtol? Atol? -> Out", _tolerant(M.isclose))
entry("allclose", "Input Other Rtol? Atol? -> Out", _tolerant(M.allclose))


@defines("scale", "X ScaleTensor? -> Out")
def _scale(
    x: Value, given: Value | None, *, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True
) -> Value:
    return M.scale(x, scale if given is None else given, bias, bias_after_scale)


@defines("increment", "X -> Out")
def _increment(x: Value, *, step: float = 1.0) -> Value:
    if x.size != 1:
        raise ValueError(f"expected one element, got shape {list(x.shape)}")
    return x + (step if E.is_inexact(x.dtype) else int(step))


@defines("pow", "X FactorTensor? -> Out")
def _pow(x: Value, given: Value | None, *, factor: float = 1.0) -> Value:
    exponent = int(factor) if E.is_integer(x.dtype) and factor == int(factor) else factor
    return E.cast(power(x, exponent) if given is None else E.power(x, E.reshape(given, ())), x.dtype)


@defines("clip", "X Min? Max? -> Out")
def _clip(x: Value, low: Value | None, high: Value | None, *, min: float = -math.inf, max: float = math.inf) -> Value:
    if E.is_integer(x.dtype):  # an absent bound is written as the extreme of some dtype
        least, most = map(int, E.extremes(x.dtype))
        min, max = (int(sorted([least, bound, most])[1]) for bound in (min, max))
    return E.cast(registered("clip")(x, min if low is None else low, max if high is None else high, None), x.dtype)


_COLUMN_AXES = attribute(1, within=(1, math.inf))


@defines("mul", "X Y -> Out", x_num_col_dims=_COLUMN_AXES, y_num_col_dims=_COLUMN_AXES)
def mul(x: Value, y: Value, x_num_col_dims: int, y_num_col_dims: int) -> Value:
    """A product of matrices, whose rows are so many leading axes of each operand."""
    if x_num_col_dims >= x.ndim or y_num_col_dims >= y.ndim:
        raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} have too few axes to make these matrices")
    rows, columns = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:]
    left = E.reshape(x, (math.prod(rows), math.prod(x.shape[x_num_col_dims:])))
    right = E.reshape(y, (math.prod(y.shape[:y_num_col_dims]), math.prod(columns)))
    return E.reshape(M.matmul(left, right), rows + columns)


@defines("matmul", "X Y -> Out", head_number=only(1))
def _matmul(x: Value, y: Value, *, transpose_X: bool = False, transpose_Y: bool = False, alpha: float = 1.0) -> Value:
    product = M.matmul(x, y, transpose_X, transpose_Y)
    return product if alpha == 1 else M.scale(product, alpha)


entry("addmm", "Input X Y -> Out", M.addmm, Beta=attribute(1.0, to="beta"), Alpha=attribute(1.0, to="alpha"))
entry("einsum", "Operands* -> Out InnerCache* XShape*", registered("einsum"), equation="")


def _reduced(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def formula(x: Value, dim: Shape, out_dtype: Any, *, keep_dim: bool = False, reduce_all: bool = False) -> Value:
        x = x if out_dtype is None else E.cast(x, out_dtype)
        result = reduce(x, None if reduce_all or not dim else dim, keepdim=keep_dim)
        return result if out_dtype is None else E.cast(result, out_dtype)  # a sum of int32 would be int64

    return formula


_DIM = attribute((0,), slots="AxisTensor AxisTensorList*")
for _name in ("sum", "mean", "prod", "max", "min", "all", "any", "amax", "amin"):
    entry(f"reduce_{_name}", "X -> Out", _reduced(getattr(M, _name)), dim=_DIM, out_dtype=dtype_code(None))


@defines("logsumexp", "X -> Out")
def _logsumexp(x: Value, *, axis: Shape = (0,), keepdim: bool = False, reduce_all: bool = False) -> Value:
    return M.logsumexp(x, None if reduce_all or not axis else axis, keepdim)


@defines("frobenius_norm", "X -> Out", out_dtype=only(-1))
def _frobenius_norm(x: Value, *, dim: Shape = (0,), keep_dim: bool = False, reduce_all: bool = False) -> Value:
    return registered("p_norm")(x, 2, None if reduce_all or not dim else dim, keep_dim)


@defines("p_norm", "X -> Out", epsilon=unused(1e-12))
def _p_norm(x: Value, *, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False) -> Value:
    return registered("p_norm")(x, porder, None if asvector else axis, keepdim)


@defines("norm", "X -> Out Norm", axis=int)
def _norm(x: Value, axis: int, *, epsilon: float = 1e-10) -> tuple[Value, Value]:
    norm = E.sqrt(M.sum(x * x, axis, keepdim=True) + epsilon)
    return x / norm, norm


@defines("cumsum", "X -> Out")
def _cumsum(
    x: Value, *, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Value:
    x, axis = (A.flatten(x), 0) if flatten else (x, axis)
    x = A.flip(x, axis) if reverse else x
    sums = M.cumsum(x, axis, x.dtype)
    if exclusive:
        sums = E.where(E.iota(x.shape, axis) > 0, A.roll(sums, 1, axis), 0)
    return A.flip(sums, axis) if reverse else sums


def _position(find: Callable[..., Value]) -> Callable[..., Value]:
    def formula(x: Value, dtype: Any, *, axis: int = -1, keepdims: bool = False, flatten: bool = False) -> Value:
        return find(x, None if flatten else axis, keepdims, dtype or E.INT64)

    return formula


entry("arg_max", "X -> Out", _position(M.argmax), dtype=dtype_code("int64"))
entry("arg_min", "X -> Out", _position(M.argmin), dtype=dtype_code("int64"))


@defines("argsort", "X -> Out Indices")
def _argsort(x: Value, *, axis: int = -1, descending: bool = False, stable: bool = False) -> tuple[Value, Value]:
    return M.sort(x, axis, descending, stable), M.argsort(x, axis, descending, stable)


entry(
    "top_k top_k_v2",
    "X -> Out Indices",
    M.topk,
    k=attribute(1, slots="K"),
    axis=-1,
    largest=True,
    sorted=unused(True),
)
