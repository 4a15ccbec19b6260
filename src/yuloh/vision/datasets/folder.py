"""Datasets that are trees of files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh.io import Dataset
from yuloh.lists import as_list
from yuloh.vision.image import image_load

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: str) -> Any:
    """The image in red, green and blue, in the form that the image backend names."""
    image = image_load(path)
    if isinstance(image, np.ndarray):
        return image[..., ::-1].copy()
    with image:
        return image.convert("RGB")


class _Folder(Dataset[Any]):
    """The files under `root` that have one of the `extensions` and pass `is_valid_file`; by default, the images."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = os.path.expanduser(root), loader or default_loader, transform
        self.extensions = as_list(extensions) or (None if is_valid_file else IMG_EXTENSIONS)
        self._is_valid_file = is_valid_file
        self.samples = self._find_samples()
        if not self.samples:
            raise RuntimeError(
                f"{type(self).__name__} found no samples in {root}; the extensions are {self.extensions}"
            )

    def _files(self, folder: str) -> list[str]:
        endings = tuple(ending.lower() for ending in self.extensions or [""])
        tree = sorted(os.walk(folder, followlinks=True))
        paths = [os.path.join(parent, name) for parent, _, names in tree for name in sorted(names)]
        return list(filter(self._is_valid_file, (path for path in paths if path.lower().endswith(endings))))

    def _find_samples(self) -> list[Any]:
        return self._files(self.root)

    def _load(self, path: str) -> Any:
        return self.loader(path) if self.transform is None else self.transform(self.loader(path))

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """The images under a folder, without labels. A sample is a list of one image."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """Images in a subfolder for each class. A label is the position of its subfolder's name among the sorted names."""

    def _find_samples(self) -> list[tuple[str, int]]:
        self.classes = sorted(entry.name for entry in os.scandir(self.root) if entry.is_dir())
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        folders = (os.path.join(self.root, name) for name in self.classes)
        samples = [(path, label) for label, folder in enumerate(folders) for path in self._files(folder)]
        self.targets = [label for _, label in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self._load(path), label
