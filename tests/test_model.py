"""paddle.Model, its callbacks, summary, flops and InputSpec."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import paddle
from paddle import callbacks, nn
from paddle.static import InputSpec

rng = np.random.default_rng(0)
X, Y = rng.standard_normal((10, 2), "float32"), rng.standard_normal((10, 1), "float32")
DATA = paddle.io.TensorDataset([X, Y])


class Stream(paddle.io.IterableDataset):
    def __iter__(self):
        return zip(X, Y)


class Scripted(paddle.metric.Metric):
    """Gives the next of some values after each evaluation's batch."""

    def __init__(self, values):
        self.values, self.model = iter(values), None

    def reset(self):
        self.value = 0

    def update(self, *args):
        self.value = next(self.values) if self.model.mode == "eval" else 0

    def accumulate(self):
        return self.value

    def name(self):
        return "acc"


def regression(rate=0.1, optimizer=paddle.optimizer.SGD, **options):
    model = paddle.Model(nn.Linear(2, 1, weight_attr=nn.initializer.Constant(0), bias_attr=False))
    model.prepare(optimizer(rate, parameters=model.parameters()), nn.MSELoss(), **options)
    return model


def descend(updates, rates):
    """Gradient descent in NumPy. An update is a list of batches, each a slice."""
    weight = np.zeros((2, 1))
    for batches, rate in zip(updates, rates):
        weight -= rate * sum(2 * X[rows].T @ (X[rows] @ weight - Y[rows]) / len(X[rows]) for rows in batches)
    return weight


A, B, C = slice(0, 4), slice(4, 8), slice(8, 10)


@pytest.mark.parametrize("data", [DATA, Stream()])
@pytest.mark.parametrize(
    ("options", "updates"),
    [
        ({}, [[A], [B], [C]] * 2),
        ({"drop_last": True}, [[A], [B]] * 2),
        ({"accumulate_grad_batches": 2}, [[A, B], [C]] * 2),
        ({"num_iters": 4, "num_workers": 1}, [[A], [B], [C], [A]]),
    ],
)
def test_fit_is_gradient_descent(data, options, updates):
    model = regression()
    model.fit(data, batch_size=4, epochs=2, shuffle=False, verbose=0, **options)
    np.testing.assert_allclose(model.network.weight, descend(updates, [0.1] * 6), rtol=1e-5)


@pytest.mark.parametrize(
    ("given", "halvings"), [(None, range(6)), (callbacks.LRScheduler(by_step=False, by_epoch=True), [0, 0, 0, 1, 1, 1])]
)
def test_fit_steps_the_schedule(given, halvings):
    model = regression(paddle.optimizer.lr.ExponentialDecay(0.1, 0.5))
    model.fit(DATA, batch_size=4, epochs=2, shuffle=False, verbose=0, callbacks=given)
    expected = descend([[A], [B], [C]] * 2, [0.1 / 2**count for count in halvings])
    np.testing.assert_allclose(model.network.weight, expected, rtol=1e-5)


def test_mixed_precision_unscales_the_gradients(monkeypatch):
    monkeypatch.setenv("YULOH_CPU_AMP", "1")
    model = regression(amp_configs={"level": "O1", "init_loss_scaling": 64})
    model.fit(DATA, batch_size=4, shuffle=False, verbose=0)
    np.testing.assert_allclose(model.network.weight, descend([[A], [B], [C]], [0.1] * 3), atol=2e-3)
    assert model.predict_batch(X)[0].dtype == np.float16


def test_evaluate_and_predict_switch_dropout_off():
    model = paddle.Model(nn.Sequential(nn.Dropout(0.9)))
    model.prepare(loss=nn.CrossEntropyLoss(), metrics=paddle.metric.Accuracy())
    labels = (Y > 0).astype("int64")
    results = model.evaluate(paddle.io.TensorDataset([X, labels]), batch_size=4, verbose=0)
    losses = np.logaddexp(*X.T) - np.take_along_axis(X, labels, 1)[:, 0]
    assert results == {"loss": [pytest.approx(losses[C].mean())], "acc": np.mean(X.argmax(1) == labels[:, 0])}
    assert [len(batch) for batch in model.predict(DATA, batch_size=4, verbose=0)[0]] == [4, 4, 2]
    np.testing.assert_array_equal(model.predict(DATA, batch_size=4, stack_outputs=True, verbose=0), [X])


def test_plain_lines_away_from_a_terminal(capsys):
    regression().fit(DATA, DATA, batch_size=(4, 10), log_freq=2)
    lines = [line.partition(" - loss: ")[0] for line in capsys.readouterr().out.splitlines()]
    assert lines == ["Epoch 1/1", "step 2/3", "step 3/3", "Eval begin...", "step 1/1", "Eval samples: 10"]


def test_a_failure_takes_the_bar_off_the_terminal(capsys, monkeypatch):
    class Fail(callbacks.Callback):
        def on_train_batch_end(self, step, logs=None):
            raise KeyboardInterrupt

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with pytest.raises(KeyboardInterrupt):
        regression().fit(DATA, batch_size=4, callbacks=Fail())
    hide_cursor, show_cursor = r"\x1b\[\?25l", r"\x1b\[\?25h"
    assert re.search(f"{hide_cursor}.*0/3.*{show_cursor}.*step 1/3", capsys.readouterr().out, re.DOTALL)


def scripted(values, callback, **options):
    model = regression(metrics=(metric := Scripted(values)))
    metric.model = model
    model.fit(DATA, DATA, batch_size=10, epochs=len(values), verbose=0, callbacks=callback, **options)
    return model


def test_early_stopping_keeps_the_best_model(tmp_path):
    stopping = callbacks.EarlyStopping("acc", patience=2, min_delta=0.5, verbose=0)
    scripted([1, 0, 2, 2.4, 1, 9], stopping, save_dir=tmp_path, save_freq=2)
    assert stopping.stopped_epoch == 5
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "2", "4", "best_model", "final"}
    best, third = (paddle.load(f"{tmp_path}/{name}.pdparams")["weight"] for name in ("best_model", "2"))
    np.testing.assert_array_equal(best, third)


@pytest.mark.parametrize(("options", "rate"), [({}, 0.0125), ({"cooldown": 3}, 0.025), ({"min_lr": 0.04}, 0.04)])
def test_a_plateau_lowers_the_rate(options, rate):
    model = scripted([1] * 7, callbacks.ReduceLROnPlateau("acc", 0.5, patience=2, verbose=0, **options))
    assert model._optimizer.get_lr() == pytest.approx(rate)


def test_training_resumes_from_a_checkpoint(tmp_path):
    def adam():
        with paddle.utils.unique_name.guard():
            return regression(optimizer=paddle.optimizer.Adam)

    first, resumed, restarted = adam(), adam(), adam()
    first.train_batch(X[A], Y[A])
    first.save(tmp_path / "run" / "1")
    resumed.load(tmp_path / "run" / "1")
    restarted.load(tmp_path / "run" / "1.pdparams", reset_optimizer=True)
    for model in (first, resumed, restarted):
        model.train_batch(X[B], Y[B])
    assert first.network.weight.tolist() == resumed.network.weight.tolist() != restarted.network.weight.tolist()


def test_loading_into_another_network(tmp_path):
    paddle.Model(saved := nn.Linear(2, 3, bias_attr=nn.initializer.Constant(7))).save(tmp_path / "m")
    model = paddle.Model(nn.Linear(4, 3))
    with pytest.raises(ValueError, match=r"weight has shape \[2, 3\] .* \[4, 3\]"):
        model.load(tmp_path / "m")
    with pytest.warns(UserWarning, match="skipped: weight"):
        model.load(tmp_path / "m", skip_mismatch=True)
    assert model.network.bias.tolist() == saved.bias.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: paddle.Model(nn.ReLU()).fit(DATA), "prepare"),
        (lambda: regression().fit(DATA, batch_size=11, drop_last=True), "no batch"),
        (lambda: regression(amp_configs="O3"), "O3"),
        (lambda: regression(amp_configs={"levle": "O1"}), "levle"),
        (lambda: regression().load("no/such"), r"no/such\.pdparams"),
        (lambda: InputSpec([2.5]), "2.5"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_summary_counts_and_leaves_the_network_alone(capsys):
    network = nn.Sequential(nn.Conv2D(1, 2, 3), nn.BatchNorm2D(2), nn.Dropout().eval())
    totals = paddle.Model(network, InputSpec([None, 1, 5, 5])).summary()
    assert totals == {"total_params": 28, "trainable_params": 24}
    assert re.search(r"Conv2D-1 +\[1, 1, 5, 5\] +\[1, 2, 3, 3\] +20", capsys.readouterr().out)
    assert [layer.training for layer in network] == [True, True, False]
    assert network[1]._variance.tolist() == [1, 1]


def test_flops_are_paddles():
    assert paddle.flops(paddle.vision.LeNet(), [1, 1, 28, 28], print_detail=True) == 347560

    def count(layer, inputs, outputs):
        layer.total_ops += 3 * outputs.size

    assert paddle.flops(nn.Sequential(nn.Linear(2, 5), nn.ReLU()), [4, 2], {nn.ReLU: count}) == 40 + 60


def test_input_spec():
    spec = InputSpec.from_numpy(X, "x").unbatch().batch([None])
    assert repr(spec) == "InputSpec(shape=(-1, 2), dtype=paddle.float32, name=x, stop_gradient=False)"
    assert spec in {InputSpec([None, 2], name="x")} and spec != InputSpec([None, 2])


def test_the_digits_example():
    script = Path(__file__).parents[1] / "examples" / "train_digits.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) >= 97
