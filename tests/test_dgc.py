import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
from paddle import static
from paddle.distributed import fleet
from paddle.distributed.fleet.meta_optimizers import DGCMomentumOptimizer
from paddle.regularizer import L1Decay, L2Decay

LARGE, SMALL = (128, 128), (127, 128)


@pytest.fixture(autouse=True)
def static_mode(monkeypatch):
    monkeypatch.setattr(fleet.Fleet, "_user_defined_strategy", fleet.DistributedStrategy())
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        yield
    paddle.disable_static()


def linear_loss(shape, dtype="float32", **settings):
    """A weight that starts as ones, and a loss whose gradient is whatever is fed under the weight's shape."""
    attr = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(1), **settings)
    weight = static.create_parameter(shape, dtype, attr=attr)
    return weight, (weight * static.data(str(shape), shape, dtype)).sum()


@pytest.mark.parametrize(
    "shape, dtype, update, accumulators, startup_ops",
    [
        (LARGE, "float32", "dgc_momentum", ["_dgc_u_", "_dgc_v_"], 9),
        (SMALL, "float32", "momentum", ["_dgc_u_"], 5),
        (LARGE, "float64", "momentum", ["_dgc_u_"], 5),
    ],
)
def test_operators_and_accumulators(shape, dtype, update, accumulators, startup_ops):
    block = static.default_main_program().global_block()
    weight = block.create_parameter(shape, dtype, "w", optimize_attr={"learning_rate": 1.1})
    optimizer = DGCMomentumOptimizer(0.01, 0.2, 0, num_trainers=2, grad_clip=paddle.nn.ClipGradByNorm(1))
    pairs = optimizer.backward(weight.mean())
    assert not optimizer._accumulators
    ops = optimizer.apply_gradients(pairs)
    assert [op.type for op in ops] == ["scale", update] and not ops[-1].attr("use_nesterov")
    assert {kind: list(found) for kind, found in optimizer._accumulators.items()} == {k: ["w"] for k in accumulators}
    assert ("dgc" in [op.type for op in block.ops]) == (update == "dgc_momentum")
    startup = static.default_startup_program().global_block().ops
    assert [op.type for op in startup] == ["fill_constant"] * startup_ops and startup[0].attr("value") == 0.01


@pytest.mark.parametrize(
    "own, general, expected",
    [(None, None, (0, 0)), (None, L1Decay(1e-4), (1, 1e-4)), (L2Decay(2e-4), L1Decay(1e-4), (2, 2e-4))],
)
def test_a_parameters_own_regularizer_comes_first(own, general, expected):
    _, loss = linear_loss(LARGE, regularizer=own)
    DGCMomentumOptimizer(0.1, 0.9, 0, regularization=general).minimize(loss)
    (op,) = (op for op in loss.block.ops if op.type == "dgc")
    assert (op.attr("regular_type"), op.attr("regular_coeff")) == expected


def test_bad_settings():
    with pytest.raises(TypeError, match="ClipGradByNorm"):
        DGCMomentumOptimizer(0.1, 0.9, 0, grad_clip=paddle.nn.ClipGradByGlobalNorm(1))
    with pytest.raises(ValueError, match="sparsity"):
        DGCMomentumOptimizer(0.1, 0.9, 0, sparsity=[1.0])
    paddle.disable_static()
    with pytest.raises(RuntimeError, match="static mode"):
        DGCMomentumOptimizer(0.1, 0.9, 0)


def gradients(rank, shape):
    return np.random.default_rng(rank).standard_normal((8, *shape)).astype("float32")


def trained(clip_norm=None):
    (large, loss), (small, other) = linear_loss(LARGE), linear_loss(SMALL)
    strategy = fleet.DistributedStrategy()
    strategy.dgc, strategy.dgc_configs = True, {"rampup_begin_step": 2, "rampup_step": 4, "sparsity": [0.75, 0.999]}
    fleet.init(is_collective=True, strategy=strategy)
    clip = clip_norm and paddle.nn.ClipGradByNorm(clip_norm)
    optimizer = fleet.distributed_optimizer(paddle.optimizer.Momentum(0.1, 0.5, weight_decay=0.25, grad_clip=clip))
    optimizer.minimize(loss + other)
    (executor := static.Executor()).run(static.default_startup_program())
    for step in range(8):
        executor.run(feed={str(shape): gradients(fleet.worker_index(), shape)[step] for shape in (LARGE, SMALL)})
    return [var.get_value().numpy() for var in (large, small, optimizer.bytes_sent[large.name])]


def check(results, ranks, clip_norm=np.inf):
    def clipped(gradient, limit):
        return gradient * min(1, limit / np.linalg.norm(gradient))

    large, small, velocities = np.ones(LARGE), np.ones(SMALL), [0, 0]
    u, v = np.zeros((2, ranks, *LARGE))
    counts = [None, None, 4096, 4096, 16, 16, 16, 16]
    for step, k in enumerate(counts):
        mean = np.mean([gradients(rank, SMALL)[step] for rank in range(ranks)], 0)
        velocities[1] = 0.5 * velocities[1] + clipped(mean, clip_norm) + 0.25 * small
        small -= 0.1 * velocities[1]
        shares = [clipped(gradients(rank, LARGE)[step] / ranks, clip_norm / ranks**0.5) for rank in range(ranks)]
        g = ranks * np.array(shares) + 0.25 * large
        if k is None:
            u[:] = velocities[0] = 0.5 * velocities[0] + g.mean(0)
            large -= 0.1 * velocities[0]
            continue
        v += (u := 0.5 * u + g)
        is_sent = abs(v) >= np.sort(abs(v).reshape(ranks, -1))[:, -k, None, None]
        large -= 0.1 * (v * is_sent).mean(0)
        u[is_sent] = v[is_sent] = 0
    assert_allclose(results[0], large, atol=1e-5)
    assert_allclose(results[1], small, atol=1e-5)
    assert results[2] == sum(8 * k if k else 4 * large.size for k in counts)


@pytest.mark.parametrize("clip_norm", [None, 50])
def test_one_rank_follows_the_formulas(clip_norm):
    check(trained(clip_norm), 1, clip_norm or np.inf)


@pytest.mark.skipif(not paddle.distributed.is_available(), reason="needs MPI")
def test_two_ranks_follow_the_formulas(tmp_path):
    command = [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", "2", __file__]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)


if __name__ == "__main__":
    paddle.enable_static()
    check(trained(50), 2, 50)
