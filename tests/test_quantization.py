import sys

import numpy as np
import pytest

import paddle
from paddle import nn
from paddle.quantization import PTQ, QAT, QuantConfig, quanter
from paddle.quantization.observers import AbsmaxObserver, AbsmaxObserverLayer, GroupWiseWeightObserver
from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver


@pytest.fixture
def model():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    model[0].weight.set_value(np.float32([[0.3, -1], [0.7, 0.11]]))
    return model


X = np.float32([[0.4, 1]])


@pytest.mark.parametrize("compile", [lambda model: model, paddle.jit.to_static])
def test_training_gives_paddles_figures(model, compile):
    qat = QAT(QuantConfig(*[FakeQuanterWithAbsMaxObserver()] * 2))
    quanted = compile(qat.quantize(model))
    results = [quanted(paddle.to_tensor(X * factor)) for factor in (1, 3)]
    np.testing.assert_allclose(results, [[[0.82017624, 0]], [[1.153934, 0]]], 1e-5)
    results[0].backward()
    np.testing.assert_allclose(quanted[0].weight.grad, [[51 / 127, 0], [1, 0]], 1e-5)
    assert model[0].weight.grad is None


def test_a_trained_model_converts_without_a_change(model):
    qat, x = QAT(QuantConfig(*[FakeQuanterWithAbsMaxObserver()] * 2)), paddle.to_tensor(X)
    quanted = qat.quantize(model)
    expected = quanted(x)
    for remain_weight in (False, True):
        np.testing.assert_allclose(qat.convert(quanted, remain_weight=remain_weight)(x), expected, 1e-5)


def test_calibration_gives_paddles_figures_and_exports(model, tmp_path):
    ptq, x = PTQ(QuantConfig(AbsmaxObserver(), AbsmaxObserver())), paddle.to_tensor(X)
    observed = ptq.quantize(model)
    with pytest.raises(RuntimeError, match="seen nothing"):
        ptq.convert(observed)
    observed(x * 3), observed(x)
    converted = ptq.convert(observed)
    assert converted[0].weight.tolist() == [[38, -127], [89, 14]]
    paddle.jit.save(converted, str(tmp_path / "model"), [x])
    for run in (converted, paddle.jit.load(str(tmp_path / "model"))):
        np.testing.assert_allclose(run(x), [[0.8135433, 0]], 1e-5)


def test_each_group_of_weights_has_its_scale(model):
    ptq, x = PTQ(QuantConfig(None, GroupWiseWeightObserver(4, 1))), paddle.to_tensor(X)
    observed = ptq.quantize(model)
    expected = observed(x)
    converted = ptq.convert(observed)
    assert converted[0].weight.tolist() == [[7, -7], [7, 7]]
    np.testing.assert_allclose(converted(x), expected, 1e-5)


def test_a_name_overrules_a_type_which_overrules_the_parent():
    @quanter("Custom")
    class CustomLayer(AbsmaxObserverLayer):
        pass

    convolution = nn.Conv2D(1, 1, 3, padding=1, padding_mode="reflect")
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.Sequential(convolution), nn.Conv2D(1, 1, 1))
    config = QuantConfig(None, None)
    config.add_layer_config([model[0], model[2]], weight=sys.modules[__name__].Custom(4))
    config.add_type_config(nn.Linear, weight=AbsmaxObserver(6))
    quanted = PTQ(config).quantize(model)
    assert [layer.weight_quanter.bit_length() for layer in (quanted[0], quanted[1], quanted[2][0])] == [4, 6, 4]
    assert type(quanted[3]) is nn.Conv2D
    np.testing.assert_allclose(quanted(x := paddle.randn([1, 1, 2, 2])), model(x), 1e-5)


@pytest.mark.parametrize("sharing", ["layer", "container", "weight"])
def test_what_is_used_twice_is_quantized_once(model, sharing):
    def converted(network):
        ptq = PTQ(QuantConfig(None, AbsmaxObserver()))
        (observed := ptq.quantize(network))(paddle.to_tensor(X))
        return ptq.convert(observed)

    twin = nn.Linear(2, 2)
    twin.weight = model[0].weight
    second = {"layer": model[0], "container": nn.Sequential(model), "weight": twin}[sharing]
    network = nn.Sequential(model[0], second) if sharing == "layer" else nn.Sequential(model, second)
    rounded = np.float32([[38, -127], [89, 14]]) / 127
    first = X @ rounded if sharing == "layer" else np.maximum(X @ rounded, 0)
    expected = np.maximum(first @ rounded, 0) if sharing == "container" else first @ rounded
    np.testing.assert_allclose(converted(network)(paddle.to_tensor(X)), expected, 1e-5)
