"""Training in float8_e4m3fn, with a scale for each block of 128 columns and of 1 or 128 rows."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh import Tensor, concat, matmul
from yuloh.core.dtype import DTypeLike
from yuloh.incubate.nn.functional.dense import plus
from yuloh.nn.functional import swiglu
from yuloh.ops.float8 import BLOCK, block_dequantize, block_quantize

__all__ = [
    "fp8_quant_blockwise", "fp8_gemm_blockwise", "fused_act_dequant", "fused_stack_transpose_quant",
    "fused_transpose_split_quant", "fused_weighted_swiglu_act_quant",
]  # fmt: skip

_HEIGHTS = {"1x128": 1, "128x128": BLOCK}


def fp8_quant_blockwise(
    x: Tensor,
    epsilon: float = 0.0,
    input_transpose: bool = False,
    output_scale_transpose: bool = True,
    return_transpose_only: bool = False,
    using_pow2_scale: bool = True,
    using_ue8m0_scale: bool = False,
    quant_method: str = "1x128",
    output_type: str = "e4m3",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """A matrix in float8 and its scales; with `input_transpose` also, or only, those of its transpose.

    `epsilon` is the least that a block's greatest magnitude counts as.
    """
    if quant_method not in _HEIGHTS or output_type != "e4m3" or using_ue8m0_scale:
        raise ValueError(
            f"(InvalidArgument) fp8_quant_blockwise gives e4m3 with float32 scales for blocks of {list(_HEIGHTS)}, "
            f"got {output_type=}, {using_ue8m0_scale=} and {quant_method=}"
        )
    results: list[Tensor] = []
    for matrix in ([x.T] if return_transpose_only else [x, x.T]) if input_transpose else [x]:
        levels, scales = block_quantize(matrix, _HEIGHTS[quant_method], using_pow2_scale, epsilon)
        results += levels, scales.T.contiguous() if output_scale_transpose else scales
    return tuple(results)


def fp8_gemm_blockwise(
    a: Tensor,
    a_decode_scale: Tensor,
    b: Tensor,
    b_decode_scale: Tensor,
    out_dtype: DTypeLike,
    out: Tensor | None = None,
    bias: Tensor | None = None,
    accumulate: bool = False,
    use_split_accumulator: bool = True,
    is_a_1d_scaled: bool = True,
    is_b_1d_scaled: bool = True,
) -> Tensor:
    """`a @ b.T`, summed in float32. The scales of 1x128 blocks come transposed, and those of square ones do not."""
    a, b = (
        block_dequantize(x, scales.T, 1) if by_rows else block_dequantize(x, scales, BLOCK)
        for x, scales, by_rows in [(a, a_decode_scale, is_a_1d_scaled), (b, b_decode_scale, is_b_1d_scaled)]
    )
    product = plus(matmul(a, b, transpose_y=True), bias)
    if out is None:
        return product.astype(out_dtype)
    out.set_value(product + out if accumulate else product)
    return out


def fused_act_dequant(x: Tensor, x_scale: Tensor) -> Tensor:
    """The bfloat16 matrix that float8 with a scale for each 1x128 block stands for."""
    return block_dequantize(x, x_scale, 1).astype("bfloat16")


def fused_stack_transpose_quant(x: Sequence[Tensor], transpose: bool = True) -> tuple[Tensor, Tensor]:
    """Matrices, or their transposes, one below the other in float8, and a power of two for each square block."""
    return block_quantize(concat([matrix.T if transpose else matrix for matrix in x]), BLOCK, True)


def fused_transpose_split_quant(
    x: Tensor, input_scales: Tensor | None, tokens_per_expert: Sequence[int], pow_2_scales: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Each expert's rows, transposed and in float8, and their scales as [tokens / 128, features].

    `input_scales` are those of an `x` that is in float8 already.
    """
    rows = x if input_scales is None else block_dequantize(x, input_scales, 1)
    parts = [block_quantize(part.T, 1, pow_2_scales) for part in rows.split(list(map(int, tokens_per_expert)))]
    return [levels for levels, _ in parts], [scales.T.contiguous() for _, scales in parts]


def fused_weighted_swiglu_act_quant(
    x: Tensor, prob: Tensor | None = None, using_pow2_scaling: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`swiglu(x)` times a factor for each row, in float8, and the scale of each 1x128 block."""
    rows = swiglu(x.astype("float32")).flatten(0, -2)
    levels, scales = block_quantize(rows if prob is None else rows * prob.reshape([-1, 1]), 1, using_pow2_scaling)
    return levels.unflatten(0, x.shape[:-1]), scales.unflatten(0, x.shape[:-1])
