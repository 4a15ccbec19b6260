"""Rules for which ids get a row in a sparse table. Until it has one, an id reads as zeros and learns nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from yuloh.core.rng import default_generator
from yuloh.io.checks import require
from yuloh.program.definitions import Definition
from yuloh.program.ir import Block, OpDesc, Slots

__all__ = ["CountFilterEntry", "ProbabilityEntry", "ShowClickEntry"]


class Entry(Definition):
    """In a program it is an operator, which the servers take over. Left there, it refuses to run."""

    on_host = True

    def admits(self, reads: np.ndarray) -> np.ndarray:
        """Which of some ids get their row now, given how many steps have read each, this one included."""
        raise NotImplementedError

    def guard(self, block: Block, table: str) -> None:
        block.insert(block.program.recorder.new_op("sparse_entry", self, {}, {}, {"table": table}))

    def infer(self, op: OpDesc) -> None:
        """It has no outputs."""

    def has_effects(self, op: OpDesc) -> bool:
        return True

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Any) -> Slots:
        raise NotImplementedError(
            f"(Unimplemented) the {type(self).__name__} of {attrs['table']} needs a table on parameter servers. "
            "Launch with --server_num, and clone the program only after minimize"
        )


@dataclass(frozen=True)
class CountFilterEntry(Entry):
    """Admits an id once `count_filter` steps have read it."""

    count_filter: int

    def __post_init__(self) -> None:
        count = self.count_filter
        require(isinstance(count, int) and count >= 0, f"count_filter must be an integer from 0 on, got {count!r}")

    def admits(self, reads: np.ndarray) -> np.ndarray:
        return reads >= self.count_filter

    def _to_attr(self) -> str:
        return f"count_filter_entry:{self.count_filter}"


@dataclass(frozen=True)
class ProbabilityEntry(Entry):
    """Admits an id with this probability, each time that a step reads it."""

    probability: float

    def __post_init__(self) -> None:
        chance = self.probability
        require(isinstance(chance, float) and 0 < chance < 1, f"probability must lie between 0 and 1, got {chance!r}")

    def admits(self, reads: np.ndarray) -> np.ndarray:
        return np.random.default_rng(default_generator.next_seed()).random(len(reads)) < self.probability

    def _to_attr(self) -> str:
        return f"probability_entry:{self.probability}"


@dataclass(frozen=True)
class ShowClickEntry(Entry):
    """Admits every id. It names the variables behind Paddle's statistics of a row, which tables here do not keep."""

    show_name: str
    click_name: str

    def __post_init__(self) -> None:
        require(isinstance(self.show_name, str) and isinstance(self.click_name, str), "both names must be strings")

    def guard(self, block: Block, table: str) -> None:
        """There is nothing to keep out."""

    def _to_attr(self) -> str:
        return f"show_click_entry:{self.show_name}:{self.click_name}"
