"""Tensors that are not row-major in memory must alias as if they were."""

import numpy as np
import pytest

import paddle


def test_a_write_through_a_flattened_alias_reaches_the_weight():
    conv = paddle.nn.Conv2D(3, 4, 2)
    expected, row, turned = conv.weight.numpy(), conv.weight.data[1], conv.weight.detach().transpose([3, 2, 1, 0])
    conv.weight.data.view(-1)[13] = expected.ravel()[13] = 7
    np.testing.assert_array_equal(conv.weight.numpy(), expected)
    np.testing.assert_array_equal(row.numpy(), expected[1])
    np.testing.assert_array_equal(turned.numpy(), expected.T)


@pytest.mark.parametrize("key", [np.s_[1], np.s_[:1], np.s_[1, 2:4], np.s_[0, 1, 2]])
def test_a_part_of_a_channels_last_result_flattens_to_a_view(key):
    with paddle.no_grad():
        y = paddle.nn.Conv2D(3, 8, 1)(paddle.rand([2, 3, 20, 20]))
    assert not y._data.flags.c_contiguous
    expected, reversed_rows = y.numpy(), y[:, :, ::-1]
    y[key].reshape([-1])[3] = expected[key].reshape(-1)[3] = 100
    np.testing.assert_array_equal(y.numpy(), expected)
    np.testing.assert_array_equal(reversed_rows.numpy(), expected[:, :, ::-1])


def test_a_reshape_that_copies_in_paddle_leaves_its_source_alone():
    with paddle.no_grad():
        y = paddle.nn.Conv2D(3, 8, 1)(paddle.rand([2, 3, 20, 20]))
    before = y.numpy()
    y[:, :4].reshape([-1]).zero_()
    np.testing.assert_array_equal(y.numpy(), before)
