"""Sampling and renumbering graphs. The records cover segments and messages."""

import numpy as np
import pytest

import paddle
from paddle import geometric, incubate
from paddle import to_tensor as T


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


def test_tied_extremes_each_get_the_whole_gradient():
    x = T([1.0, 1.0, 0.0, -2.0], stop_gradient=False)
    incubate.segment_max(x, T([0, 0, 0, 2])).sum().backward()
    assert x.grad.tolist() == [1, 1, 0, 1]


def test_the_mean_of_integers_is_truncated():
    assert geometric.segment_mean(T([1, 2, -1, -2]), T([0, 0, 2, 2])).tolist() == [1, 0, -1]


def test_reindexing():
    x, neighbors, counts = T([5, 1]), [T([9, 1]), T([7, 9])], [T([1, 1]), T([0, 2])]
    assert lists(geometric.reindex_graph(x, T([9, 1, 7, 9]), T([3, 1]))) == [[2, 1, 3, 2], [0, 0, 0, 1], [5, 1, 9, 7]]
    expected = [[2, 1, 3, 2], [0, 1, 1, 1], [5, 1, 9, 7]]
    assert lists(geometric.reindex_heter_graph(x, neighbors, counts)) == expected
    assert lists(incubate.graph_reindex(x, paddle.concat(neighbors), paddle.concat(counts))) == expected
    with pytest.raises(ValueError, match="the size is 3, not 2"):
        geometric.reindex_graph(x, T([9, 1]), T([2, 1]))


@pytest.mark.parametrize(("degree", "size"), [(5, 2), (100, 90)])
def test_neighbors_are_distinct_and_equally_likely(degree, size):
    paddle.seed(0)
    row, colptr, nodes = paddle.arange(degree + 1) + 10, T([0, 1, degree + 1]), T([0] + [1] * 2000)
    found, counts, ids = geometric.sample_neighbors(row, colptr, nodes, size, row * 2, True)
    assert counts.tolist() == [1] + [size] * 2000 and found[0] == 10 and (ids == found * 2).all()
    drawn = np.sort(found.numpy()[1:].reshape(-1, size)) - 11
    assert np.diff(drawn).all()
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / 2000, size / degree, atol=0.04)


def test_weighted_neighbors():
    paddle.seed(0)
    graph, nodes = (T([0, 1, 2]), T([0, 3])), paddle.zeros([4000], "int64")
    found, _ = geometric.weighted_sample_neighbors(*graph, T([1.0, 0.0, 3.0]), nodes, 1)
    np.testing.assert_allclose(np.bincount(found.numpy()) / 4000, [0.25, 0, 0.75], atol=0.03)
    with pytest.raises(ValueError, match="must not be negative"):
        geometric.weighted_sample_neighbors(*graph, T([1.0, -1.0, 3.0]), nodes, 1)


def test_two_hops():
    found = incubate.graph_khop_sampler(T([1, 2, 0, 3, 0]), T([0, 2, 4, 5, 5]), T([1]), [5, 5], paddle.arange(5), True)
    assert lists(found) == [[[1], [2], [0], [3]], [[0], [0], [1], [1]], [1, 0, 3, 2], [0], [2, 3, 0, 1]]
