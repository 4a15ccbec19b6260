"""`as_strided`, `unfold`, `as_real` and `as_complex` share their base's memory."""

import numpy as np
import pytest

import paddle


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_writes_reach_the_base_and_the_view(dtype):
    x = paddle.zeros([3, 4], dtype)
    x.as_strided([3], [5], x.itemsize).fill_(1)
    windows = x[1:].unfold(-1, 2, 2)
    windows[1, 0] = 2
    x[1, 0] = 3
    assert x.tolist() == [[0, 1, 0, 0], [3, 0, 1, 0], [2, 2, 0, 1]]
    assert windows.tolist() == [[[3, 0], [1, 0]], [[2, 2], [0, 1]]]


def test_views_of_a_result_in_another_layout():
    y = paddle.nn.functional.conv2d(paddle.rand([2, 16, 20, 20]), paddle.rand([16, 16, 3, 3]))
    expected = y.numpy()
    windows, run = y.unfold(2, 3, 2), y.as_strided([4], [7], 8)
    run.zero_()
    expected.ravel()[2:30:7] = 0
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(windows + 0, np.lib.stride_tricks.sliding_window_view(expected, 3, 2)[:, :, ::2])


def test_a_write_through_windows_is_part_of_the_history():
    x = paddle.ones([5]).requires_grad_()
    y = x * 2
    y.unfold(0, 2, 3).scale_(3)
    (y.sum() + y.unfold(0, 4, 1).sum()).backward()
    assert x.grad.tolist() == [12, 18, 6, 18, 12]


def test_complex_numbers_and_their_parts():
    parts = paddle.zeros([2, 2])
    numbers = parts.as_complex()
    parts[0, 1] = 2
    paddle.view_as_real(input=numbers)[1, 0] = 3
    assert (numbers.tolist(), parts.tolist()) == ([2j, 3], [[0, 2], [3, 0]])
    assert parts.T.as_complex().tolist() == [3j, 2]
    assert paddle.arange(6.0).reshape([2, 3])[:, 1:].as_complex().tolist() == [1 + 2j, 4 + 5j]
