"""What scripts written for Paddle 2's static mode rely on. Figures that are not derived here are Paddle 2.6.2's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle
from paddle import base, nn, static
from paddle.nn.initializer import Assign
from paddle.nn.quant.quant_layers import FakeQuantMovingAverageAbsMax

X = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")
W = np.random.default_rng(1).normal(size=(4, 3)).astype("float32")


@pytest.fixture(autouse=True)
def static_mode():
    programs = static.program_guard(static.Program(), static.Program())
    with paddle.pir_utils.OldIrGuard(), programs, static.scope_guard(static.Scope()), base.unique_name.guard():
        yield


def started():
    executor = static.Executor()
    executor.run(static.default_startup_program())
    return executor


def product():
    return static.nn.fc(static.data("x", [-1, 4]), 3, weight_attr=paddle.ParamAttr("w", Assign(W)), bias_attr=False)


def stored(name):
    return np.array(static.global_scope().find_var(name).get_tensor())


@pytest.mark.parametrize("make", [FakeQuantMovingAverageAbsMax, lambda: nn.utils.spectral_norm(nn.Linear(4, 3))])
def test_a_copy_for_testing_leaves_a_layers_state_alone(make):
    y, main = make()(static.data("x", [-1, 4])), static.default_main_program()
    executor = started()

    def changes(program):
        before = main.state_dict()
        executor.run(program, {"x": X}, [y])
        return any((item.numpy() != before[name].numpy()).any() for name, item in main.state_dict().items())

    assert changes(main)
    assert not changes(main.clone(for_test=True))


def test_a_model_trains_and_resumes_as_in_dynamic_mode(tmp_path):
    samples = [(X[at : at + 4], np.arange(6)[at : at + 4, None] % 3) for at in (0, 4)]

    def made():
        model = paddle.Model(nn.Sequential(nn.Linear(4, 3, Assign(W)), nn.BatchNorm1D(3)), static.InputSpec([None, 4]))
        optimizer = paddle.optimizer.Momentum(paddle.optimizer.lr.StepDecay(0.5, 3), parameters=model.parameters())
        model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
        return model

    def outcome():
        (first := made()).fit(samples, samples, epochs=6, verbose=0)
        first.save(tmp_path / "model")
        (second := made()).load(tmp_path / "model")
        second.fit(samples, verbose=0)
        second.save(tmp_path / "inference", training=False)
        return second.evaluate(samples, verbose=0)["acc"], second.predict_batch(X)[0]

    accuracy, logits = outcome()
    with base.dygraph.guard():
        assert_allclose(paddle.jit.load(tmp_path / "inference")(paddle.to_tensor(X)), logits, atol=1e-5)
        expected = outcome()
    assert accuracy == expected[0]
    assert_allclose(logits, expected[1], atol=1e-4)


def test_mixed_precision_narrows_products_and_skips_overflows(monkeypatch):
    monkeypatch.setenv("YULOH_CPU_AMP", "1")
    y = product()
    optimizer = static.amp.decorate(paddle.optimizer.SGD(1.0), None, 2.0**16, 2, 1, 2.0, 0.25)
    optimizer.minimize(y.sum() * 1.5)
    executor, scales = started(), []
    for step in range(3):
        result, scale = executor.run(feed={"x": X[:1] / 4}, fetch_list=[y, optimizer.get_loss_scaling()])
        assert_array_equal(result, result.astype("float16"))
        assert_allclose(stored("w"), W - step * 1.5 * X[:1].T / 4, atol=1e-3)
        scales.append(scale.item())
    assert scales == [2**14, 2**14, 2**15]


def test_mixed_precision_spares_what_is_listed(monkeypatch):
    monkeypatch.setenv("YULOH_CPU_AMP", "1")
    y, lists = product(), static.amp.bf16.AutoMixedPrecisionListsBF16(custom_fp32_varnames=["w"])
    static.amp.bf16.decorate_bf16(paddle.optimizer.SGD(1.0), lists).minimize(y.sum())
    assert_allclose(started().run(feed={"x": X}, fetch_list=[y])[0], X @ W, atol=1e-6)
    assert_allclose(stored("w"), W - X.sum(0)[:, None], atol=1e-5)


@pytest.mark.parametrize(("excluded", "expected"), [(None, [2.5910728, 3.4547637]), (["w"], [-2.7, -3.6])])
def test_lars(excluded, expected):
    w = static.create_parameter([2], "float32", "w", default_initializer=Assign(np.float32([3, 4])))
    lars = paddle.incubate.optimizer.LarsMomentumOptimizer
    lars(0.5, 0.9, 0.1, 0.2, exclude_from_weight_decay=excluded, epsilon=0.5).minimize((w * w).sum())
    executor = started()
    assert_allclose([executor.run(fetch_list=[w])[0] for _ in range(2)][-1], expected, rtol=1e-6)


def test_row_conv_looks_ahead_within_each_sequence():
    y = static.nn.row_conv(static.data("x", [-1, 4], lod_level=1), 1, Assign(W.T[:2]))
    (result,) = started().run(feed={"x": base.create_lod_tensor(X, [[2, 4]], None)}, fetch_list=[y], return_numpy=False)
    ahead = np.roll(X, -1, 0) * np.float32([1, 0, 1, 1, 1, 0])[:, None]
    assert result.lod() == [[0, 2, 6]]
    assert_allclose(result, X * W.T[0] + ahead * W.T[1], atol=1e-6)


@pytest.mark.parametrize("filename", [None, "all"])
def test_chosen_variables_are_saved_and_loaded(tmp_path, filename):
    product()
    static.create_global_var([1], 2.0, "float32", True, name="other")
    static.save_vars(executor := started(), tmp_path, predicate=lambda var: var.name == "w", filename=filename)
    assert [path.name for path in tmp_path.iterdir()] == [filename or "w"]
    with static.scope_guard(static.Scope()):
        static.load_vars(executor, tmp_path, vars=static.default_main_program().all_parameters(), filename=filename)
        assert_array_equal(stored("w"), W)


@pytest.mark.parametrize("name", ["main.pdmodel", "main.json"])
def test_a_program_that_infers_is_saved_and_loaded(tmp_path, name):
    y, main = product().tanh(), static.default_main_program()
    executor = started()
    paddle.save(main, tmp_path / name)
    state, loaded = main.state_dict(), paddle.load(tmp_path / name)
    with static.scope_guard(static.Scope()):
        loaded.set_state_dict(state)
        assert_allclose(executor.run(loaded, {"x": X}, [y.name])[0], np.tanh(X @ W), atol=1e-6)
    paddle.optimizer.SGD(0.1).minimize(y.sum())
    with pytest.raises(NotImplementedError, match="trains"):
        paddle.save(main, tmp_path / name)


def test_gradients_by_their_newer_name():
    x = static.data("x", [-1, 4])
    x.stop_gradient = False
    gradients = paddle.autograd.ir_backward.grad((x * x).sum(), x)
    assert_allclose(static.Executor().run(feed={"x": X}, fetch_list=gradients)[0], 2 * X)


def test_parts_and_copies_of_a_lod_tensor():
    tensor = base.LoDTensor([[2, 4]])
    tensor.set(X, base.CPUPlace())
    copy, part, view = tensor._copy(base.CPUPlace()), tensor[::-1, :2], tensor._slice(1, 3)
    tensor.set(X * 2, base.CPUPlace())
    assert (copy.lod(), copy._get_dims(), copy._numel()) == ([[0, 2, 6]], [6, 4], 24)
    for actual, expected in (copy, X), (part, X[::-1, :2]), (view, X[1:3] * 2):
        assert_array_equal(actual, expected)


def test_flags_by_subscript():
    flags = base.core.globals()
    flags["FLAGS_benchmark"] = True
    assert paddle.get_flags("FLAGS_benchmark") == {"FLAGS_benchmark": True}
    flags["FLAGS_benchmark"] = False
    assert not flags["FLAGS_benchmark"]


def test_filling_and_setting_items():
    x, counter = static.data("x", [-1, 4]), paddle.tensor.fill_constant([1], "int64", 2)
    paddle.tensor.fill_constant([1], "int64", 5, out=counter)
    changed = static.setitem(x, (slice(None), 1), 7.0)
    results = static.Executor().run(feed={"x": X}, fetch_list=[counter, changed, x * 1])
    for actual, expected in zip(results, [[5], np.where(np.arange(4) == 1, 7, X), X]):
        assert_array_equal(actual, expected)


def test_a_parameter_by_the_newer_path():
    w = paddle.pir.core.create_parameter("float32", [4, 3], "w", initializer=Assign(W))
    y = w.tanh()
    assert y.is_dense_tensor_type()
    assert (y.get_defining_op().reads, paddle.pir.core.default_main_program().num_ops()) == (["w"], 1)
    assert_allclose(started().run(fetch_list=[y])[0], np.tanh(W), atol=1e-6)
