"""Unknown sizes that must stay unknown: a file has one graph for all of them, and cannot be traced again.

Each symbol has thousands of trial values, and a question about sizes is put to all the trials at once. If they
disagree on whether two sizes are equal, the answer is no: formulas test equality to take a shortcut or to refuse
their inputs. An operator that then refuses has shown a requirement, and later trials meet it. Any other
disagreement is harmless only if one of the answers makes the operator refuse.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from yuloh.engine import Value
from yuloh.engine.sizes import Binary, Size, Symbols

Result = TypeVar("Result")

_TRIALS = 8192
_HUGE = 2**30  # so that a slice is not taken to reach the end just because its bound is large
_MOST_REQUIREMENTS = 64  # of one operator
_REFUSALS = (ValueError, IndexError)


class PinnedSizeError(NotImplementedError):
    """A formula needs to know a size that the file is to leave unknown."""


class _Doubt(NamedTuple):
    is_equality: bool
    asks_for_one: bool
    gap: Size  # between the two sides
    agrees: np.ndarray  # for each trial, whether the answer that was given is right


class Unknowns(Symbols):
    def __init__(self) -> None:
        self.sources: dict[str, Value] = {}  # for each symbol, the int64 vector of one element that holds it
        self._random = np.random.default_rng(0)
        self._trials: dict[str, np.ndarray] = {}
        self._solved: dict[str, Any] = {}  # each symbol in terms of those that are still free
        self._tied: dict[str, frozenset[str]] = {}  # the symbols that requirements relate to it
        self._doubts: list[_Doubt] = []
        # The trials that suit this operator's answers so far: those about order, and all of them.
        self._everywhere = self._possible = self._relevant = np.ones(_TRIALS, bool)

    def fresh(self, name: str, source: Value, least: int = 1) -> Size:
        name += "'" * sum(known.rstrip("'") == name for known in self.sources)
        draw = self._random.integers
        kinds = [draw(least, 9, _TRIALS), draw(1, 65, _TRIALS), 32 * draw(1, 33, _TRIALS), draw(1, 4097, _TRIALS)]
        self._trials[name] = np.where(draw(0, 200, _TRIALS), np.choose(draw(0, 4, _TRIALS), kinds), _HUGE)
        self.sources[name], self._tied[name] = source, frozenset([name])
        self._solved[name] = size = self.symbol(name)
        return size

    def _values(self, size: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.broadcast_to(size.evaluate(self._trials) if isinstance(size, Size) else size, _TRIALS)

    def is_nonnegative(self, size: Size) -> bool:
        return bool(self._values(size).min() >= 0)

    def pin(self, size: Size) -> int:
        values = self._values(size)[self._possible]
        if values.min() != values.max():
            raise PinnedSizeError(f"it needs the value of the unknown size {size}")
        return int(values[0])

    def decide(self, test: Binary, size: Size, other: Any) -> bool:
        answers = test(self._values(size), self._values(other))
        is_equality = test in (operator.eq, operator.ne)
        if (share := answers[self._possible if is_equality else self._relevant].mean()) in (0, 1):
            return bool(share)
        answer = test is operator.ne if is_equality else bool(share > 0.5)
        agrees = answers == answer
        gap = size if isinstance(other, float) else size - other
        self._doubts.append(
            _Doubt(is_equality, is_equality and not isinstance(other, Size) and other == 1, gap, agrees)
        )
        self._possible = self._possible if is_equality else self._possible & agrees
        self._relevant = narrowed if (narrowed := self._relevant & agrees).any() else self._possible & agrees
        return answer

    def _keep(self, names: set[str], suitable: np.ndarray) -> None:
        """Draw the trials of some symbols again, from among the suitable ones."""
        group = frozenset().union(*(self._tied[name] for name in names))
        chosen = self._random.choice(np.flatnonzero(suitable), _TRIALS)
        for name in group:
            self._trials[name], self._tied[name] = self._trials[name][chosen], group

    def _equate(self, gap: Size) -> bool:
        """Make the gap zero by solving for a symbol, which unlike `_keep` loses no variety."""
        gap = gap.evaluate(self._solved)
        for name in reversed([name for name in self._trials if isinstance(gap, Size) and name in gap.names]):
            for solution in (self.symbol(name) - gap, self.symbol(name) + gap):
                names = solution.names if isinstance(solution, Size) else set()
                if name in names or not (suitable := self._values(solution) >= 1).any():
                    continue
                bindings = {other: self.symbol(other) for other in self._solved} | {name: solution}
                for other, known in self._solved.items():
                    if isinstance(known, Size) and name in known.names:
                        self._solved[other] = known.evaluate(bindings)
                        self._trials[other] = self._values(self._solved[other])
                self._keep(names | {name}, suitable)
                return True
        return False

    def _attempt(self, trace: Callable[[], Result], relevant: np.ndarray) -> Result:
        self._doubts, self._possible, self._relevant = [], relevant, relevant
        try:
            return trace()
        finally:
            self._possible = self._relevant = self._everywhere

    def settled(self, trace: Callable[[], Result]) -> Result:
        """What an operator gives, for all the sizes that it accepts."""
        refusals: list[Exception] = []
        while True:
            try:
                result = self._attempt(trace, self._everywhere)
                break
            except _REFUSALS as refusal:
                refusals.append(refusal)
                # That a size is 1 would satisfy whatever broadcasts, and so says nothing of what is required.
                suspects = [doubt for doubt in self._doubts if not doubt.asks_for_one]
                if not suspects or len(refusals) > _MOST_REQUIREMENTS:
                    raise refusals[0] from None
            if not ((last := suspects[-1]).is_equality and self._equate(last.gap)):
                self._keep(last.gap.names, ~last.agrees)
        relevant, required, names = self._everywhere, self._everywhere, set[str]()
        for doubt in list(self._doubts):
            if not doubt.is_equality and (relevant & ~doubt.agrees).any():
                with contextlib.suppress(*_REFUSALS):
                    self._attempt(trace, relevant & ~doubt.agrees)
                    raise PinnedSizeError(f"what it does depends on the unknown size {doubt.gap}")
                required, names = required & (doubt.agrees | ~relevant), names | doubt.gap.names
            relevant = relevant & doubt.agrees
        if names:
            self._keep(names, required)
        return result

    def never_differ(self, a: Any, b: Any) -> bool:
        return bool((self._values(a) == self._values(b)).all())

    @contextlib.contextmanager
    def provisionally(self) -> Iterator[None]:
        """What a branch requires need not hold outside it."""
        before = dict(self._trials), dict(self._solved), dict(self._tied)
        try:
            yield
        finally:
            self._trials |= before[0]
            self._solved |= before[1]
            self._tied |= before[2]

    def answering(self, question: Callable[[], Result]) -> Result:
        """Run code whose questions about sizes are only checks and shortcuts."""
        return self._attempt(question, self._everywhere)
