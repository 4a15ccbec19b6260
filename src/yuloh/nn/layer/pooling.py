"""Pooling layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh.core.aliases import aliased
from yuloh.core.tensor import Tensor
from yuloh.nn.layer.layers import Layer
from yuloh.nn.layer.stateless import Stateless
from yuloh.ops import spatial as F
from yuloh.ops.spatial.geometry import Padding, Sizes

__all__ = [
    "MaxPool1D", "MaxPool2D", "MaxPool3D", "AvgPool1D", "AvgPool2D", "AvgPool3D", "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D", "AdaptiveAvgPool3D", "AdaptiveMaxPool1D", "AdaptiveMaxPool2D", "AdaptiveMaxPool3D",
    "MaxUnPool1D", "MaxUnPool2D", "MaxUnPool3D", "LPPool1D", "LPPool2D", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "MaxUnpool1d", "MaxUnpool2d",
    "MaxUnpool3d", "LPPool1d", "LPPool2d",
    "FractionalMaxPool2D", "FractionalMaxPool3D",
]  # fmt: skip


class _Pool(Stateless):
    @property
    def ksize(self) -> Any:
        """Paddle's name for `kernel_size`."""
        return self.kernel_size

    @ksize.setter
    def ksize(self, size: Sizes) -> None:
        self.kernel_size = size


class _AdaptivePool(Stateless):
    _prefix = "_"


class MaxPool1D(_Pool, function=F.max_pool1d, inputs=["input"]): ...


class MaxPool2D(_Pool, function=F.max_pool2d): ...


class MaxPool3D(_Pool, function=F.max_pool3d): ...


class AvgPool1D(_Pool, function=F.avg_pool1d): ...


class AvgPool2D(_Pool, function=F.avg_pool2d): ...


class AvgPool3D(_Pool, function=F.avg_pool3d): ...


class LPPool1D(_Pool, function=F.lp_pool1d): ...


class LPPool2D(_Pool, function=F.lp_pool2d): ...


class AdaptiveAvgPool1D(Stateless, function=F.adaptive_avg_pool1d, inputs=["input"]): ...


class AdaptiveAvgPool2D(_AdaptivePool, function=F.adaptive_avg_pool2d): ...


class AdaptiveAvgPool3D(_AdaptivePool, function=F.adaptive_avg_pool3d): ...


class AdaptiveMaxPool1D(Stateless, function=F.adaptive_max_pool1d, inputs=["input"]): ...


class AdaptiveMaxPool2D(_AdaptivePool, function=F.adaptive_max_pool2d): ...


class AdaptiveMaxPool3D(_AdaptivePool, function=F.adaptive_max_pool3d): ...


class _MaxUnPool(Layer):
    """Puts the maxima of a max-pooling back where they came from, among zeros."""

    _unpool: Callable[..., Tensor]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Padding,
        data_format: str,
        output_size: Sequence[int] | None,
        name: str | None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.output_size, self.name = data_format, output_size, name

    @aliased
    def forward(self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return self._unpool(x, indices, self.ksize, self.stride, self.padding, self.data_format, size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class MaxUnPool1D(_MaxUnPool):
    """Puts the maxima of `MaxPool1D` back where its mask says they came from, among zeros."""

    _unpool = staticmethod(F.max_unpool1d)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCL",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size, name)


class MaxUnPool2D(_MaxUnPool):
    """Puts the maxima of `MaxPool2D` back where its mask says they came from, among zeros."""

    _unpool = staticmethod(F.max_unpool2d)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCHW",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size, name)


class MaxUnPool3D(_MaxUnPool):
    """Puts the maxima of `MaxPool3D` back where its mask says they came from, among zeros."""

    _unpool = staticmethod(F.max_unpool3d)

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCDHW",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size, name)


class FractionalMaxPool2D(Stateless, function=F.fractional_max_pool2d): ...


class FractionalMaxPool3D(Stateless, function=F.fractional_max_pool3d): ...


AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d = AdaptiveAvgPool1D, AdaptiveAvgPool2D, AdaptiveAvgPool3D
AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d = AdaptiveMaxPool1D, AdaptiveMaxPool2D, AdaptiveMaxPool3D
MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = MaxUnPool1D, MaxUnPool2D, MaxUnPool3D
LPPool1d, LPPool2d = LPPool1D, LPPool2D
