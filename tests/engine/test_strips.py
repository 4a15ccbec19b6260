import numpy as np
import pytest
from engine_checks import assert_kernels_agree, graph_of, scrambled

from yuloh import engine as E
from yuloh.engine.cpu import native, rewrites, strips
from yuloh.engine.cpu.schedule import Schedule


@pytest.fixture(autouse=True)
def small_strips(monkeypatch):
    monkeypatch.setattr(strips, "_STRIP", 1 << 14)
    monkeypatch.setattr(strips, "_LEAST_ROWS", 8)
    monkeypatch.setattr(Schedule, "_cache_size", 0)


def arena(formula, *arrays):
    return native.schedule(rewrites.prepare(graph_of(formula, arrays), {}), arrays, {}).arena_size


def weights_of(q, k, mask):
    scores = E.matmul(q, E.swap_axes(k)) / 4 + mask
    return E.softmax(E.where(E.iota(scores.shape, 2) <= E.iota(scores.shape, 1), scores, -np.inf))


def operands(mask_shape=(3, 1, 203)):
    rng = np.random.default_rng(0)
    return *(scrambled(rng, 3, 203, 8) for _ in range(3)), scrambled(rng, *mask_shape)


@pytest.mark.parametrize("mask_shape", [(3, 1, 203), (203, 203), (3, 203, 1), (203,)])
def test_attention_never_holds_all_of_its_scores(mask_shape):
    def attention(q, k, v, mask):
        return E.matmul(weights_of(q, k, mask), v)

    assert arena(attention, *operands(mask_shape)) < 3 * 203 * 203 * 4 / 2
    assert_kernels_agree(attention, *operands(mask_shape))
    assert_kernels_agree(attention, *operands(mask_shape), gradients=True, tolerance=1e-4)


def test_scores_that_mix_their_rows_stay_right():
    def by_columns(q, k, v, mask):
        return E.matmul(E.softmax(E.matmul(q, E.swap_axes(k)), 1), v)

    def squared(q, k, v, mask):
        return E.matmul(E.matmul(weights := weights_of(q, k, mask), weights), v)

    def returned(q, k, v, mask):
        return [E.matmul(weights := weights_of(q, k, mask), v), weights]

    for formula in (by_columns, squared, returned):
        assert_kernels_agree(formula, *operands())
