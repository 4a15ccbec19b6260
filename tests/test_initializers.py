import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import paddle
from paddle import nn
from paddle.nn import initializer as init


def drawn(initializer, *shape, dtype="float32"):
    paddle.seed(0)
    return paddle.create_parameter(shape, dtype, default_initializer=initializer).numpy()


def symmetric(limit):
    return stats.uniform(-limit, 2 * limit)


@pytest.mark.parametrize(
    "initializer, shape, distribution",
    [
        (init.Uniform(1, 3), (5000,), stats.uniform(1, 2)),
        (init.Normal(1, 3), (5000,), stats.norm(1, 3)),
        (init.TruncatedNormal(1, 2, -1, 2), (5000,), stats.truncnorm(-1, 0.5, 1, 2)),
        (init.TruncatedNormal(0, 1, 10, 11), (5000,), stats.truncnorm(10, 11)),
        (None, (200, 40), symmetric(np.sqrt(6 / 240))),
        (init.XavierNormal(fan_in=10, gain=2), (40, 20, 3, 3), stats.norm(0, 2 * np.sqrt(2 / 370))),
        (init.KaimingNormal(), (200, 40), stats.norm(0, np.sqrt(2 / 200))),
        (init.KaimingNormal(mode="fan_out"), (80, 10, 3, 3), stats.norm(0, np.sqrt(2 / 720))),
        (init.KaimingUniform(None, 1, "leaky_relu"), (80, 10, 3, 3), symmetric(np.sqrt(3 / 90))),
    ],
)
def test_distributions(initializer, shape, distribution):
    assert stats.kstest(drawn(initializer, *shape).ravel(), distribution.cdf).pvalue > 1e-3


def test_orthogonal():
    wide, tall = drawn(init.Orthogonal(2), 3, 2, 4).reshape(3, 8), drawn(init.Orthogonal(), 5, 2)
    assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)
    assert_allclose(tall.T @ tall, np.eye(2), atol=1e-5)


def test_dirac_passes_channels_through_and_bilinear_interpolates():
    x = paddle.randn([1, 4, 5, 5])
    assert_array_equal(nn.Conv2D(4, 4, 3, padding=1, groups=2, weight_attr=init.Dirac(2))(x).numpy(), x.numpy())
    ramp = paddle.arange(4.0).expand([1, 1, 4, 4])
    doubled = nn.Conv2DTranspose(1, 1, 4, stride=2, padding=1, weight_attr=init.Bilinear())(ramp)
    assert_allclose(doubled.numpy()[0, 0, 3, 1:-1], np.arange(0.25, 3, 0.5))


def test_given_values():
    assert drawn(init.Assign([[1, 2]]), 2, dtype="int32").tolist() == [[1, 2]]
    assert drawn(init.Constant(3), dtype="float16") == 3
    assert drawn(init.XavierUniform(), 0, 0).shape == (0, 0)


def test_an_attr_beats_the_global_initializer_which_beats_the_default():
    init.set_global_initializer(init.Constant(1), init.Constant(2))
    try:
        layer = nn.Linear(1, 1, bias_attr=paddle.ParamAttr("b", init.Constant(3), 0.5, trainable=False))
    finally:
        init.set_global_initializer(None)
    assert (layer.weight.item(), layer.bias.item(), nn.Linear(1, 1).bias.item()) == (1, 3, 0)
    assert (layer.bias.name, layer.bias.stop_gradient, layer.bias.optimize_attr) == ("b", True, {"learning_rate": 0.5})


@pytest.mark.parametrize(
    "call, exception, pattern",
    [
        (lambda: drawn(None, 2, dtype="int64"), TypeError, "int64 needs an initializer"),
        (lambda: drawn(None, -1), ValueError, r"\[-1\]"),
        (lambda: drawn(init.Dirac(2), 3, 3, 3), ValueError, "2 groups"),
        (lambda: drawn(init.Orthogonal(), 3), ValueError, "two axes"),
        (lambda: init.calculate_gain("gelu"), ValueError, "gelu"),
        (lambda: nn.Linear(1, 1, weight_attr=3), TypeError, "got 3"),
    ],
)
def test_bad_input(call, exception, pattern):
    with pytest.raises(exception, match=pattern):
        call()


def test_an_initializer_takes_the_block_of_an_eager_parameter():
    weight = paddle.nn.Linear(2, 3).weight
    paddle.nn.initializer.Constant(7)(weight, weight.block)
    assert weight.tolist() == [[7] * 3] * 2
    assert weight.type == paddle.base.core.VarDesc.VarType.DENSE_TENSOR
    assert not weight.block.ops


def test_a_bad_mean_is_an_error_only_when_it_is_used():
    weight = paddle.nn.Linear(2, 3).weight
    initializer = paddle.nn.initializer.TruncatedNormal(weight, std=0.02)
    with pytest.raises(ValueError, match="not a single number"):
        initializer(weight)
