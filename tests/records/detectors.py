"""The heads of detectors and what follows them, against loops over single boxes."""

import itertools

import numpy as np
from scipy.special import expit

from paddle.vision import ops
from records import Call, Fixed, Record, distinct, integers, normal, uniform
from yuloh.ops.detection import multiclass_nms

WIDE = ("float64", "float32")
ANCHORS = [10, 13, 16, 30, 30, 20]
SIZES = np.array([[60, 80], [100, 90]], "int32")


def int32(values):
    return np.array(values, "int32")


def boxes(*shape, scale=10):
    low = uniform(0, scale, *shape, 2)
    return np.concatenate([low, low + uniform(scale / 5, scale, *shape, 2)], -1)


def chances(*shape):
    return expit(distinct(*shape) / 4)


def corners(centre, size):
    return np.concatenate([centre - size / 2, centre + size / 2])


def overlap(a, b, pixel=0):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = (sides + pixel).prod() * (sides >= 0).all()
    return shared / ((a[2:] - a[:2] + pixel).prod() + (b[2:] - b[:2] + pixel).prod() - shared)


def suppress(found, order, threshold, pixel, eta=1):
    kept = []
    for index in order:
        if all(overlap(found[index], found[other], pixel) <= threshold for other in kept):
            kept.append(index)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def first(items, most):
    return items if most < 0 else items[:most]


def yolo_guess(logits, cell, grid, anchor, stride, stretch):
    centre = (np.array(cell) + expit(logits[:2]) * stretch - (stretch - 1) / 2) / grid
    return corners(centre, np.exp(logits[2:4]) * anchor / grid / stride)


def yolo_box(x, sizes, anchors, classes, least, stride, clip_bbox=True, scale_x_y=1, iou_aware_factor=0, **_):
    anchors, grid, rows = np.reshape(anchors, (-1, 2)), np.array(x.shape[:1:-1]), []
    fields = x[:, -len(anchors) * (5 + classes) :].reshape(len(x), len(anchors), -1, *x.shape[2:])
    for n, a, i, j in np.ndindex(len(x), len(anchors), *x.shape[2:]):
        logits, extent = fields[n, a, :, i, j], np.tile(sizes[n, ::-1], 2)
        sure = expit(logits[4]) ** (1 - iou_aware_factor) * expit(x[n, a, i, j]) ** iou_aware_factor
        box = yolo_guess(logits, (j, i), grid, anchors[a], stride, scale_x_y) * extent
        box = np.r_[np.maximum(box[:2], 0), np.minimum(box[2:], extent[2:] - 1)] if clip_bbox else box
        rows.append(np.r_[box, sure * expit(logits[5:])] * (sure >= least))
    return np.split(np.reshape(rows, (len(x), -1, 4 + classes)), [4], -1)


def yolo_loss(x, truths, labels, anchors, mask, classes, ignore, stride, scores=None, smooth=True, scale_x_y=1):
    def entropy(logit, target):
        return np.sum(np.logaddexp(0, logit) - logit * target)

    anchors, grid, losses = np.reshape(anchors, (-1, 2)), np.array(x.shape[:1:-1]), np.zeros(len(x))
    for n, fields in enumerate(x.reshape(len(x), len(mask), -1, *x.shape[2:])):
        real, owned = np.flatnonzero(truths[n, :, 2]), {}
        for t in real:
            (centre, size), score = truths[n, t].reshape(2, 2) * grid, 1 if scores is None else scores[n, t]
            best = np.argmax([overlap(corners(0, size * stride), corners(0, anchor)) for anchor in anchors])
            if best in mask:
                a, (j, i) = mask.index(best), centre.astype(int)
                logits, owned[a, i, j] = fields[a, :, i, j], score
                place = entropy(logits[:2], centre % 1) + abs(logits[2:4] - np.log(size * stride / anchors[best])).sum()
                target = abs(np.eye(classes)[labels[n, t]] - smooth / 40)
                losses[n] += score * (place * (2 - truths[n, t, 2:].prod()) + entropy(logits[5:], target))
        for a, i, j in np.ndindex(len(mask), *x.shape[2:]):
            guess = yolo_guess(fields[a, :, i, j], (j, i), grid, anchors[mask[a]], stride, scale_x_y)
            if (a, i, j) in owned:
                losses[n] += owned[a, i, j] * entropy(fields[a, 4, i, j], 1)
            elif all(overlap(guess, corners(*truths[n, t].reshape(2, 2))) <= ignore for t in real):
                losses[n] += entropy(fields[a, 4, i, j], 0)
    return losses


def prior_box(x, image, smallest, largest=None, *_, steps=None, offset=0.5, min_max_aspect_ratios_order=False, **more):
    """With max sizes, the samples ask for the ratios 2 and 1/2 as well."""
    sizes = np.array([[side, side] for side in smallest])
    if largest:
        sizes = smallest[0] * np.sqrt([[1, 1], [2, 0.5], [0.5, 2], [largest[0] / smallest[0]] * 2])
        sizes = sizes[[0, 3, 1, 2]] if min_max_aspect_ratios_order else sizes
    extent = np.array(image.shape[:1:-1])
    steps = steps or extent / x.shape[:1:-1]
    cells = itertools.product(*map(range, x.shape[2:]), sizes)
    found = [corners((np.array([j, i]) + offset) * steps / extent, size / extent) for i, j, size in cells]
    found = np.reshape(np.clip(found, 0, 1) if more.get("clip") else found, (*x.shape[2:], -1, 4))
    return found, np.broadcast_to([0.1, 0.1, 0.2, 0.2], found.shape)


def decoded(prior, offsets, pixel):
    size = prior[2:] - prior[:2] + pixel
    return corners(prior[:2] + size * (0.5 + offsets[:2]), size * np.exp(offsets[2:])) - [0, 0, pixel, pixel]


def box_coder(priors, spreads, targets, kind="encode_center_size", normalized=True, axis=0):
    spreads, pixel = np.broadcast_to(1 if spreads is None else spreads, priors.shape), int(not normalized)
    found = np.empty((len(targets), len(priors), 4) if targets.ndim == 2 else targets.shape)
    for i, j in np.ndindex(found.shape[:2]):
        prior, spread, target = priors[i if axis else j], spreads[i if axis else j], targets[i]
        if kind == "decode_center_size":
            found[i, j] = decoded(prior, target[j] * spread, pixel)
        else:
            size = prior[2:] - prior[:2] + pixel
            shift = ((target[:2] + target[2:]) / 2 - prior[:2]) / size - 0.5
            found[i, j] = np.r_[shift, np.log((target[2:] - target[:2] + pixel) / size)] / spread
    return found


def proposals(scores, deltas, sizes, anchors, spreads, before, after, threshold, least, pixel_offset=False, **_):
    rows, counts, pixel = [], [], int(pixel_offset)
    for n, size in enumerate(sizes):
        found = []
        for a, i, j in sorted(np.ndindex(scores.shape[1:]), key=lambda at: -scores[n][at])[:before]:
            box = decoded(anchors[i, j, a], deltas[n, 4 * a : 4 * a + 4, i, j] * spreads[i, j, a], pixel)
            box = np.clip(box, 0, np.tile(size[::-1], 2) - pixel)
            if min(box[2:] - box[:2]) + pixel >= least:
                found.append(np.r_[box, scores[n, a, i, j]])
        kept = suppress([row[:4] for row in found], range(len(found)), threshold, pixel)[:after]
        rows += [found[index] for index in kept] or [np.zeros(5)]
        counts.append(max(len(kept), 1))
    return *np.split(np.array(rows), [4], 1), int32(counts)


def distribute_fpn_proposals(*args):
    levels, places, counts = ops.distribute_fpn_proposals(*args)
    return [*levels, places, *counts]


def pyramid(found, lowest, highest, reference, scale, pixel, counts):
    sides = np.sqrt((found[:, 2:] - found[:, :2] + pixel).prod(1))
    level = np.digitize(sides, scale * 2.0 ** (np.arange(lowest + 1, highest + 1) - reference))
    members = [np.flatnonzero(level == index) for index in range(highest - lowest + 1)]
    per_image = [int32([sum(member < counts[0]), sum(member >= counts[0])]) for member in members]
    return [*(found[member] for member in members), int32(np.argsort(np.concatenate(members)))[:, None], *per_image]


def detections(found, scores, least, before, after, background, choose, order):
    """`choose` gives the positions and scores that are kept of one class's candidates."""
    rows, positions, counts = [], [], []
    for n, classes in enumerate(scores):
        kept = []
        for label in set(range(len(classes))) - {background}:
            ranked = first([at for at in np.argsort(-classes[label]) if classes[label, at] > least], before)
            kept += [(label, score, at) for at, score in choose(found[n], classes[label], ranked)]
        kept = sorted(first(sorted(kept, key=lambda row: -row[1]), after), key=order)
        rows += [[label, score, *found[n, at]] for label, score, at in kept]
        positions += [n * found.shape[1] + at for _, _, at in kept]
        counts.append(len(kept))
    return np.reshape(rows, (-1, 6)), int32(positions).reshape(-1, 1), int32(counts)


def multiclass(found, scores, _, least, before, after, threshold=0.3, normalized=True, eta=1, background=0):
    def choose(found, scores, ranked):
        return [(at, scores[at]) for at in suppress(found, ranked, threshold, not normalized, eta)]

    return detections(found, scores, least, before, after, background, choose, lambda row: row[0])


def matrix(found, scores, least, post, before, after, gaussian=False, sigma=2, background=0, normalized=True, **_):
    def choose(found, scores, ranked):
        worst = {}
        for at in ranked:
            pairs = [(overlap(found[at], found[other], not normalized), worst[other]) for other in worst]
            decays = [np.exp(sigma * (w**2 - o**2)) if gaussian else (1 - o) / (1 - w) for o, w in pairs]
            worst[at] = max([0, *(o for o, _ in pairs)])
            if (score := scores[at] * min([1, *decays])) > post:
                yield at, score

    rows, positions, counts = detections(found, scores, least, before, after, background, choose, lambda row: -row[1])
    return rows, counts, positions


TRUTHS = Fixed(uniform(0.1, 0.9, 2, 5, 4) * [[1], [1], [1], [1], [0]])
YOLO = normal(2, 16, 4, 4), TRUTHS, integers(0, 3, 2, 5, dtype="int32"), ANCHORS
MAPS = normal(1, 2, 3, 4), normal(1, 3, 30, 50)
RPN = chances(2, 3, 2, 4), normal(2, 12, 2, 4), Fixed([[14, 11], [12, 16]]), boxes(2, 4, 3), uniform(0, 0.5, 2, 4, 3, 4)
FOUND = boxes(2, 14), chances(2, 3, 14)

RECORDS = [
    Record(
        ops.yolo_box,
        yolo_box,
        [
            Call(normal(2, 21, 2, 3), SIZES, ANCHORS, 2, 0.4, 8),
            Call(normal(2, 21, 2, 3), SIZES, ANCHORS, 2, 0.1, 16, clip_bbox=False, scale_x_y=1.2),
            Call(normal(2, 24, 2, 2), SIZES, ANCHORS, 2, 0.4, 8, iou_aware=True, iou_aware_factor=0.3),
        ],
        [
            (Call(normal(2, 20, 2, 3), SIZES, ANCHORS, 2, 0.4, 8), ValueError, r"\[N, 21, H, W\]"),
            (Call(normal(2, 7, 2, 3), SIZES, [1, 2, 3], 2, 0.4, 8), ValueError, "must be pairs"),
        ],
        WIDE,
        derivatives=0,
        tolerance=10,
    ),
    Record(
        ops.yolo_loss,
        yolo_loss,
        [
            Call(*YOLO, [1, 2], 3, 0.4, 8),
            Call(*YOLO, [2, 0], 3, 0.2, 8, Fixed(uniform(0.2, 1, 2, 5)), False, scale_x_y=1.2),
        ],
        [(Call(*YOLO, [1, 3], 3, 0.4, 8), ValueError, "of 3 anchors")],
        WIDE,
    ),
    Record(
        ops.prior_box,
        prior_box,
        [
            Call(*MAPS, [4.0, 8.0]),
            Call(*MAPS, [14.0], [19.0], [2.0, 1.0], flip=True, clip=True, steps=[7.0, 9.0], offset=0.3),
            Call(*MAPS, [4.0], [9.0], [2.0, 0.5], min_max_aspect_ratios_order=True),
        ],
        [(Call(*MAPS, [4.0, 8.0], [9.0]), ValueError, "a max size for each")],
        WIDE,
        derivatives=0,
    ),
    Record(
        ops.box_coder,
        box_coder,
        [
            Call(boxes(4), uniform(0.5, 1, 4, 4), boxes(3)),
            Call(boxes(4), None, boxes(3), "encode_center_size", False),
            Call(boxes(4), [0.1, 0.2, 0.3, 0.4], normal(3, 4, 4), "decode_center_size"),
            Call(boxes(3), uniform(0, 1, 3, 4), normal(3, 2, 4), "decode_center_size", False, 1),
        ],
        [(Call(boxes(4), None, boxes(3), "encode"), ValueError, "code_type")],
        WIDE,
        tolerance=10,
    ),
    Record(
        ops.generate_proposals,
        proposals,
        [
            Call(*RPN, 20, 6, 0.3, 3.0, return_rois_num=True),
            Call(*RPN, 12, 50, 0.5, 1.0, pixel_offset=True, return_rois_num=True),
            Call(*RPN, 20, 6, 0.3, 300.0, return_rois_num=True),
        ],
        [(Call(*RPN[:3], boxes(5), boxes(5)), ValueError, "24 anchors")],
        WIDE,
        derivatives=0,
        tolerance=10,
    ),
    Record(
        distribute_fpn_proposals,
        pyramid,
        [Call(boxes(12), 2, 5, 4, 6, pixel, int32([5, 7])) for pixel in (False, True)],
        [(Call(boxes(3), 5, 2, 4, 224), ValueError, "do not make a pyramid")],
        WIDE,
        derivatives=0,
    ),
    Record(
        multiclass_nms,
        multiclass,
        [
            Call(*FOUND, None, 0.3, 8, 9),
            Call(*FOUND, None, 0.1, -1, -1, 0.3, False, 1.0, -1),
            Call(*FOUND, None, 0.1, -1, 20, 0.7, False, 0.6, 1),
            Call(*FOUND, None, 2.0, 8, 9),
        ],
        [(Call(FOUND[0], chances(2, 3, 5), None, 0.3, 8, 9), ValueError, "scores must have the shape")],
        WIDE,
        derivatives=0,
    ),
    Record(
        ops.matrix_nms,
        matrix,
        [
            Call(*FOUND, 0.2, 0.3, 10, 12, return_index=True),
            Call(*FOUND, 0.1, 0.2, -1, -1, True, 1.5, -1, False, return_index=True),
            Call(*FOUND, 2.0, 0.3, 10, 12, return_index=True),
        ],
        dtypes=WIDE,
        derivatives=0,
    ),
]
