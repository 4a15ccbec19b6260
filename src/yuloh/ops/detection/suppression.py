"""Non-maximum suppression: of boxes that overlap, the best one stays."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.detection.arguments import as_data, check_shape, image_counts, owners, rows_of

__all__ = ["matrix_nms", "multiclass_nms", "nms"]

_BLOCK = 128  # boxes whose overlaps are held at once


def areas(boxes: np.ndarray, pixel: int) -> np.ndarray:
    """`pixel` is 1 where a box includes its right and bottom edges. A box that is inside out has no area."""
    width, height = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    return np.where((width < 0) | (height < 0), 0, (width + pixel) * (height + pixel))


def _overlaps(a: np.ndarray, b: np.ndarray, pixel: int) -> np.ndarray:
    """The intersection over the union of every pair. It is NaN for two empty boxes that touch."""
    width, height = (np.minimum.outer(a[:, i + 2], b[:, i + 2]) - np.maximum.outer(a[:, i], b[:, i]) for i in (0, 1))
    shared = (width + pixel) * (height + pixel)
    ratio = shared / (np.add.outer(areas(a, pixel), areas(b, pixel)) - shared)
    return np.where((width < 0) | (height < 0), 0, ratio)


def best_first(scores: np.ndarray, most: int = -1) -> np.ndarray:
    """The positions of the `most` highest scores, or of all if that is negative. Ties keep their order."""
    if 0 < most < len(scores):
        chosen = np.flatnonzero(~(scores < -np.partition(-scores, most - 1)[most - 1]))
        return chosen[np.argsort(-scores[chosen], kind="stable")[:most]]
    return np.argsort(-scores, kind="stable")[: 0 if most == 0 else None]


def survivors(
    boxes: np.ndarray,
    threshold: float,
    pixel: int = 0,
    most: int = -1,
    labels: np.ndarray | None = None,
    eta: float = 1.0,
    keep_empty: bool = False,
) -> np.ndarray:
    """The first `most` boxes that overlap no earlier survivor of their label by more than `threshold`.

    Each survivor multiplies its label's threshold by `eta`, until that is at most a half.
    """
    from yuloh.engine.cpu.kernels.suppression import suppress  # LLVM loads only now

    most, classes = len(boxes) if most < 0 else min(most, len(boxes)), 0 if labels is None else labels
    return suppress(boxes, areas(boxes, pixel), classes, threshold, pixel, eta, most, keep_empty)


def _greedy(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, threshold: float, among: Any, most: int
) -> np.ndarray:
    order = best_first(scores)
    order = order if among is None else order[np.isin(labels[order], among)]
    return order[survivors(boxes[order], threshold, most=most, labels=labels[order], keep_empty=True)]


_GREEDY = E.Primitive("greedy_suppression", lambda *_, **__: E.Type((E.DATA_DEPENDENT,), E.INT64), _greedy)


@operator("nms", outputs=["KeepBoxesIdxs"])
def nms(
    boxes: Value,
    iou_threshold: float = 0.3,
    scores: Value | None = None,
    category_idxs: Value | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Value:
    """The positions of the boxes that stay, best first. Without scores, an earlier box is the better one."""
    check_shape("boxes", boxes, "boxes", 4)
    if top_k is not None and top_k < 0:
        raise ValueError(f"top_k cannot be negative, got {top_k}")
    scores, labels = (E.full(boxes.shape[:1], 0, E.INT32) if x is None else x for x in (scores, category_idxs))
    check_shape("scores", scores, boxes.shape[0])
    check_shape("category_idxs", labels, boxes.shape[0])
    among, most = None if category_idxs is None else categories, -1 if top_k is None else top_k
    return _GREEDY(*as_data(boxes, scores), E.stop_gradient(labels), threshold=iou_threshold, among=among, most=most)


def _candidates(scores: np.ndarray, least: float, most: int, background: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels and positions of the `most` best scores of each class that exceed `least`, class by class."""
    passing = scores > least
    passing[np.arange(len(scores)) == background] = False
    if 0 <= most < scores.shape[1]:
        for label in np.flatnonzero(np.count_nonzero(passing, axis=1) > most):
            found = np.flatnonzero(passing[label])
            passing[label] = False
            passing[label, found[best_first(scores[label, found], most)]] = True
    return np.divmod(np.flatnonzero(passing), max(scores.shape[1], 1))


def _detections(found: list[tuple[np.ndarray, ...]], dtype: E.DType) -> list[np.ndarray]:
    """The three results, from each image's labels, scores, boxes and positions."""
    rows = np.concatenate([np.empty((0, 6)), *(np.column_stack(image[:3]) for image in found)], dtype=dtype)
    positions = np.concatenate([np.empty(0, np.int32), *(image[3] for image in found)], dtype=np.int32)
    return [rows, positions[:, None].copy(), np.array([len(image[0]) for image in found], np.int32)]


def _detection_types(boxes: Value, scores: Value, counts: Value | None = None, **_: Any) -> list[E.Type]:
    images = (scores if counts is None else counts).shape[0]
    return [rows_of(6, boxes.dtype), rows_of(1, E.INT32), E.Type((images,), E.INT32)]


def _multiclass(
    boxes: np.ndarray, scores: np.ndarray, counts: np.ndarray | None = None, *, choice: Any, most: int, **rule: Any
) -> list[np.ndarray]:
    def survive(boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        labels, at = _candidates(scores, *choice)
        # All classes go together in the order of their scores, so that the search ends with the last box wanted.
        order = best_first(scores[labels, at])
        labels, at = labels[order], at[order]
        boxes = boxes[at] if counts is None else boxes[at, labels]
        kept = survivors(boxes, most=most, labels=labels, **rule)
        kept = kept[np.lexsort([kept if counts is None else at[kept], labels[kept]])]
        return labels[kept], scores[labels[kept], at[kept]], boxes[kept], at[kept]

    found = []
    if counts is None:
        for image, both in enumerate(zip(boxes, scores)):
            *row, at = survive(*both)
            found.append((*row, image * boxes.shape[1] + at))
    else:
        edges = np.searchsorted(owners(counts, len(boxes)), np.arange(len(counts) + 1))
        for start, stop in itertools.pairwise(edges):
            *row, at = survive(boxes[start:stop], scores[start:stop].T)
            found.append((*row, (start + at) * scores.shape[1] + row[0]))
    return _detections(found, boxes.dtype)


_MULTICLASS = E.Primitive("multiclass_suppression", _detection_types, _multiclass, multiple=True)


def _check_batch(bboxes: Value, scores: Value) -> None:
    check_shape("bboxes", bboxes, "images", "boxes", 4)
    check_shape("scores", scores, bboxes.shape[0], "classes", bboxes.shape[1])


@operator("multiclass_nms3", names={"bboxes": "BBoxes"}, outputs=["Out", "Index", "NmsRoisNum"])
def multiclass_nms(
    bboxes: Value,
    scores: Value,
    rois_num: Value | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Value, ...]:
    """Rows of (label, score, box) by image and label, their positions in the input, and their number per image.

    Boxes and scores are [N, M, 4] and [N, C, M], or [M, C, 4] and [M, C] with `rois_num` rows for each image.
    """
    inputs = as_data(bboxes, scores)
    if scores.ndim == 2:
        check_shape("bboxes", bboxes, *scores.shape, 4)
        inputs.append(image_counts(rois_num, scores))
    else:
        _check_batch(bboxes, scores)
    rule = {"threshold": nms_threshold, "pixel": int(not normalized), "eta": nms_eta, "most": keep_top_k}
    return tuple(_MULTICLASS.results(*inputs, choice=(score_threshold, nms_top_k, background_label), **rule))


def _decay(boxes: np.ndarray, pixel: int, sigma: float | None) -> np.ndarray:
    """What each box's score is multiplied by, for boxes in falling order of score (Wang et al., 2020)."""
    worst, factors = np.zeros(len(boxes), boxes.dtype), np.ones(len(boxes), boxes.dtype)
    for start in range(0, len(boxes), _BLOCK):
        block = slice(start, stop := start + _BLOCK)
        overlap = np.tril(_overlaps(boxes[block], boxes[:stop], pixel), start - 1)
        worst[block] = np.fmax.reduce(overlap, 1)
        if sigma is None:
            factors[block] = np.fmin.reduce((1 - overlap) / (1 - worst[:stop]), 1, initial=1)
        else:
            factors[block] = np.exp(sigma * np.fmin.reduce(worst[:stop] ** 2 - overlap**2, 1, initial=0))
    return factors


def _matrix(
    all_boxes: np.ndarray, all_scores: np.ndarray, choice: Any, least: float, most: int, **rule: Any
) -> list[np.ndarray]:
    found: list[tuple[np.ndarray, ...]] = []
    for image, (boxes, scores) in enumerate(zip(all_boxes, all_scores)):
        labels, at = _candidates(scores, *choice)
        at = at[np.lexsort([-scores[labels, at], labels])]
        classes = np.split(boxes[at], np.flatnonzero(np.diff(labels)) + 1)
        decayed = scores[labels, at] * np.concatenate([_decay(rivals, **rule) for rivals in classes])
        kept = np.flatnonzero(decayed > least)
        kept = kept[best_first(decayed[kept], most)]
        found.append((labels[kept], decayed[kept], boxes[at[kept]], image * len(boxes) + at[kept]))
    return _detections(found, all_boxes.dtype)


_MATRIX = E.Primitive("matrix_suppression", _detection_types, _matrix, multiple=True)


@operator("matrix_nms", names={"bboxes": "BBoxes"}, outputs=["Out", "Index", "RoisNum"])
def decay_scores(
    bboxes: Value,
    scores: Value,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Value, ...]:
    _check_batch(bboxes, scores)
    rule = {"pixel": int(not normalized), "sigma": gaussian_sigma if use_gaussian else None}
    choice = (score_threshold, nms_top_k, background_label)
    return tuple(
        _MATRIX.results(*as_data(bboxes, scores), choice=choice, least=post_threshold, most=keep_top_k, **rule)
    )


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the scores of overlapped boxes. Gives rows of (label, score, box), their counts and their positions."""
    limits = score_threshold, post_threshold, nms_top_k, keep_top_k
    rows, index, counts = decay_scores(
        bboxes, scores, *limits, use_gaussian, gaussian_sigma, background_label, normalized
    )
    return rows, counts if return_rois_num else None, index if return_index else None
