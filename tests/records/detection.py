"""Detection operators, against plain loops and cases that reduce to simpler operators."""

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.signal import correlate

from paddle.vision import ops
from records import Call, Fixed, Record, distinct, normal

WIDE = ("float64", "float32")
BOXES = Fixed([[0, 0, 3, 3], [1, 1, 4, 4], [0, 1, 3, 4]])
SMALL = Fixed([[1, 1, 1.5, 4], [0.75, 2, 4, 2.5], [1, 1, 4, 4]])
COUNTS = np.array([1, 2], "int32")


def halves(x, boxes, counts):
    """Boxes of 4 by 4 pixels as [boxes, C, 2, 2, 2, 2]."""
    corners = zip(np.repeat([0, 1], counts), boxes.astype(int))
    return np.stack([x[i, :, b[1] : b[3] + 1, b[0] : b[2] + 1].reshape(-1, 2, 2, 2, 2) for i, b in corners])


def aligned(x, boxes, counts, size):
    def pool(plane, box):
        sides = [(box[i] - 0.5, box[i + 2] - box[i]) for i in (1, 0)]
        at = [low + (np.arange(n := size * np.ceil(span / size)) + 0.5) * span / n for low, span in sides]
        samples = map_coordinates(plane, np.meshgrid(*at, indexing="ij"), order=1, mode="nearest")
        return samples.reshape(size, len(samples) // size, size, -1).mean((1, 3))

    return np.array([[pool(plane, box) for plane in x[i]] for i, box in zip(np.repeat([0, 1], counts), boxes)])


def shifted_convolution(x, offset, weight):
    """Every tap is half a pixel lower."""
    x = (x + np.pad(x[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])) / 2
    return np.array([[correlate(image, kernel, "valid")[0] for kernel in weight] for image in x])


def greedy(boxes, threshold):
    def overlap(a, b):
        shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
        return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    kept = []
    for index, box in enumerate(boxes):
        if all(overlap(box, boxes[other]) <= threshold for other in kept):
            kept.append(index)
    return np.array(kept)


RECORDS = [
    Record(
        ops.roi_align,
        aligned,
        [Call(normal(2, 3, 5, 6), boxes, COUNTS, 2) for boxes in (BOXES, SMALL)],
        [(Call(normal(2, 3, 5, 6), BOXES, COUNTS + 1, 2), ValueError, "do not add up")],
        WIDE,
    ),
    Record(
        ops.roi_pool,
        lambda x, boxes, counts, size: halves(x, boxes, counts).max((3, 5)),
        [Call(distinct(2, 3, 5, 6), BOXES, COUNTS, 2)],
        dtypes=WIDE,
    ),
    Record(
        ops.psroi_pool,
        lambda x, boxes, counts, size: np.einsum(
            "ncijij->ncij", halves(x, boxes, counts).mean((3, 5)).reshape(3, -1, 2, 2, 2, 2)
        ),
        [Call(normal(2, 8, 5, 6), BOXES, COUNTS, 2)],
        [(Call(normal(2, 3, 5, 6), BOXES, COUNTS, 2), ValueError, "cannot be shared")],
        WIDE,
    ),
    Record(
        ops.deform_conv2d,
        shifted_convolution,
        [Call(normal(2, 3, 4, 5), Fixed(np.tile([[[0.5]], [[0]]], (2, 4, 3, 4))), normal(5, 3, 2, 2))],
        dtypes=WIDE,
    ),
    Record(ops.nms, greedy, [Call(BOXES, limit) for limit in (0.2, 0.3, 0.6)], dtypes=WIDE, derivatives=0),
]
