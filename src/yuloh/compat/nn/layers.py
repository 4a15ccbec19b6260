"""Linear maps, pooling and patches."""

from __future__ import annotations

from collections.abc import Callable

from yuloh.compat.nn import functional
from yuloh.core.dtype import DTypeLike
from yuloh.core.tensor import Tensor
from yuloh.nn import functional as F
from yuloh.nn.initializer import Uniform
from yuloh.nn.layer.layers import Layer
from yuloh.nn.layer.stateless import Stateless
from yuloh.ops.array.arguments import PlaceLike
from yuloh.ops.spatial.geometry import Sizes

__all__ = ["Linear", "Softmax", "Unfold", "AvgPool1D", "AvgPool2D", "AvgPool3D", "AvgPool1d", "AvgPool2d", "AvgPool3d"]


class Linear(Layer):
    """An affine map whose weight has shape [out, in], and starts like its bias within 1 / sqrt(in) of zero."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: PlaceLike = None, dtype: DTypeLike = None
    ) -> None:
        super().__init__(dtype=dtype or self._helper.get_default_dtype())
        self.in_features, self.out_features = in_features, out_features
        start = self._initializer()
        self.weight = self.create_parameter([out_features, in_features], None, None, False, start, device)
        self.bias = self.create_parameter([out_features], None, None, True, start, device) if bias else None

    def _initializer(self) -> Uniform:
        bound = max(self.in_features, 1) ** -0.5
        return Uniform(-bound, bound)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            self._initializer()(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class Softmax(Stateless, function=functional.softmax, settings=["dim"]): ...


class Unfold(Stateless, function=functional.unfold): ...


def _means(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. By default, padding counts toward it."""
    return F.avg_pool1d(input, kernel_size, stride, padding, not count_include_pad, ceil_mode)


def _means_by(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def means(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window, or its sum over `divisor_override`. By default, padding counts toward it."""
        return pool(input, kernel_size, stride, padding, ceil_mode, not count_include_pad, divisor_override)

    return means


class AvgPool1D(Stateless, function=_means): ...


class AvgPool2D(Stateless, function=_means_by(F.avg_pool2d)): ...


class AvgPool3D(Stateless, function=_means_by(F.avg_pool3d)): ...


AvgPool1d, AvgPool2d, AvgPool3d = AvgPool1D, AvgPool2D, AvgPool3D
