"""Products, windows, rows and loops, at sizes that cross every tile and block edge."""

import numpy as np
import pytest
import scipy.signal
from engine_checks import assert_kernels_agree, by_kernels, by_numpy, launches, scrambled

from yuloh import engine as E
from yuloh.engine.cpu.kernels import blocking, winograd

ASINH = E.Primitive.named["asinh"]  # which has no kernel


@pytest.mark.parametrize("seed", range(24))
def test_matmul(seed):
    rng = np.random.default_rng(seed)
    m, k, n = rng.choice([1, 5, 16, 49, 130, 601], 3) if seed % 4 else (rng.integers(1, 40), 5000, rng.integers(1, 70))
    batch = [(), (3,), (2, 1, 3), (2, 2, 2, 2, 2)][seed // 4 % 4 if m * n * k < 1e6 else 0]
    dtype = "float64" if seed % 5 == 0 else "float32"
    a, b = (
        scrambled(rng, *batch, m, k, dtype=dtype, gaps=seed % 3 == 0),
        scrambled(rng, *batch[1:], k, n, dtype=dtype, gaps=seed % 2),
    )
    addend = scrambled(rng, *[(n,), (m, n), (m, 1)][seed % 3], dtype=dtype)
    assert_kernels_agree(lambda a, b, c: E.matmul(a, b) + c, a, b, addend, gradients=True)


@pytest.mark.parametrize("seed", range(24))
def test_many_small_or_short_products(seed):
    rng = np.random.default_rng(seed)
    m, k, n = map(int, rng.choice([2, 3, 4, 9, 19], 3) if seed % 3 else (2 + seed // 3 % 3, *rng.integers(9, 600, 2)))
    ours, theirs = [((901,), (901,)), ((7, 1), (1, 90)), ((5, 2, 3), (1, 1)), ((1,), (40,))][seed % 4]
    a, b = scrambled(rng, *ours[: 3 if seed % 3 else 0], m, k), scrambled(rng, *theirs, k, n, gaps=seed % 5 == 0)
    b, addend = b.copy() if seed % 2 else b, scrambled(rng, m, n)
    np.testing.assert_allclose(by_kernels(E.matmul, a, b)[0], a.astype("d") @ b, atol=2e-4)
    assert_kernels_agree(lambda a, b, c: E.matmul(a, b) + c, a, b, addend, gradients=True)


def random_windows(rng, rank):
    windows = [E.Sliding(*map(int, rng.integers([1, 1, 1, 0, 0], [5, 4, 3, 3, 3]))) for _ in range(rank)]
    return windows, [window.reach + int(rng.integers(12 if rank < 3 else 4)) for window in windows]


@pytest.mark.parametrize("seed", range(36))
def test_convolution(seed):
    rng = np.random.default_rng(seed)
    windows, extents = random_windows(rng, [2, 1, 2, 3][seed % 4])
    groups, inputs, outputs = [(1, 3, 20), (1, 32, 70), (3, 2, 5), (37, 1, 1), (96, 1, 1), (4, 1, 2)][seed % 6]
    x = scrambled(rng, int(rng.integers(1, 4)), groups * inputs, *extents, gaps=seed % 5 == 0)
    taps_first = (*range(2, x.ndim), 1, 0) if seed % 7 < 4 else None
    w = scrambled(rng, groups * outputs, inputs, *(window.size for window in windows), order=taps_first)
    bias = scrambled(rng, groups * outputs, *[1] * len(windows))
    assert_kernels_agree(lambda x, w, b: E.convolution(x, w, windows, groups) + b, x, w, bias, gradients=True)


@pytest.mark.parametrize("seed", range(30))
def test_convolution_with_few_channels_on_one_side(seed):
    rng = np.random.default_rng(seed)
    rank = [2, 1, 2, 3, 2][seed % 5]
    windows = [w._replace(stride=1) if seed % 4 else w for w in random_windows(rng, rank)[0]]
    extents = rng.integers(*[(900, 999), (36, 44), (14, 18)][rank - 1], rank)
    groups, inputs, outputs = [(1, 32, 3), (1, 18, 1), (1, 2, 20), (5, 4, 4), (1, 17, 2), (1, 300, 7)][seed % 6]
    dtype, order = "float64" if seed % 7 == 0 else "float32", (0, *range(2, rank + 2), 1) if seed % 11 else None
    x = scrambled(rng, 2, groups * inputs, *map(int, extents), dtype=dtype, order=order)
    w = scrambled(rng, groups * outputs, inputs, *(window.size for window in windows), dtype=dtype)
    assert_kernels_agree(lambda x, w: E.convolution(x, w, windows, groups), x, w, gradients=True)


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize(
    ("windows", "extents"),
    [
        ([E.Sliding(3), E.Sliding(64)], (30, 64)),
        ([E.Sliding(7), E.Sliding(6, before=1)], (7, 6)),
        ([E.Sliding(200, 50, 1, 70, 10)], (1033,)),
        ([E.Sliding(40, 3, 2, 0, 2)], (84,)),
        ([E.Sliding(4, 2), E.Sliding(5, 1, 2), E.Sliding(9, 4, after=3)], (5, 9, 11)),
    ],
)
def test_the_gradient_of_windows_that_nearly_cover_the_image_spends_nothing_on_padding(windows, extents, groups):
    rng = np.random.default_rng(0)
    x, w = scrambled(rng, 9, 2 * groups, *extents), scrambled(rng, 150 * groups, 2, *(each.size for each in windows))
    assert_kernels_agree(lambda x, w: E.convolution(x, w, windows, groups), x, w, gradients=True)
    (y,) = by_kernels(lambda x, w: E.convolution(x, w, windows, groups), x, w)
    found = launches(lambda y, w: E.transposed_convolution(y, w, windows, extents, groups), y, w)
    products = [each.label for each in found if each.label.startswith("product")]
    assert products == [f"product {groups}x[{y[:, 0].size}, 150]x[150, {w[0].size}]"]


@pytest.mark.parametrize("columns", [2, 3, 5, 8])
@pytest.mark.parametrize(("batch", "depth"), [((), 6), ((), 2500), ((3,), 260), ((2, 3), 36)])
def test_tall_products_with_few_columns(batch, depth, columns):
    rng = np.random.default_rng(columns)
    a = scrambled(rng, *batch, 601, depth, order=range(len(batch) + 2))
    b, bias = scrambled(rng, *batch[-1:], depth, columns, gaps=True), scrambled(rng, columns)
    assert_kernels_agree(lambda a, b, bias: E.matmul(a, b) + bias, a, b, bias, gradients=True)


@pytest.mark.parametrize("depth", [7, 600, 5000])
def test_a_product_may_be_written_over_its_addend(depth):
    rng = np.random.default_rng(0)
    a, b, c = (scrambled(rng, *shape, order=(0, 1)) for shape in [(53, depth), (depth, 53), (53, 53)])

    def chain(a, b, c):
        total = E.matmul(a, b) + E.tanh(c)
        return E.matmul(total, c) + total + E.matmul(a, b * 2)  # one that is also a factor must stay

    assert_kernels_agree(chain, a, b, c)


@pytest.mark.parametrize(("batch", "channels", "side"), [(4, 16, 40), (2, 80, 13), (7, 64, 3)])
def test_large_convolution_against_scipy(batch, channels, side):
    rng = np.random.default_rng(0)
    x, w = scrambled(rng, batch, channels, side, side + 1), scrambled(rng, 48, channels, 3, 3, order=(2, 3, 1, 0))

    def same(x, w):
        return E.convolution(x, w, [E.Sliding(3, before=1, after=1)] * 2)

    padded = np.pad(x.astype("d"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = np.concatenate([scipy.signal.correlate(padded, filter[None], "valid") for filter in w.astype("d")], 1)
    np.testing.assert_allclose(by_kernels(same, x, w)[0], expected, atol=1e-5 * np.abs(expected).max())
    assert_kernels_agree(same, x, w, gradients=True)


@pytest.mark.parametrize("seed", range(12))
def test_pooling(seed):
    rng = np.random.default_rng(seed)
    windows, extents = random_windows(rng, 1 + seed % 3)
    windows = [
        w._replace(dilation=1, before=min(w.before, w.size - 1), after=min(w.after, w.size - 1)) for w in windows
    ]
    if seed % 4 == 3:
        windows = [E.Adaptive(int(rng.integers(1, 7))) for _ in windows]
    x = scrambled(rng, 2, [3, 16, 70, 33][seed % 4], *extents).round()  # with ties
    assert_kernels_agree(lambda x: [*E.max_pool(x, windows), E.sum_pool(x, windows)], x, gradients=True)


@pytest.mark.parametrize("channels", [1, 20])
@pytest.mark.parametrize(
    "windows",
    [
        [E.Sliding(5, before=2, after=2)] * 2,
        [E.Sliding(13, 2, before=6), E.Sliding(7, 1, 2, after=3)],
        [E.Sliding(3), E.Sliding(4, after=1), E.Sliding(3, before=2)],
    ],
)
def test_pooling_windows_that_overlap_much(windows, channels):
    x = scrambled(np.random.default_rng(0), 2, channels, *(17, 22, 9)[: len(windows)])
    assert_kernels_agree(lambda x: E.sum_pool(x, windows), x, gradients=True)
    x[0, 0, 2, 3], x[1] = np.nan, -np.inf
    assert_kernels_agree(lambda x: E.max_pool(x, windows)[0], x)


@pytest.mark.parametrize("channels", [4, 7, 20])
def test_pooling_few_channels_with_and_without_positions(channels):
    x, windows = scrambled(np.random.default_rng(0), 2, channels, 19, 9, order=range(4)), [E.Sliding(3, 2)] * 2
    assert_kernels_agree(lambda x: E.max_pool(x, windows), x, gradients=True)
    x[0, 1, 2, 3], x[1, 2] = np.nan, -np.inf
    assert_kernels_agree(lambda x: E.max_pool(x, windows)[0] * 2, x)


def test_max_pool_of_nan_and_minus_infinity():
    x = np.array([[[-np.inf, -np.inf, 1, np.nan, np.nan, 2]]], "f")
    for run in (by_kernels, by_numpy):
        best, where = run(lambda x: E.max_pool(x, [E.Sliding(2, 2)]), x)
        np.testing.assert_array_equal(best.ravel(), [-np.inf, np.nan, np.nan])
        assert where.ravel().tolist() == [0, 3, 4]


@pytest.mark.parametrize("width", [(), (7,), (3, 40)])
@pytest.mark.parametrize("order", [None, (0, 1, 2)])
def test_rows(width, order):
    rng = np.random.default_rng(0)
    table, index = (
        scrambled(rng, 500, *width, order=order and order[: 1 + len(width)]),
        rng.integers(-500, 500, (30, 40)).T,
    )

    def formula(table, index):
        rows = E.gather(table, [index])
        return rows, E.scatter(table, [index], rows * E.cast(E.iota(rows.shape), rows.dtype))

    assert_kernels_agree(formula, table, index, gradients=True)


def test_a_write_needs_no_copy_of_what_nothing_else_reads():
    rng = np.random.default_rng(0)
    table, index = scrambled(rng, 50, 20, order=(0, 1)), rng.integers(50, size=30)

    def twice(table, index):
        once = E.scatter(table, [index], 0.5)
        return once, E.scatter(once, [index], E.gather(table, [index]), combine="add")

    for formula, copies in ((twice, 2), (lambda *inputs: twice(*inputs)[1], 1)):
        assert [each.label for each in launches(formula, table, index)].count("copy [50, 20]") == copies
        assert_kernels_agree(formula, table, index)


@pytest.mark.parametrize("stray", [500, -501, 2**40])
def test_an_index_out_of_range_raises(stray):
    index = np.arange(499)
    index[-1] = stray
    with pytest.raises(IndexError, match=str(stray)):
        by_kernels(lambda table, index: E.gather(table, [index]), np.zeros((500, 64), "f"), index)
    with pytest.raises(ValueError, match=f"label {stray} is outside"):
        by_kernels(lambda index: E.in_range(index, 0, 500, "label"), index)


@pytest.mark.parametrize("reverse", [False, True])
def test_an_index_out_of_range_raises_in_any_turn_of_a_loop(reverse):
    index = np.zeros((9, 50), "int64")
    index[4, 7] = 503

    def looped(h, index, table):
        return E.scan(lambda s, x, c: ([s[0] + E.gather(c[0], x)], []), [h], [index], [table], reverse)[0]

    with pytest.raises(IndexError, match="503"):
        by_kernels(looped, np.zeros((50, 64), "f"), index, np.zeros((500, 64), "f"))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_joining_and_padding(dtype):
    rng = np.random.default_rng(0)
    a, b = scrambled(rng, 4, 20, 9, order=(0, 2, 1), dtype=dtype), scrambled(rng, 4, 33, 9, dtype=dtype)

    def formula(a, b):
        joined = E.concat([a * 2, b, a * 2, ASINH(b)], 1)
        return E.reshape(E.pad(joined, [(0, 1), (2, -3), (1, 1)], 0.5), [-1]), E.reshape(a, [-1]) * a.size

    for got, expected in zip(by_kernels(formula, a, b, gradients=True), by_numpy(formula, a, b, gradients=True)):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("activation", [E.tanh, ASINH])
def test_scan(reverse, activation):
    rng = np.random.default_rng(0)
    h, xs, w = scrambled(rng, 9, 40), scrambled(rng, 11, 9, 80), scrambled(rng, 80, 40) / 8

    def cell(h, x, w):
        gates = E.matmul(h, E.swap_axes(w)) + x
        update, keep = E.split(gates, [40, 40], 1)
        return activation(update) + E.sigmoid(keep) * h, gates

    def looped(h, xs, w):
        (history,), _ = E.scan(lambda s, x, c: [[item] for item in cell(s[0], x[0], c[0])], [h], [xs], [w], reverse)
        return E.states_after(history, reverse)

    def unrolled(h, xs, w):
        states = [h := cell(h, E.squeeze(E.narrow(xs, 0, t, 1), 0), w)[0] for t in range(11)[:: -1 if reverse else 1]]
        return E.stack(states[:: -1 if reverse else 1])

    for got, expected in zip(
        by_kernels(looped, h, xs, w, gradients=True), by_numpy(unrolled, h, xs, w, gradients=True)
    ):
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("rows", "columns"), [(700, 130), (37, 300), (1100, 20)])
def test_epilogues(rows, columns):
    rng = np.random.default_rng(0)
    x, w, scale = rng.standard_normal((rows, 90), "f"), scrambled(rng, 90, columns), scrambled(rng, columns)
    formulas = [
        lambda x, w, scale: E.tanh(E.matmul(x, w) * scale / 9),
        lambda x, w, scale: E.standardize(E.matmul(x, w), 0, 0.1)[0] * scale,
    ]
    for formula in formulas:
        assert " then " in launches(formula, x, w, scale)[0].label
    formulas += [lambda x, w, scale: E.softmax(E.matmul(x, w) / 9), lambda x, w, scale: E.flip(E.matmul(x, w), 0) * 2]
    for formula in formulas:
        assert_kernels_agree(formula, x, w, scale, gradients=True, tolerance=1e-4)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(700, 90, 130), (37, 600, 300), (1100, 20, 20)])
def test_short_formulas_finish_a_product_in_its_registers(rows, depth, columns):
    rng = np.random.default_rng(0)
    x, w, scale = rng.standard_normal((rows, depth), "f"), scrambled(rng, depth, columns), scrambled(rng, columns)
    other = rng.standard_normal((rows, columns), "f")

    def finished(x, w, scale, other):
        return E.maximum(E.matmul(x, w) * scale + other, 0)

    def normalized(x, w, scale, other):
        return E.matmul(x, w) * (1 / E.sqrt(scale * scale + 1))

    assert " with " in launches(normalized, x, w, scale, other)[-1].label
    assert_kernels_agree(normalized, x, w, scale, other)

    def also_returned(x, w, scale, other):
        return [product := E.matmul(x, w), E.maximum(product, 0)]

    def also_viewed(x, w, scale, other):
        return [E.maximum(product := E.matmul(x, w), 0), E.swap_axes(product) * 2]

    for formula in (finished, also_returned, also_viewed):
        assert (" with " in launches(formula, x, w, scale, other)[0].label) == (formula is finished)
        assert_kernels_agree(formula, x, w, scale, other)


@pytest.mark.parametrize(("rank", "channels", "size"), [(1, 5, 3), (2, 1, 2), (2, 24, 2), (3, 3, 2)])
def test_transposed_convolution_of_abutting_windows(rank, channels, size):
    rng = np.random.default_rng(rank)
    x, w = scrambled(rng, 2, 9, *[5] * rank), scrambled(rng, 9, channels, *[size] * rank)
    windows, extents = [E.Sliding(size, size)] * rank, (5 * size,) * rank
    assert_kernels_agree(lambda x, w: E.transposed_convolution(x, w, windows, extents), x, w)


@pytest.mark.parametrize("columns", [64, 100, 20])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_loop_packs_its_weights_once(columns, transposed):
    rng = np.random.default_rng(0)
    h, xs, w = scrambled(rng, 30, columns), scrambled(rng, 4, 30, columns), scrambled(rng, columns, columns) / 9

    def step(h, x, w):
        return E.tanh(E.matmul(h, E.swap_axes(w) if transposed else w) + x)

    def looped(h, xs, w):
        return E.scan(lambda states, items, fixed: ([step(*states, *items, *fixed)], []), [h], [xs], [w])[0][0]

    labels = [command.label for command in launches(looped, h, xs, w)]
    assert "turns" in labels[-1] and sum("copy" in label for label in labels[:-1]) > 1
    assert_kernels_agree(looped, h, xs, w, gradients=True, tolerance=1e-4)


@pytest.mark.parametrize("seed", range(16))
def test_depthwise_lines_of_any_width(seed):
    rng = np.random.default_rng(seed)
    size, channels, width = [3, 5, 2, 40][seed % 4], [16, 150, 7][seed % 3], int(rng.integers(50))
    last = E.Sliding(size, *map(int, rng.integers([1, 1, 0, 0], [4, 3, 12, 12])))
    x, w = scrambled(rng, 2, channels, 9, last.reach + width), scrambled(rng, channels, 1, 3, size)

    def formula(x, w, bias):
        return E.minimum(E.convolution(x, w, [E.Sliding(3, before=1), last], channels) + bias, 99)

    assert_kernels_agree(formula, x, w, bias := scrambled(rng, channels, 1, 1), gradients=True)
    assert_kernels_agree(formula, x, w, bias)


@pytest.mark.parametrize("shape", [(130, 7), (3, 200, 33), (2, 17, 3, 140)])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_transposing_copies(shape, dtype):
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    turned = np.moveaxis(x, -1, len(shape) // 3)
    np.testing.assert_array_equal(by_kernels(lambda x: E.reshape(x, [-1]), turned)[0], turned.ravel())


@pytest.mark.parametrize(
    ("batch", "side", "padding", "tile"),
    [
        (3, 23, (1, 1), 4),
        (40, 6, (1, 1), 3),
        (120, 2, (1, 1), 2),
        (2, 30, (0, 3), 4),
        (1, 70, (1, 1), 4),
        (21, 16, (1, 1), 4),
    ],
)
def test_winograd_stays_near_the_direct_sum(batch, side, padding, tile):
    rng = np.random.default_rng(0)
    x, w, bias = scrambled(rng, batch, 100, side, side), scrambled(rng, 90, 100, 3, 3), scrambled(rng, 90, 1, 1)

    def formula(x, w, bias):
        return E.convolution(x, w, [E.Sliding(3, 1, 1, *padding)] * 2) + bias

    assert any(f"winograd {tile + 2} to {tile}" in launch.label for launch in launches(formula, x, w, bias))
    assert_kernels_agree(formula, x, w, bias, gradients=True, tolerance=5e-6)
    assert_kernels_agree(lambda *values: E.absolute(formula(*values)), x, w, bias, tolerance=5e-6)
    w.flags.writeable = False
    assert_kernels_agree(lambda x, bias: formula(x, E.constant(w), bias), x, bias, gradients=True, tolerance=5e-6)


@pytest.mark.parametrize("shape", [(1, 24, 67, 83), (3, 40, 36, 41), (5, 16, 23, 30)])
def test_winograd_gives_the_same_bits_in_one_launch_as_in_stages(shape, monkeypatch):
    rng, results, counts = np.random.default_rng(0), set(), set()
    x, w = scrambled(rng, *shape, order=(0, 2, 3, 1)), scrambled(rng, 48, shape[1], 3, 3, order=(2, 3, 1, 0))

    def with_sums(x, w):
        return (y := E.convolution(x, w, [E.Sliding(3, 1, 1, 1, 1)] * 2)), E.reduce_sum(y, (0, 2, 3))

    for count in 1, 64:
        monkeypatch.setattr(winograd, "thread_count", lambda count=count: count)
        assert_kernels_agree(with_sums, x, w, tolerance=5e-6)
        results.add(b"".join(result.tobytes() for result in by_kernels(with_sums, x, w)))
        counts.add(len(launches(with_sums, x, w)))
    assert (len(results), len(counts)) == (1, 2)


@pytest.mark.parametrize("seed", range(16))
def test_indexing_and_running_sums_along_any_axis(seed):
    rng = np.random.default_rng(seed)
    x, axis = scrambled(rng, *rng.choice([1, 3, 20, 70], 3), gaps=seed % 3 == 0), seed % 3
    index = rng.integers(-x.shape[axis], x.shape[axis], [(), (33,), (4, 9)][seed % 4 % 3])

    def formula(x, index):
        picked = E.gather(x, [index], axis)
        return picked, E.scatter(x, [index], picked * 2, axis), E.cumulative_sum(x, axis=axis)

    assert_kernels_agree(formula, x, index, gradients=True)


def test_empty_values_leave_the_rest_to_kernels():
    rng = np.random.default_rng(0)
    past, x = np.zeros((0, 90), "f"), scrambled(rng, 100, 90)

    def formula(past, x):
        nothing = E.matmul(E.swap_axes(past), E.tanh(past)) + E.reduce_sum(E.narrow(x, 0, 0, 0))
        return E.matmul(E.concat([past * 2, x]), nothing + 1), past + 1, *E.split(x, [0, 100])

    assert any("product" in command.label for command in launches(formula, past, x))
    assert_kernels_agree(formula, past, x, gradients=True)


@pytest.mark.parametrize("width", [(3,), (70,), (4, 8)])
@pytest.mark.parametrize("row_major", [True, False])
def test_rows_go_from_table_to_table_without_a_list(width, row_major):
    rng, order = np.random.default_rng(0), np.arange(1 + len(width))[:: 1 if row_major else -1]
    source, table = scrambled(rng, 500, *width, order=order), scrambled(rng, 40, *width, order=order)
    of, to = rng.integers(-500, 500, (300, 2)), rng.integers(-40, 40, 600).astype("int32")
    weights = scrambled(rng, 600, *[1] * len(width), gaps=True)

    def formula(source, table, weights, of, to):
        hidden = E.reshape(of % 3 < 1, (*of.shape, *[1] * len(width)))
        rows = E.reshape(E.where(hidden, 0, E.gather(source, [of])), (600, *width))
        return E.scatter(table, [to], 2 - rows * weights, combine="add")

    labels = [launch.label for launch in launches(formula, source, table, weights, of, to)]
    assert ("route rows" in labels, "read rows" in labels) == (row_major, not row_major)
    assert_kernels_agree(formula, source, table, weights, of, to, gradients=True)
    assert_kernels_agree(formula, source, table, weights, of, to)
    with pytest.raises(IndexError, match="out of bounds"):
        by_kernels(formula, source, table, weights, of + 1000, to)


@pytest.mark.parametrize("shape", [(64,), (1, 64), (64, 1), (64, 64), ()])
def test_only_factors_that_are_constant_along_rows_go_with_them(shape):
    rng = np.random.default_rng(0)

    def formula(table, factor, of, to):
        return E.scatter(table * 2, [to], E.gather(table, [of]) * factor, combine="add")

    assert_kernels_agree(
        formula, scrambled(rng, 9, 64, order=(0, 1)), scrambled(rng, *shape), *rng.integers(0, 9, (2, 64))
    )


@pytest.mark.parametrize("spare", [0, 5])
def test_segment_ids(spare):
    lengths = np.random.default_rng(0).integers(0, 12, 50)
    offsets, rows = np.append(0, lengths.cumsum()), int(lengths.sum()) + spare

    def ids(offsets, rows=rows):
        return by_kernels(lambda x: E.segment_ids(x, rows, 50, bool(spare)), offsets)[0]

    np.testing.assert_array_equal(ids(offsets), np.arange(51).repeat([*lengths, spare]))
    for place, value, message in [(0, -1, "start at 0"), (7, 2**40, "never decrease"), (50, rows + 1, "ends at")]:
        with pytest.raises(ValueError, match=message):
            ids(np.where(np.arange(51) == place, value, offsets))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integers_divide_by_a_constant_and_add_up_in_bins(dtype):
    x = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, *range(-20, 21)], dtype)

    def formula(x):
        return x // 7, x % 7, E.scatter(E.full((7,), 0, E.INT64), [E.cast(x % 7, E.INT64)], 1, combine="add")

    for got, want in zip(by_kernels(formula, x), (x // 7, x % 7, np.bincount(x % 7))):
        np.testing.assert_array_equal(got, want)
    assert not any("numpy" in launch.label for launch in launches(formula, x))


@pytest.mark.parametrize("seed", range(40))
def test_several_indices_on_any_layout(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 4, 11], rng.integers(2, 5))
    table, axis = scrambled(rng, *shape, gaps=seed % 2), int(rng.integers(len(shape) - 1))
    table = np.broadcast_to(table[:1], shape) if seed % 7 == 0 else table
    sizes = shape[axis : rng.integers(axis + 2, len(shape) + 1)]
    indices = [rng.integers(-size, size, rng.choice([1, 9], 2)) for size in sizes]
    combine = ["set", "add", "multiply", "maximum", "minimum"][seed % 5]

    def formula(table, *indices):
        rows = E.gather(table, indices, axis)
        return rows, E.scatter(table, indices[::-1] if len(set(sizes)) == 1 else indices, 1 - rows, axis, combine)

    assert not any("numpy" in launch.label for launch in launches(formula, table, *indices))
    assert_kernels_agree(formula, table, *indices)
    indices[-1].flat[0] = sizes[-1]  # still inside the table, if the axes were taken as one
    with pytest.raises(IndexError, match=f"index {sizes[-1]} is out of bounds"):
        by_kernels(formula, table, *indices)


def with_ties(rng, shape, dtype):
    choices = [-np.inf, np.inf, np.nan, -np.nan, 0.0, -0.0] if dtype.startswith("float") else [-(2**31), 2**31 - 1]
    x = rng.integers(-40, 40, shape).astype(dtype)
    return np.where(rng.random(shape) < 0.02, rng.choice(choices, shape).astype(dtype), x)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("descending", [False, True])
def test_rankings_are_stable_and_put_nan_highest(dtype, descending):
    x = with_ties(np.random.default_rng(0), (70, 157), dtype)

    def key(item):
        return (1, 0) if item[1] != item[1] else (0, item[1])

    expected = np.array([[at for at, _ in sorted(enumerate(row), key=key, reverse=descending)] for row in x.tolist()])
    for count in (1, 5, 64, 157):
        for run in (by_kernels, by_numpy):
            (got,) = run(lambda x, count=count: E.RANKING(x, count=count, descending=descending), x)
            np.testing.assert_array_equal(got, expected[:, :count])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("width", [1, 2, 7, 21, 70])
def test_first_extremes_and_running_totals_of_rows_and_columns(dtype, width):
    x = with_ties(np.random.default_rng(0), (190, width), dtype)

    def formula(x):
        extremes = [find(rows) for find in (E.ARGMAX, E.ARGMIN) for rows in (x, E.swap_axes(x))]
        totals = [(E.cumulative_max, x), (E.cumulative_min, x), (E.cumulative_product, E.sign(x))]
        return extremes + [running(terms, axis=axis) for running, terms in totals for axis in (0, 1)]

    assert sum("numpy" in launch.label for launch in launches(formula, x)) == 2 * (width > 7)  # for long rows
    for got, expected in zip(by_kernels(formula, x), by_numpy(formula, x)):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("shape", [(400, 64), (4, 100, 64)])
def test_a_reduction_over_several_rows_of_a_product_sees_all_of_them(shape):
    def centred(x, w, gain):
        y = E.matmul(x, w) * gain  # whose broadcast keeps the rows from merging with the columns
        return y - E.mean(y, None, keepdims=True)

    rng = np.random.default_rng(0)
    assert_kernels_agree(centred, *(rng.standard_normal(size, "float32") for size in (shape, (64, 64), 64)))


def test_an_epilogue_of_one_element():
    image = np.arange(9, dtype="float32").reshape(1, 1, 3, 3)
    assert by_kernels(lambda x: E.sum_pool(x, [E.Sliding(3)] * 2) * 2, image)[0].item() == 72


def test_sums_down_the_columns_of_a_product_round_alike_on_any_number_of_threads(monkeypatch):
    def scaled_with_sums(x, w, factors):
        return (y := E.matmul(x, w) * factors), E.reduce_sum(y, 0)

    rng, sums = np.random.default_rng(0), set()
    arrays = [rng.standard_normal(shape, "float32") for shape in [(4000, 64), (64, 200), (4000, 200)]]
    for count in 1, 16:
        monkeypatch.setattr(blocking, "thread_count", lambda count=count: count)
        sums.add(by_kernels(scaled_with_sums, *arrays)[1].tobytes())
    assert len(sums) == 1


@pytest.mark.parametrize(
    "state, weights, groups",
    [((9, 80), (80, 80), None), ((2, 8, 5, 5), (8, 1, 3, 3), 8), ((2, 64, 16, 16), (64, 64, 3, 3), 1)],
)
def test_each_turn_of_a_loop_takes_its_own_constant_weights(state, weights, groups):
    def step(states, items, _):
        windows = [E.Sliding(3, before=1, after=1)] * 2
        return [E.convolution(*states, *items, windows, groups) if groups else E.matmul(*states, *items)], []

    rng = np.random.default_rng(0)
    layers = rng.standard_normal((3, *weights), "float32") / 9
    layers.flags.writeable = False
    assert_kernels_agree(
        lambda x: E.scan(step, [x], [E.cast(E.constant(layers), x.dtype)])[0], rng.standard_normal(state, "float32")
    )
