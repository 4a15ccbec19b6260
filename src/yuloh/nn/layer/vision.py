"""Layers that pad, resize or rearrange images."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral

from yuloh.core.tensor import Tensor
from yuloh.nn.layer.layers import Layer
from yuloh.nn.layer.stateless import Stateless
from yuloh.ops import spatial as F
from yuloh.ops.spatial.geometry import Sizes

__all__ = [
    "Upsample", "UpsamplingNearest2D", "UpsamplingBilinear2D", "UpsamplingNearest2d", "UpsamplingBilinear2d",
    "PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold", "Fold",
    "Pad1D", "Pad2D", "Pad3D", "ZeroPad1D", "ZeroPad2D", "ZeroPad3D", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
    "ConstantPad1D", "ConstantPad2D", "ConstantPad3D", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d",
    "ReflectionPad1D", "ReflectionPad2D", "ReflectionPad3D", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d",
    "ReplicationPad1D", "ReplicationPad2D", "ReplicationPad3D", "ReplicationPad1d", "ReplicationPad2d",
    "ReplicationPad3d", "CircularPad1D", "CircularPad2D", "CircularPad3D", "CircularPad1d", "CircularPad2d",
    "CircularPad3d",
]  # fmt: skip

_RESIZING = ["size", "scale_factor", "mode", "align_corners", "align_mode", "data_format", "recompute_scale_factor"]
_PATCHES = ["kernel_sizes", "dilations", "paddings", "strides", "name"]


class Upsample(Stateless, function=F.interpolate, settings=[*_RESIZING, "name"]): ...


class UpsamplingNearest2D(Upsample):
    """Resizing that copies the nearest pixel."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "nearest", data_format=data_format, name=name)


class UpsamplingBilinear2D(Upsample):
    """Bilinear resizing that aligns the corners."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True, data_format=data_format, name=name)


class _Shuffle(Stateless):
    _prefix = "_"


class PixelShuffle(_Shuffle, function=F.pixel_shuffle): ...


class PixelUnshuffle(_Shuffle, function=F.pixel_unshuffle): ...


class ChannelShuffle(_Shuffle, function=F.channel_shuffle): ...


class Unfold(Stateless, function=F.unfold, inputs=["input"], settings=_PATCHES): ...


class Fold(Stateless, function=F.fold, inputs=["input"], settings=["output_sizes", *_PATCHES]): ...


class _PadnD(Layer):
    """`pad` over the spatial axes. A single number pads both ends of each."""

    _dims: int

    def __init__(self, padding: Sizes, mode: str, value: float, data_format: str, name: str | None) -> None:
        super().__init__()
        self.padding = [padding] * (2 * self._dims) if isinstance(padding, Integral) else padding
        self._mode, self.value, self._data_format, self._name = mode, value, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, self.padding, self._mode, self.value, self._data_format, pad_from_left_axis=False)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, mode={self._mode}, value={self.value}, data_format={self._data_format}"


class Pad1D(_PadnD):
    """Pads the length of [batch, channels, length]: left and right. A single number pads both alike."""

    _dims = 1

    def __init__(
        self,
        padding: Sizes,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class Pad2D(_PadnD):
    """Pads the sides of images: left, right, top and bottom. A single number pads all alike."""

    _dims = 2

    def __init__(
        self,
        padding: Sizes,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class Pad3D(_PadnD):
    """Pads the sides of volumes: left, right, top, bottom, front and back. A single number pads all alike."""

    _dims = 3

    def __init__(
        self,
        padding: Sizes,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ZeroPad1D(Pad1D):
    """`Pad1D` with zeros."""

    def __init__(self, padding: Sizes, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ZeroPad2D(Pad2D):
    """`Pad2D` with zeros."""

    def __init__(self, padding: Sizes, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ZeroPad3D(Pad3D):
    """`Pad3D` with zeros."""

    def __init__(self, padding: Sizes, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ConstantPad1D(Pad1D):
    """`Pad1D` with `value`."""

    def __init__(self, padding: Sizes, value: float, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ConstantPad2D(Pad2D):
    """`Pad2D` with `value`."""

    def __init__(self, padding: Sizes, value: float, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ConstantPad3D(Pad3D):
    """`Pad3D` with `value`."""

    def __init__(self, padding: Sizes, value: float, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ReflectionPad1D(Pad1D):
    """`Pad1D` with a mirror image, which does not repeat the edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReflectionPad2D(Pad2D):
    """`Pad2D` with a mirror image, which does not repeat the edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReflectionPad3D(Pad3D):
    """`Pad3D` with a mirror image, which does not repeat the edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReplicationPad1D(Pad1D):
    """`Pad1D` with copies of the edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class ReplicationPad2D(Pad2D):
    """`Pad2D` with copies of the edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class ReplicationPad3D(Pad3D):
    """`Pad3D` with copies of the edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class CircularPad1D(Pad1D):
    """`Pad1D` with what lies at the opposite edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class CircularPad2D(Pad2D):
    """`Pad2D` with what lies at the opposite edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class CircularPad3D(Pad3D):
    """`Pad3D` with what lies at the opposite edge."""

    def __init__(self, padding: Sizes, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


UpsamplingNearest2d, UpsamplingBilinear2d = UpsamplingNearest2D, UpsamplingBilinear2D
ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
ConstantPad1d, ConstantPad2d, ConstantPad3d = ConstantPad1D, ConstantPad2D, ConstantPad3D
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = ReflectionPad1D, ReflectionPad2D, ReflectionPad3D
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = ReplicationPad1D, ReplicationPad2D, ReplicationPad3D
CircularPad1d, CircularPad2d, CircularPad3d = CircularPad1D, CircularPad2D, CircularPad3D
