"""Pairs of sentences from the Workshops on Machine Translation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from yuloh.dataset.archives import lines, members, reading
from yuloh.dataset.common import FilePath, Published, chosen_mode
from yuloh.io.checks import require, require_positive
from yuloh.text.datasets.samples import END, START, UNKNOWN, Samples, encoded, numbered

_URL = "http://paddlemodels.bj.bcebos.com/wmt/"
_MARKS = (START, END, UNKNOWN)  # the first words of every dictionary


def _pairs(content: bytes) -> list[list[list[str]]]:
    return [[side.split() for side in sides] for line in lines(content) if len(sides := line.split("\t")) == 2]


def _oriented(numbers: dict[str, int], reverse: bool) -> dict[Any, Any]:
    return {number: word for word, number in numbers.items()} if reverse else numbers


class _Translations(Samples):
    """A sample is the source between both marks, the target after a start mark, and the target before an end mark."""

    src_dict: dict[str, int]
    trg_dict: dict[str, int]

    def _encode(self, pairs: Iterable[Sequence[list[str]]]) -> None:
        self.data, unknown = [], _MARKS.index(UNKNOWN)
        for source, target in pairs:
            ids = encoded([START, *target, END], self.trg_dict, unknown)
            self.data.append((encoded([START, *source, END], self.src_dict, unknown), ids[:-1], ids[1:]))


class WMT14(_Translations):
    """English and French, with the first `dict_size` words of each. Sentences of more than 80 ids are left out."""

    ARCHIVE = Published("wmt14", _URL + "wmt14.tgz", "0791583d57d5beb693b9414c5b36798c")

    def __init__(
        self, data_file: FilePath | None = None, mode: str = "train", dict_size: int = -1, download: bool = True
    ) -> None:
        require_positive(dict_size=dict_size)
        self.mode, self.dict_size = chosen_mode(mode, "train", "test", "gen"), dict_size
        self.data_file, part = self.ARCHIVE.path(data_file, download), f"{self.mode}/{self.mode}"
        with reading(self.data_file):
            files = members(self.data_file, rf"(src|trg)\.dict|{part}")
            self.src_dict, self.trg_dict = (numbered(lines(files[f"{x}.dict"])[:dict_size]) for x in ("src", "trg"))
            self._encode(pair for pair in _pairs(files[part]) if max(len(pair[0]) + 2, len(pair[1])) <= 80)

    def get_dict(self, reverse: bool = False) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """For the source and the target, the numbers by word or else the words by number."""
        return _oriented(self.src_dict, reverse), _oriented(self.trg_dict, reverse)


class WMT16(_Translations):
    """Multi30K (Elliott and others, 2016), from `lang` into the other of English and German.

    Each dictionary has the commonest words of its language in the training part.
    """

    ARCHIVE = Published("wmt16", _URL + "wmt16.tar.gz", "0c38be43600334966403524a40dcd81e")

    def __init__(
        self,
        data_file: FilePath | None = None,
        mode: str = "train",
        src_dict_size: int = -1,
        trg_dict_size: int = -1,
        lang: str = "en",
        download: bool = True,
    ) -> None:
        require_positive(src_dict_size=src_dict_size, trg_dict_size=trg_dict_size)
        require(lang in ("en", "de"), f"lang must be 'en' or 'de', got {lang!r}")
        self.mode, self.lang = chosen_mode(mode, "train", "test", "val"), lang
        self.data_file = self.ARCHIVE.path(data_file, download)
        with reading(self.data_file):
            files = members(self.data_file, f"train|{self.mode}")
            train, chosen = (
                [pair if lang == "en" else pair[::-1] for pair in _pairs(files[part])] for part in ("train", self.mode)
            )

        def dictionary(side: int, size: int) -> dict[str, int]:
            counts = Counter(word for pair in train for word in pair[side] if word not in _MARKS)
            return numbered([*_MARKS, *(word for word, _ in counts.most_common(size - len(_MARKS)))])

        self.src_dict, self.trg_dict = dictionary(0, src_dict_size), dictionary(1, trg_dict_size)
        self.src_dict_size, self.trg_dict_size = len(self.src_dict), len(self.trg_dict)
        self._encode(chosen)

    def get_dict(self, lang: str, reverse: bool = False) -> dict[Any, Any]:
        """For one language, the numbers by word or else the words by number."""
        return _oriented(self.src_dict if lang == self.lang else self.trg_dict, reverse)
