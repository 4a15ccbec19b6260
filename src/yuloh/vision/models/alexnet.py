"""AlexNet (Krizhevsky et al., 2012)."""

from __future__ import annotations

from yuloh import Tensor, nn
from yuloh.nn.functional import relu
from yuloh.vision.models.parts import dropout, uniform
from yuloh.vision.models.pretrained import variant

__all__ = ["AlexNet", "alexnet"]


def _conv(source: int, target: int, kernel: int, stride: int = 1, padding: int = 1) -> nn.Layer:
    fan_in = source * kernel**2
    return nn.Conv2D(source, target, kernel, stride, padding, weight_attr=uniform(fan_in), bias_attr=uniform(fan_in))


def _pooled(conv: nn.Layer) -> nn.Layer:
    return nn.Sequential(("_conv", conv), ("relu", nn.ReLU()), ("_pool", nn.MaxPool2D(3, 2)))


class AlexNet(nn.Layer):
    """Five convolutions and three linear layers, for images of 224 by 224."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._conv1 = _pooled(_conv(3, 64, 11, stride=4, padding=2))
        self._conv2 = _pooled(_conv(64, 192, 5, padding=2))
        self._conv3 = _conv(192, 384, 3)
        self._conv4 = _conv(384, 256, 3)
        self._conv5 = _pooled(_conv(256, 256, 3))
        if num_classes > 0:
            features = 256 * 6 * 6
            self._drop1, self._fc6 = dropout(0.5), nn.Linear(features, 4096, uniform(features), uniform(features))
            self._drop2, self._fc7 = dropout(0.5), nn.Linear(4096, 4096, uniform(features), uniform(features))
            self._fc8 = nn.Linear(4096, num_classes, uniform(features), uniform(features))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv2(self._conv1(inputs))
        x = self._conv5(relu(self._conv4(relu(self._conv3(x)))))
        if self.num_classes <= 0:
            return x
        x = relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(relu(self._fc7(self._drop2(x))))


alexnet = variant("alexnet", AlexNet)
