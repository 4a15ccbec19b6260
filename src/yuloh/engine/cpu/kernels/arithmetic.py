"""The elementwise primitives that have vector code. NumPy runs the others."""

from __future__ import annotations

import operator
from collections.abc import Callable

from yuloh.engine.cpu.kernels import vector_math
from yuloh.engine.cpu.language import Expr, from_memory, to_memory
from yuloh.engine.cpu.target import current_target
from yuloh.engine.dtypes import BOOL, FLOAT8S, FLOAT16, FLOAT32, HALVES, DType, is_complex
from yuloh.engine.graph import Node
from yuloh.engine.primitives.elementwise import CONSTANT, Elementwise
from yuloh.engine.primitives.reduction import Reduction


def _extreme(wins: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    def extreme(a: Expr, b: Expr) -> Expr:
        """NaN spreads, as in NumPy. The test of a scalar leaves the loop, and two quick instructions remain."""
        a, b = sorted((a, b), key=lambda x: -x.lanes)
        chosen = wins(b, a).select(b, a)
        if a.dtype.kind != "f":
            return chosen
        return chosen + (b != b).select(b, -0.0) if b.lanes < a.lanes else (b != b).select(b, chosen)

    return extreme


def _rounding(name: str) -> Callable[[Expr], Expr]:
    # Without the fence, LLVM would round float16 as such, an element at a time.
    return lambda x: x.intrinsic("arithmetic.fence").intrinsic(name) if x.dtype.kind == "f" else x


def _shift(move: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    def shift(x: Expr, count: Expr) -> Expr:
        last = 8 * x.dtype.itemsize - 1  # further is undefined to LLVM; to NumPy every bit is shifted out
        one = x.f.constant(1, x.dtype)
        return ((count < 0) | (count > last)).select(move(move(x, one * last), one), move(x, count & last))

    return shift


def _floor_divide(a: Expr, positive: Expr) -> Expr:
    return (a < 0).select(~(~a // positive), a // positive)


OPERATIONS: dict[str, Callable[..., Expr]] = {
    "copy": lambda x: x,
    "where": Expr.select,
    "add": lambda a, b: a | b if a.dtype == BOOL else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: vector_math.floor_divide(a, b) if a.dtype.kind == "f" else _floor_divide(a, b),
    "remainder": lambda a, b: vector_math.remainder(a, b) if a.dtype.kind == "f" else a - _floor_divide(a, b) * b,
    "negative": operator.neg,
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "absolute": lambda x: x.intrinsic("fabs") if x.dtype.kind == "f" else (x < 0).select(-x, x),
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, (x == 0).select(0, x))),
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    "sqrt": lambda x: x.intrinsic("sqrt"),
    **{name: getattr(vector_math, name) for name in ("exp", "expm1", "log", "log2", "log1p", "power", "erf", "erfinv")},
    **{name: getattr(vector_math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    **{name: getattr(vector_math, name) for name in ("sinh", "cosh", "tanh", "atanh", "hypot", "signbit")},
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": _shift(operator.lshift),
    "right_shift": _shift(operator.rshift),
}
LONG = frozenset(name for name, write in OPERATIONS.items() if write is getattr(vector_math, name, None)) - {"signbit"}


def apply(name: str, dtype: DType, operands: list[Expr]) -> Expr:
    if name != "cast":
        return OPERATIONS[name](*operands)
    return from_memory(to_memory(operands[0], dtype), dtype) if dtype in HALVES else operands[0].to(dtype)


def has_vector_type(dtype: DType) -> bool:
    return not is_complex(dtype) and dtype not in FLOAT8S and (dtype != FLOAT16 or current_target().converts_halves)


def is_fusible(node: Node) -> bool:
    primitive, dtypes = node.primitive, [value.dtype for value in (*node.inputs, *node.outputs)]
    if not isinstance(primitive, Elementwise | Reduction) or node.has_empty or not all(map(has_vector_type, dtypes)):
        return False
    if primitive.name in ("power", "erfinv"):
        return dtypes[-1] == FLOAT32
    if primitive.name in ("floor_divide", "remainder") and dtypes[-1].kind != "f":
        # Any other divisor might be a zero, which must raise.
        divisor = node.inputs[1].made_by(CONSTANT)
        return bool(divisor and dtypes[-1].kind == "i" and not node.inputs[1].shape and divisor.params["value"] > 0)
    return isinstance(primitive, Reduction) or primitive.name == "cast" or primitive.name in OPERATIONS
