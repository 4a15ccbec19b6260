"""Norms of a sum with a bias and a residual."""

from __future__ import annotations

from yuloh import Tensor
from yuloh.engine import HALVES
from yuloh.incubate.nn.functional.dense import fused_dropout_add, plus, refuse_quantization
from yuloh.nn import functional as F

__all__ = [
    "fused_layer_norm", "fused_rms_norm", "fused_rms_norm_ext", "fast_ln", "fast_rms_norm",
    "fused_bias_dropout_residual_layer_norm",
]  # fmt: skip


def normalized(x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], scale, bias, epsilon)


def _row_statistics(x: Tensor, first_axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    rows = x.detach().flatten(first_axis)
    rows = rows.astype("float32") if x._spec.dtype in HALVES else rows
    return rows.mean(-1).flatten(), (rows.var(-1, unbiased=False) + epsilon).rsqrt().flatten()


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The layer norm of `x + bias + residual_alpha * residual`, that sum, and each row's mean and inverse deviation.

    With neither `norm_weight` nor `norm_bias`, the first result is the plain sum, as in Paddle.
    """
    refuse_quantization("fused_layer_norm", quant_scale)
    y = total = plus(plus(x, bias), None if residual is None else residual * residual_alpha)
    if norm_weight is not None or norm_bias is not None:
        y = F.layer_norm(total, total.shape[begin_norm_axis:], norm_weight, norm_bias, epsilon)
    return y, total, *_row_statistics(total, begin_norm_axis, epsilon)


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:
    """The RMS norm of `x + bias + residual`, and that sum."""
    refuse_quantization("fused_rms_norm", quant_scale)
    total, shape = plus(plus(x, bias), residual), x.shape[begin_norm_axis:]
    y = F.rms_norm(total, shape, norm_weight, epsilon)[0]
    return y if norm_bias is None else y + norm_bias.reshape(shape).astype(y.dtype), total


def fused_rms_norm_ext(x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None) -> tuple[Tensor, ...]:
    """The RMS norm over the last axis, and the reciprocal of each row's root mean square."""
    y, reciprocal = F.rms_norm(x, x.shape[-1:], scale, epsilon)
    return y, reciprocal.flatten()


fast_rms_norm = fused_rms_norm_ext


def fast_ln(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> tuple[Tensor, Tensor, Tensor]:
    """The layer norm over the last axis, and each row's mean and inverse deviation."""
    return normalized(x, scale, bias, epsilon), *_row_statistics(x, -1, epsilon)


def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """The layer norm of `dropout(x + bias) + residual` over the last axis."""
    total = fused_dropout_add(plus(x, bias), residual, dropout_rate, training, mode)
    return normalized(total, ln_scale, ln_bias, ln_epsilon)
