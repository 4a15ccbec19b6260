"""Handwritten digits (LeCun, Cortes and Burges) and Zalando's pictures of clothing (Xiao, Rasul and Vollgraf)."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from yuloh.io import Dataset
from yuloh.vision.datasets.idx import read_idx
from yuloh.vision.datasets.splits import DOWNLOADS, checked_settings

_CLASSES = 10


class MNIST(Dataset[tuple[Any, np.ndarray]]):
    """Grey images with labels from 0 to 9, from a pair of IDX files.

    Without paths it looks where Paddle keeps its downloads; nothing is downloaded. An image is a Pillow image, or
    with `backend="cv2"` a float32 array of values up to 255.
    """

    NAME = "mnist"

    def __init__(
        self,
        image_path: str | os.PathLike[str] | None = None,
        label_path: str | os.PathLike[str] | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        self.mode, self.backend = checked_settings(mode, backend)
        self.transform = transform
        prefix = "train" if self.mode == "train" else "t10k"
        names = f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"
        self.image_path = image_path or self._cached(names[0], names)
        self.label_path = label_path or self._cached(names[1], names)

        images, labels = read_idx(self.image_path, rank=3), read_idx(self.label_path, rank=1)
        if len(images) != len(labels):
            raise ValueError(
                f"{self.image_path} has {len(images)} images, but {self.label_path} has {len(labels)} labels"
            )
        if labels.max(initial=0) >= _CLASSES:
            raise ValueError(f"{self.label_path} has the label {labels.max()}, but there are only {_CLASSES} classes")
        self._image_shape = height, width = images.shape[1:]
        self.images = images.reshape(len(images), height * width).astype(np.float32)
        self.labels = labels.astype(np.int64)[:, None]

    def _cached(self, name: str, needed: tuple[str, str]) -> Path:
        folder = Path.home() / DOWNLOADS / self.NAME
        for path in (folder / f"{name}.gz", folder / name):
            if path.is_file():
                return path
        raise FileNotFoundError(
            f"{type(self).__name__} needs {needed[0]}.gz and {needed[1]}.gz, and Yuloh does not download them. "
            f"Pass them as image_path and label_path, or put them in {folder}"
        )

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        image: Any = np.array(self.images[idx]).reshape(self._image_shape)
        if self.backend == "pil":
            from PIL import Image

            image = Image.fromarray(image.astype(np.uint8))
        return image if self.transform is None else self.transform(image), np.array(self.labels[idx])

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in MNIST's format."""

    NAME = "fashion-mnist"
