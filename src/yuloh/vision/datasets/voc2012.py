"""The segmentation task of the PASCAL Visual Object Classes challenge of 2012 (Everingham and others)."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from yuloh.dataset.archives import lines, members, reading
from yuloh.dataset.common import FilePath, Published
from yuloh.io import Dataset
from yuloh.vision.datasets.splits import checked_settings, decoded

_LISTS = {"train": "trainval", "test": "train", "valid": "val"}


class VOC2012(Dataset[tuple[Any, Any]]):
    """Images and the class of each pixel. As in Paddle, "train" has all of them: those of "test" and of "valid"."""

    ARCHIVE = Published(
        "voc2012", "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd"
    )

    def __init__(
        self,
        data_file: FilePath | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        self.mode, self.backend = checked_settings(mode, backend, "valid")
        self.transform, self.data_file = transform, self.ARCHIVE.path(data_file, download)
        listing = f"ImageSets/Segmentation/{_LISTS[self.mode]}.txt"
        with reading(self.data_file):
            names = list(filter(None, lines(members(self.data_file, listing)[listing])))
            files = members(self.data_file, rf"(JPEGImages|SegmentationClass)/({'|'.join(map(re.escape, names))})\.\w+")
            self._pairs = [(files[f"JPEGImages/{name}.jpg"], files[f"SegmentationClass/{name}.png"]) for name in names]

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image, classes = self._pairs[idx]
        return decoded(image, self.backend, self.transform), decoded(classes, self.backend)

    def __len__(self) -> int:
        return len(self._pairs)
