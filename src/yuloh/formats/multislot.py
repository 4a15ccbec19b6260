"""MultiSlot text: a line is a sample, and each slot in turn is a count followed by that many values.

Text is parsed a piece at a time. The work goes slot by slot, on all the lines of that piece at once.
"""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from yuloh.core.lod import offsets_from

PIECE_BYTES = 1 << 19  # with its tokens and masks, a piece stays in the second-level cache
TEXT = np.dtype(np.uint8)  # the dtype of a slot that is one word, such as an instance id
_LARGEST = 2**64 - 1


class Slot(NamedTuple):
    name: str
    dtype: np.dtype  # int64, float32 or TEXT
    width: int | None = None  # how many values every sample must have


class Column(NamedTuple):
    """One slot of many samples. Sample i has `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def gathered(cls, source: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Column:
        positions = cls.positions(starts, lengths)
        return cls(source.take(positions.values), positions.offsets)

    @classmethod
    def positions(cls, starts: np.ndarray, lengths: np.ndarray) -> Column:
        """For each sample, the integers from its start on."""
        offsets = offsets_from(lengths)
        positions = np.repeat(starts - offsets[:-1], lengths)
        positions += np.arange(len(positions))
        return cls(positions, offsets)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, samples: np.ndarray) -> Column:
        return self.gathered(self.values, self.offsets[samples], self.lengths[samples])

    def between(self, start: int, stop: int) -> Column:
        offsets = self.offsets[start : stop + 1]
        return Column(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def where(self, keep: np.ndarray) -> Column:
        """Only the marked values. A sample may be left with none."""
        return self if keep.all() else Column(self.values[keep], offsets_from(keep)[self.offsets])

    def filled(self) -> Column:
        """With a zero for each sample that has no value."""
        if (lengths := self.lengths).all():
            return self
        return Column(np.insert(self.values, self.offsets[:-1][lengths == 0], 0), offsets_from(np.maximum(lengths, 1)))

    def words(self) -> np.ndarray:
        """A text slot as an array of byte strings."""
        lengths = self.lengths
        letters = np.zeros((len(lengths), width := lengths.max(initial=1)), TEXT)
        letters[np.arange(width) < lengths[:, None]] = self.values
        return letters.view(f"S{width}")[:, 0]


class Samples:
    """A column for each slot, by its name."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns

    @classmethod
    def joined(cls, parts: Sequence[Samples]) -> Samples:
        def join(name: str) -> Column:
            columns = [part.columns[name] for part in parts]
            lengths = np.concatenate([column.lengths for column in columns])
            return Column(np.concatenate([column.values for column in columns]), offsets_from(lengths))

        return parts[0] if len(parts) == 1 else cls({name: join(name) for name in parts[0].columns})

    @classmethod
    def none(cls, slots: Iterable[Slot]) -> Samples:
        return cls({slot.name: Column(np.empty(0, slot.dtype), np.zeros(1, np.int64)) for slot in slots})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).offsets) - 1

    def map(self, change: Callable[[Column], Column]) -> Samples:
        return Samples({name: change(column) for name, column in self.columns.items()})

    def take(self, samples: np.ndarray) -> Samples:
        return self.map(lambda column: column.take(samples))

    def between(self, start: int, stop: int) -> Samples:
        return self.map(lambda column: column.between(start, stop))


def batched(parts: Iterable[Samples], size: int, drop_last: bool = False) -> Iterator[Samples]:
    """The same samples in the same order, `size` at a time."""
    waiting: list[Samples] = []
    for part in parts:
        waiting.append(part)
        if (count := sum(map(len, waiting))) >= size:
            ready, whole = Samples.joined(waiting), count - count % size
            yield from (ready.between(start, start + size) for start in range(0, whole, size))
            waiting = [ready.between(whole, count)]
    if not drop_last and any(waiting):
        yield Samples.joined(waiting)


class _Piece:
    """Whole lines of text, as tokens. Every token is read as an unsigned integer, and the `odd` ones are not that."""

    def __init__(self, text: bytes, source: str, first_line: int) -> None:
        self.source, self.first_line = source, first_line
        self.text = letters = np.frombuffer(text := b"\n%b\n" % text, TEXT)
        self.blank = (letters == ord(" ")) | (letters - ord("\t") <= ord("\r") - ord("\t"))
        begins = np.empty(len(letters), bool)
        np.greater(self.blank[:-1], self.blank[1:], out=begins[1:])
        begins[0], begins[-1] = False, True
        self.starts = np.flatnonzero(begins)  # of each token, and of one beyond the last
        self.breaks = np.flatnonzero(letters == ord("\n"))

        self.odd = np.zeros(len(self.starts) - 1, bool)
        if len(others := np.flatnonzero(~self.blank & (letters - ord("0") > 9))):
            self.odd[self.starts.searchsorted(others, "right") - 1] = True
            (digits := letters.copy())[others] = ord("0")
            text = digits.tobytes()
        self.has_odd = len(others) > 0
        self.naturals = np.fromstring(text, np.uint64, sep=" ")

    def word(self, token: int) -> bytes:
        return self.text[self.starts[token] : self.starts[token + 1]].tobytes().strip()

    def spelled(self, tokens: np.ndarray) -> Column:
        """The bytes of tokens, each with the blanks that follow it."""
        ends = self.starts[tokens + 1] + (tokens == len(self.odd) - 1)
        return Column.gathered(self.text, self.starts[tokens], ends - self.starts[tokens])

    def refuse(self, tokens: np.ndarray, slot: Slot, problem: str) -> None:
        """Complain of the first of these tokens, if there is one. It takes the place of {} in `problem`."""
        for token in tokens[:1]:
            line = self.first_line + self.breaks.searchsorted(self.starts[token]) - 1
            problem = problem.format(repr(self.word(token)[:40].decode(errors="replace")))
            raise ValueError(f"(InvalidArgument) {self.source}, line {line}, slot {slot.name}: {problem}")

    def converted(
        self, tokens: np.ndarray, slot: Slot, convert: Callable[[bytes], np.ndarray], what: str
    ) -> np.ndarray:
        def attempt(some: np.ndarray) -> np.ndarray | None:
            try:
                values = convert(self.spelled(some).values.tobytes())
            except (ValueError, OverflowError):
                return None
            return values if len(values) == len(some) else None

        if (values := attempt(tokens)) is None:
            while len(tokens) > 1:
                left, right = np.array_split(tokens, 2)
                tokens = left if attempt(left) is None else right
            self.refuse(tokens, slot, f"{{}} is not {what}")
        assert values is not None
        return values

    def column(self, slot: Slot, firsts: np.ndarray, counts: np.ndarray) -> Column:
        if slot.dtype == TEXT:
            words = self.spelled(firsts)
            return words.where(words.values > ord(" "))
        tokens, offsets = Column.positions(firsts, counts)
        naturals = self.naturals.take(tokens)
        doubtful = naturals == _LARGEST  # as anything larger is read
        if self.has_odd:
            doubtful |= self.odd.take(tokens)
        is_real = slot.dtype.kind == "f"
        values = naturals.astype(slot.dtype) if is_real else naturals.view(slot.dtype)
        if doubtful.any():
            reader = (_reals, "a number") if is_real else (_ids, "an integer of 64 bits")
            values[doubtful] = self.converted(tokens[doubtful], slot, *reader)
        return Column(values, offsets)

    def samples(self, slots: Sequence[Slot]) -> Samples:
        edges = np.unique(self.starts.searchsorted(self.breaks))  # blank lines drop out
        cursor, ends, columns = edges[:-1], edges[1:], {}
        for slot in slots:
            self.refuse(cursor[cursor == ends] - 1, slot, "the line ends before this slot")
            counts = self.naturals[cursor]
            self.refuse(cursor[self.odd[cursor]], slot, "expected a count of values, got {}")
            self.refuse(cursor[counts == 0], slot, "the count is 0; give a slot without values as '1 0'")
            if slot.width is not None:
                self.refuse(cursor[counts != slot.width], slot, f"the count must be {slot.width}, got {{}}")
            self.refuse(cursor[counts >= ends - cursor], slot, "the count is {}, but the line ends sooner")
            columns[slot.name] = self.column(slot, cursor + 1, counts := counts.view(np.int64))
            cursor = cursor + 1 + counts
        self.refuse(cursor[cursor < ends], slots[-1], "this is the last slot, but {} follows it")
        return Samples(columns)


def _reals(text: bytes) -> np.ndarray:
    with np.errstate(over="ignore"):  # the last 0 is missing if NumPy gave up early, which once was only a warning
        return np.fromstring(text + b" 0", np.float64, sep=" ")[:-1].astype(np.float32)


def _ids(text: bytes) -> np.ndarray:
    """Signed integers, and the largest unsigned one, which is -1 in the same bits."""
    if text.translate(None, b"+-0123456789 \t\n\v\f"):
        raise ValueError
    words = np.array(text.split())
    return np.where(words == b"%d" % _LARGEST, b"-1", words).astype(np.int64)


def read(stream: IO[bytes], slots: Sequence[Slot], source: str) -> Iterator[Samples]:
    """The samples of a stream, a piece at a time. `source` names it in errors. Ids from 2**63 on become negative."""
    line = 1
    for index in itertools.count():
        if not (text := stream.read(PIECE_BYTES) + stream.readline()):
            return
        if index == 0 and text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError(f"(InvalidArgument) {source} is UTF-16; save it as UTF-8")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        piece = _Piece(text if index else text.removeprefix(codecs.BOM_UTF8), source, line)
        yield piece.samples(slots)
        line += len(piece.breaks) - 2
