"""MobileNetV2 (Sandler et al., 2018)."""

from __future__ import annotations

import functools
from typing import Any

from yuloh import Tensor, nn
from yuloh.vision.models.channels import round_channels
from yuloh.vision.models.pretrained import with_weights
from yuloh.vision.ops import ConvNormActivation

__all__ = ["MobileNetV2", "mobilenet_v2"]

# Each stage's expansion factor, output channels, number of blocks and first stride.
_STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]

_conv = functools.partial(ConvNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Layer):
    """Widens the channels, filters each alone and narrows them again, with a shortcut where the shape is kept."""

    def __init__(self, source: int, target: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = source * expansion
        self.use_res_connect = (stride, source) == (1, target)
        self.conv = nn.Sequential(
            *([_conv(source, wide, 1)] if wide != source else []),
            _conv(wide, wide, 3, stride, groups=wide),
            nn.Conv2D(wide, target, 1, bias_attr=False),
            nn.BatchNorm2D(target),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Layer):
    """A chain of inverted residual blocks, whose channel counts are multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self.last_channel = round_channels(1280 * max(scale, 1))
        channels = round_channels(32 * scale)
        layers: list[nn.Layer] = [_conv(3, channels, 3, stride=2)]
        for expansion, target, count, first_stride in _STAGES:
            for stride in [first_stride] + [1] * (count - 1):
                layers.append(InvertedResidual(channels, channels := round_channels(target * scale), stride, expansion))
        self.features = nn.Sequential(*layers, _conv(channels, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """A `MobileNetV2`, to which keyword arguments go. `pretrained` downloads its weights."""
    return with_weights(MobileNetV2(scale, **kwargs), f"mobilenet_v2_x{float(scale)}", pretrained)
