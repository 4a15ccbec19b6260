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
from yuloh.formats.tokens import tokenized

PIECE_BYTES = 1 << 20  # smaller pieces cost more calls, and the tokens of larger ones leave the cache
TEXT = np.dtype(np.uint8)  # the dtype of a slot that is one word, such as an instance id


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
        if (lengths == 1).all():
            return cls(starts, np.arange(len(starts) + 1))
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
            bases = itertools.accumulate((len(column.values) for column in columns), initial=0)
            ends = [column.offsets[1:] + base for column, base in zip(columns, bases)]
            return Column(np.concatenate([column.values for column in columns]), np.concatenate([[0], *ends]))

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
    """Whole lines of text, as tokens."""

    def __init__(self, text: bytes, source: str, first_line: int) -> None:
        self.source, self.first_line = source, first_line
        self.text = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", TEXT)
        self.tokens = tokenized(self.text)

    def spelled(self, tokens: np.ndarray) -> Column:
        """The bytes of tokens, each with the blanks that follow it."""
        starts = self.tokens.starts[tokens]
        return Column.gathered(self.text, starts, self.tokens.starts[tokens + 1] - starts)

    def require(self, holds: np.ndarray, tokens: np.ndarray, slot: Slot, problem: str) -> None:
        """Complain of the first token for which it does not hold. That takes the place of {} in `problem`."""
        if not holds.all():
            culprit = tokens[~holds][:1]
            line = self.first_line + self.tokens.line_ends.searchsorted(culprit[0], "right")
            word = self.spelled(culprit).values[:40].tobytes().strip().decode(errors="replace")
            raise ValueError(
                f"(InvalidArgument) {self.source}, line {line}, slot {slot.name}: {problem.format(repr(word))}"
            )

    def unusual_reals(self, tokens: np.ndarray, slot: Slot) -> np.ndarray:
        """Those with an exponent or very many digits, and the infinities."""
        words = self.spelled(tokens).values.tobytes().split()
        try:
            with np.errstate(over="ignore"):
                return np.fromiter(map(float, words), slot.dtype, len(words))
        except ValueError:
            self.require(np.array(list(map(_is_number, words))), tokens, slot, "{} is not a number")
            raise

    def column(self, slot: Slot, firsts: np.ndarray, counts: np.ndarray) -> Column:
        if slot.dtype == TEXT:
            words = self.spelled(firsts)
            return words.where(words.values > ord(" "))
        tokens, offsets = Column.positions(firsts, counts)
        if slot.dtype.kind != "f":
            self.require(self.tokens.is_integer.take(tokens), tokens, slot, "{} is not an integer of 64 bits")
            return Column(self.tokens.integers.take(tokens), offsets)
        values = self.tokens.reals.take(tokens)
        if (is_unusual := ~self.tokens.is_real.take(tokens)).any():
            values[is_unusual] = self.unusual_reals(tokens[is_unusual], slot)
        return Column(values, offsets)

    def samples(self, slots: Sequence[Slot]) -> Samples:
        lengths = np.diff(self.tokens.line_ends, prepend=0)
        ends = self.tokens.line_ends[lengths > 0]
        cursor, columns = ends - lengths[lengths > 0], {}
        for slot in slots:
            self.require(cursor < ends, cursor - 1, slot, "the line ends before this slot")
            counts = self.tokens.integers.take(cursor)
            is_count = self.tokens.is_integer.take(cursor) & (counts >= 0)
            self.require(is_count, cursor, slot, "expected a count of values, got {}")
            self.require(counts > 0, cursor, slot, "the count is 0; give a slot without values as '1 0'")
            if slot.width is not None:
                self.require(counts == slot.width, cursor, slot, f"the count must be {slot.width}, got {{}}")
            self.require(counts < ends - cursor, cursor, slot, "the count is {}, but the line ends sooner")
            columns[slot.name] = self.column(slot, cursor := cursor + 1, counts)
            cursor = cursor + counts
        self.require(cursor == ends, cursor, slots[-1], "this is the last slot, but {} follows it")
        return Samples(columns)


def _is_number(word: bytes) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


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
        line += len(piece.tokens.line_ends)
