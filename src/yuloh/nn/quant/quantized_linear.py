"""Linear maps over the weights of `weight_quantize`. They save memory, and compute in the dtype of the input."""

from __future__ import annotations

from yuloh import Tensor
from yuloh.core.dtype import DTypeLike
from yuloh.nn import functional as F
from yuloh.ops.packed_weights import rounded_inliers, unpacked_weight, weight_quantize

__all__ = ["weight_quantize", "weight_dequantize", "weight_only_linear", "llm_int8_linear", "apply_per_channel_scale"]


def weight_dequantize(
    x: Tensor, scale: Tensor, algo: str = "weight_only_int8", out_dtype: DTypeLike = "float16", group_size: int = -1
) -> Tensor:
    """The weight as [in, out]. As in Paddle, it has the dtype of the scales, and `out_dtype` is obsolete."""
    return unpacked_weight(x, scale, algo, None, group_size)


def _weight_for(x: Tensor, weight: Tensor, scale: Tensor | None, algo: str, arch: int | None, group: int) -> Tensor:
    if scale is None:
        raise ValueError("(InvalidArgument) quantized weights need their weight_scale")
    return unpacked_weight(weight, scale, algo, arch, group).to(x.dtype)


def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    weight_dtype: str = "int8",
    arch: int | None = None,
    group_size: int = -1,
) -> Tensor:
    """`linear` with a weight of "int8" or "int4"."""
    return F.linear(x, _weight_for(x, weight, weight_scale, f"weight_only_{weight_dtype}", arch, group_size), bias)


def llm_int8_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, weight_scale: Tensor | None = None, threshold: float = 6.0
) -> Tensor:
    """LLM.int8 (Dettmers and others, 2022): `x` is rounded too, but for its features that exceed `threshold`."""
    return F.linear(rounded_inliers(x, threshold), _weight_for(x, weight, weight_scale, "llm.int8", None, -1), bias)


def apply_per_channel_scale(x: Tensor, scales: Tensor) -> Tensor:
    return x * scales
