"""Inception v3 (Szegedy et al., 2015)."""

from __future__ import annotations

from yuloh import Tensor, concat, nn
from yuloh.vision.models.parts import dropout, uniform
from yuloh.vision.models.pretrained import variant
from yuloh.vision.ops import ConvNormActivation

__all__ = ["InceptionV3", "inception_v3"]

Step = tuple[int, int, int] | tuple[int, int, int, int]  # output channels, kernel height and width, perhaps a stride
Branch = dict[str, nn.Layer]


def _conv(source: int, target: int, height: int = 1, width: int = 1, stride: int = 1) -> nn.Layer:
    """Keeps the image's size, unless it has a stride."""
    return ConvNormActivation(source, target, (height, width), stride, None if stride == 1 else 0)


def _chain(name: str, source: int, *steps: Step) -> Branch:
    """Convolutions one after another, numbered if there are several."""
    sources = [source, *(step[0] for step in steps)]
    convs = [_conv(channels, *step) for channels, step in zip(sources, steps)]
    return {name: convs[0]} if len(convs) == 1 else {f"{name}_{i}": conv for i, conv in enumerate(convs, 1)}


def _averaged(source: int, target: int) -> Branch:
    return {"branch_pool": nn.AvgPool2D(3, 1, 1, exclusive=False), "branch_pool_conv": _conv(source, target)}


class Branches(nn.Layer):
    """Chains of named layers side by side, with their channels joined."""

    def __init__(self, *branches: Branch) -> None:
        super().__init__()
        self._branches = [list(branch) for branch in branches]
        for branch in branches:
            for name, layer in branch.items():
                self.add_sublayer(name, layer)

    def _follow(self, names: list[str], x: Tensor) -> Tensor:
        for name in names:
            x = getattr(self, name)(x)
        return x

    def forward(self, x: Tensor) -> Tensor:
        return concat([self._follow(names, x) for names in self._branches], 1)


class ForkedBranches(Branches):
    """The last kind of module, in which two chains each end in a wide and a tall kernel side by side."""

    def __init__(self, source: int) -> None:
        def fork(name: str) -> Branch:
            return {f"{name}a": _conv(384, 384, 1, 3), f"{name}b": _conv(384, 384, 3, 1)}

        super().__init__(
            _chain("branch1x1", source, (320, 1, 1)),
            _chain("branch3x3_1", source, (384, 1, 1)) | fork("branch3x3_2"),
            _chain("branch3x3dbl", source, (448, 1, 1), (384, 3, 3)) | fork("branch3x3dbl_3"),
            _averaged(source, 192),
        )

    def forward(self, x: Tensor) -> Tensor:
        plain, *forked, pooled = self._branches
        ends = []
        for *trunk, wide, tall in forked:
            shared = self._follow(trunk, x)
            ends += [self._follow([wide], shared), self._follow([tall], shared)]
        return concat([self._follow(plain, x), *ends, self._follow(pooled, x)], 1)


def _squares(source: int, pooled: int) -> nn.Layer:
    return Branches(
        _chain("branch1x1", source, (64, 1, 1)),
        _chain("branch5x5", source, (48, 1, 1), (64, 5, 5)),
        _chain("branch3x3dbl", source, (64, 1, 1), (96, 3, 3), (96, 3, 3)),
        _averaged(source, pooled),
    )


def _strips(inner: int) -> nn.Layer:
    return Branches(
        _chain("branch1x1", 768, (192, 1, 1)),
        _chain("branch7x7", 768, (inner, 1, 1), (inner, 1, 7), (192, 7, 1)),
        _chain("branch7x7dbl", 768, (inner, 1, 1), (inner, 7, 1), (inner, 1, 7), (inner, 7, 1), (192, 1, 7)),
        _averaged(768, 192),
    )


def _shrinking(*branches: Branch) -> nn.Layer:
    return Branches(*branches, {"branch_pool": nn.MaxPool2D(3, 2)})


class InceptionV3(nn.Layer):
    """Modules of factored convolutions, for images of 75 by 75 and more."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self.inception_stem = nn.Sequential(
            ("conv_1a_3x3", _conv(3, 32, 3, 3, stride=2)),
            ("conv_2a_3x3", ConvNormActivation(32, 32, padding=0)),
            ("conv_2b_3x3", _conv(32, 64, 3, 3)),
            ("max_pool", nn.MaxPool2D(3, 2)),
            ("conv_3b_1x1", _conv(64, 80)),
            ("conv_4a_3x3", ConvNormActivation(80, 192, padding=0)),
            ("last_pool", nn.MaxPool2D(3, 2)),
        )
        self.inception_block_list = nn.Sequential(
            *(_squares(source, pooled) for source, pooled in [(192, 32), (256, 64), (288, 64)]),
            _shrinking(
                _chain("branch3x3", 288, (384, 3, 3, 2)),
                _chain("branch3x3dbl", 288, (64, 1, 1), (96, 3, 3), (96, 3, 3, 2)),
            ),
            *map(_strips, (128, 160, 160, 192)),
            _shrinking(
                _chain("branch3x3", 768, (192, 1, 1), (320, 3, 3, 2)),
                _chain("branch7x7x3", 768, (192, 1, 1), (192, 1, 7), (192, 7, 1), (192, 3, 3, 2)),
            ),
            *map(ForkedBranches, (1280, 2048)),
        )
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout, self.fc = dropout(0.2), nn.Linear(2048, num_classes, uniform(2048))

    def forward(self, x: Tensor) -> Tensor:
        x = self.inception_block_list(self.inception_stem(x))
        x = self.avg_pool(x) if self.with_pool else x
        return self.fc(self.dropout(x.flatten(1))) if self.num_classes > 0 else x


inception_v3 = variant("inception_v3", InceptionV3)
