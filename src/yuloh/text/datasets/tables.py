"""Boston's house prices (Harrison and Rubinfeld, 1978), and MovieLens 1M (Harper and Konstan, 2015)."""

from __future__ import annotations

import itertools
import re
import zipfile
from pathlib import Path

import numpy as np

from yuloh import get_default_dtype
from yuloh.dataset.archives import lines, reading
from yuloh.dataset.common import FilePath, Published, chosen_mode
from yuloh.io import Dataset
from yuloh.text.datasets.samples import Samples, numbered

_AGES = numbered(["1", "18", "25", "35", "45", "50", "56"])  # the youngest age of each group


class UCIHousing(Dataset[tuple[np.ndarray, np.ndarray]]):
    """Thirteen features, centred and divided by their range, and a price. The last fifth is the test part."""

    TABLE = Published(
        "uci_housing", "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data", "d4accdce7a25600298819f8e28e8d593"
    )

    def __init__(self, data_file: FilePath | None = None, mode: str = "train", download: bool = True) -> None:
        self.mode, self.data_file = chosen_mode(mode, "train", "test"), self.TABLE.path(data_file, download)
        self.dtype = get_default_dtype()
        with reading(self.data_file):
            numbers = np.array(Path(self.data_file).read_text("utf-8-sig").split(), np.float64)
            if not numbers.size or numbers.size % 14:
                raise ValueError(f"its {numbers.size} numbers are not rows of 14")
        table = numbers.reshape(-1, 14)
        features = table[:, :-1]
        features[...] = (features - features.mean(0)) / np.where((spread := np.ptp(features, 0)) > 0, spread, 1)
        self.data = np.split(table, [len(table) * 4 // 5])[self.mode == "test"]

    def __getitem__(self, idx: int) -> tuple[np.ndarray, np.ndarray]:
        return self.data[idx, :-1].astype(self.dtype), self.data[idx, -1:].astype(self.dtype)

    def __len__(self) -> int:
        return len(self.data)


class Movielens(Samples):
    """A user's id, sex, age group and job, a film's id, genres and title words, and a rating from -3 to 5."""

    ARCHIVE = Published(
        "sentiment", "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip", "c4d9eecfca2ab87c1945afe126590906"
    )

    def __init__(
        self,
        data_file: FilePath | None = None,
        mode: str = "train",
        test_ratio: float = 0.1,
        rand_seed: int = 0,
        download: bool = True,
    ) -> None:
        self.mode, self.data_file = chosen_mode(mode, "train", "test"), self.ARCHIVE.path(data_file, download)
        self.test_ratio, self.rand_seed = test_ratio, rand_seed
        with reading(self.data_file), zipfile.ZipFile(self.data_file) as archive:
            users, films, ratings = (
                [line.split("::") for line in lines(archive.read(f"ml-1m/{name}.dat"), "latin-1") if line]
                for name in ("users", "movies", "ratings")
            )
            by_user = {
                user: ([int(user)], [int(sex != "M")], [_AGES[age]], [int(job)]) for user, sex, age, job, _ in users
            }
            by_film = self._described(films)
            is_test = np.random.RandomState(rand_seed).random(len(ratings)) < test_ratio
            chosen = itertools.compress(ratings, is_test == (self.mode == "test"))
            self.data = [(*by_user[user], *by_film[film], [float(stars) * 2 - 5]) for user, film, stars, _ in chosen]

    def _described(self, films: list[list[str]]) -> dict[str, tuple[list[int], ...]]:
        titles = [re.sub(r"\(\d+\)$", "", title).lower().split() for _, title, _ in films]
        genres = [names.split("|") for *_, names in films]
        self.movie_title_dict, self.categories_dict = (numbered(sorted(set().union(*x))) for x in (titles, genres))
        return {
            film: ([int(film)], [self.categories_dict[x] for x in names], [self.movie_title_dict[x] for x in words])
            for (film, *_), names, words in zip(films, genres, titles)
        }
