"""Convolution, pooling, padding and resizing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.engine import Shape, Value
from yuloh.ops import array as A
from yuloh.ops import spatial as S
from yuloh.ops.spatial.geometry import FORMATS, channels_first, in_format, per_channel
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import alike, defines, entry, registered, unused

LAYOUT = attribute("NCHW", among=("NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NLC", "NCW", "NWC", "NC", "AnyLayout"))


def layout(name: str, dims: int = 2) -> str:
    """Paddle's layouts say only where the channels are, whatever their letters."""
    return FORMATS[dims][name.endswith("C") and name != "NC"]


def _window_attributes(dims: int) -> dict[str, Any]:
    algorithm = attribute("EXPLICIT", among=("EXPLICIT", "SAME", "VALID"))
    return {"strides": (1,) * dims, "paddings": (0,) * dims, "padding_algorithm": algorithm, "data_format": LAYOUT}


def _window(dims: int, strides: Shape, paddings: Shape, padding_algorithm: str, data_format: str) -> dict[str, Any]:
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    return {"stride": strides, "padding": padding, "data_format": layout(data_format, dims)}


def _define_windowed(dims: int) -> None:
    window, name = _window_attributes(dims), f"conv{dims}d"
    filtering = {"dilations": (1,) * dims, "groups": attribute(1, within=(1, math.inf)), **window}
    depthwise = "depthwise_" * (dims == 2)

    @defines(f"{name} {depthwise}{name}", "Input Filter Bias? -> Output", **filtering)
    def convolve(*inputs: Value, dilations: Shape, groups: int, **given: Any) -> Value:
        return registered(name)(*inputs, dilation=dilations, groups=groups, **_window(dims, **given))

    @defines(f"{name}_transpose {depthwise}{name}_transpose", "Input Filter Bias? -> Output", **filtering)
    def transpose(
        *inputs: Value, dilations: Shape, groups: int, output_padding: Shape = (), output_size: Shape = (), **given: Any
    ) -> Value:
        ends = {"output_size": output_size} if output_size else {"output_padding": output_padding or 0}
        return registered(f"{name}_transpose")(
            *inputs, dilation=dilations, groups=groups, **ends, **_window(dims, **given)
        )

    @defines(f"pool{dims}d", "X -> Out", ksize=list[int], pooling_type=attribute(str, among=("max", "avg")), **window)
    def pool(
        x: Value,
        ksize: Shape,
        pooling_type: str,
        *,
        global_pooling: bool = False,
        adaptive: bool = False,
        ceil_mode: bool = False,
        exclusive: bool = True,
        **given: Any,
    ) -> Value:
        settings, type = _window(dims, **given), f"{pooling_type}_pool{dims}d"
        if global_pooling or adaptive:
            image = channels_first(x, settings["data_format"])
            return in_format(
                registered(f"adaptive_{type}")(image, 1 if global_pooling else ksize), settings["data_format"]
            )
        counting = {"exclusive": exclusive} if pooling_type == "avg" else {}
        return registered(type)(x, ksize, ceil_mode=ceil_mode, **counting, **settings)

    @defines(f"max_pool{dims}d_with_index", "X -> Out Mask", ksize=list[int], strides=(1,) * dims, paddings=(0,) * dims)
    def pool_with_index(
        x: Value,
        ksize: Shape,
        strides: Shape,
        paddings: Shape,
        *,
        global_pooling: bool = False,
        adaptive: bool = False,
        ceil_mode: bool = False,
    ) -> tuple[Value, Value]:
        if global_pooling or adaptive:
            return registered(f"adaptive_max_pool{dims}d")(x, 1 if global_pooling else ksize, True)
        return registered(f"max_pool{dims}d")(x, ksize, strides, paddings, True, ceil_mode)


_define_windowed(2)
_define_windowed(3)

_MODE = attribute("constant", among=("constant", "reflect", "replicate", "edge", "circular"))
_PADDINGS = attribute(list[int], slots="Paddings")

entry("pad", "X -> Out", S.pad, paddings=attribute(list[int], to="pad"), pad_value=attribute(0.0, to="value"))


@defines("pad3d", "X -> Out", paddings=_PADDINGS, mode=_MODE, value=0.0, data_format=attribute(LAYOUT, default="NCDHW"))
def _pad(x: Value, paddings: Shape, mode: str, value: float, data_format: str) -> Value:
    return S.pad(x, paddings, mode.replace("edge", "replicate"), value, layout(data_format, len(paddings) // 2))


@defines("pad2d", "X -> Out", paddings=_PADDINGS, mode=_MODE, pad_value=0.0, data_format=LAYOUT)
def _pad2d(x: Value, paddings: Shape, mode: str, pad_value: float, data_format: str) -> Value:
    return _pad(x, paddings[2:] + paddings[:2], mode, pad_value, data_format)


def _nearest_between_corners(image: Value, extents: Shape) -> Value:
    for axis, (own, new) in enumerate(zip(image.shape[2:], extents), 2):
        nearest = E.iota((new,), 0, E.FLOAT32) * ((own - 1) / max(new - 1, 1)) + 0.5
        image = A.index_select(image, E.cast(nearest, E.INT64), axis)
    return image


def _resizing(mode: str, keeps_scale: bool) -> Callable[..., Value]:
    def resize(
        x: Value,
        size: Shape,
        scale: Any,
        data_layout: str,
        *,
        out_d: int = 0,
        out_h: int = 0,
        out_w: int = 0,
        align_corners: bool = True,
        align_mode: int = 1,
    ) -> Value:
        # The shortest decimal that a float32 stands for, so that 10 * 0.7 is 7.
        factors = [float(str(factor)) for factor in np.array(scale, np.float32, ndmin=1) if factor > 0]
        target: dict[str, Any] = {"size": size or (out_d, out_h, out_w)[5 - x.ndim :]}
        if factors and not size:
            target = {"scale_factor": factors, "recompute_scale_factor": not keeps_scale}
        image, by_corners = channels_first(x, layout(data_layout)), mode == "nearest" and align_corners
        y = S.interpolate(
            image, mode=mode, align_corners=align_corners and not by_corners, align_mode=align_mode, **target
        )
        return in_format(_nearest_between_corners(image, y.shape[2:]) if by_corners else y, layout(data_layout))

    return resize


for _mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear"):
    for _suffix, _scale in (("", attribute(0.0)), ("_v2", attribute((), kind=float))):
        entry(
            f"{_mode}_interp{_suffix}",
            "X -> Out",
            _resizing(_mode, bool(_suffix)),
            size=attribute((), slots="SizeTensor* OutSize"),
            scale=attribute(_scale, slots="Scale"),
            data_layout=LAYOUT,
            interp_method=unused(_mode, among=[_mode]),
        )

alike("grid_sampler")
alike("pixel_shuffle", upscale_factor=1)
alike("pixel_unshuffle", downscale_factor=1)
alike("channel_shuffle", groups=int)
alike("temporal_shift", seg_num=int)
alike("unfold", kernel_sizes=list[int], strides=list[int], paddings=list[int], dilations=list[int])
alike("fold", **dict.fromkeys(["output_sizes", "kernel_sizes", "strides", "paddings", "dilations"], list[int]))
entry("shuffle_channel", "X -> Out", S.channel_shuffle, group=attribute(1, to="groups"))
entry(
    "affine_grid",
    "Theta -> Output",
    S.affine_grid,
    output_shape=attribute((), to="out_shape", slots="OutputShape"),
    align_corners=True,
)


@defines("affine_channel", "X Scale Bias -> Out", data_layout=LAYOUT)
def _affine_channel(x: Value, scale: Value, bias: Value, data_layout: str) -> Value:
    image = channels_first(x, layout(data_layout))
    return in_format(image * per_channel(scale, image, "Scale") + per_channel(bias, image, "Bias"), layout(data_layout))
