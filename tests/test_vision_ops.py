"""The layers and file functions of `paddle.vision.ops`, and what the operator records leave out."""

import numpy as np
import pytest
from PIL import Image

import paddle
from paddle.vision import ops
from yuloh.ops.detection import multiclass_nms

BOXES = [[0.0, 0, 3, 3], [1, 1, 9, 8], [0, 2, 7, 9]]


@pytest.mark.parametrize(
    ("layer", "function", "options"),
    [
        (ops.RoIPool, ops.roi_pool, {}),
        (ops.PSRoIPool, ops.psroi_pool, {}),
        (ops.RoIAlign, ops.roi_align, {}),
        (ops.RoIAlign, ops.roi_align, {"aligned": False}),
    ],
)
def test_region_layers_pass_their_settings_on_and_refuse_non_finite_boxes(layer, function, options):
    x, boxes, counts = paddle.randn([2, 12, 6, 6]), paddle.to_tensor(BOXES), paddle.to_tensor([1, 2], "int32")
    pool = layer((2, 3), 0.5)
    np.testing.assert_array_equal(pool(x, boxes, counts, **options), function(x, boxes, counts, (2, 3), 0.5, **options))
    with pytest.raises(ValueError, match="must be finite"):
        pool(x, boxes / 0, counts)


def test_a_deformable_layer_without_offsets_is_a_convolution():
    window = {"stride": [2, 1], "padding": 1, "dilation": 2, "groups": 2}
    layer = ops.DeformConv2D(4, 6, [2, 3], deformable_groups=2, **window)
    layer.bias.set_value(paddle.randn([6]))
    x, mask = paddle.randn([2, 4, 6, 7]), paddle.full([2, 12, 3, 5], 0.5)
    found = layer(x, paddle.zeros([2, 24, 3, 5]), mask)
    expected = paddle.nn.functional.conv2d(x / 2, layer.weight, layer.bias, **window)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    gradients = (paddle.grad(y.square().sum(), layer.weight)[0] for y in (found, expected))
    np.testing.assert_allclose(*gradients, atol=1e-3)
    assert list(ops.DeformConv2D(1, 1, 1, bias_attr=False).state_dict()) == ["weight"]


def test_nms_within_categories_and_with_a_limit():
    boxes, scores = paddle.to_tensor(BOXES), paddle.to_tensor([0.1, 0.5, 0.9])
    assert ops.nms(boxes, 0.3, scores).tolist() == [2, 0]
    assert ops.nms(boxes, 0.3, scores, top_k=1).tolist() == [2]
    assert ops.nms(boxes, 0.3, scores, paddle.to_tensor([0, 0, 1]), [0, 1], top_k=2).tolist() == [2, 1]


def test_multiclass_nms_with_a_box_for_each_class():
    boxes = paddle.to_tensor([[BOXES[0], BOXES[1]], [BOXES[1], BOXES[2]], [BOXES[0], BOXES[2]]])
    scores, counts = paddle.to_tensor([[0.5, 0.25], [0.75, 0.5], [0, 1]]), paddle.to_tensor([2, 1], "int32")
    rows, positions, counts = multiclass_nms(boxes, scores, counts, 0.1, -1, -1, background_label=-1)
    assert rows.tolist() == [[0, 0.5, *BOXES[0]], [0, 0.75, *BOXES[1]], [1, 0.5, *BOXES[2]], [1, 1, *BOXES[2]]]
    assert (positions.flatten().tolist(), counts.tolist()) == ([0, 2, 3, 5], [3, 1])


@pytest.mark.parametrize(
    ("colour", "mode", "expected"),
    [
        ((200, 100, 50), "unchanged", [200, 100, 50]),
        ((200, 100, 50), "gray", [124]),
        (90, "unchanged", [90]),
        (90, "rgb", [90, 90, 90]),
    ],
)
def test_a_jpeg_file_is_read_and_decoded(tmp_path, colour, mode, expected):
    Image.new("L" if colour == 90 else "RGB", (7, 5), colour).save(path := tmp_path / "flat.jpg", quality=100)
    data = ops.read_file(str(path))
    assert (data.dtype, data.numpy().tobytes()) == (paddle.uint8, path.read_bytes())
    image = ops.decode_jpeg(data, mode)
    assert (image.dtype, image.shape) == (paddle.uint8, [len(expected), 5, 7])
    np.testing.assert_allclose(image.numpy().reshape(-1, 35).T, [expected] * 35, atol=1)


def test_files_that_are_missing_cut_short_or_no_jpeg(tmp_path):
    with pytest.raises(FileNotFoundError):
        ops.read_file(tmp_path / "absent.jpg")
    for name in ("noise.jpg", "noise.png"):
        Image.effect_noise((32, 32), 50).save(tmp_path / name)
    jpeg, png = ops.read_file(tmp_path / "noise.jpg"), ops.read_file(tmp_path / "noise.png")
    for data in (jpeg[:-100], jpeg[:0], png):
        with pytest.raises(ValueError, match="not a whole JPEG"):
            ops.decode_jpeg(data)
    with pytest.raises(ValueError, match="vector of uint8"):
        ops.decode_jpeg(jpeg.astype("int32"))
    with pytest.raises(ValueError, match="mode must be"):
        ops.decode_jpeg(jpeg, "bgr")
