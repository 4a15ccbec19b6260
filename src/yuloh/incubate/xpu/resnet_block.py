"""The basic block of a ResNet, as one call."""

from __future__ import annotations

import math
from typing import Any

from yuloh import Tensor
from yuloh.nn import Layer
from yuloh.nn import functional as F
from yuloh.nn.initializer import Constant, Normal
from yuloh.nn.param_attr import ParamAttr

__all__ = ["resnet_basic_block", "ResNetBasicBlock"]

_PARTS = "filter", "scale", "bias", "mean", "var"


def resnet_basic_block(
    x: Tensor,
    filter1: Tensor, scale1: Tensor, bias1: Tensor, mean1: Tensor, var1: Tensor,
    filter2: Tensor, scale2: Tensor, bias2: Tensor, mean2: Tensor, var2: Tensor,
    filter3: Tensor | None, scale3: Tensor | None, bias3: Tensor | None, mean3: Tensor | None, var3: Tensor | None,
    stride1: int, stride2: int, stride3: int,
    padding1: int, padding2: int, padding3: int,
    dilation1: int, dilation2: int, dilation3: int,
    groups: int, momentum: float, eps: float, data_format: str, has_shortcut: bool,
    use_global_stats: bool | None = None,
    training: bool = False,
    trainable_statistics: bool = False,
    find_conv_max: bool = True,
) -> Tensor:  # fmt: skip
    """`relu(second(relu(first(x))) + x)`, each stage a convolution and a batch norm. A shortcut is a third stage.

    `find_conv_max` only steers XPU's arithmetic.
    """
    by_batch = (training or trainable_statistics) and not use_global_stats

    def stage(x: Tensor, filters: Any, scale: Any, bias: Any, mean: Any, variance: Any, *geometry: int) -> Tensor:
        y = F.conv2d(x, filters, None, *geometry, groups, data_format)
        return F.batch_norm(y, mean, variance, scale, bias, by_batch, momentum, eps, data_format)

    y = F.relu(stage(x, filter1, scale1, bias1, mean1, var1, stride1, padding1, dilation1))
    y = stage(y, filter2, scale2, bias2, mean2, var2, stride2, padding2, dilation2)
    return F.relu(
        y + (stage(x, filter3, scale3, bias3, mean3, var3, stride3, padding3, dilation3) if has_shortcut else x)
    )


class ResNetBasicBlock(Layer):
    """`resnet_basic_block` with learned parameters, named `filter_1`, `scale_1` and so on."""

    def __init__(
        self,
        num_channels1: int, num_filter1: int, filter1_size: int,
        num_channels2: int, num_filter2: int, filter2_size: int,
        num_channels3: int, num_filter3: int, filter3_size: int,
        stride1: int = 1, stride2: int = 1, stride3: int = 1,
        act: str = "relu", momentum: float = 0.9, eps: float = 1e-5, data_format: str = "NCHW",
        has_shortcut: bool = False, use_global_stats: bool = False, is_test: bool = False,
        filter1_attr: Any = None, scale1_attr: Any = None, bias1_attr: Any = None,
        moving_mean1_name: str | None = None, moving_var1_name: str | None = None,
        filter2_attr: Any = None, scale2_attr: Any = None, bias2_attr: Any = None,
        moving_mean2_name: str | None = None, moving_var2_name: str | None = None,
        filter3_attr: Any = None, scale3_attr: Any = None, bias3_attr: Any = None,
        moving_mean3_name: str | None = None, moving_var3_name: str | None = None,
        padding1: int = 0, padding2: int = 0, padding3: int = 0,
        dilation1: int = 1, dilation2: int = 1, dilation3: int = 1,
        trainable_statistics: bool = False, find_conv_max: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        if act != "relu":
            raise ValueError(f"(InvalidArgument) ResNetBasicBlock: act must be 'relu', got {act!r}")
        geometry = stride1, stride2, stride3, padding1, padding2, padding3, dilation1, dilation2, dilation3
        self._options: tuple[Any, ...] = *geometry, 1, momentum, eps, data_format, has_shortcut, use_global_stats
        self._is_test, self._trainable_statistics = is_test, trainable_statistics
        attrs = filter1_attr, scale1_attr, bias1_attr, moving_mean1_name, moving_var1_name
        self._add_stage(1, num_channels1, num_filter1, filter1_size, *attrs)
        attrs = filter2_attr, scale2_attr, bias2_attr, moving_mean2_name, moving_var2_name
        self._add_stage(2, num_channels2, num_filter2, filter2_size, *attrs)
        if has_shortcut:
            attrs = filter3_attr, scale3_attr, bias3_attr, moving_mean3_name, moving_var3_name
            self._add_stage(3, num_channels3, num_filter3, filter3_size, *attrs)

    def _add_stage(self, number: int, channels: int, filters: int, size: int, *given: Any) -> None:
        attrs = *given[:3], *(ParamAttr(name, trainable=False) for name in given[3:])
        starts = Normal(0.0, math.sqrt(2 / (channels * size**2))), *map(Constant, (1.0, 0.0, 0.0, 1.0))
        for part, attr, start in zip(_PARTS, attrs, starts):
            shape = [filters, channels, size, size] if part == "filter" else [1, 1, filters]
            setattr(self, f"{part}_{number}", self.create_parameter(shape, attr, default_initializer=start))

    def forward(self, x: Tensor) -> Tensor:
        arguments: list[Any] = [getattr(self, f"{part}_{number}", None) for number in (1, 2, 3) for part in _PARTS]
        arguments += [*self._options, self.training and not self._is_test, self._trainable_statistics]
        return resnet_basic_block(x, *arguments)
