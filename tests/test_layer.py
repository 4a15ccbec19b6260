"""nn.Layer, its containers and nn.utils."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle import nn


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 3)
        self.again = self.first
        self.gain = self.create_parameter([3], default_initializer=nn.initializer.Constant(2))
        self.register_buffer("steps", paddle.to_tensor([0]))
        self.scratch = paddle.zeros([3])

    def forward(self, x, shift=0):
        return self.first(x) * self.gain + shift


def names(pairs):
    return [name for name, _ in pairs]


def test_members_are_found_once_but_saved_under_every_name():
    net = Net()
    assert names(net.named_parameters()) == ["gain", "first.weight", "first.bias"]
    assert names(net.named_parameters("n", include_sublayers=False)) == ["n.gain"]
    assert len(names(net.named_parameters(remove_duplicate=False))) == 5
    assert names(net.named_sublayers(include_self=True)) == ["", "first"]
    assert names(net.named_buffers()) == ["steps", "scratch"]
    assert list(net.state_dict()) == ["gain", "steps", "first.weight", "first.bias", "again.weight", "again.bias"]
    assert "scratch" in net.to_static_state_dict()
    assert net.get_parameter("again.bias") is net.first.bias
    with pytest.raises(AttributeError, match="'second'"):
        net.get_sublayer("second.inner")


def test_unique_names_follow_paddle():
    with paddle.utils.unique_name.guard():
        layers = [nn.Linear(1, 1), nn.Linear(1, 1), nn.Conv2DTranspose(1, 1, 1), nn.LSTMCell(1, 1)]
        assert [layer.full_name() for layer in layers] == ["linear_0", "linear_1", "conv2d_transpose_0", "lstm_cell_0"]
        assert [parameter.name for parameter in layers[1].parameters()] == ["linear_1.w_0", "linear_1.b_0"]


def test_assignment_and_deletion_keep_the_registries_true():
    net = Net()
    net.steps = paddle.to_tensor([5])
    assert net.state_dict()["steps"].item() == 5
    net.gain = None
    del net.again
    assert list(net.state_dict()) == ["steps", "first.weight", "first.bias"]
    assert not hasattr(net, "again")
    net.scratch = nn.Parameter(paddle.ones([1]))
    assert "scratch" in net.state_dict() and names(net.named_buffers()) == ["steps"]
    for name in ("scratch", "first", "steps"):
        with pytest.raises(TypeError, match=name):
            setattr(net, name, 1)
    for name in ("training", "a.b", ""):
        with pytest.raises(KeyError):
            net.register_buffer(name, None)


def test_editing_a_registry_changes_the_attribute():
    net, other = Net(), nn.ReLU()
    net._sub_layers.update(first=other)
    assert net.first is other
    net._parameters.pop("gain")
    net._sub_layers = {"last": other}
    assert net.last is other and not hasattr(net, "gain") and not hasattr(net, "first")


def test_members_need_init_first():
    class Careless(nn.Layer):
        def __init__(self):
            self.inner = nn.ReLU()

    with pytest.raises(ValueError, match="Careless must call"):
        Careless()


def test_a_discarded_layer_is_freed_without_the_collector():
    gc.disable()
    try:
        reference = weakref.ref(Net().first.weight)
        assert reference() is None
    finally:
        gc.enable()


def test_hooks_change_inputs_and_outputs_until_removed():
    net, x = Net(), paddle.ones([1, 2])
    plain, doubled = net(x).numpy(), net(x * 2).numpy()
    handles = [
        net.register_forward_pre_hook(lambda layer, inputs: inputs[0] * 2),
        net.register_forward_pre_hook(lambda layer, inputs, kwargs: (inputs, {"shift": 1}), with_kwargs=True),
        net.register_forward_post_hook(lambda layer, inputs, output: output * 10),
        net.register_forward_post_hook(lambda layer, inputs, output: output + 1, prepend=True),
    ]
    assert_allclose(net(x).numpy(), (doubled + 2) * 10, atol=1e-5)
    for handle in handles:
        handle.remove()
    assert_array_equal(net(x).numpy(), plain)


def test_only_hooks_that_ask_for_it_run_after_an_error():
    net, calls = Net(), []
    net.register_forward_post_hook(lambda *_: calls.append("usual"))
    net.register_forward_post_hook(lambda *_: calls.append("always"), always_call=True)
    with pytest.raises(ValueError):
        net(paddle.ones([1, 7]))
    assert calls == ["always"]


def test_loading_reports_what_did_not_match():
    layer = nn.Linear(2, 3)
    with pytest.warns(UserWarning, match=r"weight has shape \[3, 3\] instead of \[2, 3\]"):
        report = layer.set_state_dict({"weight": np.ones((3, 3)), "bias": np.ones(3), "extra": 1})
    assert report == (["weight"], ["weight", "extra"])
    assert layer.bias.tolist() == [1, 1, 1] and layer.bias.dtype == paddle.float32
    with pytest.raises(RuntimeError, match="weight is not found"):
        layer.load_state_dict({"bias": np.zeros(3)})
    assert layer.bias.tolist() == [1, 1, 1]
    by_name = {parameter.name: np.zeros(parameter.shape) for parameter in layer.parameters()}
    assert layer.set_state_dict(by_name, use_structured_name=False) == ([], [])
    assert layer.bias.tolist() == [0, 0, 0]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_independent_and_keep_sharing_and_layout(duplicate):
    net = Net()
    net.conv = nn.Conv2D(2, 3, 2)
    twin = duplicate(net)
    assert twin.again is twin.first and twin.first.weight is twin.first._parameters["weight"]
    assert twin.conv.weight._data.strides == net.conv.weight._data.strides
    assert_array_equal(twin.conv.weight.numpy(), net.conv.weight.numpy())
    twin.gain.set_value(np.zeros(3, "float32"))
    twin._sub_layers["first"] = None
    assert twin.first is None and net.first is not None and net.gain.tolist() == [2, 2, 2]
    assert not twin.gain.stop_gradient


def test_loading_and_conversion_keep_identity_and_layout():
    conv = nn.Conv2D(2, 3, 2)
    weight, order = conv.weight, np.argsort(conv.weight._data.strides)
    conv(paddle.ones([1, 2, 2, 2])).sum().backward()
    conv.set_state_dict(nn.Conv2D(2, 3, 2).state_dict())
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(conv.parameters()), conv.parameters())
    conv(paddle.ones([1, 2, 2, 2]))  # flattening gave the layout up, and a call takes it again
    assert conv.to(dtype="float64").weight is weight
    assert weight.dtype == weight.grad.dtype == paddle.float64
    assert_array_equal(np.argsort(weight._data.strides), order)
    assert Net().astype("float16").steps.dtype == paddle.int64
    with pytest.raises(ValueError, match="nowhere"):
        conv.to("nowhere")


def test_modes_apply_and_repr():
    model, visited = nn.Sequential(nn.Sequential(nn.GRUCell(1, 2)), nn.Layer()), []
    assert not any(layer.training for layer in model.eval().sublayers(include_self=True))
    assert model.train()[0][0].training
    assert model.apply(visited.append) is model and visited == [model[0][0], model[0], model[1], model]
    assert repr(model) == "Sequential(\n  (0): Sequential(\n    (0): GRUCell(1, 2)\n  )\n  (1): Layer()\n)"


@pytest.mark.parametrize("make", [nn.LayerList, lambda layers: nn.Sequential(*layers)])
def test_lists_behave_as_python_lists(make):
    expected, extra = [nn.Layer() for _ in range(5)], nn.Layer()
    container = make(expected)
    for items in container, expected:
        del items[1]
        items.insert(-1, extra)
        items[-1] = items.pop(0)
        del items[:1]
        items.append(extra)
    assert list(container) == expected and list(container[1::2]) == expected[1::2]
    assert list(container._sub_layers) == ["0", "1", "2", "3"]
    with pytest.raises(IndexError, match="index 4"):
        container[4]


def test_named_containers():
    sequence = nn.Sequential(("a", nn.Linear(1, 2)), ("b", nn.ReLU()))
    assert sequence["a"] is sequence.a is sequence[0] and list(sequence.state_dict()) == ["a.weight", "a.bias"]
    table = nn.LayerDict({"keys": sequence, "training": nn.ReLU()})
    assert list(table.keys()) == ["keys", "training"] and table.training is True
    assert table.pop("keys") is sequence and len(table) == 1
    parameter = nn.Parameter(paddle.ones([1]))
    assert list(nn.ParameterList([parameter]).append(parameter).state_dict()) == ["0", "1"]
    assert nn.ParameterDict({"p": parameter}).p is parameter


def test_gradient_clipping():
    a, b = (nn.Parameter(paddle.zeros([2])) for _ in range(2))
    a.grad, b.grad = paddle.to_tensor([3.0, 0]), paddle.to_tensor([0, -4.0])
    assert nn.utils.clip_grad_norm_([a, b], 10, float("inf")).item() == 4
    assert nn.utils.clip_grad_norm_([a, b], 1).item() == 5
    nn.utils.clip_grad_value_([a, b], 0.7)
    assert_allclose([a.grad.tolist(), b.grad.tolist()], [[0.6, 0], [0, -0.7]], rtol=1e-5)
    a.grad = paddle.to_tensor([np.nan, 0])
    with pytest.raises(RuntimeError, match="nan"):
        nn.utils.clip_grad_norm_(a, 1, error_if_nonfinite=True)


def test_weight_norm_sets_the_length_of_each_slice():
    layer, x = nn.Linear(3, 2), paddle.eye(3)
    before = layer(x).numpy()
    nn.utils.weight_norm(layer, dim=-2)
    assert list(layer.state_dict()) == ["bias", "weight_v", "weight_g"]
    assert_allclose(layer(x).numpy(), before, rtol=1e-5)
    layer.weight_g.set_value(np.float32([1, 2, 3]))
    (layer(x) ** 2).sum().backward()
    assert_allclose(layer.weight_g.grad.numpy(), [2, 4, 6], rtol=1e-5)
    nn.utils.remove_weight_norm(layer)
    assert list(layer.state_dict()) == ["bias", "weight"]
    assert_allclose(np.linalg.norm(layer(x).numpy(), axis=1), [1, 2, 3], rtol=1e-5)


def test_spectral_norm_divides_by_the_largest_singular_value():
    weight = np.float32([[3, 0], [4, 0], [0, 1]])
    layer = nn.utils.spectral_norm(nn.Linear(3, 2, nn.initializer.Assign(weight)), n_power_iterations=5)
    first, second = layer(paddle.eye(3)), layer(paddle.eye(3))
    assert_allclose(second.numpy(), weight / 5, atol=1e-5)
    (first + second).sum().backward()
    assert abs((layer.weight_orig.grad.numpy() * weight).sum()) < 1e-5  # scaling the weight changes nothing
    with pytest.raises(RuntimeError, match="already"):
        nn.utils.spectral_norm(layer)
