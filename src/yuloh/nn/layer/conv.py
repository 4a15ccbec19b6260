"""Convolution layers."""

from __future__ import annotations

import math
from typing import Any

from yuloh.core.aliases import aliased, formerly_positional
from yuloh.core.dtype import DTypeLike
from yuloh.core.errors import Unmet
from yuloh.core.mode import current_mode
from yuloh.core.place import Place
from yuloh.core.tensor import Tensor
from yuloh.core.views import lay_out
from yuloh.nn.initializer import Normal
from yuloh.nn.layer.layers import Layer
from yuloh.ops import spatial as F
from yuloh.ops.spatial.geometry import Padding, Sizes, filter_order, is_channels_last, padding_pairs, sizes

__all__ = [
    "Conv1D", "Conv2D", "Conv3D", "Conv1d", "Conv2d", "Conv3d", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose",
]  # fmt: skip

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
_POSITIONAL_IN_2 = ("padding_mode", "weight_attr", "bias_attr", "data_format")
_CONVOLVE = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
_CONVOLVE_TRANSPOSED = {1: F.conv1d_transpose, 2: F.conv2d_transpose, 3: F.conv3d_transpose}


def _taps_first(weight: Tensor) -> Tensor:
    """Order a filter's memory as (*taps, axis 1, axis 0), as the kernels read it. Reshaping it may have undone that."""
    if (
        current_mode().recorder is None
        and weight._data.strides[0] != weight._data.itemsize
        and weight.is_leaf
        and len(weight) > 1
    ):
        lay_out(weight, filter_order(weight.ndim))
    return weight


class _ConvNd(Layer):
    """The filters, bias and settings of a convolution or a transposed one."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        transposed: bool,
        dims: int,
        stride: Sizes = 1,
        padding: Padding = 0,
        padding_mode: str = "zeros",
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        device: Place | str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(dtype=dtype or self._helper.get_default_dtype())
        if weight_attr is False:
            raise Unmet("a convolution needs its weight, so weight_attr cannot be False")
        if in_channels < 1 or groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{in_channels} input and {out_channels} output channels do not make {groups} groups")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {', '.join(_PADDING_MODES)}, got {padding_mode!r}")
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(sizes(kernel_size, dims, "kernel_size"))
        self._stride, self._dilation = list(sizes(stride, dims, "stride")), list(sizes(dilation, dims, "dilation"))
        self._padding, self._padding_mode, self.output_padding = padding, padding_mode, output_padding
        self._param_attr, self._bias_attr, self._dims = weight_attr, bias_attr, dims
        self._data_format, self._channel_dim = data_format, dims + 1 if is_channels_last(data_format, dims) else 1
        if padding_mode != "zeros":
            self._border = [width for pair in padding_pairs(padding, dims, data_format)[::-1] for width in pair]

        if transposed:
            channels, initializer = [in_channels, out_channels // groups], None
        else:
            channels = [out_channels, in_channels // groups]
            initializer = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        self.weight = self.create_parameter(
            channels + self._kernel_size, weight_attr, dtype, default_initializer=initializer, device=device
        )
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, is_bias=True, device=device)
        lay_out(self.weight, filter_order(self.weight.ndim))

    def extra_repr(self) -> str:
        ones = [1] * self._dims
        optional = {
            "stride": (self._stride, ones),
            "padding": (self._padding, 0),
            "padding_mode": (self._padding_mode, "zeros"),
            "output_padding": (self.output_padding, 0),
            "dilation": (self._dilation, ones),
            "groups": (self._groups, 1),
        }
        unusual = "".join(f"{name}={given}, " for name, (given, usual) in optional.items() if given != usual)
        channels = f"{self._in_channels}, {self._out_channels}"
        return f"{channels}, kernel_size={self._kernel_size}, {unusual}data_format={self._data_format}"


class _Conv(_ConvNd):
    @aliased
    def forward(self, x: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            x, padding = F.pad(x, self._border, self._padding_mode, data_format=self._data_format), 0
        return _CONVOLVE[self._dims](
            x,
            _taps_first(self.weight),
            self.bias,
            self._stride,
            padding,
            self._dilation,
            self._groups,
            self._data_format,
        )


class _ConvTranspose(_ConvNd):
    def forward(self, x: Tensor, output_size: Sizes | None = None) -> Tensor:
        """`output_size`, if given, takes the place of `output_padding`."""
        return _CONVOLVE_TRANSPOSED[self._dims](
            x,
            _taps_first(self.weight),
            self.bias,
            self._stride,
            self._padding,
            self.output_padding if output_size is None else 0,
            dilation=self._dilation,
            groups=self._groups,
            output_size=output_size,
            data_format=self._data_format,
        )


class Conv1D(_Conv):
    """`conv1d` with learned filters."""

    @formerly_positional(*_POSITIONAL_IN_2)
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Place | str | None = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 1, stride, padding, padding_mode, 0, dilation, groups,
            weight_attr, bias_attr if bias else False, data_format, device, dtype,
        )  # fmt: skip


class Conv2D(_Conv):
    """`conv2d` with learned filters."""

    @formerly_positional(*_POSITIONAL_IN_2)
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Place | str | None = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 2, stride, padding, padding_mode, 0, dilation, groups,
            weight_attr, bias_attr if bias else False, data_format, device, dtype,
        )  # fmt: skip


class Conv3D(_Conv):
    """`conv3d` with learned filters."""

    @formerly_positional(*_POSITIONAL_IN_2)
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Place | str | None = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, False, 3, stride, padding, padding_mode, 0, dilation, groups,
            weight_attr, bias_attr if bias else False, data_format, device, dtype,
        )  # fmt: skip


class Conv1DTranspose(_ConvTranspose):
    """`conv1d_transpose` with learned filters."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 1, stride, padding, "zeros", output_padding, dilation, groups,
            weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv2DTranspose(_ConvTranspose):
    """`conv2d_transpose` with learned filters."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 2, stride, padding, "zeros", output_padding, dilation, groups,
            weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv3DTranspose(_ConvTranspose):
    """`conv3d_transpose` with learned filters."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, True, 3, stride, padding, "zeros", output_padding, dilation, groups,
            weight_attr, bias_attr, data_format,
        )  # fmt: skip


Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
