"""GoogLeNet (Szegedy et al., 2014). As in Paddle's weights, the only activations are those after each module."""

from __future__ import annotations

from yuloh import Tensor, concat, nn
from yuloh.nn.functional import relu
from yuloh.vision.models.parts import dropout, uniform
from yuloh.vision.models.pretrained import variant

__all__ = ["GoogLeNet", "googlenet"]

# The channels of each module: 1x1, before 3x3, 3x3, before 5x5, 5x5, and after pooling.
_MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def _conv(source: int, target: int, kernel: int = 1, stride: int = 1) -> nn.Layer:
    return nn.Sequential(("_conv", nn.Conv2D(source, target, kernel, stride, kernel // 2, bias_attr=False)))


def _linear(source: int, target: int, fan_in: int = 1024) -> nn.Layer:
    return nn.Linear(source, target, uniform(fan_in / 3))


class Inception(nn.Layer):
    """Kernels of three sizes and a pooling, side by side."""

    def __init__(self, source: int, one: int, to_three: int, three: int, to_five: int, five: int, pooled: int) -> None:
        super().__init__()
        self.channels = one + three + five + pooled
        self._conv1 = _conv(source, one)
        self._conv3r, self._conv3 = _conv(source, to_three), _conv(to_three, three, 3)
        self._conv5r, self._conv5 = _conv(source, to_five), _conv(to_five, five, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _conv(source, pooled)

    def forward(self, x: Tensor) -> Tensor:
        wider = self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))
        return relu(concat([self._conv1(x), *wider, self._convprj(self._pool(x))], 1))


class GoogLeNet(nn.Layer):
    """Gives the scores of its head and of two auxiliary heads, for images of 224 by 224."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self._conv, self._pool = _conv(3, 64, 7, stride=2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64), _conv(64, channels := 192, 3)
        for name, widths in _MODULES.items():
            self.add_sublayer(f"_ince{name}", module := Inception(channels, *widths))
            channels = module.channels
        if with_pool:
            self._pool_5 = nn.AdaptiveAvgPool2D(1)
            self._pool_o1, self._pool_o2 = nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            self._drop, self._fc_out = dropout(0.4), _linear(1024, num_classes)
            self._conv_o1, self._fc_o1 = _conv(512, 128), _linear(1152, 1024, fan_in=2048)
            self._drop_o1, self._out1 = dropout(0.7), _linear(1024, num_classes)
            self._conv_o2, self._fc_o2 = _conv(528, 128), _linear(1152, 1024, fan_in=2048)
            self._drop_o2, self._out2 = dropout(0.7), _linear(1024, num_classes)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._pool(self._conv_2(self._conv_1(self._pool(self._conv(inputs)))))
        first = self._ince4a(self._pool(self._ince3b(self._ince3a(x))))
        second = self._ince4d(self._ince4c(self._ince4b(first)))
        x = self._ince5b(self._ince5a(self._pool(self._ince4e(second))))
        if self.with_pool:
            x, first, second = self._pool_5(x), self._pool_o1(first), self._pool_o2(second)
        if self.num_classes > 0:
            x = self._fc_out(self._drop(x).flatten(1))
            first = self._out1(self._drop_o1(relu(self._fc_o1(self._conv_o1(first).flatten(1)))))
            second = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(second).flatten(1))))
        return x, first, second


googlenet = variant("googlenet", GoogLeNet)
