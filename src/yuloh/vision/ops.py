"""Building blocks of vision models and detectors."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import Tensor, nn, to_tensor
from yuloh.ops.detection import (
    box_coder,
    deform_conv2d,
    distribute_fpn_proposals,
    generate_proposals,
    matrix_nms,
    nms,
    prior_box,
    psroi_pool,
    roi_align,
    roi_pool,
    yolo_box,
    yolo_loss,
)
from yuloh.ops.spatial.geometry import sizes

__all__ = [
    "yolo_loss", "yolo_box", "prior_box", "box_coder", "generate_proposals", "distribute_fpn_proposals",
    "nms", "matrix_nms", "roi_pool", "psroi_pool", "roi_align", "deform_conv2d", "read_file", "decode_jpeg",
    "RoIPool", "PSRoIPool", "RoIAlign", "DeformConv2D", "ConvNormActivation",
]  # fmt: skip

Sizes = int | Sequence[int]
_JPEG_MODES = {"unchanged": None, "gray": "L", "rgb": "RGB"}


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """A file's bytes."""
    return to_tensor(np.fromfile(filename, np.uint8))


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """The pixels [C, H, W] in the bytes of a JPEG file."""
    from PIL import Image

    if mode not in _JPEG_MODES:
        raise ValueError(f"mode must be one of {list(_JPEG_MODES)}, got {mode!r}")
    if (data := x.numpy()).dtype != np.uint8 or data.ndim != 1:
        raise ValueError(f"x must be a vector of uint8, got {data.dtype} of shape {list(data.shape)}")
    try:
        with Image.open(io.BytesIO(data.tobytes()), formats=["JPEG"]) as image:
            pixels = np.asarray(image.convert(_JPEG_MODES[mode]))
    except OSError as error:
        raise ValueError(f"x is not a whole JPEG file: {error}") from error
    return to_tensor(np.atleast_3d(pixels).transpose(2, 0, 1))


class _RegionPool(nn.Layer):
    def __init__(self, output_size: Sizes, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


class RoIPool(_RegionPool):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)


class PSRoIPool(_RegionPool):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)


class RoIAlign(_RegionPool):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self.output_size, self.spatial_scale, aligned=aligned)


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with a weight and a bias of its own."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups:
            raise ValueError(f"{in_channels} channels cannot be divided into {groups} groups")
        self._stride, self._padding, self._dilation = stride, padding, dilation
        self._deformable_groups, self._groups = deformable_groups, groups
        kernel = sizes(kernel_size, 2, "kernel_size")
        initializer = nn.initializer.Normal(0.0, math.sqrt(2 / (in_channels * math.prod(kernel))))
        shape = [out_channels, in_channels // groups, *kernel]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        window = self._stride, self._padding, self._dilation
        return deform_conv2d(x, offset, self.weight, self.bias, *window, self._deformable_groups, self._groups, mask)


class ConvNormActivation(nn.Sequential):
    """A convolution that by default keeps the image's size, then perhaps a norm, then perhaps an activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: int = 1,
        padding: Sizes | None = None,
        groups: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        if padding is None:
            padding = [(side - 1) // 2 * dilation for side in sizes(kernel_size, 2, "kernel_size")]
        biased = norm_layer is None if bias is None else bias  # a norm would subtract the bias again
        super().__init__(
            nn.Conv2D(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias_attr=biased),
            *([norm_layer(out_channels)] if norm_layer else []),
            *([activation_layer()] if activation_layer else []),
        )
