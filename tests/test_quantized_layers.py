"""`nn.quant`, against NumPy and the bytes that Paddle 3.3.1 gives."""

import hashlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
from paddle import nn
from paddle.nn import quant
from paddle.nn.quant import quant_layers as Q

rng = np.random.default_rng(0)
WEIGHT, X = rng.standard_normal((128, 32)).astype("float16"), rng.standard_normal((2, 4, 5, 4)).astype("float32")


@pytest.mark.parametrize(
    ("algo", "arch", "group_size", "digest"),
    [
        ("weight_only_int8", 80, -1, "5f3ee8b0"),
        ("weight_only_int8", 70, -1, "c11a3bbc"),
        ("weight_only_int4", 80, 64, "b3e7c1b2"),
        ("weight_only_int4", 70, -1, "a3aa8e6a"),
    ],
)
def test_the_bytes_are_paddles(algo, arch, group_size, digest):
    levels, scales = quant.weight_quantize(paddle.to_tensor(WEIGHT), algo, arch, group_size)
    assert hashlib.md5(levels.numpy().tobytes() + scales.numpy().tobytes()).hexdigest()[:8] == digest


def test_linear_maps_over_quantized_weights():
    weight, x = paddle.to_tensor(WEIGHT, "float32"), paddle.to_tensor(rng.standard_normal((3, 128)), "float32")
    x[0, 5], bias = 500, paddle.arange(32.0)
    levels, scales = quant.weight_quantize(weight, "weight_only_int4", group_size=64)
    restored = quant.weight_dequantize(levels, scales, "weight_only_int4", group_size=64)
    assert (levels.shape, scales.shape) == ([16, 128], [2, 32]) and (restored - weight).abs().max() < 0.35
    assert_allclose(quant.weight_only_linear(x, levels, bias, scales, "int4", group_size=64), x @ restored + bias, 1e-4)
    levels, scales = quant.weight_quantize(weight, "llm.int8")
    assert_allclose(quant.llm_int8_linear(x, levels, None, scales), x @ (levels.T * scales), atol=0.3)


def grid(x, scale, top=7):
    return np.round(np.clip(x / scale, -1, 1) * top) * scale / top


@pytest.mark.parametrize(
    ("kind", "make", "axis"),
    [
        (Q.QuantizedConv2D, lambda: nn.Conv2D(4, 3, 3, padding=1, padding_mode="reflect"), 0),
        (Q.QuantizedConv2DTranspose, lambda: nn.Conv2DTranspose(4, 3, 3, 2), 1),
        (Q.QuantizedLinear, lambda: nn.Linear(4, 3), 1),
    ],
)
def test_a_layer_with_its_input_and_weight_rounded(kind, make, axis):
    paddle.seed(0)
    layer, x = make(), paddle.to_tensor(X, stop_gradient=False)
    quantized = kind(layer, 4, 4, 0.5, "channel_wise_abs_max", "moving_average_abs_max")
    (found := quantized(x)).sum().backward()
    weight = layer.weight.numpy()
    scales = np.abs(weight).max(tuple(other for other in range(weight.ndim) if other != axis), keepdims=True)
    assert_allclose(quantized.state_dict()["_fake_quant_weight._scale"], scales.ravel())
    layer.weight.set_value(grid(weight, scales))
    rounded = paddle.to_tensor(grid(X, (0.5 + np.abs(X).max()) / 1.5), stop_gradient=False)
    assert_allclose(found.numpy(), (expected := layer(rounded)).numpy(), atol=1e-5)
    assert_allclose(x.grad, paddle.grad(expected, rounded)[0], atol=1e-5)
    assert len(quantized.parameters()) == 6


def test_outputs_and_products():
    x, peak = paddle.to_tensor(X), np.abs(X).max()
    watched = Q.MAOutputScaleLayer(nn.Identity(), 0.5)
    assert watched(x).equal_all(x) and watched(x * 4).shape == x.shape
    assert_allclose(watched.state_dict()["_ma_output_scale._scale"], peak * 3, 1e-6)
    rounded = Q.FakeQuantMAOutputScaleLayer(nn.Identity(), activation_bits=4, moving_rate=0.0)
    assert_allclose(rounded(x), grid(X, peak), atol=1e-6)
    assert_allclose(Q.QuantizedMatmul(activation_bits=4)(x, x, True), grid(X, peak).mT @ grid(X, peak), atol=1e-5)
