"""The classifiers, against figures that Paddle 3.3.1 gave for the same weights and image."""

import zlib

import numpy as np
import pytest

import paddle
from paddle.vision import models

# The options, a checksum of the state dict's keys and shapes, and the scores.
PADDLE = {
    "LeNet": ({}, 1847035786, [-1.847547, 0.279952, -0.578374]),
    "resnet18": ({}, 1465634885, [-3.916072, 0.117044, -1.902921]),
    "resnext50_32x4d": ({}, 986129575, [-5.552013, 3.025397, 5.704968]),
    "mobilenet_v1": ({"scale": 0.35}, 638877205, [0.131507, -0.256052, 0.155065]),
    "mobilenet_v2": ({"scale": 0.35}, 850815636, [-0.070156, 0.181726, 0.285397]),
    "mobilenet_v3_small": ({"scale": 0.35}, 1344741040, [-0.102265, 0.047812, 0.011080]),
    "mobilenet_v3_large": ({"scale": 0.75}, 3649981872, [0.094016, -0.123616, 0.182368]),
}


def weights(rng, key, shape):
    if len(shape) == 1:
        return rng.uniform(0.8, 1.2, shape) if key.endswith(("weight", "variance")) else rng.normal(0, 0.1, shape)
    return rng.normal(0, 1, shape) * (1.3 / (np.prod(shape[1:]) if len(shape) == 4 else shape[0])) ** 0.5


@pytest.mark.parametrize("name", PADDLE)
def test_keys_shapes_and_outputs_are_paddles(name):
    options, checksum, scores = PADDLE[name]
    model, rng = getattr(models, name)(num_classes=3, **options).eval(), np.random.default_rng(0)
    shapes = [(key, list(tensor.shape)) for key, tensor in model.state_dict().items()]
    assert zlib.crc32(repr(shapes).encode()) == checksum
    model.set_state_dict({key: weights(rng, key, shape).astype("float32") for key, shape in shapes})
    image = rng.normal(0, 1, (1, 1, 28, 28) if name == "LeNet" else (1, 3, 33, 33))
    np.testing.assert_allclose(model(paddle.to_tensor(image, "float32"))[0], scores, rtol=1e-3, atol=1e-4)


def test_a_model_without_its_head_gives_feature_maps():
    model = models.mobilenet_v1(scale=0.125, num_classes=0, with_pool=False).eval()
    assert model(paddle.zeros([1, 3, 33, 33])).shape == [1, 128, 2, 2]


def test_pretrained_says_how_to_load_a_file():
    with pytest.raises(NotImplementedError, match=r"paddle\.load\('resnet50\.pdparams'\)"):
        models.resnet50(pretrained=True)
