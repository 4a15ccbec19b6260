"""Film reviews (Maas and others, 2011), and the Penn Treebank as Mikolov prepared it for language models."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Iterable
from typing import Any

from yuloh.dataset.archives import members, reading
from yuloh.dataset.common import FilePath, Published, chosen_mode
from yuloh.io.checks import require
from yuloh.text.datasets.samples import END, START, UNKNOWN, Samples, encoded, numbered

_URL = "https://dataset.bj.bcebos.com/"


def _vocabulary(texts: Iterable[list[Any]], cutoff: int) -> dict[Any, int]:
    """The words met more than `cutoff` times, commonest first, and then "<unk>". As in Paddle, words are bytes."""
    counts = Counter(word for text in texts for word in text)
    common = [word for word, count in counts.items() if count > cutoff]
    return numbered([*sorted(common, key=lambda word: (-counts[word], isinstance(word, bytes), word)), UNKNOWN])


class Imdb(Samples):
    """The words of a review, and [0] if it is favourable or else [1]. `word_idx` numbers the words of both parts."""

    ARCHIVE = Published("imdb", _URL + "imdb%2FaclImdb_v1.tar.gz", "7c2ac02c03563afcf9b574c7e56c153a")

    def __init__(
        self, data_file: FilePath | None = None, mode: str = "train", cutoff: int = 150, download: bool = True
    ) -> None:
        self.mode, self.data_file = chosen_mode(mode, "train", "test"), self.ARCHIVE.path(data_file, download)
        with reading(self.data_file):
            if not (files := members(self.data_file, r"(train|test)/(pos|neg)/[^/]*\.txt")):
                raise ValueError("it has no reviews in train/pos, train/neg, test/pos or test/neg")

        def words(text: bytes) -> list[bytes]:
            return text.translate(None, string.punctuation.encode()).lower().split()

        self.word_idx = _vocabulary(map(words, files.values()), cutoff)
        self.data = [
            (encoded(words(text), self.word_idx, self.word_idx[UNKNOWN]), [label])
            for label, folder in enumerate(["pos", "neg"])
            for name, text in files.items()
            if name.startswith(f"{self.mode}/{folder}/")
        ]
        self.docs, self.labels = [words for words, _ in self.data], [label for _, (label,) in self.data]


class Imikolov(Samples):
    """Each run of `window_size` words ("NGRAM"), or each sentence with the words that follow its own ("SEQ").

    For "SEQ", a positive `window_size` leaves out the sentences that are longer.
    """

    ARCHIVE = Published("imikolov", _URL + "imikolov%2Fsimple-examples.tgz", "30177ea32e27c525793142b6bf2c8e2d")

    def __init__(
        self,
        data_file: FilePath | None = None,
        data_type: str = "NGRAM",
        window_size: int = -1,
        mode: str = "train",
        min_word_freq: int = 50,
        download: bool = True,
    ) -> None:
        self.data_type, self.window_size, self.min_word_freq = data_type.upper(), window_size, min_word_freq
        require(self.data_type in ("NGRAM", "SEQ"), f"data_type must be 'NGRAM' or 'SEQ', got {data_type!r}")
        require(self.data_type == "SEQ" or window_size > 0, f"'NGRAM' needs a positive window_size, got {window_size}")
        self.mode, self.data_file = chosen_mode(mode, "train", "test"), self.ARCHIVE.path(data_file, download)
        with reading(self.data_file):
            files = members(self.data_file, r"ptb\.(train|valid|test)\.txt")
            train, valid, chosen = (
                [[START, *line.split(), END] for line in files[f"ptb.{part}.txt"].splitlines()]
                for part in ("train", "valid", self.mode)
            )
        self.word_idx = _vocabulary(train + valid, min_word_freq)
        sentences = [encoded(words, self.word_idx, self.word_idx[UNKNOWN]) for words in chosen]
        if self.data_type == "NGRAM":
            self.data = [run for ids in sentences for run in zip(*(ids[start:] for start in range(window_size)))]
        else:
            self.data = [(ids[:-1], ids[1:]) for ids in sentences if not 0 < window_size < len(ids) - 1]
