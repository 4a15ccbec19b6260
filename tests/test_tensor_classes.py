"""Which values are instances of `paddle.Tensor`, as libraries ask."""

import pickle

import paddle
from paddle import nn, static


def test_the_variables_of_static_mode_are_no_tensors():
    with paddle.pir_utils.OldIrGuard(), static.program_guard(static.Program(), static.Program()):
        layer = nn.Linear(2, 2)
        for var in (layer(static.data("x", [None, 2])), layer.weight):
            assert paddle.is_tensor(var) and not isinstance(var, paddle.Tensor)
        assert layer.parameters()[0] is layer.weight


def test_eager_tensors_have_the_public_class_itself():
    x = paddle.ones([2])
    for made in (x, x + 1, x[0], paddle.Tensor([1.0]), pickle.loads(pickle.dumps(x))):
        assert type(made) is paddle.Tensor
    assert type(x).__name__ == "Tensor" and isinstance(nn.Linear(1, 1).weight, paddle.Tensor)


def test_to_static_sees_tensors_with_their_patches(monkeypatch):
    monkeypatch.setattr(paddle.Tensor, "tripled", lambda self: self * 3, raising=False)

    @paddle.jit.to_static(full_graph=True, input_spec=[static.InputSpec([None])])
    def run(x):
        y = x + 1
        assert isinstance(y, paddle.Tensor) and not isinstance(y.shape[0], paddle.Tensor)
        return y.tripled()

    assert run(paddle.ones([2])).tolist() == [6, 6]


def test_a_subclass_is_an_operand():
    class Mine(paddle.Tensor):
        pass

    assert (Mine([1.0]) + 1).tolist() == [2]
