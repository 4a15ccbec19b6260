"""A program that meets many shapes is traced a bounded number of times."""

import numpy as np
import pytest

import paddle
from paddle import nn, static
from yuloh.program.tracing import Tracer


@pytest.fixture
def traced(monkeypatch):
    """The operators that runs have traced."""
    ops, step = [], Tracer.step
    monkeypatch.setattr(Tracer, "step", lambda self, op: (ops.append(op), step(self, op))[1])
    return ops


def program_for(function, shape):
    main = static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(main):
            x = static.data("x", shape)
            x.stop_gradient = False
            y = function(x)
            return main, [y, *static.gradients(y * y, x)]
    finally:
        paddle.disable_static()


def check(function, main, fetched, shapes):
    for shape in shapes:
        x = paddle.randn(shape)
        x.stop_gradient = False
        y = function(x)
        results = static.Executor().run(main, {"x": x.numpy()}, fetched)
        for got, expected in zip(results, [y, *paddle.grad(y * y, x)], strict=True):
            np.testing.assert_allclose(got, expected.numpy(), rtol=1e-4, atol=1e-5)


def test_later_shapes_are_not_traced(traced):
    convolution = nn.Conv2D(3, 8, 3, stride=2, padding=1)

    def network(x):
        features = nn.functional.max_pool2d(nn.functional.relu(convolution(x)), 2)
        return features.reshape([paddle.shape(x)[0], 8, -1]).mean(-1)

    main, fetched = program_for(network, [None, 3, None, None])
    check(network, main, fetched, [(8, 3, 20, 24), (9, 3, 33, 19), (10, 3, 25, 30)])
    traced.clear()
    check(network, main, fetched, [(15, 3, 17, 40), (12, 3, 64, 31), (11, 3, 22, 18)])
    assert not traced


def test_shapes_that_break_an_assumption_are_still_right():
    def network(x):
        return (x[:5, 1:] * x.sum(0)[1:]).squeeze()

    main, fetched = program_for(network, [None, None])
    check(network, main, fetched, [(8, 16), (9, 17), (12, 10), (3, 7), (1, 4), (6, 2), (2, 9), (20, 20), (9, 9)])
