"""The operators of object detectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from yuloh.engine import Shape, Value
from yuloh.ops import detection as D
from yuloh.ops.detection.boxes import code_boxes
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import alike, defines, entry, unused

_FLOATS = attribute((), kind=float)
_LIMITS = {"score_threshold": float, "nms_top_k": int, "keep_top_k": int}
_BINS = dict.fromkeys(("pooled_height", "pooled_width"), attribute(1, within=(1, math.inf))) | {"spatial_scale": 1.0}

alike("multiclass_nms3", **_LIMITS)
alike("matrix_nms", **_LIMITS, post_threshold=0.0)
alike("generate_proposals_v2")
alike("yolo_box", anchors=list[int], class_num=int, conf_thresh=0.01, downsample_ratio=32)
entry("nms", "Boxes -> KeepBoxesIdxs", D.nms, iou_threshold=1.0)
entry(
    "yolov3_loss",
    "X GTBox GTLabel GTScore?:gt_score -> Loss ObjectnessMask GTMatchMask",
    D.yolo_loss,
    anchors=list[int],
    anchor_mask=list[int],
    class_num=int,
    ignore_thresh=0.7,
    downsample_ratio=32,
    use_label_smooth=True,
    scale_x_y=1.0,
)
entry(
    "box_coder",
    "PriorBox PriorBoxVar? TargetBox -> OutputBox",
    code_boxes,
    code_type="encode_center_size",
    box_normalized=True,
    axis=0,
    variance=_FLOATS,
)


@defines("multiclass_nms multiclass_nms2", "BBoxes Scores -> Out Index", **_LIMITS)
def _multiclass_nms(
    *inputs: Value,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    **limits: Any,
) -> Any:
    rule = {"nms_threshold": nms_threshold, "nms_eta": nms_eta, "background_label": background_label}
    return D.multiclass_nms(*inputs, None, **limits, **rule, normalized=normalized)


@defines(
    "prior_box",
    "Input Image -> Boxes Variances",
    min_sizes=list[float],
    max_sizes=_FLOATS,
    aspect_ratios=_FLOATS,
    variances=attribute((0.1, 0.1, 0.2, 0.2), to="variance"),
    flip=True,
    clip=True,
    offset=0.5,
    min_max_aspect_ratios_order=False,
)
def _prior_box(*inputs: Value, step_w: float = 0.0, step_h: float = 0.0, **given: Any) -> Any:
    return D.prior_box(*inputs, steps=(step_w, step_h), **given)


def _binned(pool: Callable[..., Value]) -> Callable[..., Value]:
    def formula(*inputs: Value, pooled_height: int, pooled_width: int, **given: Any) -> Value:
        return pool(*inputs, (pooled_height, pooled_width), **given)

    return formula


entry("roi_align", "X ROIs RoisNum? -> Out", _binned(D.roi_align), **_BINS, sampling_ratio=-1, aligned=False)
entry("roi_pool", "X ROIs RoisNum? -> Out Argmax", _binned(D.roi_pool), **_BINS)
entry("psroi_pool", "X ROIs RoisNum? -> Out", _binned(D.psroi_pool), **_BINS, output_channels=unused(1))


@defines(
    "distribute_fpn_proposals",
    "FpnRois RoisNum?:rois_num -> MultiFpnRois* RestoreIndex MultiLevelRoIsNum*",
    **dict.fromkeys(("min_level", "max_level", "refer_level", "refer_scale"), int),
    pixel_offset=True,
)
def _distribute(boxes: Value, **given: Any) -> Any:
    *results, counts = D.distribute_fpn_proposals(boxes, **given)
    return results if counts is None else [*results, counts]


@defines(
    "deformable_conv deformable_conv_v1",
    "Input Offset Filter Mask?:mask -> Output",
    groups=1,
    deformable_groups=1,
    im2col_step=unused(64),
)
def _deformable_conv(
    *inputs: Value, strides: Shape = (1, 1), paddings: Shape = (0, 0), dilations: Shape = (1, 1), **given: Any
) -> Value:
    return D.deform_conv2d(*inputs, None, strides, paddings, dilations, **given)
