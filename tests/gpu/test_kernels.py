"""Formulas at sizes and strides that the records lack, beside NumPy."""

import numpy as np
import pytest
from engine_checks import by_numpy, graph_of, scrambled
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from yuloh import engine as E
from yuloh.engine.device import on_host

rng = np.random.default_rng(0)


def by_gpu(formula, *arrays, gradients=False):
    """The inputs keep their very strides."""
    device = paddle.CUDAPlace().device
    return list(map(on_host, device.compile(graph_of(formula, arrays, gradients))(*map(device.constant, arrays))))


def assert_agrees(formula, *arrays, gradients=False, tolerance=2e-5):
    wide = [array.astype("float64") if array.dtype == "float32" else array for array in arrays]
    expected = by_numpy(formula, *wide, gradients=gradients)
    for got, want in zip(by_gpu(formula, *arrays, gradients=gradients), expected, strict=True):
        assert got.shape == want.shape
        assert_allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).max(initial=1))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((70001,), 0),
        ((3, 9000), 1),
        ((300, 37), 1),
        ((9000, 5), 0),
        ((40, 700), 0),
        ((7, 300), 0),
        ((6, 50, 40), (0, 2)),
    ],
)
def test_reductions_over_lanes_and_blocks(shape, axes):
    def formula(x):
        return E.reduce_sum(x * x, axes), E.reduce_max(x, axes), x + 1, E.softmax(x, axes)

    assert_agrees(formula, rng.standard_normal(shape, "float32"))


@pytest.mark.parametrize("seed", range(4))
def test_any_strides(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (scrambled(rng, *shape, gaps=True) for shape in [(2, 3, 5, 4), (3, 4, 6), (5, 1)])
    assert_agrees(lambda a, b, c: E.standardize(E.matmul(a, b) * c, (0, 3), 1e-3)[0] * c, a, b, c, gradients=True)


@pytest.mark.parametrize(("channels", "outputs", "groups"), [(3, 4, 1), (4, 6, 2), (4, 4, 4), (2, 6, 2)])
@pytest.mark.parametrize("window", [E.Sliding(1), E.Sliding(1, 2), E.Sliding(3, 2, 2, 2, 1)], ids=str)
def test_convolutions(channels, outputs, groups, window):
    x, w = scrambled(rng, 2, channels, 7, 6), scrambled(rng, outputs, channels // groups, window.size, window.size)
    assert_agrees(lambda x, w: E.convolution(x, w, [window] * 2, groups), x, w, gradients=True)


def test_of_repeated_positions_the_last_wins():
    index, updates = rng.integers(-5, 5, 1000), rng.standard_normal((1000, 3), "float32")
    assert_agrees(lambda x, i, u: E.scatter(x, [i], u), np.zeros((6, 3), "float32"), index, updates, tolerance=0)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float64"])
def test_division_and_shifts_follow_numpy_at_the_edges(dtype):
    limits = (np.finfo if "float" in dtype else np.iinfo)(dtype)
    numbers = np.array([*np.array([-7, -1, 1, 2, 7, 64, 100]).astype(dtype), limits.min or 3, limits.max], dtype)
    a, b = np.append(numbers, numbers[:1] * 0)[:, None], numbers

    def formula(a, b):
        return (a // b, a % b) if "float" in dtype else (a // b, a % b, a << b, a >> b, E.absolute(a), a * b)

    for got, want in zip(by_gpu(formula, a, b), by_numpy(formula, a, b), strict=True):
        assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [E.FLOAT16, E.BFLOAT16], ids=str)
def test_halves_round_to_even(dtype):
    x = np.append(rng.integers(2**32, size=4000, dtype="uint32") & 0xFFFFF000, np.uint32(0x7F800001)).view("float32")
    with np.errstate(all="ignore"):
        assert_array_equal(
            by_gpu(lambda x: E.cast(x, dtype), x)[0].astype("float32"), x.astype(dtype).astype("float32")
        )


def test_rows_are_read_before_they_are_overwritten():
    def formula(table, index):
        doubled = E.gather(table, [index]) * 2
        written = E.scatter(table, [index], doubled + 1)
        return doubled + E.reduce_sum(written), written

    device, table, index = paddle.CUDAPlace().device, np.arange(6.0), np.array([4, 1])
    (result,) = device.compile(graph_of(formula, [table, index]), {1: 0})(
        held := device.adopt(table), device.adopt(index)
    )
    assert on_host(held).tolist() == [0, 3, 2, 3, 9, 5] and on_host(result).tolist() == [30, 24]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_numbers_have_their_distributions(dtype):
    from scipy import stats

    paddle.seed(0)
    drawn = paddle.rand([100, 200], dtype), paddle.randn([100, 200], dtype), paddle.empty([20000], dtype).exponential_()
    for tensor, name in zip(drawn, ["uniform", "norm", "expon"]):
        values = tensor.numpy().ravel()
        assert stats.kstest(values, name).pvalue > 1e-3 and abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.03
    paddle.seed(0)
    assert paddle.rand([100, 200], dtype).equal_all(drawn[0]) and not paddle.rand([100, 200], dtype).equal_all(drawn[0])


def test_a_new_size_compiles_nothing(gpu):
    def run(rows):
        x = paddle.ones([rows, 7 + rows], requires_grad=True)
        paddle.nn.functional.layer_norm(x * rows, [7 + rows]).sum().backward()

    run(3)
    known = len(gpu.device._kernels)
    run(11)
    assert len(gpu.device._kernels) == known
