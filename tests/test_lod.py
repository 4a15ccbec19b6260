"""Tensors with sequence offsets: building, viewing, splitting and saving them."""

import io
import pickle

import numpy as np
import pytest

import paddle
from paddle import base

CPU = paddle.CPUPlace()


def nested(lod):
    tensor = base.LoDTensor()
    tensor.set(np.arange(lod[-1][-1], dtype="float32")[:, None], CPU)
    tensor.set_lod(lod)
    return tensor


def contents(tensor):
    return tensor.lod(), np.array(tensor).ravel().tolist()


def test_lengths_and_offsets():
    tensor = base.create_lod_tensor(np.zeros((5, 2)), [[2, 1], [2, 2, 1]], CPU)
    assert tensor.lod() == [[0, 2, 3], [0, 2, 4, 5]] and tensor.has_valid_recursive_sequence_lengths()
    tensor.set_recursive_sequence_lengths([[3, 3]])
    assert tensor.recursive_sequence_lengths() == [[3, 3]] and not tensor.has_valid_recursive_sequence_lengths()
    tensor.set_lod([])
    assert tensor.has_valid_recursive_sequence_lengths()
    column = base.create_lod_tensor([[1, 2], [3]], [[2, 1]], CPU)
    assert np.array(column).tolist() == [[1], [2], [3]] and column._dtype() == paddle.int64
    drawn = base.create_random_int_lodtensor([[40, 60]], [2], CPU, 3, 4)
    assert drawn.shape() == [100, 2] and set(np.array(drawn).flat) == {3, 4}
    for data in (np.zeros(4), [[1], [2, 3]]):
        with pytest.raises(AssertionError, match="lengths"):
            base.create_lod_tensor(data, [[2, 1]], CPU)


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([[0]], "no sequence"), ([[1, 5]], "start at 0"), ([[0, 4, 3, 5]], "never decrease"), ([[0, 4]], "5 rows"),
        ([[0, 3], [0, 2, 5]], "2 sequences in the next level"),
    ],
)  # fmt: skip
def test_wrong_offsets_are_refused(lod, message):
    with pytest.raises(ValueError, match=message):
        nested([[0, 5]]).set_lod(lod)


def test_split_merge_and_append():
    whole = nested([[0, 2, 4, 5, 6], [0, 1, 6, 8, 13, 15, 20]])
    first, second = whole.split([CPU, CPU])
    assert contents(first) == ([[0, 2, 4], [0, 1, 6, 8, 13]], list(range(13)))
    assert contents(second) == ([[0, 1, 2], [0, 2, 7]], list(range(13, 20)))
    many = whole.split(6)
    assert [part.shape()[0] for part in many] == [6, 7, 2, 5, 0, 0]
    assert contents(base.LoDTensor.merge([base.LoDTensor(), *many])) == contents(whole)
    first.append(second)
    assert contents(first) == contents(whole)
    with pytest.raises(ValueError, match="number of levels"):
        first.append(nested([[0, 1]]))
    whole.set_lod([])
    assert [part.shape()[0] for part in whole.split(3)] == [7, 7, 6]


def test_shrinking_gives_views():
    whole = nested([[0, 2, 4], [0, 2, 4, 6, 8], [0, 2, 5, 7, 10, 12, 15, 17, 20]])
    assert whole.shrink_levels(0, 2).lod() == [[0, 2, 4], [0, 5, 10, 15, 20]]
    assert whole.shrink_levels(1, 3).lod() == whole.lod()[1:]
    outer, part = whole.shrink_levels(0, 1), whole.shrink_in_level(1, 1, 3)
    assert contents(part) == ([[0, 2, 4], [0, 2, 5, 7, 10]], list(range(5, 15)))
    part.set(np.full((10, 1), -1, "float32"), CPU)
    assert contents(outer) == ([[0, 10, 20]], [*range(5), *[-1] * 10, *range(15, 20)])
    for shrink in (lambda: whole.shrink_levels(2, 4), lambda: whole.shrink_in_level(0, 1, 3)):
        with pytest.raises(IndexError, match="OutOfRange"):
            shrink()


@pytest.mark.parametrize("binary", [False, True])
def test_saving_keeps_the_offsets(binary):
    tensor = nested([[0, 2, 3], [0, 2, 4, 5]])
    paddle.save(tensor, stream := io.BytesIO(), use_binary_format=binary)
    data = stream.getvalue()
    assert contents(paddle.load(io.BytesIO(data))) == contents(tensor)
    if binary:
        assert np.frombuffer(data, "<u8", 10, 4).tolist() == [2, 24, 0, 2, 3, 32, 0, 2, 4, 5]
        with pytest.raises(ValueError, match="offsets are wrong"):
            paddle.load(io.BytesIO(data[:36] + b"\x09" + data[37:]))
    else:
        assert pickle.loads(data).shape == (5, 1)  # as Paddle reads it
