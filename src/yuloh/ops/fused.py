"""The operators that fusion passes put into programs. Each is simply its parts, which the compiler fuses anyway."""

from __future__ import annotations

import math

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.neural.activation import relu
from yuloh.ops.neural.affine import linear
from yuloh.ops.spatial.normalization import layer_norm

__all__ = ["fc", "skip_layernorm", "residual_layer_norm"]


@operator("fc")
def fc(input: Value, w: Value, bias: Value | None = None, in_num_col_dims: int = 1, activation_type: str = "") -> Value:
    """A linear map of all but the first `in_num_col_dims` axes, taken as one, and perhaps a ReLU."""
    if activation_type not in ("", "relu"):
        raise ValueError(f"activation_type must be '' or 'relu', got {activation_type!r}")
    if w.ndim != 2 or not 0 <= in_num_col_dims < input.ndim:
        raise ValueError(
            f"an input of shape {list(input.shape)} and weights of shape {list(w.shape)} "
            f"do not suit in_num_col_dims={in_num_col_dims}"
        )
    rows = E.reshape(input, (*input.shape[:in_num_col_dims], math.prod(input.shape[in_num_col_dims:])))
    y = linear(rows, w, None if bias is None else E.reshape(bias, w.shape[1:]))
    return relu(y) if activation_type else y


@operator("skip_layernorm")
def skip_layernorm(
    x: Value,
    y: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
    begin_norm_axis: int = -1,
) -> Value:
    """`x + y`, normalized over the axes from `begin_norm_axis` on."""
    total = x + y
    return layer_norm(total, total.shape[begin_norm_axis:], scale, bias, epsilon)


@operator("fused_bias_dropout_residual_layer_norm", outputs=["Y", "BiasDropoutResidualOut"])
def residual_layer_norm(
    x: Value,
    residual: Value,
    bias: Value | None = None,
    ln_scale: Value | None = None,
    ln_bias: Value | None = None,
    ln_epsilon: float = 1e-5,
    begin_norm_axis: int = -1,
    dropout_rate: float = 0.0,
    is_test: bool = True,
) -> tuple[Value, Value]:
    """`x + bias + residual` normalized over the axes from `begin_norm_axis` on, and that sum itself."""
    if dropout_rate:
        raise ValueError(f"dropout_rate must be 0, got {dropout_rate}; apply dropout as an operator of its own")
    total = (x if bias is None else x + bias) + residual
    return layer_norm(total, total.shape[begin_norm_axis:], ln_scale, ln_bias, ln_epsilon), total
