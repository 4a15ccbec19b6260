"""DenseNet (Huang et al., 2016)."""

from __future__ import annotations

from yuloh import Tensor, concat, nn
from yuloh.io.checks import require
from yuloh.vision.models import parts
from yuloh.vision.models.pretrained import variant

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

# By depth: the channels that a layer adds, and the number of layers in each block.
_DEPTHS = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


def _norm_then_conv(source: int, target: int, kernel: int = 1) -> nn.Layer:
    return nn.Sequential(
        ("_batch_norm", nn.BatchNorm(source, "relu")),
        ("_conv", nn.Conv2D(source, target, kernel, padding=kernel // 2, bias_attr=False)),
    )


class DenseLayer(nn.Layer):
    """Appends `growth` channels to its input."""

    def __init__(self, source: int, growth: int, bottleneck: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1 = _norm_then_conv(source, bottleneck)
        self.bn_ac_func2 = _norm_then_conv(bottleneck, growth, 3)
        self.dropout_func = parts.dropout(dropout) if dropout else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return concat([x, self.dropout_func(self.bn_ac_func2(self.bn_ac_func1(x)))], 1)


class DenseNet(nn.Layer):
    """Blocks in which each layer reads all the earlier ones, through a bottleneck of `bn_size` times its growth."""

    def __init__(
        self, layers: int = 121, bn_size: int = 4, dropout: float = 0.0, num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__()
        require(layers in _DEPTHS, f"the number of layers is one of {list(_DEPTHS)}, got {layers}")
        self.num_classes, self.with_pool = num_classes, with_pool
        growth, counts = _DEPTHS[layers]
        stem = nn.Conv2D(3, channels := 2 * growth, 7, 2, 3, bias_attr=False)
        self.conv1_func = nn.Sequential(("_conv", stem), ("_batch_norm", nn.BatchNorm(channels, "relu")))
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        stages = {}
        for stage, count in enumerate(counts, 2):
            block = stages[f"db_conv_{stage}"] = nn.Sequential()
            for number in range(1, count + 1):
                block.add_sublayer(f"conv{stage}_{number}", DenseLayer(channels, growth, bn_size * growth, dropout))
                channels += growth
            if stage <= len(counts):
                halve = _norm_then_conv(channels, channels := channels // 2)
                stages[f"tr_conv{stage}_blk"] = nn.Sequential(("conv_ac_func", halve), ("pool2d_avg", nn.AvgPool2D(2)))
        self._stages = list(stages)
        for name, layer in stages.items():
            self.add_sublayer(name, layer)
        self.batch_norm = nn.BatchNorm(channels, "relu")
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(channels, num_classes, parts.uniform(channels))

    def forward(self, input: Tensor) -> Tensor:
        x = self.pool2d_max(self.conv1_func(input))
        for name in self._stages:
            x = getattr(self, name)(x)
        x = self.pool2d_avg(self.batch_norm(x)) if self.with_pool else self.batch_norm(x)
        return self.out(x.flatten(1)) if self.num_classes > 0 else x


densenet121 = variant("densenet121", DenseNet, 121)
densenet161 = variant("densenet161", DenseNet, 161)
densenet169 = variant("densenet169", DenseNet, 169)
densenet201 = variant("densenet201", DenseNet, 201)
densenet264 = variant("densenet264", DenseNet, 264)
