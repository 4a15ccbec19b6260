"""Handwritten digits (LeCun, Cortes and Burges) and Zalando's pictures of clothing (Xiao, Rasul and Vollgraf)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from yuloh.dataset.common import FilePath, Published
from yuloh.io import Dataset
from yuloh.vision.datasets.idx import read_idx
from yuloh.vision.datasets.splits import checked_settings

_CLASSES = 10


class MNIST(Dataset[tuple[Any, np.ndarray]]):
    """Grey images with labels from 0 to 9, from a pair of IDX files.

    An image is a Pillow image, or with `backend="cv2"` a float32 array of values up to 255.
    """

    NAME = "mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
    DIGESTS: ClassVar = {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }

    def __init__(
        self,
        image_path: FilePath | None = None,
        label_path: FilePath | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        self.mode, self.backend = checked_settings(mode, backend)
        self.transform = transform
        prefix = "train" if self.mode == "train" else "t10k"
        self.image_path = image_path or self._cached(f"{prefix}-images-idx3-ubyte.gz", download)
        self.label_path = label_path or self._cached(f"{prefix}-labels-idx1-ubyte.gz", download)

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

    def _cached(self, name: str, download: bool) -> FilePath:
        file = Published(self.NAME, self.URL_PREFIX + name, self.DIGESTS[name])
        return unpacked if (unpacked := file.cached.with_suffix("")).is_file() else file.path(None, download)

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
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    DIGESTS: ClassVar = {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
