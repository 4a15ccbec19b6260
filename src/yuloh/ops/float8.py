"""Matrices in float8, with a scale for the whole or for each block."""

from __future__ import annotations

from yuloh import engine as E
from yuloh.core.dtype import DTypeLike, numpy_dtype
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.math import matmul
from yuloh.ops.neural.activation import gelu, relu

BLOCK = 128  # columns that share a scale

_ACTIVATIONS = {"identity": lambda x: x, "relu": relu, "gelu": gelu}


@operator("fp8_fp8_half_gemm_fused")
def fp8_fp8_half_gemm_fused(
    x: Value,
    y: Value,
    transpose_x: bool = False,
    transpose_y: bool = False,
    bias: Value | None = None,
    scale: float = 1.0,
    output_dtype: DTypeLike = "float16",
    act: str = "identity",
    name: str | None = None,
) -> Value:
    """`act(scale * matmul(x, y) + bias)`, computed in float32."""
    if act not in _ACTIVATIONS:
        raise ValueError(f"act must be one of {list(_ACTIVATIONS)}, got {act!r}")
    product = matmul(E.cast(x, E.FLOAT32), E.cast(y, E.FLOAT32), transpose_x, transpose_y) * scale
    return E.cast(_ACTIVATIONS[act](product if bias is None else product + bias), numpy_dtype(output_dtype))


def _blocks(x: Value, height: int) -> Value:
    """[blocks down, height, blocks across, BLOCK] in float32, with zeros beyond the edges."""
    if x.ndim != 2:
        raise ValueError(f"expected a matrix, got shape {list(x.shape)}")
    down, across = -(-x.shape[0] // height), -(-x.shape[1] // BLOCK)
    margins = [(0, down * height - x.shape[0]), (0, across * BLOCK - x.shape[1])]
    return E.reshape(E.pad(E.cast(x, E.FLOAT32), margins), (down, height, across, BLOCK))


def _joined(blocks: Value, shape: E.Shape) -> Value:
    down, height, across, width = blocks.shape
    return E.strided_slice(E.reshape(blocks, (down * height, across * width)), [E.Span(0, size) for size in shape])


@operator("block_quantize", outputs=["Out", "Scale"])
def block_quantize(x: Value, height: int, powers_of_two: bool, least_peak: float = 0.0) -> tuple[Value, Value]:
    """A matrix in float8_e4m3fn, and for each block of `height` rows the factor that restores it."""
    blocks = _blocks(E.stop_gradient(x), height)
    peaks = E.maximum(E.reduce_max(E.absolute(blocks), (1, 3), True), least_peak)
    scales = E.where(E.equal(peaks, 0), 1, peaks / E.FLOAT8S[E.FLOAT8_E4M3FN])
    if powers_of_two:
        wide = E.cast(scales, E.FLOAT64)
        exponents = E.ceil(E.log(wide) / E.log(E.constant(2, E.FLOAT64)) - 1e-9)  # an exact power must stay what it is
        scales = E.cast(E.power(E.constant(2, E.FLOAT64), exponents), E.FLOAT32)
    return E.cast(_joined(blocks / scales, x.shape), E.FLOAT8_E4M3FN), E.squeeze(scales, (1, 3))


@operator("block_dequantize")
def block_dequantize(x: Value, scales: Value, height: int) -> Value:
    """The float32 matrix that the results of `block_quantize` stand for."""
    down, _, across, _ = (blocks := _blocks(x, height)).shape
    if scales.shape != (down, across) or not E.is_floating(scales.dtype):
        raise ValueError(f"a matrix of shape {list(x.shape)} needs {[down, across]} floating scales, got {scales.type}")
    return _joined(blocks * E.reshape(E.cast(scales, E.FLOAT32), (down, 1, across, 1)), x.shape)
