"""The less common optimizers. The trajectories are Paddle 3.3.1's."""

import numpy as np
import pytest

import paddle
from paddle.incubate import LookAhead, ModelAverage
from paddle.optimizer import ASGD, LBFGS, SGD, NAdam, RAdam, Rprop
from yuloh.core.parameter import Parameter

GRADIENTS = [1, 2, -1, 0.5, 3, 1, -2, 1]
TRAJECTORIES = {
    NAdam: [0.9894355, 0.9798061, 0.9835492, 0.9805401, 0.9696885, 0.9648716, 0.9706258, 0.9662876],
    RAdam: [0.99, 0.9747369, 0.9687959, 0.9631286, 0.9515193, 0.9513426, 0.9512411, 0.9510961],
    Rprop: [0.99, 0.978, 0.978, 0.972, 0.9648, 0.95616, 0.95616, 0.95184],
    lambda rate, parameters: ASGD(rate, 3, parameters): [0.99, 0.975, 0.968333, 0.963333, 0.955, 0.94, *[0.933333] * 2],
    lambda rate, parameters: LookAhead(SGD(rate, parameters), 0.3, 3): [
        0.99, 0.97, 0.987, 0.982, 0.952, 0.9735, 0.9935, 0.9835,
    ],
}  # fmt: skip


@pytest.mark.parametrize("kind", TRAJECTORIES)
@pytest.mark.parametrize("way", ["numpy", "kernels"])
def test_trajectory_across_a_checkpoint(kind, way, backend, tmp_path):
    weight, path = Parameter(paddle.ones([2])), str(tmp_path / "state.pdopt")
    optimizer = kind(0.01, parameters=[weight])
    with backend(way):
        for index, (gradient, expected) in enumerate(zip(GRADIENTS, TRAJECTORIES[kind])):
            (weight * gradient).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
            np.testing.assert_allclose(weight.numpy(), expected, rtol=1e-6)
            if index == 3:
                paddle.save(optimizer.state_dict(), path)
                (optimizer := kind(0.01, parameters=[weight])).set_state_dict(paddle.load(path))


@pytest.mark.parametrize(
    ("window", "expected"),
    [((0.5, 2, 3), [1, 1.5, 2, 3.5, 4, 4.5, 6, 6.5, 7, 9]), ((0.15, 2, 10), [1, 1.5, 2, 3.5, 4, 5.5, 6, 7.5, 8, 9.5])],
)
def test_model_average(window, expected):
    weight = Parameter(paddle.zeros([1]))
    average = ModelAverage(window[0], [weight], *window[1:])
    for value, mean in enumerate(expected, 1):
        weight.set_value(paddle.full([1], value))
        weight.sum().backward()
        average.step()
        with average.apply(need_restore=value % 2):
            assert weight.item() == mean
        assert weight.item() == (value if value % 2 else mean)
        average.restore()
        assert weight.item() == value


def rosenbrock(**options):
    x, y = (Parameter(paddle.to_tensor(start, "float64")) for start in (-1.2, [1.0]))
    optimizer = LBFGS(parameters=[x, y], **options)

    def closure():
        optimizer.clear_grad()
        (loss := (100 * (y - x**2) ** 2 + (1 - x) ** 2).sum()).backward()
        return loss

    return optimizer, closure, lambda: [x.item(), y.item()]


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_finds_a_minimum(search):
    optimizer, closure, position = rosenbrock(line_search_fn=search, history_size=10)
    losses = [optimizer.step(closure).item() for _ in range(6)]
    assert losses[0] == pytest.approx(24.2)
    assert position() == pytest.approx([1, 1], abs=1e-4)


def test_lbfgs_resumes(tmp_path):
    ends = []
    for interrupted in (False, True):
        optimizer, closure, position = rosenbrock(max_iter=4)
        optimizer.step(closure)
        if interrupted:
            paddle.save(optimizer.state_dict(), path := str(tmp_path / "state.pdopt"))
            (optimizer := LBFGS(max_iter=4, parameters=optimizer._parameters())).set_state_dict(paddle.load(path))
        optimizer.step(closure)
        ends.append(position())
    assert ends[0] == ends[1]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Rprop, {"etas": (1.2, 0.5)}),
        (Rprop, {"learning_rate_range": (0.1, 1)}),
        (ASGD, {"batch_num": 0}),
        (NAdam, {"momentum_decay": -1}),
        (LBFGS, {"line_search_fn": "armijo"}),
        (LBFGS, {"weight_decay": 0.1}),
    ],
)
def test_bad_options(kind, options):
    with pytest.raises(ValueError, match="range" if "learning_rate_range" in options else next(iter(options))):
        kind(parameters=[Parameter(paddle.ones([1]))], **options)
