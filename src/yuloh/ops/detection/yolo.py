"""The boxes and the loss of a YOLOv3 head (Redmon and Farhadi, 2018). Here a box is its centre and its size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.engine import Value
from yuloh.ops.detection.arguments import check_shape, columns
from yuloh.ops.neural.activation import log1p_exp
from yuloh.ops.neural.classification import logistic_entropy

__all__ = ["yolo_box", "yolo_loss"]


def _anchor_sizes(anchors: Sequence[int], dtype: E.DType) -> np.ndarray:
    if not anchors or len(anchors) % 2:
        raise ValueError(f"anchors must be pairs of a width and a height, got {list(anchors)}")
    return np.array(anchors, dtype).reshape(-1, 2)


def _fields(x: Value, anchors: int, width: int) -> Value:
    """[N, anchors x width, H, W] as [N, anchors, H, W, width]."""
    return E.move_axis(E.reshape(x, [x.shape[0], anchors, width, *x.shape[2:]]), 2, -1)


def _predicted(logits: Value, anchors: np.ndarray, stride: int, stretch: float) -> list[Value]:
    """The centre's x and y, the width and the height, as fractions of the image."""
    fields, shape, centres, sizes = columns(logits), logits.shape[:-1], [], []
    for index, axis in enumerate((3, 2)):
        within = E.sigmoid(fields[index]) * stretch - (stretch - 1) / 2
        centres.append((E.iota(shape, axis, logits.dtype) + within) / shape[axis])
        sizes.append(E.exp(fields[2 + index]) * E.constant(anchors[:, index, None, None]) / (stride * shape[axis]))
    return centres + sizes


@operator("yolo_box", outputs=["Boxes", "Scores"])
def yolo_box(
    x: Value,
    img_size: Value,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Value, Value]:
    """Corners in pixels [N, M, 4] and class scores [N, M, classes]. Both are zero below `conf_thresh`."""
    x = E.stop_gradient(E.inexact(x))
    count = len(sizes := _anchor_sizes(anchors, x.dtype))
    check_shape("x", x, "N", count * (5 + class_num + iou_aware), "H", "W")
    check_shape("img_size", img_size, x.shape[0], 2)
    fit, x = E.split(x, [count * iou_aware, count * (5 + class_num)], 1)
    logits, objectness, classes = E.split(_fields(x, count, 5 + class_num), [4, 1, class_num], -1)
    confidence = E.sigmoid(objectness)
    if iou_aware:
        fit = E.sigmoid(E.expand_dims(fit, -1))
        confidence = E.power(confidence, 1 - iou_aware_factor) * E.power(fit, iou_aware_factor)

    box, lows, highs = _predicted(logits, sizes, downsample_ratio, scale_x_y), [], []
    extents = columns(E.reshape(E.cast(E.stop_gradient(img_size), x.dtype), [x.shape[0], 1, 1, 1, 2]))
    for centre, size, extent in zip(box[:2], box[2:], reversed(extents)):
        low, high = (centre - size / 2) * extent, (centre + size / 2) * extent
        lows.append(E.maximum(low, 0) if clip_bbox else low)
        highs.append(E.minimum(high, extent - 1) if clip_bbox else high)
    boxes, scores = (
        E.reshape(E.where(confidence < conf_thresh, 0, y), [x.shape[0], math.prod(y.shape[1:4]), y.shape[4]])
        for y in (E.stack(lows + highs, -1), confidence * E.sigmoid(classes))
    )
    return boxes, scores


def _overlap(a: Sequence[Value], b: Sequence[Value]) -> Value:
    width, height = (
        E.maximum(E.minimum(p + s / 2, q + t / 2) - E.maximum(p - s / 2, q - t / 2), 0)
        for p, s, q, t in zip(a[:2], a[2:], b[:2], b[2:])
    )
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height)


@operator("yolov3_loss", names={"gt_box": "GTBox", "gt_label": "GTLabel", "gt_score": "GTScore"}, outputs=["Loss"])
def yolo_loss(
    x: Value,
    gt_box: Value,
    gt_label: Value,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Value | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Value:
    """Each image's loss. True boxes are fractions of the image, and those without an area are padding."""
    sizes, count = _anchor_sizes(anchors, x.dtype), len(anchor_mask)
    if class_num < 1 or not anchor_mask or not all(0 <= index < len(sizes) for index in anchor_mask):
        raise ValueError(f"cannot take {list(anchor_mask)} of {len(sizes)} anchors for {class_num} classes")
    check_shape("x", x, "N", count * (5 + class_num), "H", "W")
    check_shape("gt_box", gt_box, x.shape[0], "boxes", 4)
    score = E.full(gt_box.shape[:2], 1, x.dtype) if gt_score is None else E.stop_gradient(gt_score)
    check_shape("gt_label", gt_label, *gt_box.shape[:2])
    check_shape("gt_score", score, *gt_box.shape[:2])
    (images, _, height, width), fields = x.shape, _fields(x, count, 5 + class_num)
    truth = columns(E.stop_gradient(E.cast(gt_box, x.dtype)))
    is_real, cells = (truth[2] >= 1e-6) & (truth[3] >= 1e-6), count * height * width

    # A true box is the job of the anchor most like it, in the cell that holds its centre.
    pixels = [truth[2] * (downsample_ratio * width), truth[3] * (downsample_ratio * height)]
    origin, priors = [E.constant(0)] * 2, [E.constant(side.copy()) for side in sizes.T]
    likeness = _overlap([*origin, *(E.expand_dims(side, -1) for side in pixels)], [*origin, *priors])
    best = E.squeeze(E.ARGMAX(likeness), -1)
    slots = np.array([anchor_mask.index(index) if index in anchor_mask else -1 for index in range(len(sizes))])
    slot = E.gather(E.constant(slots), [best])
    is_ours, centre = is_real & (slot >= 0), [truth[0] * width, truth[1] * height]
    column, row = (E.minimum(E.maximum(E.floor(at), 0), extent - 1) for at, extent in zip(centre, (width, height)))
    cell = E.where(is_ours, (slot * height + E.cast(row, E.INT64)) * width + E.cast(column, E.INT64), 0)
    image = E.iota(cell.shape)

    logits, _, classes = E.split(
        E.gather(E.reshape(fields, [images, cells, 5 + class_num]), [image, cell]), [4, 1, class_num], -1
    )
    dx, dy, *growths = columns(logits)
    placement = logistic_entropy(dx, centre[0] - column) + logistic_entropy(dy, centre[1] - row)
    for growth, side, prior in zip(growths, pixels, priors):
        placement += E.absolute(growth - E.log(E.where(is_ours, side / E.gather(prior, [best]), 1)))
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0.0
    is_label = E.cast(E.equal(E.expand_dims(gt_label, -1), E.iota(classes.shape, 2)), x.dtype)
    naming = E.reduce_sum(logistic_entropy(classes, smoothing + is_label * (1 - 2 * smoothing)), -1)
    found = E.where(is_ours, score * (placement * (2 - truth[2] * truth[3]) + naming), 0)

    # Any other prediction should see no object, unless it overlaps a true box well: then its weight is -1.
    guesses = _predicted(
        E.stop_gradient(E.narrow(fields, -1, 0, 4)), sizes[list(anchor_mask)], downsample_ratio, scale_x_y
    )
    overlap = _overlap([E.reshape(part, [images, cells, 1]) for part in guesses], [E.expand_dims(t, 1) for t in truth])
    hits = E.reduce_sum(E.cast(E.expand_dims(is_real, 1) & (overlap > ignore_thresh), x.dtype), -1)
    weight = E.pad(-E.minimum(hits, 1), [(0, 0), (0, 1)])
    weight = E.narrow(E.scatter(weight, [image, E.where(is_ours, cell, cells)], score), 1, 0, cells)
    logit = E.reshape(E.narrow(fields, -1, 4, 1), [images, cells])
    seeing = E.where(weight > 1e-5, weight * log1p_exp(-logit), E.where(weight > -0.5, log1p_exp(logit), 0))
    return E.reduce_sum(found, 1) + E.reduce_sum(seeing, 1)
