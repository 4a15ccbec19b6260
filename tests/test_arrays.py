"""Subscripts, random tensors, conversions, printing and DLPack."""

import gc
import itertools

import numpy as np
import pytest
import scipy.stats

import paddle
from yuloh.core import printing
from yuloh.core.parameter import Parameter

CUBE = np.arange(27.0).reshape(3, 3, 3)
BASIC = [slice(None), slice(None, 0, -1), None, ...]
PICKS = [[2, 0], np.array([[1], [-1]]), np.array([True, False, True])]


def as_tensors(key):
    return tuple(paddle.to_tensor(item) if isinstance(item, np.ndarray) else item for item in key)


@pytest.mark.parametrize("items", [[*BASIC, -1], BASIC[:3] + PICKS], ids=["basic", "advanced"])
def test_subscripts_agree_with_numpy(items):
    for key in itertools.product(items, repeat=3):
        if sum(item is ... for item in key) > 1:
            continue
        expected, x = CUBE.copy(), paddle.to_tensor(CUBE)
        np.testing.assert_array_equal(x[as_tensors(key)].numpy(), CUBE[key], strict=True, err_msg=str(key))
        expected[key] = -CUBE[key]
        x[as_tensors(key)] = -CUBE[key]
        np.testing.assert_array_equal(x.numpy(), expected, err_msg=str(key))


@pytest.mark.parametrize("key", [True, False, [], (0, True), CUBE > 20, (..., CUBE[0] > 4), (), np.int32(1), range(2)])
def test_unusual_keys_agree_with_numpy(key):
    np.testing.assert_array_equal(paddle.to_tensor(CUBE)[key].numpy(), CUBE[key], strict=True)


def test_an_integer_is_applied_before_an_index_tensor_as_in_paddle():
    np.testing.assert_array_equal(paddle.to_tensor(CUBE)[0, :, [1, 2]].numpy(), CUBE[0][:, [1, 2]])


@pytest.mark.parametrize("stop_gradient", [True, False])
def test_basic_keys_are_checked_and_may_hold_tensors(stop_gradient):
    x = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=stop_gradient)
    for start in (0, 1):
        assert x[paddle.to_tensor([start]) : np.int64(2)].tolist() == [1, 2][start:]
    assert [row.item() for row in x] == [1, 2, 3]
    for key, error in [(-4, IndexError), ((0, 0), IndexError), ((..., ...), IndexError), (slice(0, 1, 0), ValueError)]:
        with pytest.raises(error):
            x[key]


SIZE = 4000


def filled(value):
    return paddle.full([SIZE], value)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: paddle.rand([SIZE]), scipy.stats.uniform()),
        (lambda: paddle.uniform([SIZE], "float64", -2, 3), scipy.stats.uniform(-2, 5)),
        (lambda: filled(0).uniform_(1, 2), scipy.stats.uniform(1, 1)),
        (lambda: paddle.randn(SIZE), scipy.stats.norm()),
        (lambda: paddle.randn([SIZE], "complex64").astype("float32"), scipy.stats.norm(0, 0.5**0.5)),
        (lambda: paddle.normal(1, 3, [SIZE]), scipy.stats.norm(1, 3)),
        (lambda: paddle.normal(filled(2), 0.5), scipy.stats.norm(2, 0.5)),
        (lambda: filled(0).normal_(-1, 2), scipy.stats.norm(-1, 2)),
        (lambda: paddle.log_normal(0, 0.5, [SIZE]), scipy.stats.lognorm(0.5)),
        (lambda: filled(0).exponential_(4), scipy.stats.expon(0, 0.25)),
        (lambda: filled(0).cauchy_(1, 2), scipy.stats.cauchy(1, 2)),
        (lambda: paddle.standard_gamma(filled(3)), scipy.stats.gamma(3)),
        (lambda: paddle.randint(-2, 5, [SIZE]), scipy.stats.randint(-2, 5)),
        (lambda: paddle.randperm(SIZE)[: SIZE // 2], scipy.stats.randint(0, SIZE)),
        (lambda: paddle.bernoulli(filled(0.3)), scipy.stats.bernoulli(0.3)),
        (lambda: filled(0).bernoulli_(0.8), scipy.stats.bernoulli(0.8)),
        (lambda: paddle.poisson(filled(3)), scipy.stats.poisson(3)),
        (lambda: paddle.binomial(filled(9), filled(0.3)), scipy.stats.binom(9, 0.3)),
        (lambda: filled(0).geometric_(0.3), scipy.stats.geom(0.3)),
        (lambda: paddle.multinomial([1.0, 2.0, 1.0, 0.0], SIZE, True), scipy.stats.binom(2, 0.5)),
        (lambda: paddle.multinomial([[1.0, 2.0, 1.0, 0.0]] * SIZE, 2)[:, 0], scipy.stats.binom(2, 0.5)),
    ],
)
def test_random_tensors_follow_their_law_and_the_seed(draw, law):
    paddle.seed(1)
    first, second = draw().numpy(), draw().numpy()
    paddle.seed(1)
    np.testing.assert_array_equal(draw().numpy(), first)
    assert (first != second).any()
    points = law.ppf(np.linspace(0.02, 0.98, 25))
    np.testing.assert_allclose((first[:, None] <= points).mean(0), law.cdf(points), atol=0.035)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_never_gives_the_upper_end_of_a_uniform_range(dtype):
    assert max(paddle.rand([20000], dtype).tolist()) < 1


def test_samples_without_replacement_are_distinct():
    assert sorted(paddle.multinomial(paddle.to_tensor([5.0, 0.0, 1e-9, 2.0]), 3).tolist()) == [0, 2, 3]


@pytest.mark.parametrize(
    ("draw", "pattern"),
    [
        (lambda: paddle.multinomial(paddle.to_tensor([1.0, 0.0]), 2), "1 positive"),
        (lambda: paddle.multinomial(paddle.to_tensor([1.0, -1.0])), "-1"),
        (lambda: paddle.bernoulli(paddle.to_tensor([1.5])), "1.5"),
        (lambda: paddle.randint(3, 3), r"\[3, 3\)"),
        (lambda: paddle.normal(), "shape"),
        (lambda: paddle.rand([2], device="gpu"), "gpu"),
    ],
)
def test_impossible_draws_raise(draw, pattern):
    with pytest.raises(ValueError, match=pattern):
        draw()


def test_creation_keywords():
    out = paddle.zeros([2])
    assert paddle.ones([2], out=out, requires_grad=True) is out
    assert (out.tolist(), out.stop_gradient) == ([1, 1], False)
    assert paddle.zeros_like(out).stop_gradient
    assert paddle.zeros([paddle.to_tensor(2), 3]).shape == [2, 3]
    assert out.astype("int8").new_ones(1, 2).numpy().dtype == "int8"
    assert len(paddle.arange(1, 1.3, 0.1)) == 3


def test_conversions():
    x = paddle.to_tensor([1.5])
    assert x.to("cpu") is x.cpu() is x.float() is x
    assert x.to("cpu", "float64").dtype == x.to(x.double()).dtype == x.type_as(x.double()).dtype == paddle.float64
    assert (x.long().tolist(), x.view("uint8").tolist()) == ([1], [0, 0, 0xC0, 0x3F])
    with pytest.raises(ValueError, match="'gpu:0' is not available"):
        x.cuda()


def test_fill_diagonal():
    expected = np.zeros((7, 3))
    np.fill_diagonal(expected, 2, wrap=True)
    np.testing.assert_array_equal(paddle.zeros([7, 3]).fill_diagonal_(2, wrap=True).numpy(), expected)
    np.testing.assert_array_equal(paddle.zeros([3, 4]).fill_diagonal_(1, 1).numpy(), np.eye(3, 4, 1))


def body(tensor):
    return [line[7:] for line in repr(tensor).removesuffix(")").splitlines()[1:]]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (1.5, ["1.50000000"]),
        ([True, False], ["[True , False]"]),
        ([1, -20], ["[ 1 , -20]"]),
        ([1.5, -22.25, np.nan, np.inf], ["[ 1.50000000 , -22.25000000,  nan        ,  inf.       ]"]),
        ([1 + 2j, -1.5 - 1j], ["[ (1.00000000+2.00000000j), (-1.50000000-1.00000000j)]"]),
        (np.zeros((2, 0)), ["[[],", " []]"]),
        (np.arange(2.0).reshape(2, 1, 1), ["[[[0.]],", "", " [[1.]]]"]),
        (np.arange(2000), ["[0   , 1   , 2   , ..., 1997, 1998, 1999]"]),
        (np.arange(20), ["[0 , 1 , 2 , 3 , 4 , 5 , 6 , 7 , 8 , 9 , 10, 11, 12, 13, 14, 15, 16, 17,", " 18, 19]"]),
    ],
)
def test_elements_print_as_in_paddle(data, lines):
    assert body(paddle.to_tensor(data)) == lines


def test_headings_formats_and_print_options(monkeypatch):
    assert str(Parameter([0.0])) == (
        "Parameter containing:\nTensor(shape=[1], dtype=float32, place=Place(cpu), stop_gradient=False,\n       [0.])"
    )
    assert f"{paddle.to_tensor(2.0):.2f} {paddle.to_tensor(3)}" == "2.00 3"
    monkeypatch.setattr(printing, "_options", printing._Options())
    paddle.set_printoptions(3, 4, 2, True, 40)
    assert body(paddle.arange(9.0)) == ["[0.000e+00, 1.000e+00, ...,", " 7.000e+00, 8.000e+00]"]
    with pytest.raises(TypeError, match="precision"):
        paddle.set_printoptions(precision=2.5)


class Producer:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


@pytest.mark.parametrize("export", [paddle.to_dlpack, Producer])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "complex128"])
def test_a_dlpack_round_trip_shares_memory(dtype, export):
    x = paddle.zeros([2, 3], dtype)
    twin = paddle.from_dlpack(export(x.T))
    twin[2, 0] = 1
    assert (twin.dtype, x.tolist()) == (x.dtype, [[0, 0, 1], [0, 0, 0]])
    del x
    gc.collect()
    assert twin.tolist() == [[0, 0], [0, 0], [1, 0]]


def test_memory_is_shared_with_numpy():
    array = np.zeros(3)
    paddle.from_dlpack(array)[0] = 1
    paddle.from_numpy(array)[1] = 2
    paddle.from_dlpack(array, copy=True)[2] = 3
    assert array.tolist() == [1, 2, 0]
    x = paddle.zeros([2])
    shared = np.from_dlpack(x)
    x.fill_(4)
    assert shared.tolist() == [4, 4]


def test_dlpack_misuse_raises():
    paddle.from_dlpack(capsule := paddle.to_dlpack(paddle.ones([1])))
    with pytest.raises(ValueError, match="used already"):
        paddle.from_dlpack(capsule)
    with pytest.raises(TypeError, match="list"):
        paddle.from_dlpack([1])
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(paddle.ones([1], requires_grad=True))
    with pytest.raises(ValueError, match="read-only"):
        paddle.from_dlpack(np.broadcast_to(np.zeros(1), 2)).zero_()


def test_where_takes_a_mask_of_numbers_that_it_has_to_broadcast():
    mask = paddle.to_tensor([0.0, 0.5, -1.0])
    assert paddle.where(mask, 1.0, 2.0).tolist() == [2, 1, 1]
    with pytest.raises(ValueError, match="must be boolean"):
        paddle.where(mask, mask, mask)


def test_many_normal_numbers_are_normal_and_independent():
    paddle.seed(0)
    x = paddle.randn([400_001]).numpy().astype("float64")
    assert scipy.stats.kstest(x, "norm").pvalue > 0.01
    assert abs((x**4).mean() - 3) < 0.06
    for lag in (1, 1 << 13, 1 << 14):  # neighbours, the two of a pair, and blocks
        assert max(abs(np.corrcoef(x[lag:] ** n, x[:-lag] ** n)[0, 1]) for n in (1, 2)) < 0.008


def test_a_short_permutation_leaves_the_last_axes_alone():
    x = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(paddle.to_tensor(x).transpose([1, 0]), x.swapaxes(0, 1))


def test_what_paddle_asserts_can_be_caught_as_an_assertion():
    with pytest.raises(AssertionError, match="differ in length"):
        paddle.moveaxis(paddle.ones([2, 3]), [0, 1], 0)


def test_numbers_may_be_spelt_as_programs_spell_them():
    assert paddle.ones([2, 3, 4]).transpose(np.int64(0), np.int64(2)).shape == [4, 3, 2]
    assert paddle.linspace(0, 1, 3.0).tolist() == [0, 0.5, 1]
    assert paddle.nn.functional.one_hot(paddle.to_tensor([1.0, 0.0]), 2).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
@pytest.mark.parametrize("kinds", [2, 200])
def test_distinct_elements_alone_are_those_that_come_with_counts(dtype, kinds):
    array = np.random.default_rng(0).integers(kinds, size=(9, 30))
    x = paddle.to_tensor(array).astype(dtype)
    elements = x.astype("int64").numpy().ravel().tolist()
    runs = [element for element, _ in itertools.groupby(elements)]
    for function, expected in (paddle.unique, sorted(set(elements))), (paddle.unique_consecutive, runs):
        for found in function(x), function(x, return_counts=True)[0]:
            assert (found.dtype, found.astype("int64").tolist()) == (x.dtype, expected)


def test_a_weight_of_negative_zero_is_never_drawn():
    assert paddle.multinomial(paddle.to_tensor([[1.0, -0.0, 2.0]] * 5000), 2).sort().unique(axis=0).tolist() == [[0, 2]]


@pytest.mark.parametrize(
    ("row", "dtype"),
    [([-7, 2**62], "int64"), ([0.5, -1e30], "float32"), ([1, 0.5], "float32"), ([True, False], "bool")],
)
def test_long_lists_keep_their_numbers(row, dtype):
    x = paddle.to_tensor([row * 40] * 2)
    np.testing.assert_array_equal(x.numpy(), np.array([row * 40] * 2, dtype), strict=True)
    assert paddle.to_tensor([2**63] * 70, "float64").tolist() == [2.0**63] * 70
