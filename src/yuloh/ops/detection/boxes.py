"""Prior boxes, and boxes as offsets from them (Liu et al., 2016)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.operator import operator
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.ops.detection.arguments import check_shape
from yuloh.ops.spatial.geometry import as_tuple

__all__ = ["box_coder", "prior_box"]


def _prior_sizes(
    smallest: Sequence[float], largest: Sequence[float], ratios: Sequence[float], flip: bool, squares_first: bool
) -> list[tuple[float, float]]:
    if not smallest or min((*smallest, *largest, *ratios)) <= 0 or len(largest) not in (0, len(smallest)):
        raise ValueError(
            f"sizes and ratios must be positive, with a max size for each min size or for none, "
            f"got min_sizes={list(smallest)}, max_sizes={list(largest)} and aspect_ratios={list(ratios)}"
        )
    distinct = [1.0]
    for ratio in ratios:
        if all(abs(ratio - seen) >= 1e-6 for seen in distinct):
            distinct += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for index, side in enumerate(smallest):
        square, *oblongs = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in distinct]
        larger = [(math.sqrt(side * largest[index]),) * 2] if largest else []
        sizes += [square, *larger, *oblongs] if squares_first else [square, *oblongs, *larger]
    return sizes


@operator("prior_box", outputs=["Boxes", "Variances"])
def prior_box(
    input: Value,
    image: Value,
    min_sizes: Sequence[float],
    max_sizes: Sequence[float] | None = None,
    aspect_ratios: Sequence[float] = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Value, Value]:
    """Boxes around each cell of a feature map, as fractions of the image, and their variances: [H, W, priors, 4]."""
    check_shape("the feature map", input, "N", "C", "H", "W")
    check_shape("the image", image, "N", "C", "H", "W")
    if len(steps) != 2 or len(variance) != 4:
        raise ValueError(f"there must be 2 steps and 4 variances, got {list(steps)} and {list(variance)}")
    largest = as_tuple(max_sizes or ())
    sizes = _prior_sizes(as_tuple(min_sizes), largest, as_tuple(aspect_ratios), flip, min_max_aspect_ratios_order)
    shape, lows, highs = (*input.shape[2:], len(sizes)), [], []
    for axis, step, sides in zip((1, 0), steps, np.transpose(sizes)):
        extent = E.constant(image.shape[2 + axis], E.FLOAT64)
        centre = (E.iota(shape, axis, E.FLOAT64) + offset) * (step if all(steps) else extent / shape[axis])
        lows.append(E.broadcast_to((centre - E.constant(sides / 2)) / extent, shape))
        highs.append(E.broadcast_to((centre + E.constant(sides / 2)) / extent, shape))
    boxes = E.cast(E.stack(lows + highs, -1), input.dtype)
    boxes = E.minimum(E.maximum(boxes, 0), 1) if clip else boxes
    return boxes, E.broadcast_to(E.constant(np.array(variance, input.dtype)), boxes.shape)


def _halves(boxes: Value) -> list[Value]:
    return E.split(boxes, [2, 2], -1)


@operator("box_coder", outputs=["OutputBox"])
def code_boxes(
    prior_box: Value,
    prior_box_var: Value | None,
    target_box: Value,
    code_type: str,
    box_normalized: bool,
    axis: int,
    variance: Sequence[float],
) -> Value:
    check_shape("prior_box", prior_box, "priors", 4)
    if prior_box_var is not None:
        check_shape("prior_box_var", prior_box_var, *prior_box.shape)
    elif len(variance) not in (0, 4):
        raise ValueError(f"there must be 4 variances, got {list(variance)}")
    if code_type not in ("encode_center_size", "decode_center_size") or axis not in (0, 1):
        raise ValueError(
            f"code_type is 'encode_center_size' or 'decode_center_size' and axis 0 or 1, got {code_type!r} and {axis}"
        )
    spread = E.constant(np.array([variance or [1] * 4], prior_box.dtype)) if prior_box_var is None else prior_box_var
    pixel, decoding = int(not box_normalized), code_type == "decode_center_size"
    low, high = _halves(E.expand_dims(prior_box, axis * decoding))
    size, spread = high - low + pixel, E.expand_dims(spread, axis * decoding)
    centre = low + size / 2
    if decoding:
        priors = prior_box.shape[0]
        check_shape("target_box", target_box, priors if axis else "N", "M" if axis else priors, 4)
        shift, growth = _halves(target_box * spread)
        centre, half = centre + shift * size, E.exp(growth) * size / 2
        return E.concat([centre - half, centre + half - pixel], -1)
    check_shape("target_box", target_box, "N", 4)
    low, high = _halves(E.expand_dims(target_box, 1))
    return E.concat([((low + high) / 2 - centre) / size, E.log(E.absolute((high - low + pixel) / size))], -1) / spread


def box_coder(
    prior_box: Tensor,
    prior_box_var: Any,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode N boxes against each of M priors as [N, M, 4], or decode such offsets. Priors repeat along `axis`."""
    tensor, numbers = (None, prior_box_var) if isinstance(prior_box_var, list | tuple) else (prior_box_var, ())
    return code_boxes(prior_box, tensor, target_box, code_type, box_normalized, axis, numbers)
