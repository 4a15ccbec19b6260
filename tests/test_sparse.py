"""Sparse tensors, against the dense tensors that they stand for."""

import copy

import numpy as np
import pytest
import scipy.sparse

import paddle
import paddle.nn.functional as F
from paddle import sparse, static

rng = np.random.default_rng(0)
formats = pytest.mark.parametrize("form", ["coo", "csr"])


def holed(*shape, sparse_dim=None):
    kept = rng.random(shape[:sparse_dim]) < 0.5
    return rng.uniform(0.1, 0.9, shape) * kept.reshape(kept.shape + (1,) * (len(shape) - kept.ndim))


def convert(x, form):
    return (
        x
        if form == "dense"
        else x.to_sparse_csr()
        if form == "csr"
        else x.to_sparse_coo(x.ndim if form == "coo" else form)
    )


def agree(function, reference, *inputs):
    """Compare the results, and the gradients where there are entries. Each input is an array and its format."""
    ours = [convert(paddle.to_tensor(array), form) for array, form in inputs]
    theirs = [paddle.to_tensor(array) for array, _ in inputs]
    for x in ours + theirs:
        x.stop_gradient = False
    result, expected = function(*ours), reference(*theirs)
    np.testing.assert_allclose(result.numpy(), expected.numpy(), atol=1e-12, strict=True)
    if result.is_sparse_csr():
        parts = result.crows(), result.cols(), result.values()
        np.testing.assert_array_equal(sparse.sparse_csr_tensor(*parts, result.shape).numpy(), result.numpy())
    seed = paddle.to_tensor(rng.normal(size=expected.shape))
    result.backward(seed)
    expected.backward(seed)
    for x, twin, (array, form) in zip(ours, theirs, inputs):
        assert x.grad.is_sparse_csr() == x.is_sparse_csr() and x.grad.is_sparse() == x.is_sparse()
        np.testing.assert_allclose(x.grad.numpy(), twin.grad.numpy() * (form == "dense" or array != 0), atol=1e-12)
    return result


def test_the_parts_are_those_of_scipy():
    array = holed(5, 6)
    coo, csr = paddle.to_tensor(array).to_sparse_coo(2), paddle.to_tensor(array).to_sparse_csr()
    expected = scipy.sparse.csr_array(array)
    assert coo.indices().tolist() == np.argwhere(array).T.tolist() and coo.nnz() == expected.nnz
    for x in (csr, coo.to_sparse_csr(), copy.deepcopy(csr)):
        assert (x.crows().tolist(), x.cols().tolist()) == (expected.indptr.tolist(), expected.indices.tolist())
        assert x.values().tolist() == expected.data.tolist()
    assert csr.to_sparse_coo(2).indices().tolist() == coo.indices().tolist()
    assert isinstance(coo, paddle.Tensor) and coo.is_sparse_coo() and not (coo.is_dense() or csr.is_sparse_coo())
    assert sparse.cast(csr, "int32", "float32").crows().dtype == paddle.int32


def test_shapes_are_inferred_and_printed():
    assert sparse.sparse_coo_tensor([[0, 2]], [[1.0], [2.0]]).shape == [3, 1]
    assert sparse.sparse_csr_tensor([0, 1, 2, 0, 0, 1], [1, 3, 0], [1, 2, 3]).shape == [2, 2, 4]
    assert sparse.sparse_coo_tensor([[], []], [], [2, 1]).to_dense().tolist() == [[0], [0]]
    assert str(sparse.sparse_csr_tensor([0, 1], [2], [3.0])).endswith(
        "crows=[0, 1], \n       cols=[2], \n       values=[3.])"
    )


def test_repeated_coordinates_add_up_and_the_order_of_entries_is_kept():
    x = sparse.sparse_coo_tensor([[2, 0, 2]], [1.0, 2.0, 3.0])
    assert x.to_dense().tolist() == [2, 0, 4] and not x.is_coalesced()
    assert sparse.square(x).values().tolist() == [16, 4]
    assert x.coalesce().values().tolist() == [2, 4] and x.coalesce().is_coalesced()


@pytest.mark.parametrize("name", sorted({*sparse.unary.__all__} - {"sqrt", "isnan", "pow", "cast", "coalesce"}))
def test_functions_of_each_entry(name):
    agree(getattr(sparse, name), getattr(paddle, name), (holed(3, 4), "csr"))


@formats
def test_activations(form):
    x = holed(3, 4) * rng.choice([-9, 9], (3, 4)), form
    agree(sparse.nn.ReLU(), F.relu, x)
    agree(sparse.nn.ReLU6(), F.relu6, x)
    agree(sparse.nn.LeakyReLU(0.5), lambda x: F.leaky_relu(x, 0.5), x)
    agree(lambda x: sparse.pow(x, 3), lambda x: x**3, x)
    for axis in (0, -1):
        agree(sparse.nn.Softmax(axis), lambda x, a=axis: F.softmax(paddle.where(x != 0, x, -1e9), a) * (x != 0), x)


@formats
def test_arithmetic(form):
    x, y = (holed(2, 3, 4), form), (holed(2, 3, 4), form)
    for name in ("add", "subtract", "multiply"):
        assert agree(getattr(sparse, name), getattr(paddle, name), x, y).is_sparse_csr() == (form == "csr")
    agree(lambda x: sparse.divide(x, 4), lambda x: x / 4, x)
    a, b = paddle.to_tensor(x[0]), paddle.to_tensor(y[0])
    np.testing.assert_allclose(sparse.divide(convert(a, form), convert(b, form)).numpy(), (a / b).numpy())
    agree(lambda x: sparse.mask_as(x, convert(b, form)), lambda x: x * (b != 0), (x[0] + 1, "dense"))


@formats
def test_moving_entries(form):
    x = holed(2, 3, 4), form
    agree(lambda x: sparse.transpose(x, [2, 0, 1]), lambda x: x.transpose([2, 0, 1]), x)
    agree(lambda x: sparse.reshape(x, [0, -1]), lambda x: x.reshape([2, 12]), x)
    agree(lambda x: sparse.sum(x, 1), lambda x: x.sum(1), x)
    agree(lambda x: sparse.sum(x, [0, -1], keepdim=True), lambda x: x.sum([0, -1], keepdim=True), x)
    agree(sparse.sum, lambda x: x.sum().reshape([1] if form == "coo" else [1, 1]), x)


def test_dense_axes():
    x = holed(3, 4, 2, 3, sparse_dim=2), 2
    agree(lambda x: sparse.transpose(x, [1, 0, 3, 2]), lambda x: x.transpose([1, 0, 3, 2]), x)
    agree(lambda x: sparse.reshape(x, [12, 2, 3]), lambda x: x.flatten(0, 1), x)
    agree(lambda x: sparse.slice(x, [1, 3], [1, 1], [3, 9]), lambda x: x[:, 1:3, :, 1:], x)
    agree(lambda x: sparse.sum(x, [0, 2]), lambda x: x.sum([0, 2]), x)
    agree(sparse.add, lambda x, bias: x + bias * (x != 0), x, (rng.normal(size=3), "dense"))


@formats
@pytest.mark.parametrize("spell", [list, paddle.to_tensor, lambda items: list(map(paddle.to_tensor, items))])
def test_slice(form, spell):
    x = holed(3, 4, 5), form
    agree(lambda x: sparse.slice(x, spell([-1, 0]), spell([-4, 1]), spell([99, 2])), lambda x: x[1:2, :, 1:], x)
    agree(lambda x: sparse.slice(x, spell([1]), spell([3]), spell([1])), lambda x: x[:, 3:1], x)
    agree(lambda x: sparse.slice(x, *map(paddle.to_tensor, (1, 1, 3))), lambda x: x[:, 1:3], x)


@formats
@pytest.mark.parametrize("batch", [(), (2,)])
def test_products(form, batch):
    x, y, z = holed(*batch, 3, 4), holed(*batch, 4, 5), holed(*batch, 3, 5)
    for left, right in ((form, "dense"), ("dense", form), (form, form)):
        assert agree(sparse.matmul, paddle.matmul, (x, left), (y, right)).is_sparse() == (left == right)
    agree(sparse.mv, lambda x, v: (x * v.unsqueeze(-2)).sum(-1), (x, form), (y[..., 0], "dense"))
    for other in ("dense", form):
        inputs = (z, other), (x, form), (y, other)
        agree(lambda *given: sparse.addmm(*given, 2, 3), lambda z, x, y: 2 * z + 3 * x @ y, *inputs)
    mask, inputs = paddle.to_tensor(z), [(x, "dense"), (y, "dense")]
    agree(lambda x, y: sparse.masked_matmul(x, y, convert(mask, form)), lambda x, y: x @ y * (mask != 0), *inputs)


def test_attention():
    pairs, padding, allowed = (paddle.to_tensor(rng.random(shape) < 0.8) for shape in [(4, 5, 5), (2, 5), (5, 5)])
    mask = pairs.reshape([2, 2, 5, 5]) & padding[:, None, None] & allowed
    agree(
        lambda *qkv: sparse.nn.functional.attention(*qkv, pairs.astype("float64").to_sparse_csr(), padding, allowed),
        lambda q, k, v: F.softmax(paddle.where(mask, q @ k.mT / 2, -1e9)) * mask @ v,
        *[(rng.normal(size=(2, 2, 5, 4)), "dense") for _ in range(3)],
    )


@pytest.mark.parametrize("center", [True, False])
def test_principal_components(center):
    array = holed(12, 4)
    u, s, v = (part.numpy() for part in sparse.pca_lowrank(paddle.to_tensor(array).to_sparse_coo(2), center=center))
    np.testing.assert_allclose(u * s @ v.T, array - center * array.mean(0), atol=1e-9)


@pytest.mark.parametrize("dims", [2, 3])
def test_convolutions(dims):
    x, weight = (
        (holed(2, *[5] * dims, 2, sparse_dim=dims + 1), dims + 1),
        (rng.normal(size=[3] * dims + [2, 4]), "dense"),
    )
    conv, subm = (getattr(sparse.nn.functional, f"{kind}conv{dims}d") for kind in ("", "subm_"))

    def dense(x, weight, **settings):
        filters, layout = weight.moveaxis([-1, -2], [0, 1]), "NHWC" if dims == 2 else "NDHWC"
        return getattr(F, f"conv{dims}d")(x, filters, data_format=layout, **settings)

    for how in ({}, {"stride": 2, "padding": 1}, {"dilation": 2, "padding": [1, 0] * dims}):
        agree(lambda x, w, how=how: conv(x, w, **how), lambda x, w, how=how: dense(x, w, **how), x, weight)
    agree(
        lambda x, w, b: subm(x, w, b, dilation=2),
        lambda x, w, b: (dense(x, w, padding=2, dilation=2) + b) * (x[..., :1] != 0),
        *(x, weight, (rng.normal(size=4), "dense")),
    )


@pytest.mark.parametrize("how", [{}, {"stride": 1, "padding": 1}, {"ceil_mode": True}])
def test_max_pooling(how):
    x = holed(1, 4, 5, 3, 2, sparse_dim=4), 4
    agree(sparse.nn.MaxPool3D(2, **how), lambda x: F.max_pool3d(x, 2, data_format="NDHWC", **how), x)


def test_a_network_trains():
    nn, x = sparse.nn, paddle.to_tensor(holed(2, 4, 4, 4, 2, sparse_dim=4), "float32").to_sparse_coo(4)
    net = paddle.nn.Sequential(nn.SubmConv3D(2, 4, 3), nn.BatchNorm(4), nn.ReLU(), nn.Conv3D(4, 1, 2))
    net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
    assert type(net[1]) is nn.SyncBatchNorm
    for norm in (net[1], nn.BatchNorm(4)):
        np.testing.assert_allclose(norm(net[0](x)).values().numpy().std(0), 1, 1e-2)
    optimizer, losses = paddle.optimizer.Adam(0.05, parameters=net.parameters()), []
    for _ in range(20):
        losses.append(net(x).values().square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    assert losses[-1] < losses[0] / 4


def test_gradients_reach_the_parts_and_can_be_asked_for():
    values = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    x = sparse.sparse_coo_tensor([[2, 0]], values * 2, [3], stop_gradient=False)
    x.register_hook(lambda gradient: sparse.multiply(gradient, 10))
    (found,) = paddle.grad(sparse.square(x), x, paddle.ones([3]).to_sparse_coo(1))
    assert found.is_sparse_coo() and found.to_dense().tolist() == [80, 0, 40]
    x.to_dense().sum().backward()
    assert values.grad.tolist() == [20, 20]
    assert sparse.sparse_coo_tensor([[2, 0]], values, [3]).stop_gradient and not values.stop_gradient


def test_cost_follows_the_entries():
    n = 10**9  # any dense form of these, or of one of their rows, would exhaust the memory
    x = sparse.sparse_coo_tensor([[5, n - 1], [n - 1, 5]], [2.0, 3.0], [n, n], stop_gradient=False)
    y = sparse.add(sparse.matmul(x, x), sparse.transpose(sparse.nn.functional.softmax(x), [1, 0]))
    y = sparse.slice(sparse.reshape(sparse.reshape(y, [-1]), [n, n]), [0], [6], [n])
    assert y.indices().tolist() == [[n - 7, n - 7], [5, n - 1]] and y.values().tolist() == [1, 6]
    sparse.sum(sparse.sum(y, 0)).backward()
    assert x.grad.values().tolist() == [3, 2]
    narrow = sparse.sparse_coo_tensor(np.array([[1, 0]], "int32"), [1.0, 2.0], [n * n])
    assert sparse.slice(narrow, [0], [1], [2**39]).values().tolist() == [1]

    cloud = sparse.sparse_coo_tensor([[0, 0], [0, n - 1], [0, n - 1], [0, n - 1]], [[1.0], [2.0]], [1, n, n, n, 1])
    spread = sparse.nn.functional.conv3d(cloud, paddle.ones([3, 3, 3, 1, 1]), padding=1)
    assert spread.values().flatten().tolist() == [1] * 8 + [2] * 8
    assert sparse.nn.functional.max_pool3d(spread, 2).values().tolist() == [[1], [2]]
    assert sparse.nn.SubmConv3D(1, 2, 3)(spread).nnz() == 16


def pipeline(x, form):
    y = sparse.slice(convert(x, form), [1], [1], [4])
    y = sparse.add(sparse.sin(y), sparse.nn.functional.softmax(y))
    return sparse.matmul(y, sparse.transpose(y, [1, 0])).to_dense() + sparse.matmul(y, x[:, :3].T)


@formats
def test_programs_and_to_static(form):
    with paddle.pir_utils.OldIrGuard(), static.program_guard(program := static.Program()):
        x = static.data("x", [4, 5], "float64")
        x.stop_gradient = False
        fetches = [y := pipeline(x, form), *static.gradients(y, x)]
    compiled = paddle.jit.to_static(pipeline, full_graph=True)
    for array in (holed(4, 5), holed(4, 5)):
        x = paddle.to_tensor(array, stop_gradient=False)
        expected = [y := pipeline(x, form), *paddle.grad(y, x)]
        captured = [y := compiled(x, form), *paddle.grad(y, x)]
        for got, other, wanted in zip(static.Executor().run(program, {"x": array}, fetches), captured, expected):
            np.testing.assert_allclose([got, other.numpy()], [wanted.numpy()] * 2, atol=1e-12)


def test_to_static_takes_and_gives_sparse_tensors():
    compiled = paddle.jit.to_static(lambda x: sparse.add(sparse.square(x), x), full_graph=True)
    for _ in range(3):
        assert agree(compiled, lambda x: x * x + x, (holed(4, 5), "csr")).is_sparse_csr()


EYE = paddle.eye(2).to_sparse_coo(2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: paddle.exp(EYE), TypeError, "exp: expected a dense tensor, got a sparse one"),
        (lambda: paddle.concat([EYE, EYE]), TypeError, "got a sparse one"),
        (lambda: EYE[0], TypeError, "got a sparse one"),
        (lambda: sparse.sin(paddle.eye(2)), TypeError, "sparse.sin: expected a sparse tensor"),
        (lambda: sparse.add(EYE, paddle.eye(2)), TypeError, "dense operand"),
        (lambda: sparse.add(EYE, sparse.reshape(EYE, [4])), ValueError, "agree in shape"),
        (lambda: sparse.matmul(EYE, paddle.eye(3)), ValueError, "cannot multiply"),
        (lambda: sparse.reshape(EYE, [3, -1]), ValueError, "cannot become"),
        (lambda: sparse.transpose(EYE, [0, 0]), ValueError, "not an order"),
        (lambda: sparse.slice(EYE, [0, 1], [0], [1]), ValueError, "differ in length"),
        (lambda: EYE.crows(), ValueError, "only a CSR"),
        (lambda: paddle.ones([2]).to_sparse_csr(), ValueError, "2 or 3 axes"),
        (lambda: sparse.sparse_coo_tensor([[0, 2]], [1.0, 2.0], [2]), ValueError, "index 2 is outside"),
        (lambda: sparse.sparse_coo_tensor([[0, 1]], [1.0], [2]), ValueError, "each row of values"),
        (lambda: sparse.sparse_coo_tensor([[0.5]], [1.0], [2]), TypeError, "must be integers"),
        (lambda: sparse.sparse_csr_tensor([0, 1], [0], [1.0], [2, 2]), ValueError, "do not suit"),
        (lambda: sparse.nn.Conv2D(2, 2, 3, groups=2), ValueError, "one group"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
