"""Datasets, samplers and collation. Literal orders are the ones that Paddle 3.3.1 gives."""

import numpy as np
import pytest

import paddle
from paddle import io


class Count(io.IterableDataset):
    def __init__(self, stop):
        self.stop = stop

    def __iter__(self):
        return iter(range(self.stop))


def listed(loader):
    return [batch.tolist() for batch in loader]


def test_datasets_combine():
    assert io.ComposeDataset([[1, 2], [(3, 4), (5, 6)]])[1] == (2, 5, 6)
    joined = io.ConcatDataset([[1], [], [2, 3]])
    assert (list(joined), joined[-1], len(joined)) == ([1, 2, 3], 3, 3)
    assert list(io.ChainDataset([Count(2), Count(3)])) == [0, 1, 0, 1, 2]
    assert list(io.Subset(joined, [2, 0])) == [3, 1]
    rows = io.TensorDataset([paddle.to_tensor([[1, 2], [3, 4]]), paddle.to_tensor([5, 6])])
    assert [field.tolist() for field in rows[1]] == [[3, 4], 6]


def test_random_split_deals_every_sample_once_and_follows_the_seed():
    def split(seed):
        paddle.seed(seed)
        return [list(part) for part in io.random_split(range(10), [0.25, 0.25, 0.5])]

    assert [len(part) for part in split(0)] == [3, 2, 5]
    assert sorted(np.concatenate(split(0))) == list(range(10))
    assert split(0) == split(0) != split(1)


def test_random_samplers_draw_as_paddle_does():
    np.random.seed(0)
    assert list(io.RandomSampler(range(6))) == [5, 2, 1, 3, 0, 4]
    assert list(io.RandomSampler(range(6), True, 4)) == [5, 2, 4, 0]
    assert list(io.RandomSampler(range(6), False, 4)) == [3, 5, 1, 2]
    assert list(io.WeightedRandomSampler([1, 2, 3], 5)) == [2, 1, 1, 2, 1]
    assert list(io.WeightedRandomSampler([1, 2, 3], 2, False)) == [2, 1]
    assert sorted(io.SubsetRandomSampler([7, 5, 6])) == [5, 6, 7]


def test_trainers_share_the_batches():
    shares = [io.DistributedBatchSampler(range(15), 2, 3, rank) for rank in range(3)]
    assert list(map(list, shares)) == [[[0, 1], [6, 7], [12]], [[2, 3], [8, 9], [13]], [[4, 5], [10, 11], [14]]]
    assert list(io.DistributedBatchSampler(range(17), 2, 3, 2))[-1] == [16, 0]
    assert list(io.DistributedBatchSampler(range(17), 4, 3, 1, drop_last=True)) == [[4, 5, 6, 7]]
    shuffled = io.DistributedBatchSampler(range(7), 2, 2, 0, shuffle=True)
    assert [list(shuffled), list(shuffled)] == [[[6, 2], [3, 0]], [[0, 2], [0, 4]]]
    shuffled.set_epoch(0)
    assert list(shuffled) == [[6, 2], [3, 0]]


@pytest.mark.parametrize("dataset", [range(5), Count(5)])
def test_batch_sizes(dataset):
    assert listed(io.DataLoader(dataset, batch_size=2)) == [[0, 1], [2, 3], [4]]
    assert listed(io.DataLoader(dataset, batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    assert list(io.DataLoader(dataset, batch_size=None)) == [0, 1, 2, 3, 4]


def test_default_collation():
    sample = {"pair": (1, 0.5), "name": "a", "row": np.ones(3, "float32"), "tensor": paddle.to_tensor([2], "int32")}
    (batch,) = io.DataLoader([sample] * 2, batch_size=2)
    assert batch["name"] == ["a", "a"]
    tensors = [*batch["pair"], batch["row"], batch["tensor"]]
    assert [t.tolist() for t in tensors] == [[1, 1], [0.5, 0.5], [[1, 1, 1]] * 2, [[2], [2]]]
    assert [t.dtype for t in tensors] == [paddle.int64, paddle.float64, paddle.float32, paddle.int32]


@pytest.mark.parametrize("options", [{}, {"batch_size": None}, {"collate_fn": lambda samples: samples[0]}])
def test_a_batch_does_not_share_the_datasets_memory(options):
    rows = np.zeros((1, 2), "float32")
    (batch,) = io.DataLoader(rows, **options)
    batch.fill_(1)
    assert not rows.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: list(io.DataLoader([np.ones(2), np.ones(3)], batch_size=2)), ValueError, r"\[\[2\], \[3\]\]"),
        (lambda: list(io.DataLoader([(1,), (1, 2)], batch_size=2)), RuntimeError, r"\[1, 2\] fields"),
        (lambda: list(io.DataLoader([None])), TypeError, "NoneType"),
        (lambda: io.DataLoader([1], batch_size=0), AssertionError, "batch_size .* 0"),
        (lambda: io.DataLoader([1], batch_sampler=[[0]], shuffle=True), AssertionError, "batch_sampler"),
        (lambda: io.DataLoader(Count(1), shuffle=True), ValueError, "shuffled"),
        (lambda: len(io.DataLoader(Count(1))), ValueError, "no length"),
        (lambda: io.TensorDataset([[1], [1, 2]]), AssertionError, r"\[1, 2\]"),
        (lambda: io.random_split(range(3), [4, -1]), ValueError, "3 samples"),
        (lambda: io.RandomSampler(range(3), num_samples=4), ValueError, "4 of 3"),
        (lambda: list(io.WeightedRandomSampler([1, 0], 2, False)), AssertionError, "at least 2"),
        (lambda: io.DistributedBatchSampler([1], 1, 2, 2), AssertionError, "no rank 2"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
