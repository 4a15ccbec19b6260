import json

import numpy as np
import pytest

import paddle
from paddle import nn, profiler, static
from paddle.amp import debugging
from yuloh.core.watching import Watched


def train_step(layer):
    with profiler.RecordEvent("forward"):
        loss = paddle.tanh(layer(paddle.ones([128, 128]))).sum()
    loss.backward()


def test_a_trace_nests_kernels_in_operators_in_steps(tmp_path, capsys):
    layer, handler = nn.Linear(128, 128), profiler.export_chrome_tracing(tmp_path / "log", "worker")
    with profiler.Profiler(scheduler=(1, 3), on_trace_ready=handler, record_shapes=True, profile_memory=True) as p:
        for _ in range(5):
            train_step(layer)
            p.step(4)
    (path,) = (tmp_path / "log").iterdir()
    events = json.loads(path.read_text())["traceEvents"]
    names = [event["name"] for event in events]
    assert [name for name in names if "#" in name] == ["ProfileStep#1", "ProfileStep#2"]
    assert [names.count(name) for name in ("forward", "linear", "linear_grad", "tanh")] == [2] * 4
    linear = events[names.index("linear")]
    assert linear["args"]["input_shapes"] == [[128, 128], [128, 128], [128]]
    assert linear["args"]["output_bytes"] == 128 * 128 * 4
    assert any(e["cat"] == "Kernel" and 0 <= e["ts"] - linear["ts"] <= linear["dur"] for e in events)
    assert p.step_info("images").endswith("images/s") and p.step_info() == ""

    p.summary()
    text = capsys.readouterr().out
    assert all(f"{title} Summary" in text for title in ("Overview", "Operator", "Kernel", "UserDefined", "Memory"))
    assert next(line for line in text.splitlines() if line.startswith("tanh ")).split()[1] == "2"
    p.summary(views=profiler.SummaryView.UDFView)
    assert "tanh" not in capsys.readouterr().out


def test_plans_are_the_same_objects_afterwards():
    paddle.tanh(paddle.ones([3]))
    plans = paddle.tanh.operator.plans
    before = dict(plans)
    with pytest.raises(KeyError), profiler.Profiler(on_trace_ready=id):
        paddle.tanh(paddle.ones([3, 1, 7]))
        assert all(isinstance(plan, Watched) for plan in plans.values())
        raise KeyError
    assert before.items() <= plans.items() and not any(isinstance(plan, Watched) for plan in plans.values())


def test_schedules():
    schedule, lengths = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1), []
    assert [schedule(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    with profiler.Profiler(scheduler=schedule, on_trace_ready=lambda p: lengths.append(len(p.profiler_result))) as p:
        for _ in range(11):
            p.step()
    assert lengths == [2, 2]
    with pytest.raises(ValueError, match="record=0"):
        profiler.make_scheduler(closed=1, ready=1, record=0)


@pytest.fixture
def checking():
    paddle.set_flags({"FLAGS_check_nan_inf": 1})
    yield
    debugging.disable_tensor_checker()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_first_bad_result_is_named(checking, dtype):
    x = paddle.to_tensor([0.0, 1.0], dtype, stop_gradient=False)
    with pytest.raises(RuntimeError, match=r"op=log,.*num_inf=1"):
        x.log()
    with pytest.raises(RuntimeError, match="op=sqrt_grad"):
        x.sqrt().sum().backward()
    with pytest.raises(RuntimeError, match="op=log"):
        x.detach().clone().log_()
    paddle.set_flags({"FLAGS_check_nan_inf": False})
    assert x.log().isinf().any()


def test_a_program_is_checked_operator_by_operator(checking):
    main = static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(main):
            x = static.data("x", [2])
            x.stop_gradient = False
            y = x.log().exp()  # which hides the infinity
            fetched = [y, *static.gradients(y, x)]
        good = static.Executor().run(main, {"x": np.float32([2, 3])}, fetched)
        np.testing.assert_allclose(good, [[2, 3], [1, 1]], 1e-6)
        with pytest.raises(RuntimeError, match="op=log,"):
            static.Executor().run(main, {"x": np.float32([0, 1])}, [y])
    finally:
        paddle.disable_static()


def test_a_compiled_layer_trains_alike_when_checked(checking):
    layer, gradients = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Tanh()), []
    x = paddle.randn([5, 3])
    for run in (layer, paddle.jit.to_static(lambda x: layer(x))):
        layer.clear_gradients()
        run(x).exp().sum().backward()
        gradients.append(layer[0].weight.grad.numpy())
    np.testing.assert_allclose(*gradients, atol=1e-5)


def test_a_compiled_functions_bad_gradient_is_named(checking):
    x = paddle.to_tensor([0.0, 1.0], stop_gradient=False)
    with pytest.raises(RuntimeError, match="op=sqrt_grad"):
        paddle.jit.to_static(lambda x: x.sqrt().sum())(x).backward()


def test_the_checker_keeps_to_its_operators_and_steps(checking, capsys):
    mode, zero = debugging.DebugMode.CHECK_NAN_INF, paddle.zeros([1])
    config = debugging.TensorCheckerConfig(True, mode, skipped_op_list=["log"], debug_step=[2, 3])
    for _ in range(3):
        debugging.enable_tensor_checker(config)
        zero.log(), zero.rsqrt()
    (line,) = capsys.readouterr().out.splitlines()
    assert "op=rsqrt" in line


def test_check_numerics():
    x = paddle.to_tensor([1, np.nan, 0, np.inf, 3])
    counts, values = debugging.check_numerics(x, "a", "b", debugging.DebugMode.CHECK_NAN_INF)
    assert counts.tolist() == [1, 1, 1]
    np.testing.assert_equal(values.numpy(), [np.inf, 0, np.nan])

    class Log(nn.Layer):
        @debugging.check_layer_numerics
        def forward(self, x):
            return x.log()

    with pytest.raises(RuntimeError, match="op=Log, tensor=output 0"):
        Log()(x[::2])


def test_operators_are_counted_by_precision(monkeypatch, capsys):
    monkeypatch.setenv("YULOH_CPU_AMP", "1")
    x = paddle.ones([2, 2])
    with debugging.collect_operator_stats(), paddle.amp.auto_cast(dtype="bfloat16"):
        paddle.matmul(x, x).exp()
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [["exp", "0", "0", "1", "0"], ["matmul", "0", "1", "0", "0"]]
