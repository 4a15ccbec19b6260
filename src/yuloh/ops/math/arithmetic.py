"""Arithmetic between tensors, and the Python operators that spell it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.mutation import in_place
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor, method
from yuloh.engine import Operand, Value

__all__ = ["add", "add_", "subtract", "subtract_", "multiply", "multiply_", "divide", "divide_", "neg", "scale", "cast"]


@method
@operator("elementwise_add")
def add(x: Value, y: Value, name: str | None = None, *, alpha: float = 1, out: Tensor | None = None) -> Value:
    """`x + alpha * y`."""
    return x + (y if alpha == 1 else y * alpha)


@method
@operator("elementwise_sub")
def subtract(x: Value, y: Value, name: str | None = None, *, alpha: float = 1, out: Tensor | None = None) -> Value:
    """`x - alpha * y`."""
    return x - (y if alpha == 1 else y * alpha)


@method
@operator("elementwise_mul")
def multiply(x: Value, y: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    return x * y


@method
@operator("elementwise_div")
def divide(x: Value, y: Value, name: str | None = None, *, out: Tensor | None = None) -> Value:
    return x / y


@method
@operator("neg")
def neg(x: Value, name: str | None = None) -> Value:
    return -x


@method
@operator("scale")
def scale(
    x: Value, scale: Operand = 1.0, bias: Operand = 0.0, bias_after_scale: bool = True, name: str | None = None
) -> Value:
    return E.cast(x * scale + bias if bias_after_scale else (x + bias) * scale, x.dtype)


@method
@operator("cast", names={"dtype": "out_dtype"})
def cast(x: Value, dtype: DTypeLike) -> Value:
    return E.cast(x, numpy_dtype(dtype))


add_, subtract_, multiply_, divide_, scale_ = map(in_place, (add, subtract, multiply, divide, scale))


def spell(symbol: str, function: Callable[..., Any]) -> None:
    """Make a function of two tensors a Python operator, such as "add" for `+`, from either side."""
    setattr(Tensor, f"__{symbol}__", function)
    setattr(Tensor, f"__r{symbol}__", lambda self, other: function(other, self))


for _symbol, _function in {"add": add, "sub": subtract, "mul": multiply, "truediv": divide}.items():
    spell(_symbol, _function)
Tensor.__neg__ = neg
Tensor.astype = cast  # type: ignore[attr-defined]
