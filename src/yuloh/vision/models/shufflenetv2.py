"""ShuffleNet V2 (Ma et al., 2018)."""

from __future__ import annotations

import functools
from collections.abc import Callable

from yuloh import Tensor, concat, nn
from yuloh.io.checks import require
from yuloh.nn.functional import channel_shuffle
from yuloh.vision.models.pretrained import variant
from yuloh.vision.ops import ConvNormActivation

__all__ = [
    "ShuffleNetV2", "shufflenet_v2_x0_25", "shufflenet_v2_x0_33", "shufflenet_v2_x0_5",
    "shufflenet_v2_x1_0", "shufflenet_v2_x1_5", "shufflenet_v2_x2_0", "shufflenet_v2_swish",
]  # fmt: skip

_UNITS = (4, 8, 4)
# By scale: the channels of the three stages and of the last convolution.
_CHANNELS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}

Mixer = Callable[[int, int], nn.Layer]


def _depthwise(channels: int, stride: int) -> nn.Layer:
    return ConvNormActivation(channels, channels, 3, stride, groups=channels, activation_layer=None)


class Unit(nn.Layer):
    """Transforms half of the channels, and interleaves them with the other half."""

    def __init__(self, half: int, mixer: Mixer) -> None:
        super().__init__()
        self._conv_pw, self._conv_dw, self._conv_linear = mixer(half, half), _depthwise(half, 1), mixer(half, half)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        return channel_shuffle(concat([kept, self._conv_linear(self._conv_dw(self._conv_pw(changed)))], 1), 2)


class ShrinkingUnit(nn.Layer):
    """Halves the image along two branches, each of which gives half of the channels."""

    def __init__(self, source: int, half: int, mixer: Mixer) -> None:
        super().__init__()
        self._conv_dw_1, self._conv_linear_1 = _depthwise(source, 2), mixer(source, half)
        self._conv_pw_2 = mixer(source, half)
        self._conv_dw_2, self._conv_linear_2 = _depthwise(half, 2), mixer(half, half)

    def forward(self, x: Tensor) -> Tensor:
        branches = [self._conv_linear_1(self._conv_dw_1(x)), self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x)))]
        return channel_shuffle(concat(branches, 1), 2)


class ShuffleNetV2(nn.Layer):
    """Three stages of units that shuffle their channels, in one of six widths."""

    def __init__(
        self, scale: float = 1.0, act: str | None = "relu", num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__()
        require(scale in _CHANNELS, f"the scale is one of {list(_CHANNELS)}, got {scale}")
        require(act in _ACTIVATIONS, f"the activation is one of {list(_ACTIVATIONS)}, got {act!r}")
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        mixer = functools.partial(ConvNormActivation, kernel_size=1, activation_layer=_ACTIVATIONS[act])
        *widths, last = _CHANNELS[scale]
        self._conv1 = mixer(3, channels := 24, kernel_size=3, stride=2)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        self._units = []
        for stage, (count, width) in enumerate(zip(_UNITS, widths), 2):
            for number in range(1, count + 1):
                unit = ShrinkingUnit(channels, width // 2, mixer) if number == 1 else Unit(width // 2, mixer)
                self.add_sublayer(name := f"{stage}_{number}", unit)
                self._units.append(name)
            channels = width
        self._last_conv = mixer(channels, last)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(last, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._max_pool(self._conv1(inputs))
        for name in self._units:
            x = getattr(self, name)(x)
        x = self._pool2d_avg(self._last_conv(x)) if self.with_pool else self._last_conv(x)
        return self._fc(x.flatten(1)) if self.num_classes > 0 else x


shufflenet_v2_x0_25 = variant("shufflenet_v2_x0_25", ShuffleNetV2, 0.25)
shufflenet_v2_x0_33 = variant("shufflenet_v2_x0_33", ShuffleNetV2, 0.33)
shufflenet_v2_x0_5 = variant("shufflenet_v2_x0_5", ShuffleNetV2, 0.5)
shufflenet_v2_x1_0 = variant("shufflenet_v2_x1_0", ShuffleNetV2, 1.0)
shufflenet_v2_x1_5 = variant("shufflenet_v2_x1_5", ShuffleNetV2, 1.5)
shufflenet_v2_x2_0 = variant("shufflenet_v2_x2_0", ShuffleNetV2, 2.0)
shufflenet_v2_swish = variant("shufflenet_v2_swish", ShuffleNetV2, 1.0, "swish")
