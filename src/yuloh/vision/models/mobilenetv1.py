"""MobileNet (Howard et al., 2017)."""

from __future__ import annotations

from typing import Any

from yuloh import Tensor, nn
from yuloh.vision.models.pretrained import with_weights
from yuloh.vision.ops import ConvNormActivation

__all__ = ["MobileNetV1", "mobilenet_v1"]

# Each block's name in the state dict, its output channels and its stride.
_BLOCKS = [
    *[("conv2_1", 64, 1), ("conv2_2", 128, 2)],
    *[("conv3_1", 128, 1), ("conv3_2", 256, 2)],
    *[("conv4_1", 256, 1), ("conv4_2", 512, 2)],
    *[(f"conv5_{index}", 512, 1) for index in range(1, 6)],
    *[("conv5_6", 1024, 2), ("conv6", 1024, 1)],
]


class DepthwiseSeparable(nn.Layer):
    """Filters each channel alone, then mixes the channels."""

    def __init__(self, source: int, target: int, stride: int) -> None:
        super().__init__()
        self._depthwise_conv = ConvNormActivation(source, source, 3, stride, groups=source)
        self._pointwise_conv = ConvNormActivation(source, target, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self._pointwise_conv(self._depthwise_conv(x))


class MobileNetV1(nn.Layer):
    """A chain of depthwise separable convolutions, whose channel counts are multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels = int(32 * scale)
        self.conv1 = ConvNormActivation(3, channels, 3, stride=2)
        for name, target, stride in _BLOCKS:
            self.add_sublayer(name, DepthwiseSeparable(channels, channels := int(target * scale), stride))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv1(x)
        for name, _, _ in _BLOCKS:
            x = getattr(self, name)(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """A `MobileNetV1`, to which keyword arguments go. `pretrained` downloads its weights."""
    return with_weights(MobileNetV1(scale, **kwargs), f"mobilenet_v1_x{float(scale)}", pretrained)
