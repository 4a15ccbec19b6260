"""LeNet (LeCun et al., 1998)."""

from __future__ import annotations

from yuloh import Tensor, nn

__all__ = ["LeNet"]


class LeNet(nn.Layer):
    """Classifies images of shape [1, 28, 28]. With `num_classes=0` it gives the feature maps."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        first = nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2, 2)
        second = nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2, 2)
        self.features = nn.Sequential(*first, *second)
        if num_classes > 0:
            self.fc = nn.Sequential(nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes))

    def forward(self, inputs: Tensor) -> Tensor:
        maps = self.features(inputs)
        return self.fc(maps.flatten(1)) if self.num_classes > 0 else maps
