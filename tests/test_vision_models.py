"""The classifiers, against figures that Paddle 3.3.1 gave for the same weights and image."""

import zlib

import numpy as np
import pytest

import paddle
from paddle.utils import download
from paddle.vision import models
from yuloh.vision.models import pretrained

# The options, a checksum of the state dict's keys and shapes, and the scores, or the means of thirds of the features.
PADDLE = {
    "LeNet": ({}, 1847035786, [-1.847547, 0.279952, -0.578374]),
    "resnet18": ({}, 1465634885, [-3.916072, 0.117044, -1.902921]),
    "resnext50_32x4d": ({}, 986129575, [-5.552013, 3.025397, 5.704968]),
    "mobilenet_v1": ({"scale": 0.35}, 638877205, [0.131507, -0.256052, 0.155065]),
    "mobilenet_v2": ({"scale": 0.35}, 850815636, [-0.070156, 0.181726, 0.285397]),
    "mobilenet_v3_small": ({"scale": 0.35}, 1344741040, [-0.102265, 0.047812, 0.011080]),
    "mobilenet_v3_large": ({"scale": 0.75}, 3649981872, [0.094016, -0.123616, 0.182368]),
    "alexnet": ({"num_classes": 0}, 4170794222, [0.88901, 1.04494, 1.01462]),
    "vgg11": ({"num_classes": 0, "batch_norm": True}, 1471610410, [0.29827, 0.33191, 0.32622]),
    "squeezenet1_0": ({}, 1762359878, [0.03264, 0.05491, 0.0]),
    "squeezenet1_1": ({}, 1505072317, [0.07566, 0.00664, 0.26785]),
    "googlenet": (
        {},
        2102264010,
        [0.99846, -0.58201, -0.52326, -1.11071, -0.37843, -0.42595, -1.19758, -0.49178, 0.22012],
    ),
    "inception_v3": ({}, 3028293042, [0.19243, -0.03506, -0.08703]),
    "densenet121": ({"bn_size": 1, "dropout": 0.2}, 3435926097, [0.0095, 0.22894, 0.00036]),
    "shufflenet_v2_x0_25": ({}, 3441569175, [0.11886, -0.38029, 0.30254]),
    "shufflenet_v2_swish": ({}, 3109620054, [0.12077, -0.086, 0.10201]),
}
SIDES = {"LeNet": 28, "alexnet": 67, "squeezenet1_0": 65, "squeezenet1_1": 65, "googlenet": 224, "inception_v3": 107}


def weights(rng, key, shape):
    if len(shape) == 1:
        return rng.uniform(0.8, 1.2, shape) if key.endswith(("weight", "variance")) else rng.normal(0, 0.1, shape)
    return rng.normal(0, 1, shape) * (1.3 / (np.prod(shape[1:]) if len(shape) == 4 else shape[0])) ** 0.5


@pytest.mark.parametrize("name", PADDLE)
def test_keys_shapes_and_outputs_are_paddles(name):
    options, checksum, scores = PADDLE[name]
    model, rng = getattr(models, name)(**{"num_classes": 3, **options}).eval(), np.random.default_rng(0)
    shapes = [(key, list(tensor.shape)) for key, tensor in model.state_dict().items()]
    assert zlib.crc32(repr(shapes).encode()) == checksum
    model.set_state_dict({key: weights(rng, key, shape).astype("float32") for key, shape in shapes})
    image = rng.normal(0, 1, (1, 1 if name == "LeNet" else 3, side := SIDES.get(name, 33), side))
    found = np.array_split(np.ravel(model(paddle.to_tensor(image, "float32"))), len(scores))
    np.testing.assert_allclose([part.mean() for part in found], scores, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "count"),
    [("alexnet", 61_100_840), ("vgg16", 138_357_544), ("vgg19", 143_667_240), ("densenet161", 28_681_000)],
)
def test_large_models_have_their_known_numbers_of_weights(name, count):
    with paddle.LazyGuard():
        model = getattr(models, name)()
    assert sum(np.prod(weight.shape) for weight in model.parameters() if not weight.stop_gradient) == count


@pytest.mark.parametrize(("family", "setting"), [("SqueezeNet", "2.0"), ("DenseNet", 100), ("ShuffleNetV2", 0.7)])
def test_an_unknown_size_is_refused(family, setting):
    with pytest.raises(ValueError, match="is one of"):
        getattr(models, family)(setting)


def test_a_model_without_its_head_gives_feature_maps():
    model = models.mobilenet_v1(scale=0.125, num_classes=0, with_pool=False).eval()
    assert model(paddle.zeros([1, 3, 33, 33])).shape == [1, 128, 2, 2]


def test_pretrained_weights_are_downloaded_checked_and_loaded(served, tmp_path, monkeypatch):
    folder, address = served
    trained = models.mobilenet_v1(scale=0.125).state_dict()
    paddle.save(trained, str(path := folder / "weights.pdparams"))
    url = f"{address}/{path.name}"
    published = {"mobilenet_v1_x0.125": (url, download.md5file(path)), "squeezenet1_1": (url, "0" * 32)}
    monkeypatch.setattr(pretrained, "PUBLISHED", published)
    monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "cache"))
    loaded = models.mobilenet_v1(pretrained=True, scale=0.125).state_dict()
    assert all(paddle.equal_all(loaded[key], trained[key]) for key in trained)
    with pytest.raises(OSError, match="MD5"):
        models.squeezenet1_1(pretrained=True)
    with pytest.raises(ValueError, match=r"no weights are published for mobilenet_v1_x0\.25"):
        models.mobilenet_v1(pretrained=True, scale=0.25)
