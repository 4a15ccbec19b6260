"""The regions that a two-stage detector goes on to classify (Ren et al., 2015; Lin et al., 2017)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.detection.arguments import as_data, check_shape, image_counts, owners, rows_of
from yuloh.ops.detection.suppression import areas, best_first, survivors

__all__ = ["distribute_fpn_proposals", "generate_proposals"]

_MOST_GROWTH = math.log(1000 / 16)
_MOST_LEVELS = 64  # each halves the resolution


def _decoded(anchors: np.ndarray, deltas: np.ndarray, extent: np.ndarray, pixel: int) -> np.ndarray:
    size = anchors[:, 2:] - anchors[:, :2] + pixel
    centre = anchors[:, :2] + size / 2 + deltas[:, :2] * size
    half = np.exp(np.minimum(deltas[:, 2:], _MOST_GROWTH)) * size / 2
    return np.maximum(np.minimum(np.hstack([centre - half, centre + half - pixel]), np.tile(extent - pixel, 2)), 0)


def _propose(
    *inputs: np.ndarray, before: int, after: int, threshold: float, least: float, eta: float, pixel: int
) -> list[np.ndarray]:
    *batch, anchors, variances = inputs
    found = [np.empty((0, 5), anchors.dtype)]
    for scores, deltas, extent in zip(*batch):
        at = best_first(scores, before or -1)
        boxes = _decoded(anchors[at], deltas[at] * variances[at], extent[::-1], pixel)
        rows = np.column_stack([boxes, scores[at]])[(boxes[:, 2:] - boxes[:, :2] + pixel >= max(least, 1)).all(1)]
        if threshold > 0:
            rows = rows[survivors(rows[:, :4], threshold, pixel, after or -1, eta=eta)]
        found.append(rows if len(rows) else np.zeros((1, 5), rows.dtype))  # later stages count on a box per image
    rows = np.concatenate(found)
    return [rows[:, :4].copy(), rows[:, 4:].copy(), np.array([len(part) for part in found[1:]], np.int32)]


_PROPOSE = E.Primitive(
    "proposals",
    lambda scores, *_, **__: [rows_of(4, scores.dtype), rows_of(1, scores.dtype), E.Type(scores.shape[:1], E.INT32)],
    _propose,
    multiple=True,
)


@operator(
    "generate_proposals_v2",
    names={"pre_nms_top_n": "pre_nms_topN", "post_nms_top_n": "post_nms_topN"},
    outputs=["RpnRois", "RpnRoiProbs", "RpnRoisNum"],
)
def propose(
    scores: Value,
    bbox_deltas: Value,
    im_shape: Value,
    anchors: Value,
    variances: Value,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = True,
) -> tuple[Value, ...]:
    check_shape("scores", scores, "N", "anchors", "H", "W")
    images, count = scores.shape[0], math.prod(scores.shape[1:])
    check_shape("bbox_deltas", bbox_deltas, images, 4 * scores.shape[1], *scores.shape[2:])
    if im_shape.ndim != 2 or im_shape.shape[0] != images or im_shape.shape[1] < 2:
        raise ValueError(f"img_size must hold a height and a width for {images} images, got {list(im_shape.shape)}")
    if anchors.size != 4 * count or variances.size != 4 * count:
        raise ValueError(f"{count} anchors and variances are needed, got {anchors.shape} and {variances.shape}")
    inputs = as_data(
        E.reshape(E.move_axis(scores, 1, -1), [images, count]),
        E.reshape(E.move_axis(bbox_deltas, 1, -1), [images, count, 4]),
        E.narrow(im_shape, 1, 0, 2),
        E.reshape(anchors, [count, 4]),
        E.reshape(variances, [count, 4]),
    )
    limits = {"before": pre_nms_top_n, "after": post_nms_top_n, "threshold": nms_thresh, "least": min_size}
    return tuple(_PROPOSE.results(*inputs, **limits, eta=eta, pixel=int(pixel_offset)))


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Move the best anchors by their deltas, clip them and suppress overlaps. Gives boxes, scores and counts."""
    settings = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset
    boxes, kept_scores, counts = propose(scores, bbox_deltas, img_size, anchors, variances, *settings)
    return boxes, kept_scores, counts if return_rois_num else None


def _distribute(
    boxes: np.ndarray, counts: np.ndarray, levels: int, reference: int, scale: float, pixel: int
) -> list[np.ndarray]:
    images = owners(counts, len(boxes))
    level = np.floor(np.log2(np.sqrt(areas(boxes, pixel)) / scale + 1e-6) + reference)
    level = np.clip(np.nan_to_num(level), 0, levels - 1)
    members = [level == index for index in range(levels)]
    return [
        *(boxes[member] for member in members),
        *(np.bincount(images[member], minlength=len(counts)).astype(np.int32) for member in members),
        np.argsort(np.argsort(level, kind="stable"))[:, None].astype(np.int32),
    ]


def _level_types(boxes: Value, counts: Value, levels: int, **_: Any) -> list[E.Type]:
    per_level = [rows_of(4, boxes.dtype)] * levels + [E.Type(counts.shape, E.INT32)] * levels
    return [*per_level, E.Type((boxes.shape[0], 1), E.INT32)]


_DISTRIBUTE = E.Primitive("pyramid_levels", _level_types, _distribute, multiple=True)


@operator("pyramid_levels")
def _pyramid_levels(
    boxes: Value, counts: Value | None, lowest: int, highest: int, reference: int, scale: int, pixel_offset: bool
) -> list[Value]:
    check_shape("fpn_rois", boxes, "boxes", 4)
    if not (0 <= lowest <= highest < lowest + _MOST_LEVELS and scale > 0):
        raise ValueError(f"levels {lowest} to {highest} at a scale of {scale} do not make a pyramid")
    settings = {"levels": highest - lowest + 1, "reference": reference - lowest, "scale": scale}
    return _DISTRIBUTE.results(*as_data(boxes), image_counts(counts, boxes), **settings, pixel=int(pixel_offset))


def distribute_fpn_proposals(
    fpn_rois: Any,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Any = None,
    name: str | None = None,
) -> tuple[list[Any], Any, list[Any] | None]:
    """Share boxes among a pyramid's levels by size: each level's boxes, where each box went, and counts per image."""
    *parts, places = _pyramid_levels(fpn_rois, rois_num, min_level, max_level, refer_level, refer_scale, pixel_offset)
    levels = len(parts) // 2
    return parts[:levels], places, None if rois_num is None else parts[levels:]
