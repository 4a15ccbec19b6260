"""Photographs of 102 kinds of flower (Nilsback and Zisserman, 2008)."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from yuloh.dataset.archives import members, reading
from yuloh.dataset.common import FilePath, Published
from yuloh.io import Dataset
from yuloh.vision.datasets.splits import checked_settings, decoded

_URL = "http://paddlemodels.bj.bcebos.com/flowers/"
_PARTS = {"train": "tstid", "test": "trnid", "valid": "valid"}  # Paddle trains on the largest part


def _row(path: FilePath, name: str) -> np.ndarray:
    from scipy.io import loadmat

    with reading(path):
        return loadmat(os.fspath(path))[name].ravel().astype(np.int64)


class Flowers(Dataset[tuple[Any, np.ndarray]]):
    """Images with labels from 1 to 102. As in Paddle, "train" is the authors' test part, and "test" the reverse."""

    IMAGES = Published("flowers", _URL + "102flowers.tgz", "52808999861908f626f3c1f4e79d11fa")
    LABELS = Published("flowers", _URL + "imagelabels.mat", "e0620be6f572b9609742df49c70aed4d")
    PARTS = Published("flowers", _URL + "setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c")

    def __init__(
        self,
        data_file: FilePath | None = None,
        label_file: FilePath | None = None,
        setid_file: FilePath | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        self.mode, self.backend = checked_settings(mode, backend, "valid")
        self.transform = transform
        self.labels = _row(self.LABELS.path(label_file, download), "labels")
        self.indexes = _row(self.PARTS.path(setid_file, download), _PARTS[self.mode])
        with reading(data_file := self.IMAGES.path(data_file, download)):
            files = members(data_file, r"image_\d+\.jpg")
            self._files = [files[f"image_{number:05}.jpg"] for number in self.indexes]

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        return decoded(self._files[idx], self.backend, self.transform), self.labels[[self.indexes[idx] - 1]]

    def __len__(self) -> int:
        return len(self.indexes)
