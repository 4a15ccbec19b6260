"""Scripts that turn raw lines into MultiSlot text, to be run as a dataset's `pipe_command`."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

__all__ = ["DataGenerator", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator"]

Sample = Iterable[tuple[str, Sequence[Any]]]


class DataGenerator:
    """A subclass defines `generate_sample`. A sample lists (slot name, values), in the order of the dataset's slots."""

    batch_size_ = 32
    _slot_names: list[str] | None = None  # those of the first sample

    def set_batch(self, batch_size: int) -> None:
        """How many samples `generate_batch` gets at a time."""
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Callable[[], Iterable[Sample | None]]:
        """A function that yields the samples in one line of input. None among them is skipped."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample")

    def generate_batch(self, samples: list[Sample]) -> Callable[[], Iterable[Sample]]:
        """A subclass's chance to change samples together, as for padding."""
        return lambda: iter(samples)

    def run_from_stdin(self) -> None:
        """Print the samples of every line of standard input."""
        self._run(sys.stdin)

    def run_from_memory(self) -> None:
        """Print the samples of `generate_sample(None)`."""
        self._run([None])

    def _run(self, lines: Iterable[str | None]) -> None:
        samples = (sample for line in lines for sample in self.generate_sample(line)() if sample is not None)
        while batch := list(itertools.islice(samples, self.batch_size_)):
            sys.stdout.write("".join(map(self._gen_str, self.generate_batch(batch)())))

    def _gen_str(self, line: Sample) -> str:
        if not isinstance(line, list | tuple | zip):
            raise ValueError(f"a sample must be like [('words', [7, 8]), ('label', [1])], got {type(line).__name__}")
        slots = list(line)
        names = [name for name, _ in slots]
        self._slot_names = self._slot_names or names
        if names != self._slot_names:
            raise ValueError(f"a sample has the slots {names}, but the first had {self._slot_names}")
        for name, values in slots:
            if isinstance(values, str) or not len(values):
                raise ValueError(f"slot {name} needs a list of at least one value, got {values!r}; [0] means none")
        return " ".join(f"{len(values)} {self._spelled(name, values)}" for name, values in slots) + "\n"

    def _spelled(self, name: str, values: Sequence[Any]) -> str:
        raise NotImplementedError("derive from MultiSlotDataGenerator or MultiSlotStringDataGenerator")


class MultiSlotDataGenerator(DataGenerator):
    """For values that are numbers."""

    def _spelled(self, name: str, values: Sequence[Any]) -> str:
        for kind in set(map(type, values)):
            if kind is bool or not issubclass(kind, numbers.Real):
                raise ValueError(f"slot {name} takes integers and floats, got {kind.__name__}")
        return " ".join(map(str, values))


class MultiSlotStringDataGenerator(DataGenerator):
    """For values that are already text."""

    def _spelled(self, name: str, values: Sequence[Any]) -> str:
        return " ".join(values)
