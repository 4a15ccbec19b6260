"""Labelled recordings. Each set is downloaded and unpacked once."""

from __future__ import annotations

import csv
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from yuloh import Tensor
from yuloh.audio import features
from yuloh.audio.backends import load
from yuloh.dataset import common
from yuloh.dataset.archives import reading
from yuloh.io import Dataset
from yuloh.io.checks import require
from yuloh.utils.download import get_path_from_url

__all__ = ["ESC50", "TESS"]

_FEATURES = {name.lower(): getattr(features, name) for name in features.__all__}


class AudioClassificationDataset(Dataset[tuple[Tensor, int]]):
    """Sound files and their labels. `feat_type` is "raw" or a layer of `audio.features`, which takes `kwargs`."""

    def __init__(
        self,
        files: Sequence[str],
        labels: Sequence[int],
        feat_type: str = "raw",
        sample_rate: int | None = None,
        **kwargs: Any,
    ) -> None:
        require(feat_type in ("raw", *_FEATURES), f"feat_type must be 'raw' or in {list(_FEATURES)}, got {feat_type!r}")
        self.files, self.labels, self.sample_rate = files, labels, sample_rate
        self.feat_type, self.feat_config = feat_type, kwargs
        self._layers: dict[int, Any] = {}  # by sample rate

    def __getitem__(self, idx: int) -> tuple[Tensor, int]:
        sound, rate = load(self.files[idx])
        self.sample_rate = rate
        if self.feat_type != "raw":
            if rate not in self._layers:
                needed = {} if self.feat_type == "spectrogram" else {"sr": rate}
                self._layers[rate] = _FEATURES[self.feat_type](**needed, **self.feat_config)
            sound = self._layers[rate](sound)
        return sound.squeeze(0), self.labels[idx]

    def __len__(self) -> int:
        return len(self.files)


def _unpacked(name: str, archive: Mapping[str, str]) -> Path:
    """The archive's folder `name` in the cache. It appears there only once it is whole."""
    if not (folder := Path(common.DATA_HOME, name)).is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            get_path_from_url(archive["url"], draft, archive["md5"])
            if (found := next(Path(draft).rglob(name), None)) is None:
                raise ValueError(f"{archive['url']} holds no folder {name}")
            if not folder.is_dir():  # another process may have been quicker
                os.rename(found, folder)
    return folder


def _part(samples: Sequence[tuple[Path, int, int]], mode: str, split: int) -> tuple[list[str], list[int]]:
    """Of files with their labels and folds, all but one fold for training, or else that one."""
    chosen = [(str(file), label) for file, label, fold in samples if (fold != split) == (mode == "train")]
    return [file for file, _ in chosen], [label for _, label in chosen]


class ESC50(AudioClassificationDataset):
    """Environmental sounds of 50 classes, in five folds (Piczak, 2015)."""

    archive: Mapping[str, str] = {
        "url": "https://paddleaudio.bj.bcebos.com/datasets/ESC-50-master.zip",
        "md5": "7771e4b9d86d0945acce719c7a59305a",
    }
    label_list = Path(__file__).with_name("esc50_classes.txt").read_text("utf-8").splitlines()  # the set's own names

    def __init__(
        self,
        mode: str = "train",
        split: int = 1,
        feat_type: str = "raw",
        archive: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        require(split in range(1, 6), f"split must be a fold from 1 to 5, got {split}")
        folder = _unpacked("ESC-50-master", archive or self.archive)
        with reading(table := folder / "meta/esc50.csv"), open(table, encoding="utf-8-sig", newline="") as stream:
            rows = [
                (folder / "audio" / x["filename"], int(x["target"]), int(x["fold"])) for x in csv.DictReader(stream)
            ]
        super().__init__(*_part(rows, mode, split), feat_type, **kwargs)


class TESS(AudioClassificationDataset):
    """The Toronto emotional speech set (Pichora-Fuller and Dupuis). The sorted files are dealt out to the folds."""

    archive: Mapping[str, str] = {
        "url": "https://bj.bcebos.com/paddleaudio/datasets/TESS_Toronto_emotional_speech_set.zip",
        "md5": "1465311b24d1de704c4c63e4ccc470c7",
    }
    label_list: ClassVar = ["angry", "disgust", "fear", "happy", "neutral", "ps", "sad"]

    def __init__(
        self,
        mode: str = "train",
        n_folds: int = 5,
        split: int = 1,
        feat_type: str = "raw",
        archive: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        require(split in range(1, n_folds + 1), f"split must be a fold from 1 to {n_folds}, got {split}")
        folder = _unpacked("TESS_Toronto_emotional_speech_set", archive or self.archive)
        with reading(folder):
            rows = [
                (file, self.label_list.index(file.stem.rpartition("_")[2]), index % n_folds + 1)
                for index, file in enumerate(sorted(folder.rglob("*.wav")))
            ]
        super().__init__(*_part(rows, mode, split), feat_type, **kwargs)
