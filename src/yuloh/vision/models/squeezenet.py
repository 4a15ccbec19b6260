"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from yuloh import Tensor, concat, nn
from yuloh.io.checks import require
from yuloh.nn.functional import relu
from yuloh.vision.models.parts import dropout
from yuloh.vision.models.pretrained import variant

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

_SQUEEZED = (16, 16, 32, 32, 48, 48, 64, 64)
# The first convolution's channels, kernel and padding, and the modules that a pooling follows.
_VERSIONS = {"1.0": (96, 7, 0, (3, 7)), "1.1": (64, 3, 1, (2, 4))}


def _conv(source: int, target: int, kernel: int) -> nn.Layer:
    return nn.Sequential(("_conv", nn.Conv2D(source, target, kernel, padding=kernel // 2)), ("relu", nn.ReLU()))


class Fire(nn.Layer):
    """Squeezes the channels, then makes eight times as many with kernels of two sizes."""

    def __init__(self, source: int, squeezed: int) -> None:
        super().__init__()
        self._conv = _conv(source, squeezed, 1)
        self._conv_path1 = _conv(squeezed, 4 * squeezed, 1)
        self._conv_path2 = _conv(squeezed, 4 * squeezed, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self._conv(x)
        return concat([self._conv_path1(x), self._conv_path2(x)], 1)


class SqueezeNet(nn.Layer):
    """Eight fire modules. Version "1.1" pools sooner than "1.0", and so does less work."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        require(version in _VERSIONS, f"the version is one of {list(_VERSIONS)}, got {version!r}")
        self.version, self.num_classes, self.with_pool = version, num_classes, with_pool
        channels, kernel, padding, self._pooled = _VERSIONS[version]
        self._conv = nn.Conv2D(3, channels, kernel, 2, padding)
        self._pool = nn.MaxPool2D(3, 2)
        for number, squeezed in enumerate(_SQUEEZED, 1):
            self.add_sublayer(f"_conv{number}", Fire(channels, squeezed))
            channels = 8 * squeezed
        if num_classes > 0:
            self._drop = dropout(0.5)
            self._conv9 = nn.Conv2D(channels, num_classes, 1)
        if with_pool:
            self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._pool(relu(self._conv(inputs)))
        for number in range(1, len(_SQUEEZED) + 1):
            x = getattr(self, f"_conv{number}")(x)
            x = self._pool(x) if number in self._pooled else x
        x = self._conv9(self._drop(x)) if self.num_classes > 0 else x
        return self._avg_pool(relu(x)).flatten(1) if self.with_pool else x


squeezenet1_0 = variant("squeezenet1_0", SqueezeNet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", SqueezeNet, "1.1")
