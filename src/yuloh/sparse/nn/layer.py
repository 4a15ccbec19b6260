"""The layers around `sparse.nn.functional`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from yuloh import nn
from yuloh.core.errors import Unmet
from yuloh.core.tensor import Tensor
from yuloh.nn.initializer import Normal
from yuloh.ops.sparse.tensor import as_sparse
from yuloh.ops.spatial.geometry import Padding, Sizes, is_channels_last, sizes
from yuloh.sparse.nn import functional as F

__all__ = [
    "ReLU", "ReLU6", "LeakyReLU", "Softmax", "BatchNorm", "SyncBatchNorm", "MaxPool3D",
    "Conv2D", "Conv3D", "SubmConv2D", "SubmConv3D",
]  # fmt: skip


class ReLU(nn.Layer):
    """`relu` of each entry."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(nn.Layer):
    """`relu6` of each entry."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class LeakyReLU(nn.Layer):
    """`leaky_relu` of each entry."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__()
        self._negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class Softmax(nn.Layer):
    """Softmax among the entries along an axis."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class MaxPool3D(nn.Layer):
    """The largest of the entries in each window that has any."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if return_mask:
            raise NotImplementedError("(Unimplemented) sparse.nn.MaxPool3D gives no mask")
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.data_format = ceil_mode, data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool3d(x, self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format)


class BatchNorm(nn.BatchNorm1D):
    """Batch normalization of each channel over the sites that have entries."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        if not is_channels_last(data_format):
            raise ValueError(f"(InvalidArgument) a sparse tensor has its channels last, got {data_format!r}")
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, "NLC", use_global_stats, name)

    def forward(self, input: Tensor) -> Tensor:
        x = as_sparse(input, "nn.BatchNorm").merged()
        return x.with_values(super().forward(x.values()))


class SyncBatchNorm(nn.SyncBatchNorm):
    """`nn.SyncBatchNorm` over the sites that have entries."""

    def forward(self, x: Tensor) -> Tensor:
        x = as_sparse(x, "nn.SyncBatchNorm").merged()
        return x.with_values(super().forward(x.values()))

    @classmethod
    def convert_sync_batchnorm(cls, layer: nn.Layer) -> nn.Layer:
        """`layer`, with each sparse or dense batch normalization in it replaced by its synchronized kind."""
        normalizes = isinstance(layer, nn.BatchNorm1D | nn.BatchNorm2D | nn.BatchNorm3D | nn.SyncBatchNorm)
        if normalizes and not isinstance(layer, BatchNorm):
            return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
        return super().convert_sync_batchnorm(layer)


class _Conv(nn.Layer):
    def __init__(
        self, convolve: Callable[..., Tensor], dims: int, in_channels: int, out_channels: int, kernel_size: Sizes,
        stride: Sizes, padding: Padding, dilation: Sizes, groups: int, padding_mode: str, weight_attr: Any,
        bias_attr: Any, data_format: str,
    ) -> None:  # fmt: skip
        super().__init__()
        if groups != 1 or padding_mode != "zeros" or weight_attr is False or not is_channels_last(data_format, dims):
            raise Unmet(
                "(InvalidArgument) a sparse convolution has a weight, one group, zero padding and channels last, got "
                f"weight_attr={weight_attr}, {groups=}, {padding_mode=} and {data_format=}"
            )
        self._in_channels, self._out_channels, self._convolve = in_channels, out_channels, convolve
        self._kernel_size = list(sizes(kernel_size, dims, "kernel_size"))
        self._stride, self._padding, self._dilation = stride, padding, dilation
        shape = [*self._kernel_size, in_channels, out_channels]
        initializer = Normal(0.0, math.sqrt(2 / math.prod(shape[:-1])))
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(x, self.weight, self.bias, self._stride, self._padding, self._dilation)

    def extra_repr(self) -> str:
        return f"{self._in_channels}, {self._out_channels}, kernel_size={self._kernel_size}"


class Conv2D(_Conv):
    """`conv2d` with learned filters."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, padding: Padding = 0,
        dilation: Sizes = 1, groups: int = 1, padding_mode: str = "zeros", weight_attr: Any = None,
        bias_attr: Any = None, data_format: str = "NHWC",
    ) -> None:  # fmt: skip
        super().__init__(
            F.conv2d, 2, in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class Conv3D(_Conv):
    """`conv3d` with learned filters."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, padding: Padding = 0,
        dilation: Sizes = 1, groups: int = 1, padding_mode: str = "zeros", weight_attr: Any = None,
        bias_attr: Any = None, data_format: str = "NDHWC",
    ) -> None:  # fmt: skip
        super().__init__(
            F.conv3d, 3, in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class SubmConv2D(_Conv):
    """`subm_conv2d` with learned filters. `key` and `backend` do not change the result."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, padding: Padding = 0,
        dilation: Sizes = 1, groups: int = 1, padding_mode: str = "zeros", key: str | None = None,
        weight_attr: Any = None, bias_attr: Any = None, data_format: str = "NHWC",
        backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            F.subm_conv2d, 2, in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip


class SubmConv3D(_Conv):
    """`subm_conv3d` with learned filters. `key` and `backend` do not change the result."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, padding: Padding = 0,
        dilation: Sizes = 1, groups: int = 1, padding_mode: str = "zeros", key: str | None = None,
        weight_attr: Any = None, bias_attr: Any = None, data_format: str = "NDHWC",
        backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            F.subm_conv3d, 3, in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            padding_mode, weight_attr, bias_attr, data_format,
        )  # fmt: skip
