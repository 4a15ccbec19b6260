"""MobileNetV3 (Howard et al., 2019)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from yuloh import Tensor, nn
from yuloh.vision.models.channels import round_channels
from yuloh.vision.models.pretrained import with_weights
from yuloh.vision.ops import ConvNormActivation

__all__ = ["MobileNetV3Small", "MobileNetV3Large", "mobilenet_v3_small", "mobilenet_v3_large"]


class Block(NamedTuple):
    """A row of the architecture's table."""

    kernel: int
    stride: int
    wide: int
    target: int
    activation: Callable[[], nn.Layer]
    excited: bool = False


_SMALL = [
    Block(3, 2, 16, 16, nn.ReLU, excited=True),
    Block(3, 2, 72, 24, nn.ReLU),
    Block(3, 1, 88, 24, nn.ReLU),
    Block(5, 2, 96, 40, nn.Hardswish, excited=True),
    *[Block(5, 1, 240, 40, nn.Hardswish, excited=True)] * 2,
    *[Block(5, 1, wide, 48, nn.Hardswish, excited=True) for wide in (120, 144)],
    Block(5, 2, 288, 96, nn.Hardswish, excited=True),
    *[Block(5, 1, 576, 96, nn.Hardswish, excited=True)] * 2,
]
_LARGE = [
    Block(3, 1, 16, 16, nn.ReLU),
    Block(3, 2, 64, 24, nn.ReLU),
    Block(3, 1, 72, 24, nn.ReLU),
    Block(5, 2, 72, 40, nn.ReLU, excited=True),
    *[Block(5, 1, 120, 40, nn.ReLU, excited=True)] * 2,
    Block(3, 2, 240, 80, nn.Hardswish),
    *[Block(3, 1, wide, 80, nn.Hardswish) for wide in (200, 184, 184)],
    *[Block(3, 1, wide, 112, nn.Hardswish, excited=True) for wide in (480, 672)],
    Block(5, 2, 672, 160, nn.Hardswish, excited=True),
    *[Block(5, 1, 960, 160, nn.Hardswish, excited=True)] * 2,
]

_conv = functools.partial(ConvNormActivation, norm_layer=functools.partial(nn.BatchNorm2D, momentum=0.99, epsilon=1e-3))


class SqueezeExcitation(nn.Layer):
    """Scales each channel by a gate computed from the means of all channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = round_channels(channels // 4)
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1, self.fc2 = nn.Conv2D(channels, squeezed, 1), nn.Conv2D(squeezed, channels, 1)
        self.activation, self.scale_activation = nn.ReLU(), nn.Hardsigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(x)))))


class InvertedResidual(nn.Layer):
    """MobileNetV2's block, with a choice of kernel and activation, and perhaps a gate."""

    def __init__(self, source: int, block: Block) -> None:
        super().__init__()
        kernel, stride, wide, target, activation, excited = block
        self.use_res_connect = (stride, source) == (1, target)
        if wide != source:
            self.expand_conv = _conv(source, wide, 1, activation_layer=activation)
        self.bottleneck_conv = _conv(wide, wide, kernel, stride, groups=wide, activation_layer=activation)
        if excited:
            self.mid_se = SqueezeExcitation(wide)
        self.linear_conv = _conv(wide, target, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Tensor:
        residual = x
        for layer in self.children():
            residual = layer(residual)
        return x + residual if self.use_res_connect else residual


class MobileNetV3(nn.Layer):
    """The network for a table of blocks, with all channel counts multiplied by `scale`."""

    def __init__(self, table: Sequence[Block], hidden: int, scale: float, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        self.last_channel = hidden = round_channels(hidden * scale)
        channels = round_channels(16 * scale)
        self.conv = _conv(3, channels, 3, stride=2, activation_layer=nn.Hardswish)
        rows = [r._replace(wide=round_channels(r.wide * scale), target=round_channels(r.target * scale)) for r in table]
        self.blocks = nn.Sequential(*map(InvertedResidual, [channels, *(row.target for row in rows)], rows))
        self.lastconv_out_channels = wide = 6 * rows[-1].target
        self.lastconv = _conv(rows[-1].target, wide, 1, activation_layer=nn.Hardswish)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            head = nn.Linear(wide, hidden), nn.Hardswish(), nn.Dropout(0.2), nn.Linear(hidden, num_classes)
            self.classifier = nn.Sequential(*head)

    def forward(self, x: Tensor) -> Tensor:
        x = self.lastconv(self.blocks(self.conv(x)))
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


class MobileNetV3Small(MobileNetV3):
    """The smaller MobileNetV3. `scale` multiplies the numbers of channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_SMALL, 1024, scale, num_classes, with_pool)


class MobileNetV3Large(MobileNetV3):
    """The larger MobileNetV3. `scale` multiplies the numbers of channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_LARGE, 1280, scale, num_classes, with_pool)


def mobilenet_v3_small(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Small:
    """A `MobileNetV3Small`, to which keyword arguments go. `pretrained` downloads its weights."""
    return with_weights(MobileNetV3Small(scale, **kwargs), f"mobilenet_v3_small_x{float(scale)}", pretrained)


def mobilenet_v3_large(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Large:
    """A `MobileNetV3Large`, to which keyword arguments go. `pretrained` downloads its weights."""
    return with_weights(MobileNetV3Large(scale, **kwargs), f"mobilenet_v3_large_x{float(scale)}", pretrained)
