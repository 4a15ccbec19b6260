"""What the operator records cannot say about activations, dropout, embeddings and losses, and their layers."""

import copy
import inspect
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import paddle
import paddle.nn.functional as F
from paddle import nn


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def variable(values, dtype="float32"):
    return paddle.to_tensor(values, dtype, stop_gradient=False)


def value_and_gradient(function, values, *args, **kwargs):
    x = variable(values)
    y = function(x, *args, **kwargs)
    y.sum().backward()
    return y.numpy(), x.grad.numpy()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


SLOPES_AT_KINKS = {  # as Paddle 3.3.1 gives them
    F.relu: {0: 0},
    F.relu6: {0: 0, 6: 0},
    F.leaky_relu: {0: 1},
    F.hardtanh: {-1: 0, 1: 0},
    F.hardswish: {-3: 0, 3: 1},
    F.hardsigmoid: {-3: 0, 3: 0},
    F.hardshrink: {-0.5: 1, 0.5: 1},
    F.softshrink: {-0.5: 0, 0.5: 0},
    F.thresholded_relu: {1: 0},
    F.selu: {0: 1.7580993},
    F.softplus: {0: 0.5},
}
ACTIVATIONS = [*SLOPES_AT_KINKS, F.elu, F.celu, F.gelu, F.silu, F.mish, F.log_sigmoid, F.softsign, F.tanhshrink]


@pytest.mark.parametrize("function", SLOPES_AT_KINKS)
def test_slopes_at_kinks(function):
    slopes = SLOPES_AT_KINKS[function]
    assert_allclose(value_and_gradient(function, list(slopes))[1], list(slopes.values()), rtol=1e-6)


@pytest.mark.parametrize("function", ACTIVATIONS)
def test_activations_pass_nan_and_never_make_it(function):
    y, slope = value_and_gradient(function, [np.nan, -1e4, 1e4])
    assert np.isnan(y[0]) and np.isfinite(y[1:]).all() and np.isfinite(slope[1:]).all()


@pytest.mark.parametrize("function", [F.relu, F.relu6, F.softmax, F.dropout])
def test_the_input_is_freed_before_the_backward_pass(function):
    x = variable(normal(4, 3))
    hidden = x * 2
    memory, y = weakref.ref(hidden._data), function(hidden)
    del hidden
    assert memory() is None
    y.sum().backward()
    assert x.grad.shape == [4, 3]


@pytest.mark.parametrize(
    "writing, plain",
    [(F.relu_, F.relu), (F.elu_, F.elu), (F.softmax_, F.softmax), (nn.Silu(inplace=True), F.silu)],
)
def test_in_place_activations(writing, plain):
    x, scale = variable(normal(2, 3)), paddle.to_tensor(normal(3))
    hidden = x * 1
    assert writing(hidden) is hidden
    (hidden * scale).sum().backward()
    expected, slope = value_and_gradient(lambda x: plain(x) * scale, normal(2, 3))
    assert_allclose((hidden * scale).numpy(), expected, rtol=1e-6)
    assert_allclose(x.grad.numpy(), slope, rtol=1e-6)


def test_the_softmax_method_chooses_its_axis_by_rank():
    for shape, axis in {(2, 3): 1, (2, 3, 4): 0, (2, 3, 4, 5): 1}.items():
        x = normal(*shape)
        assert_allclose(paddle.to_tensor(x).softmax().numpy(), special.softmax(x, axis), rtol=1e-5)
        assert_allclose(paddle.to_tensor(x).softmax(dim=-1).numpy(), special.softmax(x, -1), rtol=1e-5)


def test_maxout_gives_a_tie_to_the_first():
    assert value_and_gradient(F.maxout, [[1, 1]], 2)[1].tolist() == [[1, 0]]


@pytest.mark.parametrize("p", [0.25, paddle.to_tensor([0.25])])
def test_dropout_scales_survivors_and_reuses_its_mask(p):
    y, slope = value_and_gradient(F.dropout, np.ones((100, 100)), p)
    assert_allclose(np.unique(y), [0, 4 / 3])
    assert abs((y == 0).mean() - 0.25) < 0.02
    assert_array_equal(slope, y)


def test_dropout_follows_the_seed():
    x = paddle.to_tensor(np.ones(200, "float32"))
    first, second = F.dropout(x).tolist(), F.dropout(x).tolist()
    paddle.seed(0)
    assert F.dropout(x).tolist() == first != second


def test_dropout_modes_and_extreme_rates():
    x = paddle.to_tensor(np.ones(100, "float16"))
    assert F.dropout(x, 0) is x and F.dropout(x, training=False) is x
    assert F.dropout(x).dtype == paddle.float16
    assert set(F.dropout(x, mode="downscale_in_infer").tolist()) == {0, 1}
    assert set(F.dropout(x, 0.25, training=False, mode="downscale_in_infer").tolist()) == {0.75}
    assert not np.any(value_and_gradient(F.dropout, [1, np.inf], 1.0))
    assert F.dropout(x, inplace=True) is x and set(x.tolist()) == {0, 2}


@pytest.mark.parametrize(
    "layer, rank, shared",
    [
        (nn.Dropout(axis=[0, 2]), 3, (1,)),
        (F.dropout1d, 3, (2,)),
        (F.dropout1d, 2, (1,)),
        (nn.Dropout2D(), 4, (2, 3)),
        (nn.Dropout2D(data_format="NHWC"), 4, (1, 2)),
        (nn.Dropout3D(), 5, (2, 3, 4)),
        (nn.FeatureAlphaDropout(), 4, (2, 3)),
    ],
)
def test_dropout_of_whole_slices(layer, rank, shared):
    y = layer(paddle.to_tensor(np.ones((8,) * rank, "float32"))).numpy()
    assert tuple(axis for axis in range(rank) if not np.ptp(y, axis).any()) == shared


def test_alpha_dropout_keeps_mean_and_variance():
    y = F.alpha_dropout(paddle.to_tensor(normal(200, 200)), 0.3).numpy()
    assert abs(y.mean()) < 0.02 and abs(y.std() - 1) < 0.02
    assert abs(np.unique(y, return_counts=True)[1].max() / y.size - 0.3) < 0.02


def test_rrelu():
    layer = nn.RReLU(0.2, 0.4)
    y, slope = value_and_gradient(layer, -np.ones(2000))
    assert_allclose([slope.min(), slope.mean(), slope.max()], [0.2, 0.3, 0.4], atol=0.01)
    assert_array_equal(y, -slope)
    layer.eval()
    assert_allclose(layer(paddle.to_tensor([-1.0, 2])).numpy(), [-0.3, 2])


def test_gumbel_softmax_draws_from_the_softmax():
    logits, scale = np.log([[0.1, 0.3, 0.6]] * 5000), paddle.to_tensor([1.0, 2, 3])
    hard, slope = value_and_gradient(lambda x: F.gumbel_softmax(x, 0.5, True) * scale, logits)
    assert_allclose(hard.mean(0) / [1, 2, 3], [0.1, 0.3, 0.6], atol=0.03)
    assert set(hard.sum(1)) == {1, 2, 3}
    paddle.seed(0)
    assert_allclose(slope, value_and_gradient(lambda x: F.gumbel_softmax(x, 0.5) * scale, logits)[1], atol=1e-6)


@pytest.mark.parametrize("padding_idx", [None, -4])
def test_sparse_embedding_gradient(padding_idx):
    layer, ids, seed = nn.Embedding(5, 3, padding_idx, sparse=True), np.array([[4, 1], [4, 0]]), normal(2, 2, 3)
    for _ in range(2):
        layer(paddle.to_tensor(ids, "int32")).backward(paddle.to_tensor(seed))
    expected = np.zeros((5, 3))
    np.add.at(expected, ids, 2 * seed)
    if padding_idx:
        expected[padding_idx] = 0
        assert not layer.weight.numpy()[padding_idx].any()
    assert layer.weight.grad.is_selected_rows() and set(layer.weight.grad.rows()) == {0, 1, 4}
    assert_allclose(layer.weight.grad.numpy(), expected, rtol=1e-6)


def test_sparse_embedding_allocates_nothing_of_the_tables_size():
    table, ids = variable(np.zeros((2**20, 4), "float32")), paddle.to_tensor([3, 7])
    tracemalloc.start()
    try:
        F.embedding(ids, table, sparse=True).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < table.size
    finally:
        tracemalloc.stop()


def test_sparse_embedding_of_a_computed_table_is_dense():
    _, slope = value_and_gradient(lambda x: F.embedding(paddle.to_tensor([1, 1]), x * 3, sparse=True), [[1], [2]])
    assert slope.tolist() == [[0], [6]]


def test_embedding_options():
    ids, table = paddle.to_tensor([0, 1, 0]), paddle.to_tensor([[3, 4], [0.3, 0.4], [6, 8]])
    layer = nn.Embedding(3, 2, max_norm=1, scale_grad_by_freq=True, _weight=table)
    layer(ids).sum().backward()
    assert_allclose(layer.weight.numpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert layer.weight.grad.tolist() == [[1, 1], [1, 1], [0, 0]]
    assert nn.Embedding(3, 2, _weight=table, _freeze=True)(ids).stop_gradient


def test_cross_entropy_is_exact_for_large_and_masked_logits():
    logits, label = [[0, 1000, -np.inf], [1e7, 1e7, -np.inf]], paddle.to_tensor([0, 1])
    for options in ({"label": label}, {"label": F.one_hot(label, 3), "soft_label": True}):
        losses, slope = value_and_gradient(F.cross_entropy, logits, reduction="none", **options)
        assert_allclose(losses.ravel(), [1000, np.log(2)], rtol=1e-6)
        assert_allclose(slope, [[-1, 1, 0], [0.5, -0.5, 0]], rtol=1e-6)


def test_a_half_precision_mean_counts_past_the_largest_half():
    logits, label = paddle.to_tensor(np.zeros((70000, 2), "float16")), paddle.to_tensor(np.zeros(70000, "int64"))
    for ignore_index in (-100, 255):
        assert_allclose(F.cross_entropy(logits, label, ignore_index=ignore_index).item(), np.log(2), rtol=1e-3)


def test_binary_cross_entropy_at_saturation():
    label = paddle.to_tensor([0.0, 0, 1, 1])
    losses, slope = value_and_gradient(F.binary_cross_entropy, [0, 1, 0, 1], label, reduction="none")
    assert_allclose([losses, slope], [[0, 100, 100, 0], [0, 1e12, -1e12, 0]], rtol=1e-6)
    logits = np.array([-30, 1e4, -1e4, 30])
    losses, _ = value_and_gradient(F.binary_cross_entropy_with_logits, logits, label, reduction="none")
    assert_allclose(losses, -special.log_expit(logits * [-1, -1, 1, 1]), rtol=1e-5)


def test_distances_of_zero_have_finite_gradients():
    zeros = paddle.to_tensor([[0.0, 0]])
    for function in (F.cosine_similarity, nn.PairwiseDistance(epsilon=0)):
        assert not np.concatenate(value_and_gradient(function, [[0, 0]], zeros), None).any()


def test_ctc_options():
    rest = [paddle.to_tensor(item) for item in ([[1]], [2], [1])]
    loss, slope = value_and_gradient(nn.CTCLoss(), [[[0, 1]], [[1, 0]]], *rest, norm_by_times=True)
    assert_allclose([loss, *slope[:, 0, 0]], [0.2189174, 0.0894554, 0.0329088], rtol=1e-5)  # from Paddle 3.3.1
    ruled_out = [[[0, -np.inf]]] * 2
    assert value_and_gradient(nn.CTCLoss(), ruled_out, *rest)[0] == np.inf
    assert not np.concatenate(value_and_gradient(nn.CTCLoss(zero_infinity=True), ruled_out, *rest), None).any()


@pytest.mark.parametrize(
    "layer, bound",
    [
        (lambda: nn.Linear(100, 300), (6 / 400) ** 0.5),
        (lambda: nn.Embedding(100, 300), (6 / 400) ** 0.5),
        (lambda: nn.Bilinear(20, 30, 40), (6 / 1800) ** 0.5),
    ],
)
def test_initial_weights_are_xavier_uniform(layer, bound):
    weight, *bias = (parameter.numpy() for parameter in layer().parameters())
    assert_allclose([-weight.min(), weight.max(), weight.std() * 3**0.5], bound, rtol=0.02)
    assert not np.any(bias)


def test_layers_compute_their_functions():
    x = normal(2, 3, 4)
    linear, bilinear, tensor = nn.Linear(4, 5, bias_attr=False), nn.Bilinear(4, 4, 2), paddle.to_tensor(x)
    for result, expected in [
        (linear(tensor), x @ linear.weight.numpy()),
        (bilinear(tensor[0], tensor[1]), np.einsum("ni,kij,nj->nk", x[0], bilinear.weight.numpy(), x[1])),
        (nn.PReLU(3, 0.5)(tensor), np.maximum(x, x / 2)),
        (nn.Hardtanh(0, max=0.5)(tensor), x.clip(0, 0.5)),
        (nn.Sigmoid()(tensor), special.expit(x)),
        (nn.Tanh()(tensor), np.tanh(x)),
        (nn.Softmax(1)(tensor), special.softmax(x, 1)),
        (nn.Softmax2D()(tensor), special.softmax(x, 0)),
        (nn.Flatten()(tensor), x.reshape(2, 12)),
        (nn.Unflatten(2, [2, -1])(tensor), x.reshape(2, 3, 2, 2)),
        (nn.Identity(7, unused=True)(tensor), x),
        (nn.L1Loss("sum")(input=tensor, label=tensor * 2), abs(x).sum()),
        (
            nn.NLLLoss(paddle.to_tensor([1.0, 2, 3, 4]), reduction="sum")(tensor[0, :1], paddle.to_tensor([2])),
            -3 * x[0, 0, 2],
        ),
    ]:
        assert_allclose(result.numpy(), expected, rtol=1e-5, atol=1e-6)


def test_a_stateless_layer_is_an_ordinary_class():
    assert str(inspect.signature(nn.Dropout)) == "(p=0.5, inplace=False, axis=None, mode='upscale_in_train', name=None)"
    assert list(inspect.signature(nn.CrossEntropyLoss().forward).parameters) == ["input", "label"]

    class Doubled(nn.LeakyReLU):
        def __init__(self):
            super().__init__(0.25)

        def forward(self, x):
            return 2 * super().forward(x)

    x = paddle.to_tensor([-4.0])
    assert Doubled()(x).item() == -2
    for twin in (copy.deepcopy(nn.LeakyReLU(0.5)), pickle.loads(pickle.dumps(nn.LeakyReLU(0.5)))):
        assert repr(twin) == "LeakyReLU(negative_slope=0.5)" and twin(x).item() == -2
    dropout = nn.Dropout(0)
    dropout.p = 1
    assert dropout(x).item() == 0
    dropout.eval()
    assert dropout(x) is x


@pytest.mark.parametrize(
    "call, exception, pattern",
    [
        (lambda x: F.dropout(x, 1.5), ValueError, "got 1.5"),
        (lambda x: F.dropout(x, paddle.to_tensor(1.5)), ValueError, "probability 1.5"),
        (lambda x: F.dropout(x, "half"), TypeError, "'half'"),
        (lambda x: F.dropout(x, mode="both"), ValueError, "'both'"),
        (lambda x: F.dropout(x, axis=2), ValueError, "axis 2"),
        (F.dropout2d, ValueError, r"NCHW.*\[2, 3\]"),
        (lambda x: F.rrelu(x, 0.5, 0.1), ValueError, "0.5 and 0.1"),
        (lambda x: F.gumbel_softmax(x, 0), ValueError, "temperature"),
        (nn.Softmax2D(), ValueError, r"\[2, 3\]"),
        (lambda x: nn.MSELoss("batchmean"), ValueError, "'batchmean'"),
        (lambda x: nn.Embedding(0, 2), ValueError, r"\[0, 2\]"),
        (lambda x: nn.Embedding(3, 2, 3), ValueError, "padding_idx 3"),
        (lambda x: nn.Embedding(3, 2, _weight=x), ValueError, r"\[2, 3\]"),
        (lambda x: F.embedding([0], x, sparse=True, scale_grad_by_freq=True), ValueError, "dense"),
    ],
)
def test_bad_input(call, exception, pattern):
    with pytest.raises(exception, match=pattern):
        call(paddle.to_tensor(normal(2, 3)))


@pytest.mark.parametrize(
    "loss",
    [
        F.binary_cross_entropy,
        F.binary_cross_entropy_with_logits,
        F.kl_div,
        lambda *p: F.cross_entropy(*p, soft_label=True),
    ],
)
def test_an_entropy_takes_its_target_as_a_constant(loss):
    x = paddle.to_tensor([[0.2, 0.7]], stop_gradient=False)
    attached, detached = (paddle.grad(loss(x, target), x)[0] for target in (x * x, (x * x).detach()))
    assert attached.tolist() == detached.tolist() != [[0, 0]]
