import numpy as np
import pytest
from engine_checks import graph_of, scrambled

from yuloh import engine as E
from yuloh.engine import constants
from yuloh.engine.cpu import native, rewrites
from yuloh.engine.cpu.target import Target, current_target

pytestmark = pytest.mark.skipif(current_target().name not in ("avx2", "avx512"), reason="the kernel is for x86")


@pytest.fixture(autouse=True)
def on_any_core(monkeypatch):
    monkeypatch.setattr(Target, "adds_apart", True)


def run(formula, x, weights, pairs=True):
    weights = weights.astype("float32")
    weights.flags.writeable = False
    graph = rewrites.prepare(constants.fold(graph_of(lambda x: formula(x, E.constant(weights)), [x])), {})
    schedule = native.schedule(graph, [x], {})
    assert any("balance" in command.integers for command in schedule.commands) == pairs
    return schedule.runner()(x)[0]


def assert_accurate(x, weights):
    """Each result is as close as the plain sum's would be: within some ulps of its terms' magnitudes."""
    x, weights = x.astype("float32"), weights.astype("float32")
    exact, terms = x.astype("float64") @ weights, np.abs(x).astype("float64") @ np.abs(weights)
    assert (np.abs(run(E.matmul, x, weights) - exact) <= 6e-7 * terms).all()


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 97, 100), (49, 515, 96), (223, 256, 131), (700, 130, 240), (5, 2000, 50)]
)
def test_any_size(rows, depth, columns):
    rng = np.random.default_rng(rows)
    assert_accurate(rng.standard_normal((rows, depth)), rng.standard_normal((depth, columns)))


def test_batches_of_weights():
    rng = np.random.default_rng(0)
    assert_accurate(rng.standard_normal((3, 20, 300)), rng.standard_normal((3, 300, 70)))


def test_rows_columns_and_features_of_any_magnitude():
    rng = np.random.default_rng(0)
    rows, features, columns = (10.0 ** rng.uniform(-8, 8, shape) for shape in ((60, 1), (300,), (100,)))
    x, weights = rng.standard_normal((60, 300)), rng.standard_normal((300, 100))
    assert_accurate(x * rows * features, weights * columns / features[:, None])


def test_operands_that_are_all_positive():
    rng = np.random.default_rng(0)
    assert_accurate(rng.uniform(5, 6, (30, 400)), rng.uniform(0.1, 1, (400, 100)))


def test_zeros_stay_zero_and_a_nan_stays_in_its_row():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((20, 200), "f"), rng.standard_normal((200, 100))
    x[3], x[5, 17], weights[:, 7], weights[17] = 0, np.nan, 0, 0
    y = run(E.matmul, x, weights)
    assert np.isnan(y[5]).all() and np.isfinite(np.delete(y, 5, 0)).all()
    assert not y[3].any() and not np.delete(y, 5, 0)[:, 7].any()


def test_a_row_does_not_depend_on_its_batch():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((300, 600), "f"), rng.standard_normal((600, 100))
    np.testing.assert_array_equal(run(E.matmul, x[11:18], weights), run(E.matmul, x, weights)[11:18])


@pytest.mark.parametrize("kind", ["identity", "triangle", "whole", "infinite"])
def test_weights_that_do_not_look_trained_take_the_plain_sum(kind):
    rng = np.random.default_rng(0)
    x, dense = rng.integers(1, 9, (10, 128)).astype("float32"), rng.integers(1, 9, (128, 128)).astype("float32")
    weights = {"identity": np.eye(128) / 4, "triangle": np.triu(dense) / 4, "whole": dense, "infinite": dense / 4}[kind]
    if kind == "infinite":
        weights[1, 2] = np.inf
    np.testing.assert_array_equal(run(E.matmul, x, weights, pairs=False), (x[:, :, None] * weights).sum(1))


def test_a_strided_convolution():
    rng = np.random.default_rng(0)
    x, weights = scrambled(rng, 2, 32, 15, 14, order=(0, 2, 3, 1)), rng.standard_normal((70, 32, 3, 3), "f")
    patches = np.lib.stride_tricks.sliding_window_view(x.astype("float64"), (3, 3), (2, 3))[:, :, ::2, ::2]
    y = run(lambda x, w: E.convolution(x, w, [E.Sliding(3, 2)] * 2, 1), x, weights)
    np.testing.assert_allclose(y, np.einsum("nchwij,ocij->nohw", patches, weights), atol=5e-5)
