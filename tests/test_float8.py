"""The float8 dtypes, and training with a scale for each block."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
from paddle.incubate.nn import functional as fused

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("dtype", "expected"), [("float8_e4m3fn", [448, -448]), ("float8_e5m2", [512, -57344])])
def test_casts_saturate(dtype, expected):
    numbers = [0.3, 500.0, -np.inf, np.nan]
    for x in (paddle.to_tensor(numbers).astype(dtype), paddle.to_tensor(numbers, getattr(paddle, dtype))):
        np.testing.assert_array_equal(x.astype("float32"), [0.3125, *expected, np.nan])
    assert paddle.full([1], -1e9, dtype).item() == paddle.finfo(dtype).min == expected[1]


@pytest.mark.parametrize("how", ["numpy", "kernels"])
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_operators_compute_in_float32(backend, how, dtype):
    array = rng.standard_normal((6, 40)).astype(getattr(ml_dtypes, dtype))
    x, wide = paddle.to_tensor(array), array.astype("float32")
    with backend(how):
        pairs = [(x @ x.T, wide @ wide.T), (x.sum(1), wide.sum(1)), (x * 2 + x, wide * 2 + wide)]
        pairs += [(paddle.concat([x.T, x.T])[paddle.to_tensor([41, 2])], wide.T[1:3]), (x.cumsum(1), wide.cumsum(1))]
        for found, expected in pairs:
            assert found.tolist() == expected.astype(array.dtype).tolist()
    assert (x + paddle.ones([1], "float16")).dtype == paddle.float32


def test_storing(tmp_path):
    x = paddle.ones([2]).astype("float8_e4m3fn")
    assert (x.numpy().dtype, x.numpy().tolist(), x.view("uint8").tolist()) == ("int8", [56, 56], [56, 56])
    assert repr(x).endswith("[1., 1.])")
    with pytest.raises(TypeError, match="safetensors=True"):
        paddle.save({"x": x}, tmp_path / "x")
    paddle.save({"x": x}, tmp_path / "x", safetensors=True)
    assert (loaded := paddle.load(tmp_path / "x")["x"]).dtype == x.dtype and loaded.tolist() == [1, 1]


def near(found, expected):
    """Within the rounding of three bits of mantissa."""
    error = np.linalg.norm(found.astype("float32").numpy() - np.array(expected, "float32"))
    return error < 0.05 * np.linalg.norm(np.array(expected, "float32"))


def test_blockwise_products():
    a, b = (
        paddle.to_tensor(rng.standard_normal((n, 256)) * np.geomspace(1e-3, 1e3, n)[:, None], "float32")
        for n in (5, 128)
    )
    rows, row_scales, _, column_scales = fused.fp8_quant_blockwise(a, input_transpose=True)
    assert (row_scales.shape, column_scales.shape) == ([2, 5], [1, 256])
    assert near(fused.fused_act_dequant(rows, row_scales.T)[0], a[0])
    squares = fused.fp8_quant_blockwise(b, output_scale_transpose=False, quant_method="128x128")
    total = fused.fp8_gemm_blockwise(rows, row_scales, *squares, "float32", is_b_1d_scaled=False)
    assert near(total, a @ b.T)
    squares = fused.fused_stack_transpose_quant([b.T])
    fused.fp8_gemm_blockwise(rows, row_scales, *squares, "float32", total, accumulate=True, is_b_1d_scaled=False)
    assert near(total, 2 * a @ b.T)


def test_quantizing_for_experts():
    x, probs = paddle.to_tensor(rng.standard_normal((384, 8)), "float32"), paddle.linspace(0, 1, 384)
    parts, scales = fused.fused_transpose_split_quant(x, None, [128, 0, 256])
    assert [part.shape for part in parts] == [[8, 128], [8, 0], [8, 256]]
    assert_allclose(scales[2], x[128:].reshape([2, 128, 8]).abs().max(1) / 448, 1e-6)
    assert near(fused.fused_act_dequant(parts[2], scales[2].T), x[128:].T)
    expected = x[:, :4] * x[:, :4].sigmoid() * x[:, 4:] * probs[:, None]
    assert near(fused.fused_act_dequant(*fused.fused_weighted_swiglu_act_quant(x, probs)), expected)
