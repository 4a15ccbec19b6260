import numpy as np

import paddle
from paddle import nn
from yuloh.engine.cpu.memory import ALLOCATOR


def test_a_compiled_backward_pass_frees_activations_as_it_goes(monkeypatch):
    layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, activation="gelu")
    net, x = nn.TransformerEncoder(layer, 4), paddle.randn([16, 64, 64])
    expected = paddle.grad((net(x) * x).sum(), net.parameters())
    loss = paddle.jit.to_static(lambda x: (net(x) * x).sum(), full_graph=True)(x)

    lent, allocate = [], ALLOCATOR.allocate

    def watched(*arguments):
        lent.append(sum(entry[1] for entry in ALLOCATOR._lent.values() if entry[0]() is not None))
        return allocate(*arguments)

    monkeypatch.setattr(ALLOCATOR, "allocate", watched)
    loss.backward()
    assert lent[0] - lent[-1] > 8 << 20
    for parameter, gradient in zip(net.parameters(), expected):
        np.testing.assert_allclose(parameter.grad.numpy(), gradient.numpy(), rtol=1e-3, atol=2e-3)
