"""A slice that moves with a loop's counter is planned once, and not once for each turn."""

import numpy as np
import pytest

import paddle
from paddle import static
from yuloh.program import execution

X = np.random.default_rng(0).standard_normal((24, 24, 3)).astype("float32")


def written(x, key, value):
    x = x * 1
    x[key] = value
    return x


READS = {
    "position": lambda x, i: x[:, i],
    "between": lambda x, i: x[1:5, i, None, ::2],
    "from_the_end": lambda x, i: x[..., -1 - i, 1],
    "two": lambda x, i: x[i, i // 2],
    "window": lambda x, i: x[i : i + 2],
    "window_and_position": lambda x, i: x[i, i : i + 3, 1:],
    "write": lambda x, i: written(x, i, x[0] * 2),
    "write_two": lambda x, i: written(x, (i, i, slice(1, None)), 5.0),
    "write_window": lambda x, i: written(x, (slice(None), slice(i, i + 2)), x[:, :1]),
}


def looping(read):
    def function(x, turns):
        total, i = paddle.zeros([]), paddle.zeros([], "int64")
        while i < turns:
            total = total + read(x, i).square().sum() * (i + 1).astype("float32")
            i = i + 1
        return total

    return function


@pytest.fixture
def plans(monkeypatch):
    built, build = [], execution.build_plan
    monkeypatch.setattr(execution, "build_plan", lambda *arguments: built.append(1) or build(*arguments))
    return built


def check_loop(run, read, plans):
    def expected(turns):
        return sum(np.square(read(X, i)).sum() * (i + 1) for i in range(turns))

    np.testing.assert_allclose(run(3), expected(3), rtol=1e-4)
    count = len(plans)
    np.testing.assert_allclose(run(20), expected(20), rtol=1e-4)
    assert len(plans) == count
    np.testing.assert_allclose(run(24), expected(24), rtol=1e-4)  # the end of the axis cuts windows short


@pytest.mark.parametrize("name", READS)
def test_captured_loops_and_their_gradients(name, plans):
    function = looping(READS[name])
    compiled, x = paddle.jit.to_static(function, full_graph=True), paddle.to_tensor(X, stop_gradient=False)
    check_loop(lambda turns: compiled(x, paddle.to_tensor(turns)).item(), READS[name], plans)
    found, expected = (paddle.grad(f(x, paddle.to_tensor(24)), x)[0] for f in (compiled, function))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("format", [".json", ".pdmodel"])
@pytest.mark.parametrize("name", ["between", "window"])
def test_loaded_loops(name, format, plans, tmp_path):
    specs = [static.InputSpec(X.shape), static.InputSpec([], "int64")]
    paddle.jit.save(paddle.jit.to_static(looping(READS[name])), path := f"{tmp_path}/loop{format}", specs)
    loaded = paddle.jit.load(path)
    check_loop(lambda turns: loaded(paddle.to_tensor(X), paddle.to_tensor(turns)).item(), READS[name], plans)


def test_a_position_beyond_the_axis_is_an_error():
    compiled = paddle.jit.to_static(looping(READS["between"]), full_graph=True)
    with pytest.raises(IndexError, match="24"):
        compiled(paddle.to_tensor(X), paddle.to_tensor(25))
