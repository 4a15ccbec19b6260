"""Products with a bias and an activation, and dropout with a sum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yuloh import Tensor, matmul
from yuloh.nn import functional as F

__all__ = ["fused_matmul_bias", "fused_linear", "fused_linear_activation", "fused_bias_act", "fused_dropout_add"]


def _geglu(x: Tensor) -> Tensor:
    gate, signal = x.chunk(2, -1)
    return F.gelu(gate) * signal


_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys([None, "none"], lambda x: x),
    **{"relu": F.relu, "gelu": F.gelu, "geglu": _geglu, "swiglu": F.swiglu},
}


def activated(x: Tensor, activation: str | None) -> Tensor:
    if activation not in _ACTIVATIONS:
        raise ValueError(f"(InvalidArgument) the activation must be one of {list(_ACTIVATIONS)}, got {activation!r}")
    return _ACTIVATIONS[activation](x)


def plus(x: Tensor, y: Tensor | None) -> Tensor:
    return x if y is None else x + y


def refuse_quantization(caller: str, quant_scale: float, *tensors: Any) -> None:
    if quant_scale > 0 or any(tensor is not None for tensor in tensors):
        raise NotImplementedError(f"(Unimplemented) {caller}: quantized inputs and results are not supported")


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`matmul`, plus a bias."""
    if transpose_x or y.ndim != 2:
        return plus(matmul(x, y, transpose_x, transpose_y), bias)
    return F.linear(x, y.T if transpose_y else y, bias)


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False, name: str | None = None
) -> Tensor:
    """`linear`, with a weight that may be stored transposed."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_linear_activation(
    x: Tensor, y: Tensor, bias: Tensor, trans_x: bool = False, trans_y: bool = False, activation: str | None = None
) -> Tensor:
    """`fused_matmul_bias`, then perhaps "relu" or "gelu"."""
    return activated(fused_matmul_bias(x, y, bias, trans_x, trans_y), activation)


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: str = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """An activation of `x + bias`. "geglu" and "swiglu" halve the last axis. Quantization is refused."""
    refuse_quantization("fused_bias_act", quant_scale, dequant_scales, shift, smooth)
    return activated(plus(x, bias), act_method)


def fused_dropout_add(
    x: Tensor, y: Tensor, p: float = 0.5, training: bool = True, mode: str = "upscale_in_train", name: str | None = None
) -> Tensor:
    """`dropout(x) + y`."""
    return F.dropout(x, p, training=training, mode=mode) + y
