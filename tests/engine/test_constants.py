import gc
import weakref

import numpy as np
import pytest
from engine_checks import by_numpy, graph_of, scrambled

from yuloh import engine as E
from yuloh.engine import constants
from yuloh.engine.cpu import native, rewrites


def frozen(array):
    array.flags.writeable = False
    return array


def planned(formula, *arrays):
    return native.schedule(rewrites.prepare(constants.fold(graph_of(formula, arrays)), {}), arrays, {})


def conv_with_norm(groups, inputs, outputs, size):
    rng = np.random.default_rng(0)
    w = frozen(scrambled(rng, outputs, inputs // groups, size, size))
    mean, scale, bias = (frozen(scrambled(rng, 1, outputs, 1, 1)) for _ in range(3))

    def formula(x):
        y = E.convolution(x, E.constant(w), [E.Sliding(size, 2, before=size // 2, after=size // 2)] * 2, groups)
        deviation = E.sqrt(E.absolute(E.constant(scale)) + 0.5)
        return E.maximum((y - E.constant(mean)) / deviation * 2 + E.constant(bias), 0)

    return formula


@pytest.mark.parametrize(("groups", "inputs", "outputs", "size"), [(1, 40, 70, 3), (2, 40, 24, 1), (40, 40, 40, 3)])
def test_folded_and_packed_weights_give_the_same_results(groups, inputs, outputs, size):
    formula, x = conv_with_norm(groups, inputs, outputs, size), scrambled(np.random.default_rng(1), 2, inputs, 31, 29)
    np.testing.assert_allclose(planned(formula, x).runner()(x)[0], by_numpy(formula, x)[0], atol=2e-4)
    assert not any(word in command.label for command in planned(formula, x).commands for word in ("sqrt", "divide"))


def test_a_constant_matrix_may_be_any_view():
    rng = np.random.default_rng(0)
    w, x = frozen(scrambled(rng, 3, 90, 2100, gaps=True)), scrambled(rng, 3, 7, 2095)

    def formula(x):
        return E.matmul(x, E.swap_axes(E.flip(E.narrow(E.constant(w), 2, 5, 2095), 1))) * 0.5

    np.testing.assert_allclose(planned(formula, x).runner()(x)[0], by_numpy(formula, x)[0], atol=1e-3)


def test_all_sizes_share_one_set_of_weights_which_goes_with_them():
    formula = conv_with_norm(1, 32, 64, 1)
    schedules = [planned(formula, np.zeros((1, 32, side, 48), "f")) for side in (48, 96)]
    panels = [
        max((v.buffer.constant for v in s.commands[0].views() if v.buffer.constant is not None), key=np.size)
        for s in schedules
    ]
    assert panels[0] is panels[1]
    reference = weakref.ref(panels[0])
    del schedules, panels
    gc.collect()
    assert reference() is None


def test_attention_is_one_launch():
    q, k, v = np.random.default_rng(0).standard_normal((3, 64, 48, 32), "f")

    def attention(q, k, v):
        return E.matmul(E.softmax(E.matmul(q, E.swap_axes(k)) * 0.2), v)

    schedule = planned(attention, q, k, v)
    assert len(schedule.commands) == 1
    np.testing.assert_allclose(schedule.runner()(q, k, v)[0], by_numpy(attention, q, k, v)[0], atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(61, 24, 2), (530, 96, 24), (9, 2052, 12), (300, 50, 18), (77, 24, 72), (40, 27, 16)]
)
def test_products_of_few_columns(rows, depth, columns, dtype):
    rng = np.random.default_rng(rows)
    x, residual = (rng.standard_normal((rows, size)).astype(dtype) for size in (depth, columns))
    w, bias = (frozen(scrambled(rng, *shape, dtype=dtype)) for shape in ((depth, columns), (columns,)))
    schedule = planned(lambda x, r: E.maximum(E.matmul(x, E.constant(w)) + E.constant(bias) + r, 0), x, residual)
    expected = np.maximum(x.astype("float64") @ w + bias + residual, 0)
    np.testing.assert_allclose(schedule.runner()(x, residual)[0], expected, atol=np.finfo(dtype).eps * depth * 2)


@pytest.mark.parametrize("bound", [0.5, np.nan])
def test_a_clamp_behind_a_product_passes_nan_on(bound):
    x, w = np.ones((200, 64), "float32"), frozen(np.full((64, 32), 1 / 64, "float32"))
    x[7, 3] = np.nan
    schedule = planned(lambda x: E.minimum(E.matmul(x, E.constant(w)), bound), x)
    assert "with minimum" in schedule.commands[0].label
    np.testing.assert_array_equal(schedule.runner()(x)[0], np.minimum(x @ w, bound))


@pytest.mark.parametrize(
    ("space", "size", "stride", "groups"),
    [
        ((70,), 2, 2, 1),
        ((3, 66), 2, 2, 1),
        ((5, 4), 3, 3, 1),
        ((2, 3, 64), 2, 2, 1),
        ((5, 6), 4, 2, 1),
        ((5, 6), 2, 2, 2),
    ],
)
def test_a_norm_behind_a_transposed_convolution(space, size, stride, groups):
    rng, rank = np.random.default_rng(0), len(space)
    x = scrambled(rng, 2, 20, *space, order=(0, *range(2, rank + 2), 1))
    w = frozen(scrambled(rng, 20, 12 // groups, *[size] * rank))
    scale, bias = (frozen(scrambled(rng, 12, *[1] * rank)) for _ in range(2))

    def formula(x):
        extents = [(n - 1) * stride + size for n in space]
        y = E.transposed_convolution(x, E.constant(w), [E.Sliding(size, stride)] * rank, extents, groups)
        return E.maximum(y * E.constant(scale) + E.constant(bias), 0)

    schedule = planned(formula, x)
    np.testing.assert_allclose(schedule.runner()(x)[0], by_numpy(formula, x)[0], atol=2e-5)
    assert ("with maximum" in schedule.commands[-1].label) == (space[-1] >= 64)


def test_batches_that_share_constant_weights():
    rng = np.random.default_rng(0)
    x, w = scrambled(rng, 3, 2, 4, 30, 40), frozen(scrambled(rng, 2, 1, 40, 50))
    np.testing.assert_allclose(planned(lambda x: E.matmul(x, E.constant(w)), x).runner()(x)[0], x @ w, atol=2e-5)
