"""The Wall Street Journal test part of the CoNLL-2005 task of labelling semantic roles (Carreras and Màrquez)."""

from __future__ import annotations

import gzip
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from yuloh.dataset.archives import lines, members, reading
from yuloh.dataset.common import FilePath, Published
from yuloh.text.datasets.samples import Samples, encoded, numbered

_URL = "http://paddlemodels.bj.bcebos.com/conll05st"


def _tags(brackets: Iterable[str]) -> Iterator[str]:
    """From "(A0*", "*)", "*" to "B-A0", "I-A0", "O"."""
    role = ""
    for item in brackets:
        opening, _, closing = item.partition("*")
        role = opening[1:] or role
        yield f"B-{role}" if opening else f"I-{role}" if role else "O"
        role = "" if closing else role


class Conll05st(Samples):
    """A sample for each predicate of each sentence, of nine vectors as long as the sentence.

    They hold its words; each of the five words around the predicate, and then the predicate, repeated; ones at those
    five positions; and the tags.
    """

    ARCHIVE = Published("conll05st", _URL + "/conll05st-tests.tar.gz", "387719152ae52d60422c016e92a742fc")
    WORDS = Published("conll05st", _URL + "%2FwordDict.txt", "ea7fb7d4c75cc6254716f0177a506baa")
    VERBS = Published("conll05st", _URL + "%2FverbDict.txt", "0d2977293bbb6cbefab5b0f97db1e77c")
    TAGS = Published("conll05st", _URL + "%2FtargetDict.txt", "d8c7f03ceb5fc2e5a0fa7503a4353751")
    EMBEDDING = Published("conll05st", _URL + "%2Femb", "bf436eb0faa1f6f9103017f8be57cdb7")

    def __init__(
        self,
        data_file: FilePath | None = None,
        word_dict_file: FilePath | None = None,
        verb_dict_file: FilePath | None = None,
        target_dict_file: FilePath | None = None,
        emb_file: FilePath | None = None,
        download: bool = True,
    ) -> None:
        self.data_file, self.emb_file = self.ARCHIVE.path(data_file, download), self.EMBEDDING.path(emb_file, download)
        words, verbs, tags = (
            lines(Path(file.path(given, download)).read_bytes())
            for file, given in [
                (self.WORDS, word_dict_file),
                (self.VERBS, verb_dict_file),
                (self.TAGS, target_dict_file),
            ]
        )
        roles = sorted({tag[2:] for tag in tags if tag.startswith(("B-", "I-"))})
        self.word_dict, self.predicate_dict = numbered(words), numbered(verbs)
        self.label_dict = numbered([*(f"{place}-{role}" for role in roles for place in "BI"), "O"])
        with reading(self.data_file):
            files = members(self.data_file, r"test\.wsj\.\w+\.gz")
            columns = (lines(gzip.decompress(files[f"test.wsj.{name}.gz"])) for name in ("words", "props"))
            rows = (f"{word} {properties}".split() for word, properties in zip(*columns))
            self.data = [x for filled, sentence in itertools.groupby(rows, bool) if filled for x in self._of(sentence)]

    def _of(self, sentence: Iterable[list[str]]) -> Iterator[tuple[Any, ...]]:
        words, verbs, *roles = zip(*sentence, strict=True)
        ids = encoded(["bos", "bos", *words, "eos", "eos"], self.word_dict, 0)
        for verb, brackets in zip([verb for verb in verbs if verb != "-"], roles):
            tags = list(_tags(brackets))
            place = tags.index("B-V")
            repeated = [[number] * len(words) for number in (*ids[place : place + 5], self.predicate_dict[verb])]
            is_near = [int(abs(other - place) <= 2) for other in range(len(words))]
            yield ids[2:-2], *repeated, is_near, [self.label_dict[tag] for tag in tags]

    def get_dict(self) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """The numbers of the words, the predicates and the tags."""
        return self.word_dict, self.predicate_dict, self.label_dict

    def get_embedding(self) -> FilePath:
        """The path of the pretrained word vectors."""
        return self.emb_file
