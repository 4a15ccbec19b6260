"""The layers over images, and the conventions that operator records cannot show."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
import paddle.nn.functional as F
from paddle import nn


def images(*shape):
    return paddle.to_tensor(np.random.default_rng(0).normal(1, 2, shape), "float32")


def row(size):
    return paddle.to_tensor(np.arange(1, size + 1).reshape(1, 1, 1, size), "float32")


def test_filters_stay_taps_first_through_loading_copying_and_training():
    layer, weights = nn.Conv2D(4, 6, [3, 2]), images(6, 4, 3, 2)
    layer.set_state_dict({"weight": weights, "bias": layer.bias})
    layer = copy.deepcopy(layer)
    assert_array_equal(layer.weight.numpy(), weights.numpy())
    layer(images(1, 4, 5, 5)).sum().backward()
    paddle.optimizer.SGD(0.1, layer.parameters()).step()
    assert layer.weight._data.transpose(2, 3, 1, 0).flags.c_contiguous


def test_initial_filters_have_paddles_spread():
    assert nn.Conv2D(64, 128, 3, groups=4).weight.numpy().std() == pytest.approx(0.059, rel=0.05)
    assert nn.Conv2DTranspose(64, 128, 3, groups=4).weight.numpy().std() == pytest.approx(0.048, rel=0.05)


def test_padding_mode_extends_the_image_before_convolving():
    layer, x = nn.Conv2D(2, 3, 3, padding=[1, 2], padding_mode="reflect"), images(1, 2, 4, 5)
    padded = paddle.to_tensor(np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)], "reflect"))
    assert_allclose(layer(x).numpy(), F.conv2d(padded, layer.weight, layer.bias).numpy(), atol=1e-5)


def test_batch_norm_tracks_the_biased_variance_and_uses_it_after_training():
    layer, x = nn.BatchNorm2D(3, momentum=0.8), images(4, 3, 2, 2)
    layer(x)
    mean, variance = 0.2 * x.numpy().mean((0, 2, 3)), 0.8 + 0.2 * x.numpy().var((0, 2, 3))
    expected = (x.numpy() - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    assert_allclose(layer.eval()(x).numpy(), expected, atol=1e-5)
    assert_allclose([layer._mean.numpy(), layer._variance.numpy()], [mean, variance], atol=1e-6)


@pytest.mark.parametrize(
    ("make", "updates"),
    [
        (lambda: nn.BatchNorm2D(1, use_global_stats=True), False),
        (lambda: nn.BatchNorm2D(1, use_global_stats=False).eval(), True),
        (lambda: nn.BatchNorm(1), True),
        (lambda: nn.BatchNorm(1).eval(), False),
        (lambda: nn.BatchNorm(1, is_test=True), False),
        (lambda: nn.BatchNorm(1, trainable_statistics=True).eval(), True),
    ],
)
def test_when_batch_norm_follows_the_batch(make, updates):
    layer = make()
    layer(row(4))
    assert layer._mean.item() == pytest.approx(0.25 if updates else 0)


def test_conversion_to_sync_batch_norm_keeps_the_parameters_in_order():
    model = nn.Sequential(nn.Sequential(nn.BatchNorm1D(2)), nn.InstanceNorm1D(2))
    before = model.state_dict()
    after = nn.SyncBatchNorm.convert_sync_batchnorm(model).state_dict()
    assert isinstance(model[0][0], nn.SyncBatchNorm)
    assert list(after) == ["0.0.weight", "0.0.bias", "0.0._mean", "0.0._variance", "1.scale", "1.bias"]
    assert all(after[key] is before[key] for key in before)


def test_spectral_norm_leaves_a_largest_singular_value_of_one():
    weight = nn.SpectralNorm([3, 4, 2], dim=1, power_iters=50)(images(3, 4, 2)).numpy()
    assert np.linalg.norm(weight.swapaxes(0, 1).reshape(4, 6), 2) == pytest.approx(1, abs=1e-3)


def test_normalizing_zeros_has_a_finite_gradient():
    x = paddle.to_tensor(np.zeros((1, 3)), stop_gradient=False)
    F.normalize(x, epsilon=0.5).sum().backward()
    assert_array_equal(x.grad.numpy(), [[2, 2, 2]])


def test_sampling_at_non_finite_coordinates_stays_inside_the_image():
    grid = paddle.to_tensor([[[[np.nan, 0], [np.inf, 0], [1e30, 0], [1, 0]]]])
    assert_array_equal(F.grid_sample(row(3), grid, "nearest").numpy().ravel(), [0, 0, 0, 3])


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda: F.interpolate(row(5), None, [1, 1.5], "bicubic"), [0.9132, 1.4062, 2.213, 2.787, 3.5, 4.2303, 4.8738]),
        (lambda: F.conv2d(row(7), row(3), padding="SAME", dilation=2), [8, 14, 20, 26, 32, 38, 20]),
        (lambda: F.conv2d_transpose(row(3), row(3), padding="SAME", stride=[1, 2]), [2, 5, 4, 9, 6]),
        (lambda: nn.BatchNorm2D(1)(row(1)), [1]),
        (lambda: nn.AvgPool2D(7)(row(4)), [2.5]),
        (lambda: nn.Pad2D([1, 0, 0, 0], value=9)(row(2)), [9, 1, 2]),
    ],
)
def test_figures_from_paddle(compute, expected):
    assert_allclose(compute().numpy().ravel(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2DTranspose(4, 2, 3, 2, 1, 1), [2, 2, 12, 12]),
        (nn.MaxPool2D(3, 2, ceil_mode=True), [2, 4, 3, 3]),
        (nn.AdaptiveAvgPool2D([1, None]), [2, 4, 1, 6]),
        (nn.LayerNorm([6, 6]), [2, 4, 6, 6]),
        (nn.GroupNorm(2, 4, affine=False), [2, 4, 6, 6]),
        (nn.ReflectionPad2D(1), [2, 4, 8, 8]),
        (nn.UpsamplingBilinear2D(scale_factor=0.5), [2, 4, 3, 3]),
        (nn.PixelShuffle(2), [2, 1, 12, 12]),
        (nn.Unfold(2, 3), [2, 16, 9]),
    ],
)
def test_layers_pass_on_their_settings(layer, shape):
    assert layer(images(2, 4, 6, 6)).shape == shape


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda: nn.Conv2D(4, 6, 3, groups=3), "3 groups"),
        (lambda: nn.Conv1D(1, 1, 3, padding_mode="edge"), "'edge'"),
        (lambda: nn.BatchNorm(1, act="rectify"), "'rectify'"),
        (lambda: nn.BatchNorm1D(1)(row(2)), r"rank 2 or 3, got shape \[1, 1, 1, 2\]"),
    ],
)
def test_bad_settings(make, pattern):
    with pytest.raises(ValueError, match=pattern):
        make()
