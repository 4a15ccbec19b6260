"""The small functions and methods beside the operators, hooks on saved tensors, and `paddle.compat`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
import paddle.nn.functional as F
from paddle import compat, nn
from paddle.autograd import PyLayer, jvp, saved_tensors_hooks, vjp


def variable(data):
    return paddle.to_tensor(data, "float64", stop_gradient=False)


def test_ranges_shapes_and_batches():
    assert (paddle.range(3).tolist(), paddle.range(1, 0, -0.4).shape) == ([0, 1, 2, 3], [3])
    assert paddle.broadcast_shapes([-1, 1, -1], [4, 3], [1]) == [-1, 4, 3]
    assert [list(paddle.batch(lambda: range(3), 2, drop)()) for drop in (False, True)] == [[[0, 1], [2]], [[0, 1]]]
    x = paddle.ones([2])
    assert paddle.asarray(x, copy=False) is x and paddle.asarray(x).data_ptr() != x.data_ptr()
    with pytest.raises(ValueError, match="without a copy"):
        paddle.asarray(x, dtype="int64", copy=False)


def test_moving_to_other_memory():
    source = paddle.arange(6.0)
    x = paddle.ones([1]).set_(source, [2], [3], 4)
    source[4] = -1
    assert x.tolist() == [1, -1] and source[2:].offset == 8
    assert x.resize_([1, 3]).tolist() == [[1, -1, 0]] and x.resize_([1]).apply_(lambda t: t + 1).tolist() == [2]
    x.value().get_tensor().set(np.float32([7]))
    assert (x.tolist(), x.device, x.device.type, x.get_device()) == ([7], "cpu", "cpu", -1)
    for stride, offset in [([6], 0), ([-1], 0), ([1], 2)]:
        with pytest.raises(ValueError, match=r"strides|offset"):
            x.set_(source, [2], stride, offset)


def test_random_whole_numbers():
    first, second = (paddle.zeros([200]).random_(3, 6, generator=paddle.Generator().manual_seed(1)) for _ in "ab")
    assert first.unique().tolist() == [3, 4, 5] and compat.equal(first, second)
    assert paddle.zeros([200], "int8").random_().min() >= 0


def test_a_lazy_parameter_waits():
    with paddle.LazyGuard():
        lazy, loaded = nn.Conv2D(2, 2, 3), nn.Linear(2, 2)
    loaded.weight.set_value(np.zeros((2, 2), "float32"))
    assert loaded.weight._is_initialized() and not lazy.weight._is_initialized()
    lazy.weight.initialize()
    assert lazy.weight._is_initialized() and lazy.weight.std() > 0


def test_products_with_the_jacobian():
    x, v = paddle.to_tensor([1.0, 2.0]), paddle.to_tensor([1.0, 10.0])
    assert vjp(lambda x: x.cumsum() ** 2, x, v)[1].tolist() == [62, 60]
    assert jvp(lambda x: x.cumsum() ** 2, x, v)[1].tolist() == [2, 66]
    assert [part.tolist() for part in jvp(lambda a, b: (a * b, b), [x, x], [v, -x])[1]] == [[0, 16], [-1, -2]]


class Cube(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        return 3 * g * ctx.saved_tensor()[0] ** 2


@pytest.mark.parametrize("cube", [lambda x: x * x * x, Cube.apply])
def test_gradients_read_what_the_hooks_give_back(cube):
    x, store = variable([2.0]), []
    with saved_tensors_hooks(lambda t: store.append(t.numpy()) or store[-1], paddle.to_tensor):
        y = cube(x)
    count = len(store)
    assert paddle.grad([y, cube(x)], x, retain_graph=True)[0].item() == 24 and len(store) == count
    for array in store:
        array[...] = 0
    assert paddle.grad(y, x)[0].item() == 0


def test_hooks_allow_second_derivatives_and_must_keep_the_type():
    x = variable([2.0])
    with saved_tensors_hooks(paddle.Tensor.numpy, paddle.to_tensor):
        (slope,) = paddle.grad(x * x * x, x, create_graph=True)
    assert paddle.grad(slope, x)[0].item() == 12
    with saved_tensors_hooks(paddle.Tensor.float, lambda t: t), pytest.raises(ValueError, match="unpack_hook"):
        (x * x).backward()


def test_fast_emit_scales_the_gradient_of_symbols():
    x, one = variable(np.zeros((1, 1, 2, 2))), paddle.to_tensor([1])
    nn.RNNTLoss(fastemit_lambda=0.5)(x, one[None], one, one).backward()
    assert x.grad[0, 0].tolist() == [[0, -1.5], [-1, 0]]


def test_sampled_classes_begin_with_those_present():
    labels = paddle.to_tensor([5, 1, 5])
    renumbered, classes = F.class_center_sample(labels, 8, 5)
    assert compat.equal(classes[renumbered], labels) and len(set(classes.tolist())) == 5
    assert F.class_center_sample(labels, 8, 1)[1].tolist() == [1, 5]


def test_output_layers_train_all_their_weights():
    layer, x, labels = nn.AdaptiveLogSoftmaxWithLoss(8, 9, [3, 5], div_value=2), paddle.randn([3, 8]), [0, 4, 8]
    found, loss = layer(x, paddle.to_tensor(labels))
    assert_allclose(layer.log_prob(x).numpy()[range(3), labels], found, 1e-5)
    assert_allclose(layer.log_prob(x).exp().sum(1), 1, 1e-5)
    tree = nn.HSigmoidLoss(8, 9)
    (loss + tree(x, paddle.to_tensor(labels)).sum()).backward()
    assert [p.grad.any().item() for p in layer.parameters() + tree.parameters()] == [True] * 7


def test_fractional_windows_move_and_cover_the_image():
    pool, x = nn.FractionalMaxPool2D((1, 7)), paddle.arange(25.0).reshape([1, 1, 1, 25])
    ends = {tuple(pool(x).flatten().tolist()) for _ in range(30)}
    assert len(ends) > 1 and {row[-1] for row in ends} == {24}


def test_compat_functions():
    x = paddle.to_tensor([[4.0, 1.0], [2.0, 3.0]])
    assert [part.tolist() for part in compat.max(x, dim=1)] == [[4, 3], [0, 1]]
    assert (compat.min(x).item(), compat.min(x, x.T).tolist()) == (1, [[4, 1], [1, 3]])
    assert compat.sort(x, 0, True).indices.tolist() == [[0, 1], [1, 0]]
    assert (compat.median(x).item(), compat.nanmedian(x, 1).values.tolist()) == (2, [1, 2])
    assert [len(part) for part in compat.split(x.flatten(), 3)] == [3, 1]
    assert compat.slogdet(x).logabsdet.item() == pytest.approx(np.log(10))
    assert compat.nn.functional.pad(x, [1, 0, 0, 0]).shape == [2, 3]
    assert compat.nn.AvgPool1d(2, padding=1)(x[None]).tolist() == [[[2, 0.5], [1, 1.5]]]


def test_compat_attention_is_the_usual_one_transposed():
    ours, usual = compat.nn.MultiheadAttention(4, 2), nn.MultiHeadAttention(4, 2)
    maps = usual.q_proj, usual.k_proj, usual.v_proj, usual.out_proj
    for projection, weight in zip(maps, [*ours.in_proj_weight.chunk(3), ours.out_proj.weight]):
        projection.weight.set_value(weight.T)
    x, hidden = paddle.randn([3, 2, 4]), paddle.to_tensor([[False, False, True], [False, True, False]])
    result, weights = ours(x, x, x, hidden)
    assert_allclose(result.swapaxes(0, 1), usual(x.swapaxes(0, 1), attn_mask=~hidden[:, None, None]), atol=1e-5)
    assert (weights == 0).all(1).tolist() == hidden.tolist()
    longer = compat.nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True, kdim=3)
    assert (longer(x[:, 0], x[:, 0, :3], x[:, 0], is_causal=True)[1] > 0).sum(1).tolist() == [3, 4, 5]
