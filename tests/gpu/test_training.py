"""Whole programs on a GPU, beside the CPU. None of them may leave any work to the host."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.nn import functional as F
from simulated_gpu import IS_REAL, blas

pytestmark = pytest.mark.filterwarnings("error::yuloh.engine.device.HostFallbackWarning")
ROOT = Path(__file__).parents[2]


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.head = nn.Embedding(9, 8), nn.LSTM(8, 4, direction="bidirect"), nn.Linear(8, 3)
        self.attend = nn.TransformerEncoderLayer(8, 2, 8, dropout=0.25)

    def forward(self, tokens):
        return self.head(self.attend(self.lstm(self.embed(tokens))[0]).mean(1))


def convnet():
    body = nn.Conv2D(2, 4, 3, padding=1), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2)
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(16, 3))


def sparse_table():
    return nn.Sequential(nn.Embedding(9, 4, sparse=True), nn.Flatten(), nn.Linear(20, 3))


def data(make):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((8, 6, 2, 4, 4), "float32") if make is convnet else rng.integers(9, size=(8, 6, 5))
    return paddle.to_tensor(x), paddle.to_tensor(rng.integers(3, size=(8, 6)))


def trainer(make, mode):
    with paddle.device.device_guard("cpu"):
        paddle.seed(0)
        model = make()
    model.to(paddle.get_device())
    rate = paddle.optimizer.lr.ExponentialDecay(0.1, 0.7)
    optimizer = paddle.optimizer.Momentum(rate, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))
    forward = paddle.jit.to_static(model, full_graph=True) if mode == "model" else model

    def step(x, y):
        (loss := F.cross_entropy(forward(x), y)).backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return model, rate, paddle.jit.to_static(step, full_graph=True) if mode == "step" else step


def losses(make, mode):
    """A replay must follow batches that lie elsewhere, losses that are kept, and a rate and seeds that change."""
    _, rate, step = trainer(make, mode)
    return [float(loss) for loss in [(step(x, y), rate.step())[0] for x, y in zip(*data(make))]]


@pytest.mark.parametrize(
    ("make", "mode"),
    [(convnet, "eager"), (convnet, "model"), (convnet, "step"), (Tagger, "step"), (sparse_table, "eager")],
)
def test_training_follows_the_cpu(make, mode):
    with paddle.device.device_guard("cpu"):
        expected = losses(make, mode)
    assert_allclose(losses(make, mode), expected, rtol=1e-3)


def test_a_whole_step_is_one_graph(counts):
    (_, _, step), batches = trainer(convnet, "step"), list(zip(*data(convnet)))
    kept = [step(x, y) for x, y in batches[:5]]
    counts.clear()
    kept += [step(x, y) for x, y in batches[5:]]
    assert counts == {"replays": 3, "launches": 3, "waits": 3}  # a launch for the rate, a wait for the labels' check


def test_a_bad_label_in_a_replayed_step_changes_no_parameter():
    (model, _, step), (xs, ys) = trainer(convnet, "step"), data(convnet)
    for x, y in zip(xs, ys):
        step(x, y)
    before = [parameter.tolist() for parameter in model.parameters() if parameter.trainable]
    with pytest.raises(IndexError, match="7 is outside"):
        step(x, paddle.full_like(y, 7))
    assert before == [parameter.tolist() for parameter in model.parameters() if parameter.trainable]
    assert np.isfinite(float(step(x, y)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision_multiplies_halves(dtype, monkeypatch):
    model, (x, y) = paddle.jit.to_static(convnet(), full_graph=True), (part[0] for part in data(convnet))
    exact = F.cross_entropy(model(x), y)
    (expected,) = paddle.grad(exact, model[0].weight)
    optimizer, scaler = (
        paddle.optimizer.SGD(1.0, parameters=model.parameters()),
        paddle.amp.GradScaler(init_loss_scaling=64),
    )
    before = model[0].weight.numpy()
    monkeypatch.setattr(
        blas, "TYPES", {code: kind for code, kind in blas.TYPES.items() if np.dtype(kind).name == dtype}
    )
    with paddle.amp.auto_cast(dtype=dtype):
        loss = F.cross_entropy(scores := model(x), y)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    assert scores.dtype == getattr(paddle, dtype) and float(loss) == pytest.approx(float(exact), rel=0.03)
    assert np.linalg.norm(before - model[0].weight.numpy() - expected.numpy()) < 0.2 * np.linalg.norm(expected.numpy())


def test_an_executor_runs_where_it_is_told(gpu):
    x = np.random.default_rng(0).standard_normal((16, 3), "float32")
    with paddle.device.device_guard("cpu"), paddle.static.scope_guard(scope := paddle.static.Scope()):
        paddle.enable_static()
        try:
            with paddle.static.program_guard(main := paddle.static.Program(), startup := paddle.static.Program()):
                fed = paddle.static.data("x", [None, 3])
                loss = F.mse_loss(paddle.static.nn.fc(fed, 1), fed.sum(1, keepdim=True))
                paddle.optimizer.SGD(0.3).minimize(loss)
            paddle.static.Executor().run(startup)
            executor = paddle.static.Executor(gpu)
            found = [executor.run(main, {"x": x}, [loss])[0] for _ in range(40)]
        finally:
            paddle.disable_static()
    assert found[-1] < 1e-4 < found[0] and scope.find_var(main.all_parameters()[0].name).get_tensor()._place() == gpu


@pytest.mark.parametrize(("precision", "tolerance"), [("Float32", 1e-5), ("Half", 1e-2), (None, 1e-5)])
def test_a_predictor_runs_where_it_is_told(precision, tolerance, gpu, tmp_path):
    (model := convnet()).eval()
    paddle.jit.save(model, str(tmp_path / "model"), [paddle.static.InputSpec([None, 2, 4, 4])])
    config = paddle.inference.Config(tmp_path, "model")
    if precision:
        config.enable_use_gpu(100, 0, paddle.inference.PrecisionType[precision])
    predictor = paddle.inference.create_predictor(config)
    for x in [*data(convnet)[0][:4], paddle.ones([3, 2, 4, 4])]:
        (result,) = predictor.run([x.numpy()])
        assert (result.place, result.dtype) == (gpu if precision else paddle.CPUPlace(), paddle.float32)
        assert_allclose(result.numpy(), model(x).numpy(), atol=tolerance)
    assert np.array_equal(result.numpy(), model(x).numpy()) <= (precision != "Half")
    assert_allclose(paddle.jit.load(str(tmp_path / "model"))(x).numpy(), model(x).numpy(), atol=1e-5)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "to_static"])
def test_lengths_that_keep_changing(compiled):
    def formula(x):
        return (x[1:] * 2).mean(0)

    function = paddle.jit.to_static(formula, [paddle.static.InputSpec([None, 4])]) if compiled else formula
    for rows in range(10, 16):
        x = paddle.to_tensor(np.arange(rows * 4, dtype="float32").reshape(rows, 4), stop_gradient=False)
        (y := function(x)).sum().backward()
        assert_allclose(y.numpy(), formula(x.numpy()), rtol=1e-6)
        assert_allclose(x.grad.numpy()[:, 0], (np.arange(rows) > 0) * 2 / (rows - 1), rtol=1e-6)


def test_the_digits_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train_digits.py", "--device", "gpu", "--epochs", "1"])
    runpy.run_path(str(ROOT / "examples/train_digits.py"), run_name="__main__")
    assert float(re.search(r"accuracy: ([\d.]+)%", capsys.readouterr().out)[1]) > 60


@pytest.mark.skipif(not dist.is_available(), reason="needs the extra `distributed`")
def test_collectives_between_two_gpus(tmp_path):
    if paddle.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    some = "reductions movements messages_and_objects data_parallel_with_sync_batch_norm"
    checks = [] if IS_REAL else [f"check_{name}" for name in some.split()]
    command = ["-m", "paddle.distributed.launch", "--gpus", "1,0", ROOT / "tests/ranks/on_gpus.py", tmp_path, *checks]
    job = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert job.returncode == 0 and "passed check_data_parallel" in job.stdout, job.stderr
