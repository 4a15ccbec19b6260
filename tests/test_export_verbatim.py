"""Operators that are no arithmetic are saved as Paddle's own, and compute the same when they are loaded."""

import numpy as np
import pytest
from test_export import assert_same, runner, save

import paddle
from operator_checks import listed
from paddle import geometric, linalg
from paddle.static import InputSpec
from paddle.vision import ops


def inputs(count):
    """Boxes, their scores and their categories."""
    rng = np.random.default_rng(count)
    corners = rng.random((count, 2)) * 8
    boxes = np.hstack([corners, corners + 3 + rng.random((count, 2)) * 4])
    return boxes.astype("float32"), rng.random(count).astype("float32"), np.sort(rng.integers(0, 3, count))


def counts(boxes):
    return paddle.shape(boxes)[:1].astype("int32")


def image():
    return paddle.arange(8 * 16 * 16, dtype="float32").reshape([1, 8, 16, 16]).sin()


def gram(boxes):
    return boxes.T @ boxes / 100 + paddle.eye(4)


def levels(boxes, *_):
    parts, places, sizes = ops.distribute_fpn_proposals(boxes * 30, 2, 4, 3, 160, rois_num=counts(boxes))
    return [*parts, places, *sizes]


CASES = {
    "nms": lambda boxes, scores, ids: ops.nms(boxes, 0.2, scores, top_k=4),
    "nms by category": lambda boxes, scores, ids: ops.nms(boxes, 0.1, scores, ids, [0, 2]),
    "matrix_nms": lambda boxes, scores, ids: ops.matrix_nms(
        boxes[None], scores[None, None], 0.1, 0.1, 9, 8, background_label=-1
    )[:2],
    "roi_align": lambda boxes, *_: ops.roi_align(image(), boxes, counts(boxes), (2, 3), 0.5),
    "psroi_pool": lambda boxes, *_: ops.psroi_pool(image(), boxes, counts(boxes), 2),
    "distribute_fpn_proposals": levels,
    "unique": lambda boxes, scores, ids: paddle.unique(ids, True, True, True),
    "bincount": lambda boxes, scores, ids: paddle.bincount(ids, scores, 5),
    "graph_send_recv": lambda boxes, scores, ids: geometric.segment_max(boxes, ids),
    "triangular_solve": lambda boxes, *_: linalg.cholesky_solve(gram(boxes), linalg.cholesky(gram(boxes))),
    "svd": lambda boxes, *_: linalg.pinv(gram(boxes)),
    "svd in lstsq": lambda boxes, *_: linalg.lstsq(gram(boxes), gram(boxes) + 1)[::2],
    "fft_c2r": lambda boxes, *_: paddle.fft.irfft(paddle.fft.rfft(boxes, 6) * 2j),
}


def specs():
    return [InputSpec([None, *x.shape[1:]], x.dtype.name) for x in inputs(1)]


def check(name, run):
    for arrays in map(inputs, (7, 12)):
        assert_same(run(*arrays), [y.numpy() for y in listed(CASES[name](*map(paddle.to_tensor, arrays)))])


@pytest.mark.parametrize("formats", [(".json", ".pdmodel"), (".pdmodel", ".json")])
@pytest.mark.parametrize("name", CASES)
def test_saving_and_converting(name, formats, tmp_path):
    model = CASES[name]
    for index, format in enumerate(formats):
        path = save(model, tmp_path / f"model{index}{format}", specs())
        check(name, runner(path))
        model = paddle.jit.load(path)
        assert name.split()[0] in [op.type for op in model.program().global_block().ops]


def test_suppression_in_onnx(tmp_path):
    check("nms", runner(save(CASES["nms"], tmp_path / "model.onnx", specs())))
    with pytest.raises(NotImplementedError, match="operator nms"):
        save(CASES["nms by category"], tmp_path / "model.onnx", specs())


def test_a_loaded_range_keeps_its_length_when_saved_again(tmp_path):
    function, x = (lambda x: ops.prior_box(x, x, [2.0])[0]), image()
    first = save(function, tmp_path / "first.json", [x])
    second = save(paddle.jit.load(first), tmp_path / "second.json", [x])
    assert_same(runner(second)(x), [function(x).numpy()])
