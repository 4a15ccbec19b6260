"""`recompute` under `to_static`."""

import numpy as np

import paddle
from paddle import nn
from paddle.distributed.fleet.utils import recompute
from yuloh.engine import residuals


def model_and_input():
    paddle.seed(1)
    layers = [[nn.Linear(8, 64), nn.BatchNorm1D(64), nn.GELU(), nn.Dropout(), nn.Linear(64, 8)] for _ in range(3)]
    return nn.LayerList(nn.Sequential(*block) for block in layers), paddle.randn([256, 8])


def gradients(wrap, inside=False):
    blocks, x = model_and_input()

    def loss(x):
        for block in blocks:
            x = x + wrap(block, x)
        total = x.square().mean()
        if inside:
            total.backward()
        return total

    total = paddle.jit.to_static(loss, full_graph=True)(x)
    if not inside:
        total.backward()
    return [item.numpy() if item.stop_gradient else item.grad.numpy() for item in blocks.parameters()]


def test_it_keeps_less_and_gives_the_same_gradients(monkeypatch):
    kept, split = [], residuals.split

    def measured(*arguments):
        found = split(*arguments)
        kept.append(sum(value.size for value in found.residuals))
        return found

    monkeypatch.setattr(residuals, "split", measured)
    expected, plain = gradients(lambda block, x: block(x)), max(kept)
    kept.clear()
    for found in (gradients(recompute), gradients(recompute, inside=True)):
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5)
    assert kept[0] < plain / 5
