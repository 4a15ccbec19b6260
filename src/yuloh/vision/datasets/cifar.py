"""Small colour photographs (Krizhevsky, 2009)."""

from __future__ import annotations

import io
import os
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from yuloh.formats import safe_pickle
from yuloh.formats.files import Reader
from yuloh.io import Dataset
from yuloh.vision.datasets.splits import DOWNLOADS, checked_settings

_SHAPE = (3, 32, 32)


class Cifar10(Dataset[tuple[Any, np.ndarray]]):
    """Images of 32 by 32 with labels from 0 to 9, from the archive of the Python version.

    Without a path it looks where Paddle keeps its downloads; nothing is downloaded. An image is a Pillow image, or
    with `backend="cv2"` a float32 array [H, W, C]. The archive's pickles may hold only arrays and plain data.
    """

    _CLASSES, _LABELS, _TRAINING = 10, "labels", "data_batch"

    def __init__(
        self,
        data_file: str | os.PathLike[str] | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        self.mode, self.backend = checked_settings(mode, backend)
        self.transform = transform
        self.data_file = data_file or Path.home() / DOWNLOADS / "cifar" / f"cifar-{self._CLASSES}-python.tar.gz"
        if not os.path.isfile(self.data_file):
            raise FileNotFoundError(f"{type(self).__name__} needs {self.data_file}, and Yuloh does not download it")
        prefix = self._TRAINING if self.mode == "train" else "test"
        try:
            with tarfile.open(self.data_file) as archive:
                batches = {
                    member.name: self._samples(stream.read())
                    for member in archive
                    if member.isfile() and PurePosixPath(member.name).name.startswith(prefix)
                    if (stream := archive.extractfile(member))
                }
            if not batches:
                raise ValueError(f"none of its files has a name that starts with {prefix!r}")
        except (ValueError, EOFError, tarfile.TarError, zlib.error) as error:
            raise ValueError(f"cannot read {self.data_file}: {error}") from error
        self.data = [sample for name in sorted(batches) for sample in batches[name]]

    def _samples(self, pickled: bytes) -> list[tuple[np.ndarray, int]]:
        found = safe_pickle.load(Reader(io.BytesIO(pickled)))
        items = found.items() if isinstance(found, dict) else ()
        batch = {key.decode() if isinstance(key, bytes) else key: item for key, item in items}
        images, labels = np.asarray(batch.get("data")), np.asarray(batch.get(self._LABELS))
        if labels.ndim != 1 or images.shape != (len(labels), np.prod(_SHAPE)) or images.dtype != np.uint8:
            raise ValueError(f"a batch must hold 'data', rows of 3072 bytes, and as many {self._LABELS!r}")
        if not np.isin(labels, range(self._CLASSES)).all():
            raise ValueError(f"a label is not one of the {self._CLASSES} classes")
        return list(zip(images, labels.tolist()))

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        from PIL import Image

        row, label = self.data[idx]
        pixels = row.reshape(_SHAPE).transpose(1, 2, 0)
        image = Image.fromarray(pixels) if self.backend == "pil" else pixels.astype(np.float32)
        return image if self.transform is None else self.transform(image), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """The same with a hundred classes."""

    _CLASSES, _LABELS, _TRAINING = 100, "fine_labels", "train"
