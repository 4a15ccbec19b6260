"""ResNet (He et al., 2015), with its grouped (ResNeXt) and wide variants."""

from __future__ import annotations

from collections.abc import Callable

from yuloh import Tensor, nn
from yuloh.vision.models.pretrained import variant

__all__ = [
    "ResNet",
    "resnet18", "resnet34", "resnet50", "resnet101", "resnet152",
    "resnext50_32x4d", "resnext101_32x4d", "resnext152_32x4d",
    "resnext50_64x4d", "resnext101_64x4d", "resnext152_64x4d",
    "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

_BLOCKS_PER_STAGE = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _conv(source: int, target: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2D:
    return nn.Conv2D(source, target, size, stride, size // 2 * dilation, dilation, groups, bias_attr=False)


class BasicBlock(nn.Layer):
    """Two 3x3 convolutions beside a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        if dilation != 1:
            raise NotImplementedError(f"a BasicBlock has no dilated form, got dilation={dilation}")
        if (groups, base_width) != (1, 64):
            raise ValueError(f"only a BottleneckBlock takes groups={groups} and base_width={base_width}")
        norm = norm_layer or nn.BatchNorm2D
        self.conv1, self.bn1 = _conv(inplanes, planes, 3, stride), norm(planes)
        self.relu = nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(residual + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """Narrows the channels, convolves 3x3 and widens them again, beside a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm, narrow, wide = norm_layer or nn.BatchNorm2D, planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, narrow, 1), norm(narrow)
        self.conv2, self.bn2 = _conv(narrow, narrow, 3, stride, groups, dilation), norm(narrow)
        self.conv3, self.bn3 = _conv(narrow, wide, 1), norm(wide)
        self.relu = nn.ReLU()
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        residual = self.relu(self.bn1(self.conv1(x)))
        residual = self.relu(self.bn2(self.conv2(residual)))
        residual = self.bn3(self.conv3(residual))
        return self.relu(residual + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Layer):
    """A stem and four stages of residual blocks. With `num_classes=0` it has no classifier."""

    def __init__(
        self,
        block: type[BasicBlock | BottleneckBlock],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _BLOCKS_PER_STAGE:
            raise ValueError(f"a ResNet's depth must be one of {list(_BLOCKS_PER_STAGE)}, got {depth}")
        self.groups, self.base_width, self.num_classes, self.with_pool = groups, width, num_classes, with_pool
        self.inplanes = 64
        self.conv1, self.bn1 = _conv(3, self.inplanes, 7, stride=2), nn.BatchNorm2D(self.inplanes)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2D(3, stride=2, padding=1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 * 2**stage, count, stride=2 if stage else 1)
            for stage, count in enumerate(_BLOCKS_PER_STAGE[depth])
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self, block: type[BasicBlock | BottleneckBlock], planes: int, blocks: int, stride: int = 1
    ) -> nn.Sequential:
        """The next stage. Its first block changes the resolution and the number of channels."""
        source, target = self.inplanes, planes * block.expansion
        self.inplanes, shortcut = target, None
        if (stride, source) != (1, target):
            shortcut = nn.Sequential(_conv(source, target, 1, stride), nn.BatchNorm2D(target))
        first = block(source, planes, stride, shortcut, self.groups, self.base_width)
        rest = (block(target, planes, 1, None, self.groups, self.base_width) for _ in range(blocks - 1))
        return nn.Sequential(first, *rest)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


resnet18 = variant("resnet18", ResNet, BasicBlock, 18)
resnet34 = variant("resnet34", ResNet, BasicBlock, 34)
resnet50 = variant("resnet50", ResNet, BottleneckBlock, 50)
resnet101 = variant("resnet101", ResNet, BottleneckBlock, 101)
resnet152 = variant("resnet152", ResNet, BottleneckBlock, 152)
resnext50_32x4d = variant("resnext50_32x4d", ResNet, BottleneckBlock, 50, groups=32, width=4)
resnext50_64x4d = variant("resnext50_64x4d", ResNet, BottleneckBlock, 50, groups=64, width=4)
resnext101_32x4d = variant("resnext101_32x4d", ResNet, BottleneckBlock, 101, groups=32, width=4)
resnext101_64x4d = variant("resnext101_64x4d", ResNet, BottleneckBlock, 101, groups=64, width=4)
resnext152_32x4d = variant("resnext152_32x4d", ResNet, BottleneckBlock, 152, groups=32, width=4)
resnext152_64x4d = variant("resnext152_64x4d", ResNet, BottleneckBlock, 152, groups=64, width=4)
wide_resnet50_2 = variant("wide_resnet50_2", ResNet, BottleneckBlock, 50, width=128)
wide_resnet101_2 = variant("wide_resnet101_2", ResNet, BottleneckBlock, 101, width=128)
