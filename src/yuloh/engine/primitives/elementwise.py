"""Constants, casts and the operations that work element by element, with implicit broadcasting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from yuloh.engine import dtypes
from yuloh.engine.dtypes import Category, DType, category
from yuloh.engine.graph import Operand, Primitive, Shape, Type, Value
from yuloh.engine.sizes import Size
from yuloh.engine.varying import example

__all__ = [
    "Elementwise", "broadcast_shapes", "constant", "as_value", "cast", "common_dtype", "promote", "inexact",
    "copy", "stop_gradient", "alias", "where", "special",
    "add", "subtract", "multiply", "divide", "negative", "floor_divide", "remainder", "power",
    "maximum", "minimum", "absolute", "sign", "floor", "ceil", "trunc", "rint",
    "sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos",
    "equal", "not_equal", "less", "less_equal",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift",
    "real", "imag", "conjugate", "make_complex",
]  # fmt: skip


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size is result[axis] or size == 1:
                continue
            if result[axis] == 1:
                result[axis] = size
            elif size != result[axis]:
                raise ValueError(f"shapes {' and '.join(str(list(s)) for s in shapes)} cannot be broadcast together")
    return tuple(result)


def _frozen(value: Any, dtype: DType) -> np.ndarray:
    if isinstance(value, np.ndarray) and value.dtype == dtype and not value.flags.writeable:
        return value
    with np.errstate(all="ignore"):
        array = np.array(np.asarray(value), dtype)  # an integer that does not fit wraps, as any cast does
    array.flags.writeable = False
    return array


CONSTANT = Primitive(
    "constant",
    lambda value, dtype, weak: Type(getattr(value, "shape", ()), dtype, weak),
    lambda value, dtype, weak: _frozen(value, dtype),
)


def constant(value: Any, dtype: DType | None = None) -> Value:
    """A number, a symbolic size or a NumPy array, fixed in the graph. A number without a dtype is weakly typed."""
    if isinstance(value, np.generic):
        value = value.item()
    if dtype is not None or isinstance(value, np.ndarray):
        return CONSTANT(value=value, dtype=value.dtype if dtype is None else dtype, weak=False)
    kind = int if isinstance(value, Size) else type(example(value))
    if kind not in dtypes.NUMBER_TYPES:
        raise TypeError(f"expected a tensor or a number, got {kind.__name__}")
    return CONSTANT(value=value, dtype=dtypes.NUMBER_TYPES[kind], weak=True)


def as_value(x: Operand) -> Value:
    return x if isinstance(x, Value) else constant(x)


def common_dtype(values: Sequence[Value]) -> DType:
    """Arrays outrank 0-D arrays, which outrank Python numbers, unless the lesser is of a higher category."""
    result: DType | None = None
    for tier in (
        [value.dtype for value in values if value.shape],
        [value.dtype for value in values if not value.shape and not value.type.weak],
        [dtypes.USUAL[category(value.dtype)] for value in values if value.type.weak],
    ):
        if tier:
            dtype = functools.reduce(dtypes.join, tier)
            if result is None or category(dtype) > category(result):
                result = dtype if result is None else dtypes.join(result, dtype)
    assert result is not None
    return result


def promote(*operands: Operand) -> list[Value]:
    values = [as_value(operand) for operand in operands]
    dtype = common_dtype(values)
    return [cast(value, dtype) for value in values]


def inexact(x: Operand) -> Value:
    """`x` itself if it is floating or complex, and otherwise as float32."""
    x = as_value(x)
    return x if dtypes.is_inexact(x.dtype) else cast(x, dtypes.FLOAT32)


class Elementwise(Primitive):
    """A primitive that fuses with its neighbours. Operands are promoted to one dtype and broadcast.

    `kind` says which dtypes it takes and gives: "any" keeps the dtype; "inexact" turns integers into floats;
    "bits" refuses floats; "test" gives booleans; "modulus" gives the real counterpart of a complex type.
    With an `infer` of its own, it takes its operands as they are.
    """

    def __init__(
        self,
        name: str,
        compute: Callable[..., Any],
        rule: Callable[..., Any] | None = None,
        kind: Literal["any", "inexact", "bits", "test", "modulus"] = "any",
        infer: Callable[..., Type] | None = None,
        exact: bool = False,
    ) -> None:
        super().__init__(name, infer or self._infer, compute, rule=rule, exact=exact)
        self.kind, self.promotes = kind, infer is None

    def __call__(self, *operands: Any, **params: Any) -> Value:
        if not self.promotes:
            return self.results(*operands, **params)[0]
        values = [as_value(operand) for operand in operands]
        weak = all(value.type.weak for value in values)
        dtype = max((value.dtype for value in values), key=category) if weak else common_dtype(values)
        if self.kind == "inexact" and not dtypes.is_inexact(dtype):
            dtype = dtypes.FLOAT64 if weak else dtypes.FLOAT32
        return self.results(*(cast(value, dtype, weak) for value in values), **params)[0]

    def _infer(self, *values: Value, **params: Any) -> Type:
        dtype = values[0].dtype
        if self.kind == "bits" and dtypes.is_inexact(dtype):
            raise TypeError(f"{self.name} needs integers or booleans, got {dtype}")
        if dtype.kind in "bc" and isinstance(self.compute, np.ufunc):
            self._check_numpy_has(dtype, len(values))
        dtype = {"test": dtypes.BOOL, "modulus": dtypes.real_dtype(dtype)}.get(self.kind, dtype)
        return Type(broadcast_shapes(*(value.shape for value in values)), dtype, values[0].type.weak)

    def _check_numpy_has(self, dtype: DType, arity: int) -> None:
        if not any(loop.startswith(dtype.char * arity + "-") for loop in self.compute.types):  # type: ignore[attr-defined]
            raise TypeError(f"{self.name} is not defined for {dtype}")


CAST = Elementwise(
    "cast",
    lambda x, dtype, weak: x.astype(dtype),
    lambda g, y, x, dtype, weak: g,
    infer=lambda x, dtype, weak: Type(x.shape, dtype, weak),
    exact=True,
)


def cast(x: Operand, dtype: DType, weak: bool = False) -> Value:
    x = as_value(x)
    if x.dtype == dtype and x.type.weak == weak:
        return x
    if dtypes.is_complex(x.dtype) and not dtypes.is_complex(dtype):
        return cast(not_equal(x, 0) if dtype == dtypes.BOOL else real(x), dtype, weak)
    if limit := dtypes.FLOAT8S.get(dtype):  # they saturate
        x = maximum(minimum(cast(x, dtypes.FLOAT32), limit), -limit)
    if x.type.weak and (node := x.made_by(CONSTANT)):
        return CONSTANT(value=node.params["value"], dtype=dtype, weak=weak)
    return CAST(x, dtype=dtype, weak=weak)


def special(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is slow to import and so is loaded at its first use."""

    def compute(*arrays: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)

    return compute


def _same_type(x: Value) -> Type:
    return Type(x.shape, x.dtype)


copy = Elementwise("copy", np.array, lambda g, y, x: g, infer=_same_type, exact=True)
stop_gradient = Primitive("stop_gradient", lambda x: x.type, lambda x: x, view=True, exact=True)
alias = Primitive("alias", lambda x: x.type, lambda x: x, view=True, exact=True, rule=lambda g, y, x: g)

WHERE = Elementwise(
    "where",
    np.where,
    lambda g, y, test, a, b: (None, where(test, g, 0), where(test, 0, g)),
    infer=lambda test, a, b: Type(broadcast_shapes(test.shape, a.shape, b.shape), a.dtype),
    exact=True,
)


def where(test: Value, a: Operand, b: Operand) -> Value:
    return WHERE(cast(test, dtypes.BOOL), *promote(a, b))


def _share_ties(g: Value, wins: Value, loses: Value) -> tuple[Value, Value]:
    first = where(wins, g, where(loses, 0, g * 0.5))
    return first, where(loses, g, where(wins, 0, g * 0.5))


def _power_rule(g: Value, y: Value, x: Value, n: Value) -> tuple[Value, Value]:
    # The guards keep 0 * inf out of d(x ** 0) and d(0 ** n).
    return g * n * power(x, where(equal(n, 0), 1, n - 1)), g * y * log(where(equal(x, 0), 1, x))


def _refusing_zero(ufunc: np.ufunc) -> Callable[..., Any]:
    def compute(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if b.dtype.kind in "iu" and np.count_nonzero(b) < b.size:
            raise ValueError("integer division by zero")
        return ufunc(a, b)

    return compute


def _absolute_rule(g: Value, y: Value, x: Value) -> Value:
    return g * conjugate(sign(x))


def _sign_rule(g: Value, y: Value, x: Value) -> Value:
    if not dtypes.is_complex(x.dtype):
        return _flat(g, y, x)
    # A complex sign is a direction, and moves with the part of a step that turns `x` about the origin.
    return make_complex(0, imag(g * y)) * conjugate(y) / where(equal(x, 0), 1, absolute(x))


def _flat(g: Value, y: Value, x: Value) -> Value:
    return cast(0, g.dtype)


add = Elementwise("add", np.add, lambda g, y, a, b: (g, g))
subtract = Elementwise("subtract", np.subtract, lambda g, y, a, b: (g, -g))
multiply = Elementwise("multiply", np.multiply, lambda g, y, a, b: (g * b, g * a))
divide = Elementwise("divide", np.divide, lambda g, y, a, b: (g / b, -(g / b) * (a / b)), "inexact")
negative = Elementwise("negative", np.negative, lambda g, y, x: -g)
floor_divide = Elementwise("floor_divide", _refusing_zero(np.floor_divide))
remainder = Elementwise("remainder", _refusing_zero(np.remainder), lambda g, y, a, b: (g, -g * (a // b)))
power = Elementwise("power", np.power, _power_rule)
maximum = Elementwise("maximum", np.maximum, lambda g, y, a, b: _share_ties(g, a > b, a < b))
minimum = Elementwise("minimum", np.minimum, lambda g, y, a, b: _share_ties(g, a < b, a > b))
absolute = Elementwise("absolute", np.absolute, _absolute_rule, "modulus")
sign = Elementwise("sign", np.sign, _sign_rule)
floor = Elementwise("floor", np.floor, _flat)
ceil = Elementwise("ceil", np.ceil, _flat)
trunc = Elementwise("trunc", np.trunc, _flat)
rint = Elementwise("rint", np.rint, _flat, "inexact")

sqrt = Elementwise("sqrt", np.sqrt, lambda g, y, x: g * 0.5 / y, "inexact")
exp = Elementwise("exp", np.exp, lambda g, y, x: g * y, "inexact")
expm1 = Elementwise("expm1", np.expm1, lambda g, y, x: g * exp(x), "inexact")
log = Elementwise("log", np.log, lambda g, y, x: g / x, "inexact")
log1p = Elementwise("log1p", np.log1p, lambda g, y, x: g / (1 + x), "inexact")
tanh = Elementwise("tanh", np.tanh, lambda g, y, x: g * (1 - y * y), "inexact")
erf = Elementwise("erf", special("erf"), lambda g, y, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x), "inexact")
sin = Elementwise("sin", np.sin, lambda g, y, x: g * cos(x), "inexact")
cos: Elementwise = Elementwise("cos", np.cos, lambda g, y, x: -g * sin(x), "inexact")

equal = Elementwise("equal", np.equal, kind="test")
not_equal = Elementwise("not_equal", np.not_equal, kind="test")
less = Elementwise("less", np.less, kind="test")
less_equal = Elementwise("less_equal", np.less_equal, kind="test")

bitwise_and = Elementwise("bitwise_and", np.bitwise_and, kind="bits")
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, kind="bits")
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, kind="bits")
invert = Elementwise("invert", np.invert, kind="bits")
left_shift = Elementwise("left_shift", np.left_shift, kind="bits")
right_shift = Elementwise("right_shift", np.right_shift, kind="bits")


def _make_complex(re: np.ndarray, im: np.ndarray) -> np.ndarray:
    out = np.empty(np.broadcast_shapes(re.shape, im.shape), np.promote_types(re.dtype, np.complex64))
    out.real, out.imag = re, im
    return out


_REAL = Elementwise("real", lambda x: np.array(x.real), lambda g, y, x: g, "modulus")
_IMAG = Elementwise("imag", lambda x: np.array(x.imag), lambda g, y, x: make_complex(0, -g), "modulus")
_CONJUGATE = Elementwise("conjugate", np.conjugate, lambda g, y, x: conjugate(g))
_COMPLEX = Elementwise(
    "complex",
    _make_complex,
    lambda g, y, re, im: (real(g), -imag(g)),
    infer=lambda re, im: Type(broadcast_shapes(re.shape, im.shape), dtypes.join(re.dtype, dtypes.COMPLEX64)),
)


def real(x: Value) -> Value:
    return _REAL(x) if dtypes.is_complex(x.dtype) else x


def imag(x: Value) -> Value:
    return _IMAG(x)


def conjugate(x: Value) -> Value:
    return _CONJUGATE(x) if category(x.dtype) is Category.COMPLEX else x


def make_complex(re: Operand, im: Operand) -> Value:
    return _COMPLEX(*map(inexact, promote(re, im)))
