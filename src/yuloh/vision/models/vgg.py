"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from yuloh import Tensor, nn
from yuloh.vision.models.pretrained import with_weights
from yuloh.vision.ops import ConvNormActivation

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """A convolution for each channel count, and a pooling for each "M"."""
    layers: list[nn.Layer] = []
    channels, norm = 3, nn.BatchNorm2D if batch_norm else None
    for step in cfg:
        if step == "M":
            layers.append(nn.MaxPool2D(2, 2))
        else:
            layers += ConvNormActivation(channels, channels := int(step), norm_layer=norm, bias=True).children()
    return nn.Sequential(*layers)


class VGG(nn.Layer):
    """Three linear layers on `features`, which gives 512 channels."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(7)
        if num_classes > 0:
            hidden = [part for size in (512 * 7 * 7, 4096) for part in (nn.Linear(size, 4096), nn.ReLU(), nn.Dropout())]
            self.classifier = nn.Sequential(*hidden, nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        x = self.avgpool(self.features(x)) if self.with_pool else self.features(x)
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def _variant(name: str, *depths: int) -> Callable[..., VGG]:
    steps: list[int | str] = []
    for channels, depth in zip((64, 128, 256, 512, 512), depths):
        steps += [*[channels] * depth, "M"]

    def build(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        """A VGG network. Keyword arguments go to `VGG`."""
        model = VGG(make_layers(steps, batch_norm), **kwargs)
        return with_weights(model, f"{name}_bn" if batch_norm else name, pretrained)

    build.__name__ = build.__qualname__ = name
    return build


vgg11 = _variant("vgg11", 1, 1, 2, 2, 2)
vgg13 = _variant("vgg13", 2, 2, 2, 2, 2)
vgg16 = _variant("vgg16", 2, 2, 3, 3, 3)
vgg19 = _variant("vgg19", 2, 2, 4, 4, 4)
