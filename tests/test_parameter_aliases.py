"""Paddle 3's second names for parameters, and the positions that Paddle 2 had."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import paddle
from paddle import nn
from paddle.nn import functional as F

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: paddle.add(input=x, other=x), X + X),
        (lambda x: x.sum(dim=0), X.sum(0)),
        (lambda x: paddle.amax(input=x, dim=1), X.max(1)),
        (lambda x: paddle.concat(tensors=[x, x], dim=1), np.hstack([X, X])),
        (lambda x: paddle.pow(input=x, exponent=2), X**2),
        (lambda x: paddle.zeros(size=[2]), np.zeros(2)),
        (lambda x: x.view(size=[3, 2]), X.reshape(3, 2)),
        (lambda x: x.clone().add_(other=x), X + X),
        (lambda x: paddle.transpose(input=x, dim0=0, dim1=1), X.T),
        (lambda x: paddle.gather(input=x, dim=1, index=paddle.to_tensor([[2], [0]])), [[2], [3]]),
        (lambda x: x.index_select(1, paddle.to_tensor([2])), X[:, [2]]),
        (lambda x: x.index_add(0, paddle.to_tensor([1]), x[:1], alpha=2), [X[0], X[1] + 2 * X[0]]),
        (lambda x: x.median(dim=0)[0], X[0]),
        (lambda x: F.dropout(input=x, training=False), X),
        (lambda x: nn.Hardshrink(lambd=2.5)(input=x), X * (X > 2.5)),
        (lambda x: paddle.cumprod(x, 1, "float64"), X.cumprod(1)),
    ],
)
def test_an_alias_means_its_parameter(call, expected):
    x = paddle.to_tensor(X)
    for function in (call, call, paddle.jit.to_static(call)):  # the second call finds a plan
        assert_array_equal(function(x).numpy(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: paddle.add(x, x, input=x), "both 'x' and its alias 'input'"),
        (lambda x: paddle.sum(x, 0, dim=1), "both 'axis'"),
        (lambda x: paddle.abs(x, None, 1), "too many arguments"),
        (lambda x: paddle.add(x), "missing the required argument 'y'"),
        (lambda x: paddle.max(x, dim=0), "'dim'"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call(paddle.ones([2]))


def test_signatures_show_no_aliases():
    assert inspect.getfullargspec(paddle.abs)[:4] == (["x", "name"], None, None, (None,))
    assert list(inspect.signature(nn.Conv2D.forward).parameters) == ["self", "x"]
    assert inspect.signature(nn.LayerNorm).parameters["weight_attr"].kind is inspect.Parameter.KEYWORD_ONLY


def test_layers_take_the_positions_of_paddle_2():
    conv = nn.Conv2D(1, 2, 1, 1, 0, 1, 1, "zeros", None, False, "NHWC")
    assert conv.bias is None and conv(input=paddle.ones([1, 3, 3, 1])).shape == [1, 3, 3, 2]
    assert nn.LayerNorm(2, 1e-5, False).weight is None and nn.GroupNorm(1, 2, 1e-5, None, False).bias is None
    assert nn.LayerNorm(2, eps=0.5)._epsilon == 0.5 and not nn.LayerList(modules=[conv]).parameters(recurse=False)


def test_paddle_2_positions_of_dropout_are_told_by_their_types():
    x = paddle.ones([50, 4])
    kept = paddle.nn.Dropout(0.5, 0, "downscale_in_infer")(x).numpy()
    assert {tuple(row) for row in kept} == {(0, 0, 0, 0), (1, 1, 1, 1)}
    assert paddle.nn.Dropout(0.5, None, "downscale_in_infer").eval()(x).unique().tolist() == [0.5]
    assert paddle.nn.functional.dropout(x, 0.5, None, False, "downscale_in_infer").unique().tolist() == [0.5]
    assert x.unique().tolist() == [1]


@pytest.mark.parametrize("sparse", [False, True])
def test_paddle_2_positions_of_embedding_are_told_by_their_types(sparse):
    layer, ids = paddle.nn.Embedding(3, 2, None, sparse, paddle.nn.initializer.Constant(5)), paddle.to_tensor([1])
    for rows in (layer(ids), paddle.nn.functional.embedding(ids, layer.weight, None, sparse)):
        rows.backward()
        assert (rows.tolist(), layer.weight.grad.is_selected_rows()) == ([[5, 5]], sparse)


def test_a_max_norm_of_zero_is_no_limit():
    assert paddle.nn.functional.embedding(paddle.to_tensor([0]), paddle.ones([1, 2]), max_norm=0).tolist() == [[1, 1]]


def test_padding_by_a_numpy_integer():
    assert paddle.nn.Pad2D(np.int64(1))(paddle.ones([1, 1, 2, 2])).shape == [1, 1, 4, 4]
