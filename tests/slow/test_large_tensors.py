"""`make large`: tensors of more than 2**31 elements. It needs 10 GB of memory."""

import pytest

import paddle
import paddle.nn.functional as F
from yuloh.engine.cpu.memory import ALLOCATOR

SIDE = 46_400
COUNT = SIDE * SIDE
assert COUNT > 2**31


@pytest.fixture
def marked():
    """Bytes that are all zero but one near the start and one near the end."""
    x = paddle.zeros([SIDE, SIDE], "uint8")
    x[0, 1], x[-1, -3] = 3, 7
    yield x
    ALLOCATOR.release()


def test_elementwise_operators_and_reductions(marked):
    assert (marked + 1).sum().item() == COUNT + 10
    assert marked.sum(0)[-3] == marked.max(1)[-1] == marked.max() == 7
    assert marked.flatten().argmax().item() == COUNT - 3


def test_movement_and_indexing(marked):
    assert marked.t().contiguous()[-3, -1] == marked.flip(0).contiguous()[0, -3] == 7
    assert marked.flatten()[paddle.to_tensor([1, COUNT - 3])].tolist() == [3, 7]
    marked[paddle.to_tensor([SIDE - 2])] = marked[paddle.to_tensor([SIDE - 1])]
    assert paddle.concat([marked[-1:], marked])[-2, -3] == 7


def test_products_and_windows():
    steps = paddle.arange(SIDE, dtype="float32")
    table = steps[:, None].tile([1, 2]) @ paddle.ones([2, SIDE])
    assert table[-1, -1] == table[-1, 0] == 2 * (SIDE - 1)
    assert (table @ paddle.ones([SIDE, 1]) / SIDE)[-1].item() == pytest.approx(2 * (SIDE - 1), 1e-3)
    assert table.mean().item() == pytest.approx(SIDE - 1, 1e-5)
    image = table[None, None]
    assert F.max_pool2d(image, 8)[0, 0, -1, -1] == 2 * (SIDE - 1)
    assert F.conv2d(image, paddle.ones([1, 1, 1, 2]), stride=(SIDE - 1, 100))[0, 0, -1, -1] == 4 * (SIDE - 1)
