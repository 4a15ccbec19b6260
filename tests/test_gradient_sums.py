"""A large tensor with many readers, whose gradients are added up in place."""

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from yuloh.engine.timings import timing_kernels

SHAPE = (40, 24, 37)
KEYS = [np.s_[:, t] for t in range(24)] + [np.s_[3:9], np.s_[5:12, ::-2], np.s_[..., 1::3], np.s_[1:], np.s_[7, 7, 7]]
MODES = pytest.mark.parametrize("mode", [lambda f: f, paddle.jit.to_static], ids=["eager", "to_static"])


def leaf(rng, *shape, dtype="float32"):
    return paddle.to_tensor(rng.standard_normal(shape), dtype, stop_gradient=False)


def whole_passes(step, tensor):
    step()
    with timing_kernels() as log:
        step()
    return sum(timing.label.endswith(str(list(tensor.shape))) for timing in log)


@MODES
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_slices(mode, dtype):
    x = leaf(np.random.default_rng(0), *SHAPE, dtype=dtype)
    loss = mode(lambda x: sum((x[key] ** 2).sum() * turn for turn, key in enumerate(KEYS)))
    expected = np.zeros(SHAPE)
    for turn, key in enumerate(KEYS):
        expected[key] += 2 * turn * x.numpy()[key]
    loss(x).backward()
    np.testing.assert_allclose(x.grad, expected, rtol=1e-5)
    np.testing.assert_allclose(paddle.grad(loss(x), x)[0], expected, rtol=1e-5)
    assert 0 < whole_passes(lambda: loss(x).backward(), x) < 12


@MODES
def test_lookups(mode):
    rng = np.random.default_rng(0)
    table, ids = leaf(rng, 900, 50), rng.integers(0, 60, (30, 16))
    loss = mode(lambda table, ids: sum(F.embedding(ids[turn], table).sum() * turn for turn in range(30)))
    expected = np.zeros((900, 50))
    np.add.at(expected, ids, np.arange(30)[:, None, None])
    loss(table, paddle.to_tensor(ids)).backward()
    np.testing.assert_array_equal(table.grad, expected)
    assert 0 < whole_passes(lambda: loss(table, paddle.to_tensor(ids)).backward(), table) < 8


def test_a_weight_that_each_step_shares():
    rng = np.random.default_rng(0)
    weight, steps = leaf(rng, 190, 190), [leaf(rng, 9, 190) for _ in range(6)]
    loss = sum(((x @ weight) ** 2).sum() / 2 for x in steps) + (weight * weight).sum() + weight.sum()
    w = weight.numpy().astype("float64")
    expected = sum(x.numpy().T @ (x.numpy() @ w) for x in steps) + 2 * w + 1
    for turn in (1, 2):
        loss.backward(retain_graph=True)
        np.testing.assert_allclose(weight.grad, turn * expected, atol=2e-3)
    np.testing.assert_allclose(steps[0].grad, 2 * steps[0].numpy() @ w @ w.T, atol=2e-3)


def test_memory_that_others_hold_is_not_added_to():
    rng = np.random.default_rng(0)
    x, other, seed = leaf(rng, *SHAPE), leaf(rng, *SHAPE), paddle.ones(SHAPE)
    middle = x * 1
    middle.retain_grads()
    first, early = x[0] + x[1], x * x
    (early + middle + middle + middle + other + x + first).backward(seed)
    expected = 2 * x.numpy() + 4
    expected[:2] += SHAPE[0]
    np.testing.assert_allclose(x.grad, expected, atol=1e-5)
    for tensor, value in ((seed, 1), (other.grad, 1), (middle.grad, 3)):
        np.testing.assert_array_equal(tensor, np.full(SHAPE, value))
