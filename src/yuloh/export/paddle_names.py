"""What Paddle's two formats spell alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from yuloh import engine as E
from yuloh.engine import Value
from yuloh.export.neutral import fixed

# Elementwise primitives that are operators of the same name.
UNARY = (
    *("sign", "floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "erf", "erfinv"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("lgamma", "digamma", "sigmoid", "relu", "relu6", "silu", "logical_not"),
)
BINARY = (
    *("equal", "not_equal", "less_equal", "logical_and", "logical_or", "logical_xor"),
    *("bitwise_and", "bitwise_or", "bitwise_xor"),
)

_OTHERS = ("real", "imag", "softmax", "log_softmax", "gelu", "elu", "hardsigmoid")
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum", "minimum")

# For each neutral operation that is just an operator, its name in Paddle 3. The vocabulary knows that in Paddle 2.
NAMES = {
    **{name: name for name in (*UNARY, *BINARY, *_OTHERS)},
    **{"absolute": "abs", "less": "less_than", "invert": "bitwise_not", "conjugate": "conj"},
}
ARITHMETIC = {name: name for name in _ARITHMETIC} | {"power": "elementwise_pow"}

FROZEN_STATISTICS: dict[str, Any] = {"is_test": True, "trainable_statistics": False}


def broadcast_together(*values: Value) -> list[Value]:
    shape = E.broadcast_shapes(*(value.shape for value in values))
    return [E.broadcast_to(value, shape) for value in values]


def _layout(x: Value) -> dict[str, str]:
    return {"data_format": "NCHW" if x.ndim == 4 else "NCDHW", "padding_algorithm": "EXPLICIT"}


def conv_name(x: Value, w: Value, groups: int) -> str:
    return "conv3d" if x.ndim == 5 else "depthwise_conv2d" if groups > 1 and w.shape[1] == 1 else "conv2d"


def conv_attrs(x: Value, kernel: Any, before: Sequence[int], after: Sequence[int], **others: Any) -> dict[str, Any]:
    paddings = before if before == after else [width for pair in zip(before, after) for width in pair]
    return {"paddings": paddings, **others, **_layout(x)}


def pool_attrs(x: Value, how: str = "avg", before: Sequence[int] = (0, 0), after: Any = (), **given: Any) -> Any:
    usual = {"strides": (1, 1), "ceil_mode": False, "exclusive": True, "adaptive": False, "global_pooling": False}
    return usual | given | {"pooling_type": how, "paddings": before, **_layout(x)}


def resize_attrs(sizes: Value | None, mode: str) -> tuple[Value | None, dict[str, Any]]:
    """The sizes as a tensor if they are computed, and otherwise among the attributes."""
    known = sizes is not None and fixed(sizes)
    height, width = known or (-1, -1)
    attrs = {"out_d": -1, "out_h": height, "out_w": width, "interp_method": mode}
    return None if known or sizes is None else E.cast(sizes, E.INT32), attrs


def rnn_attrs(x: Value, weight_hh: Value, mode: str) -> dict[str, Any]:
    sizes = {"input_size": int(x.shape[2]), "hidden_size": weight_hh.shape[1], "num_layers": 1, "is_bidirec": False}
    return sizes | {"mode": mode, "dropout_prob": 0.0, "seed": 0, "is_test": True}
