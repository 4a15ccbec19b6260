"""What the operator records cannot express: Python operators, in-place forms, and gradients at corners."""

import operator

import numpy as np
import pytest
import scipy.special

import paddle

INF, NAN = float("inf"), float("nan")
SYMBOLS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"]


def gradients(function, *values):
    inputs = [paddle.to_tensor(value, stop_gradient=False) for value in values]
    function(*inputs).sum().backward()
    return [x.grad.tolist() for x in inputs]


@pytest.mark.parametrize("symbol", [*SYMBOLS, "eq", "ne", "lt", "le", "gt", "ge"])
def test_python_operators_work_from_either_side(symbol):
    apply, a, b = getattr(operator, symbol), np.array([1, 2, 5]), np.array([3, 2, 1])
    x, y = paddle.to_tensor(a), paddle.to_tensor(b)
    for got, expected in [
        (apply(x, y), apply(a, b)),
        (apply(x, 2), apply(a, 2)),
        (apply(2, y), apply(2, b)),
        (apply(a, y), apply(a, b)),
    ]:
        np.testing.assert_allclose(got.numpy(), expected, rtol=1e-6)


def test_unary_and_matrix_operators():
    x = paddle.to_tensor([1, -2])
    assert [y.tolist() for y in (-x, +x, abs(x), ~x, x @ x, np.array([3, 1]) @ x)] == [
        [-1, 2],
        [1, -2],
        [1, 2],
        [-2, 1],
        5,
        1,
    ]


def test_augmented_assignment_rebinds():
    x = before = paddle.to_tensor([1.0])
    x += 1
    assert (x.item(), before.item()) == (2, 1)


def test_tensors_hash_by_identity_and_differ_from_other_objects():
    x, y = paddle.to_tensor([1, 2]), paddle.to_tensor([1, 2])
    assert len({x, y, x}) == 2
    assert x not in [None, "text"]
    assert operator.ne(x, None) is True


def test_a_narrow_integer_compares_with_a_number_that_it_cannot_hold():
    assert (paddle.to_tensor([156], "uint8") == -100).tolist() == [False]


def test_the_type_of_an_exponent_counts_though_its_value_is_the_same():
    x = paddle.to_tensor([3])
    assert [(x**n).dtype for n in (2, 2.0, 2)] == [paddle.int64, paddle.float32, paddle.int64]


def test_scale_keeps_large_integers_exact():
    assert paddle.scale(paddle.to_tensor([2**40 + 1]), 2.0, 1.0).item() == 2**41 + 3


def test_increment_counts_in_place():
    counter = paddle.to_tensor([2**40])
    assert paddle.increment(counter) is counter
    assert counter.item() == 2**40 + 1
    with pytest.raises(ValueError, match=r"\[2\]"):
        paddle.increment(paddle.to_tensor([1, 2]))


def test_in_place_forms_write_through_views_and_keep_gradients():
    x = paddle.to_tensor([[1.0, 4.0], [9.0, 16.0]])
    x[1].sqrt_().clip_(max=3.5)
    assert x.tolist() == [[1, 4], [3, 3.5]]
    assert paddle.to_tensor([6]).bitwise_and_(3, "label").item() == 2
    assert gradients(lambda x: x.clone().pow_(3), [2.0]) == [[12]]


def test_in_place_tests_overwrite_booleans_and_retype_numbers():
    mask, x = paddle.to_tensor([[True, True]]), paddle.to_tensor([1.0, 2.0])
    mask[0].logical_and_(x.greater_than_(1))
    assert (mask.tolist(), x.dtype) == ([[False, True]], paddle.bool)
    with pytest.raises(ValueError, match=r"equal_: .*\[1, 2\]"):
        x.equal_(mask)


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (paddle.maximum, [1.0, 1.0], [0.5, 0.5]),
        (paddle.max, [[1.0, 1.0, 0.0]], [[0.5, 0.5, 0]]),
        (paddle.fmax, [[1.0, NAN, 1.0], [1.0, 1.0, NAN]], [[1, 0, 1], [0, 1, 0]]),
        (paddle.fmin, [[1.0, NAN, 1.0], [1.0, 1.0, NAN]], [[1, 0, 1], [0, 1, 0]]),
        (lambda x: x.clip(0, 1), [[-1.0, 0.0, 1.0]], [[0, 1, 1]]),
        (paddle.logaddexp, [[-INF, -INF, INF], [-INF, 1.0, 1.0]], [[0.5, 0, 1], [0.5, 1, 0]]),
        (paddle.logcumsumexp, [[-INF, 0.0]], [[0, 1]]),
        (paddle.cumprod, [[2.0, 0.0, 3.0, 0.0]], [[1, 8, 0, 0]]),
        (paddle.norm, [[0.0, 0.0]], [[0, 0]]),
        (lambda x: x.norm(3), [[0.0, 0.0]], [[0, 0]]),
        (paddle.std, [[1.0, 1.0]], [[0, 0]]),
        (paddle.hypot, [0.0, 0.0], [0, 0]),
        (paddle.i1, [0.0], [0.5]),
        (paddle.sinc, [0.0], [0]),
    ],
)
def test_gradients_at_corners(function, values, expected):
    assert gradients(function, *values) == expected


def test_logaddexp_of_infinities():
    x, y = paddle.to_tensor([-INF, INF, INF, -INF]), paddle.to_tensor([-INF, INF, -INF, 1.0])
    assert paddle.logaddexp(x, y).tolist() == [-INF, INF, INF, 1]


@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_long_rows_agrees_with_a_stable_sort(largest):
    rows = np.random.default_rng(0).integers(0, 150, (40, 100)).astype("float32")
    rows[:5, [7, 50]], rows[5, 2:] = NAN, NAN
    keys = np.nan_to_num(rows, nan=1000)
    expected = np.argsort(-keys if largest else keys, stable=True)[:, :4]
    np.testing.assert_array_equal(paddle.topk(paddle.to_tensor(rows), 4, largest=largest).indices.numpy(), expected)


def test_topk_fills_out():
    out = (paddle.to_tensor([0.0]), paddle.to_tensor([0]))
    paddle.topk(paddle.to_tensor([1.0, 5.0]), 1, out=out)
    assert [part.tolist() for part in out] == [[5], [1]]


def test_elements_that_equal_the_median_share_its_gradient():
    assert gradients(paddle.median, [1.0, 2, 2, 2, 2, 3]) == [[0, 0.25, 0.25, 0.25, 0.25, 0]]
    assert gradients(paddle.nanmedian, [NAN, 2, 2, 3]) == [[0, 0.5, 0.5, 0]]


def test_gradients_at_kinks_are_paddles():
    assert gradients(lambda x: paddle.copysign(x, -1.0), [0.0, 2.0]) == [[0, -1]]
    losses, labels = paddle.nn.functional, paddle.to_tensor([[0, -1]])
    assert gradients(lambda x: losses.multi_margin_loss(x, labels[:, 0]), [[1.0, 0]]) == [[[-0.5, 0.5]]]
    assert gradients(lambda x: losses.multi_label_margin_loss(x, labels), [[1.0, 0]]) == [[[-0.25, 0.25]]]


def test_quantiles_beside_an_infinity_stay_finite():
    assert paddle.quantile(paddle.to_tensor([1.0, 2.0, INF]), [0.5, 1]).tolist() == [2, INF]


def test_trigamma_is_accurate_at_all_scales():
    x = np.geomspace(1e-12, 1e12, 2000).astype("float32")
    expected = scipy.special.polygamma(1, x.astype("float64"))
    np.testing.assert_allclose(paddle.polygamma(paddle.to_tensor(x), 1), expected, rtol=1e-7)


def test_trigamma_of_many_doubles():
    x = np.logspace(-3, 4, 999)
    np.testing.assert_allclose(paddle.polygamma(paddle.to_tensor(x), 1), scipy.special.polygamma(1, x), rtol=2e-15)


@pytest.mark.parametrize(("batch", "right_batch"), [((), ()), ((2,), ()), ((2, 1), (3,)), ((0,), ())])
def test_larger_float32_systems(batch, right_batch):
    rng = np.random.default_rng(0)
    a = (rng.standard_normal((*batch, 40, 40)) + 20 * np.eye(40)).astype("float32")
    b = rng.standard_normal((*right_batch, 40, 5), "float32")
    x, y = paddle.to_tensor(a), paddle.to_tensor(b)
    np.testing.assert_allclose(paddle.linalg.solve(x, y), np.linalg.solve(a.astype("float64"), b), atol=1e-6)
    np.testing.assert_allclose(paddle.linalg.inv(x), np.linalg.inv(a.astype("float64")), atol=1e-7)
    np.testing.assert_array_equal(x, a)
    with pytest.raises(ValueError, match="singular"):
        paddle.linalg.inv(paddle.ones([40, 40]))


@pytest.mark.parametrize("shape", [(50, 33), (33, 50), (2, 40, 40)])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_larger_float32_qr(shape, mode):
    a = np.random.default_rng(0).standard_normal(shape, "float32")
    for found, expected in zip(paddle.linalg.qr(paddle.to_tensor(a), mode), np.linalg.qr(a.astype("float64"), mode)):
        assert found.dtype == paddle.float32
        np.testing.assert_allclose(found, expected, atol=2e-5)
