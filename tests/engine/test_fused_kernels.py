import itertools
import math

import numpy as np
import pytest
from engine_checks import assert_kernels_agree, by_kernels, by_numpy, graph_of, launches, scrambled

from yuloh import engine as E
from yuloh.engine import interpreter
from yuloh.engine.cpu import CPU, native
from yuloh.engine.timings import timing_kernels

SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e-42, 1e-30, -1e-30, 3e38, -3e38, 88.7, -103.0]


FUNCTIONS = "exp expm1 log log2 log1p erf erfinv sin cos tan asin acos atan sinh cosh tanh atanh"


def assert_last_places_agree(name, *operands):
    """And the signs of zeros."""
    primitive, info = E.Primitive.named[name], np.finfo(operands[0].dtype)
    with np.errstate(all="ignore"):
        expected = primitive.compute(*(x.astype("float64") for x in operands)).astype(info.dtype)
    (got,) = by_kernels(primitive, *operands)
    np.testing.assert_allclose(got, expected, rtol=4 * info.eps, atol=2 * info.smallest_subnormal)
    if name not in ("expm1", "log1p", "erfinv"):
        np.testing.assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_vector_math_is_within_a_few_units_in_the_last_place(name, dtype):
    rng = np.random.default_rng(0)
    magnitudes = np.exp(rng.uniform(-30, 7, 100_000))
    angles = [np.arange(0, 700_000, 7) * (math.pi / 2), np.exp(rng.uniform(7, 20, 20_000)), [89.4, 710.4]]
    parts = [magnitudes, -magnitudes, rng.uniform(-7, 7, 100_000), 1 + magnitudes / 1e3, 1 - magnitudes / 1e3]
    assert_last_places_agree(name, np.concatenate([*parts, *angles, SPECIAL]).astype(dtype))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("power", "float32"), *itertools.product(["remainder", "floor_divide", "hypot", "atan2"], ["float32", "float64"])],
)
def test_vector_math_of_two_operands(name, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.standard_normal(300) * 9, np.exp(rng.uniform(-80, 80, 200)), range(-9, 10), SPECIAL])
    if dtype == "float64":
        x = np.concatenate([x, np.arange(-30, 30) / 10, [1e308, -1e308, 3e200, 4e-200, 5e-324, -1e-310]])
    assert_last_places_agree(name, x.astype(dtype)[:, None], x.astype(dtype))


def test_vector_math_is_exact_where_users_would_notice():
    whole = np.arange(12, dtype="float32")
    np.testing.assert_array_equal(by_kernels(lambda n: E.power(-3.0, n), whole)[0], (-3) ** np.arange(12))
    np.testing.assert_array_equal(by_kernels(E.Primitive.named["log2"], 2**whole)[0], whole)
    assert [result[0] for result in by_kernels(lambda x: [E.cos(x), E.Primitive.named["cosh"](x)], whole)] == [1, 1]


TYPES = ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize("source", TYPES)
def test_casts_match_numpy(source):
    x = np.linspace(0, 120, 1001).astype(source)

    def casts(x):
        return [E.cast(x, np.dtype(name)) for name in TYPES]

    for got, expected in zip(by_kernels(casts, x), TYPES):
        np.testing.assert_array_equal(got, x.astype(expected))


def test_half_precision_rounds_to_nearest_even_and_keeps_nan():
    x = np.concatenate([np.random.default_rng(0).standard_normal(5000), SPECIAL, [1 + 2**-8, 1 + 3 * 2**-8]]).astype(
        "f"
    )
    for dtype in E.HALVES:
        with np.errstate(all="ignore"):
            expected = x.astype(dtype).astype("f")
        np.testing.assert_array_equal(by_kernels(lambda x, t=dtype: E.cast(x, t), x)[0].astype("f"), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_integer_arithmetic_matches_numpy(dtype):
    a, b = np.random.default_rng(0).integers(-100, 100, (2, 999)).astype(dtype)

    def formulas(a, b):
        return [a * b - a, a << b, a >> b, ~a ^ b, E.maximum(a, b), E.absolute(a), E.sign(a), a < b, E.reduce_min(a)]

    for got, expected in zip(by_kernels(formulas, a, b), by_numpy(formulas, a, b)):
        np.testing.assert_array_equal(got, expected)


def test_nan_spreads_through_extremes():
    x = np.zeros((40, 50), "f")
    x[3, 7] = np.nan
    assert_kernels_agree(lambda x: [E.maximum(x, 0), E.minimum(1, x), E.reduce_max(x, 0), E.reduce_min(x, 1)], x)


def random_formula(seed):
    def formula(*values):
        rng, pool = np.random.default_rng(seed), list(values)
        for _ in range(7):
            a, b = (pool[index] for index in rng.integers(len(pool), size=2))
            axes = [axis for axis in range(a.ndim) if rng.random() < 0.5]
            choices = [
                lambda a=a, b=b: a * b,
                lambda a=a, b=b: E.tanh(a) + b,
                lambda a=a, axes=axes: E.mean(a, axes, True),
                lambda a=a, b=b, axes=axes: b - E.reduce_max(a, axes, True),
                lambda a=a, axes=axes: E.softmax(a, axes),
                lambda a=a, axes=axes: E.standardize(a, axes, 0.1)[0],
                lambda a=a, axes=axes: E.flip(a, axes) * 0.5,
            ]
            pool.append(choices[rng.integers(len(choices))]())
        return pool[-3:]

    return formula


@pytest.mark.parametrize("seed", range(24))
def test_random_formulas_on_random_layouts(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 16, 37, 70], rng.integers(1, 4)) if seed % 3 else rng.permutation([5, 2100, 17])
    partial = [size if rng.random() < 0.5 else 1 for size in shape]
    arrays = [scrambled(rng, *sizes, dtype="float64", gaps=seed % 2) for sizes in (shape, shape, partial)]
    assert_kernels_agree(random_formula(seed), *arrays, gradients=True, tolerance=1e-9)


@pytest.mark.parametrize(
    ("shape", "axes"), [((1 << 24,), 0), ((1 << 21, 8), 0), ((16, 1 << 20), 1), ((1 << 20, 2, 8), (0, 2))]
)
def test_long_sums_stay_accurate(shape, axes):
    (mean,) = by_kernels(lambda x: E.mean(x, axes), np.full(shape, 0.3, "f"))
    np.testing.assert_allclose(mean, 0.3, rtol=2e-5)


def test_variance_survives_a_large_mean():
    x = (np.random.default_rng(0).standard_normal((50_000, 20)) + 1e4).astype("f")
    np.testing.assert_allclose(by_kernels(lambda x: E.moments(x, 0), x)[1][0], x.astype("d").var(0), rtol=1e-3)


def test_a_view_of_a_result_waits_for_that_result():
    x = np.random.default_rng(0).standard_normal((40, 40)).astype("f")
    assert_kernels_agree(lambda x: x + E.swap_axes(x * 2) + E.flip(E.reduce_sum(x, 1, True), 0), x)


def test_row_formulas_are_one_kernel_for_any_size():
    kernels = set()
    for shape in [(64, 100), (3, 50, 77), (999, 4096)]:
        (launch,) = launches(lambda x: E.softmax(E.standardize(x, -1, 1e-5)[0]), np.zeros(shape, "f"))
        kernels.add(launch.kernel)
    assert len(kernels) == 1


def test_layout_flows_through_elementwise_work():
    x = scrambled(np.random.default_rng(0), 2, 8, 5, 6, order=(0, 2, 3, 1))
    assert by_kernels(lambda x: E.tanh(x) - E.mean(x, (0, 2, 3), True), x)[0].strides == x.strides


@pytest.mark.parametrize("gaps", [False, True])
def test_updates_are_written_in_place(gaps):
    rng = np.random.default_rng(0)
    p, m, g = (scrambled(rng, 50, 300, order=(1, 0), gaps=gaps) for _ in range(3))
    expected = p - (m * 0.5 + g), m * 0.5 + g

    def step(p, m, g):
        return p - (m * 0.5 + g), m * 0.5 + g

    assert native.compile(graph_of(step, (p, m, g)), {0: 0, 1: 1})(p, m, g) == ()
    np.testing.assert_allclose((p, m), expected, rtol=1e-6)
    assert gaps or len(launches(step, p, m, g, updates={0: 0, 1: 1})) == 1


def test_an_update_waits_for_the_other_readers_of_its_input():
    x = np.random.default_rng(0).standard_normal((200, 200)).astype("f")
    y, expected = x.copy(), (x.T + x, x * 2, (x * 2) @ x)

    def step(x, y):
        return E.matmul(y * 2, y), E.swap_axes(x) + x, y * 2

    (product,) = native.compile(graph_of(step, (x, y)), {1: 0, 2: 1})(x, y)
    np.testing.assert_allclose((x, y, product), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(3, 40, 90), (40, 90), (3, 40, 1)])
def test_an_operand_that_lies_the_other_way_is_turned_first(shape):
    rng = np.random.default_rng(0)
    x = scrambled(rng, 3, 40, 90, order=(0, 1, 2))
    y = scrambled(rng, *shape, order=range(len(shape))[::-1] if len(shape) < 3 else (0, 2, 1))

    def formula(x, y):
        return [x * y + x, E.reduce_sum(x * y, 2)]

    assert any("transposing" in launch.label for launch in launches(formula, x, y)) == (shape[-1] > 1)
    assert_kernels_agree(formula, x, y, gradients=True)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.parametrize("reduce", [E.reduce_sum, E.reduce_max, E.reduce_prod])
def test_short_reductions_become_elementwise(reduce, dtype):
    x = scrambled(np.random.default_rng(0), 9, 2, 11, 3, dtype=dtype)
    (launch,) = launches(lambda x: reduce(x, (1, 3)), x)
    assert "reduce" not in launch.label
    assert_kernels_agree(lambda x: reduce(x, (1, 3)), x)


def test_what_numpy_works_out_ahead_is_not_shared_between_runs():
    run = interpreter.compile(graph_of(lambda: E.reshape(E.iota((6,)) * 2, (2, 3)), []))
    run()[0].fill(7)
    assert run()[0].tolist() == [[0, 2, 4], [6, 8, 10]]


@pytest.mark.parametrize("size", [1, 63, 64, 200, 20_011])
def test_logic_on_masks(size):
    a, b = np.random.default_rng(size).random((2, size)) < 0.5
    both, some = by_kernels(lambda a, b: [a & ~b, E.reduce_max(a & b)], a, b)
    assert np.array_equal(both, a & ~b) and some == (a & b).any()


def test_a_tiny_formula_is_a_kernel_only_if_it_is_long_and_of_float32():
    def is_compiled(formula, dtype):
        x = np.ones((4, 8), dtype)
        with timing_kernels() as launched:
            CPU.compile(graph_of(formula, [x]))(x)
        return bool(launched)

    assert is_compiled(E.softmax, "float32") and not is_compiled(E.softmax, "float64")
    assert not is_compiled(E.sigmoid, "float32")


def test_a_formula_of_more_operands_than_one_kernel_takes():
    def chosen(first, *others):
        for mask, other in zip(others[::2], others[1::2]):
            first = E.where(mask, other, first)
        return first

    rng = np.random.default_rng(0)
    chain = [rng.random(99) < 0.05 if index % 2 else rng.random(99, "float32") for index in range(79)]
    assert_kernels_agree(lambda *values: chosen(*values[:79]) + chosen(*values[79:]), *chain, *chain[::-1])


def test_what_was_computed_before_a_write_in_place_is_not_computed_again_after_it():
    def formula(x):
        before = x * 2
        written = E.update_slice(x, E.reduce_max(before, 0, keepdims=True), [E.Span(0, 1), E.Span(0, 4)])
        return [before + written, written]

    x = np.random.default_rng(0).standard_normal((100, 4), "float32")
    expected = by_numpy(formula, x)
    np.testing.assert_allclose([*native.compile(graph_of(formula, [x]), {1: 0})(x), x], expected, atol=1e-5)


def test_a_write_in_place_may_take_its_values_from_its_own_target():
    def shuffled(x, order):
        return E.scatter(x, [order], x)

    rng = np.random.default_rng(0)
    x, order = rng.standard_normal((100, 4), "float32"), rng.permutation(100)
    expected = x[order.argsort()]
    native.compile(graph_of(shuffled, [x, order]), {0: 0})(x, order)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("width", "dtype"), [(4, "float32"), (7, "float32"), (5, "float64")])
def test_many_short_rows(width, dtype):
    rng = np.random.default_rng(0)
    x, row = scrambled(rng, 3000, width, dtype=dtype, order=(0, 1)), scrambled(rng, width, dtype=dtype)
    for array in x, x[:, ::-1]:
        assert_kernels_agree(lambda x, row: [E.softmax(x * row), E.reduce_max(x + row, 0)], array, row)


@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_rows_read_and_written_backward(dtype):
    x = (scrambled(np.random.default_rng(0), 3, 150, order=(0, 1)).clip(0)).astype(dtype)
    for array in x, x.ravel():
        np.testing.assert_array_equal(by_kernels(lambda x: E.copy(E.flip(x, -1)), array)[0], array[..., ::-1])
    (written,) = by_kernels(lambda x: E.update_slice(x, x, [E.Span(0, 3), E.Span(149, 150, -1)]), x)
    np.testing.assert_array_equal(written, x[:, ::-1])
