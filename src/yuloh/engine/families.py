"""Planning once for a family of shapes.

When some sizes keep changing, the planner is run once with varying numbers in their place. That leaves a short
function, which checks that other sizes would take every branch the same way, and then makes their plan directly.
It is the very plan that planning would give, so no result depends on which shapes came before.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from yuloh.engine.deferring import Deferred, Pattern, Settled, as_tuple, lifted, needed_terms
from yuloh.engine.observer import is_observed
from yuloh.engine.source import Source, listed
from yuloh.engine.varying import Recording, Term, UnrepeatableError, current, maximum, minimum

LEAST_VARYING = 8  # smaller numbers broadcast, name axes or size windows, so each has recordings of its own
_MOST_KINDS, _MOST_RECORDINGS, _REMEMBERED = 256, 32, 32
# A recording takes about as long as four plans, and is made only as long as such have paid their way.
_FIRST_CREDIT, _MOST_CREDIT, _PER_HIT, _PER_MISS, _PER_FAILURE = 3, 8, 1 / 3, 1 / 32, 2

_EXPRESSIONS: dict[Any, str] = {
    **{operator.add: "{} + {}", operator.sub: "{} - {}", operator.mul: "{} * {}", operator.truediv: "{} / {}"},
    **{operator.floordiv: "{} // {}", operator.mod: "{} % {}", operator.getitem: "{}[{}]"},
    **{operator.eq: "{} == {}", operator.lt: "{} < {}", operator.le: "{} <= {}"},
    **{maximum: "{1} if {1} > {0} else {0}", minimum: "{1} if {1} < {0} else {0}"},
}
_VARIES = object()
_LOOKALIKES = {bool, float, complex}  # True equals 1.0, and -0.0 equals 0

Maker = Callable[..., tuple[Any] | None]  # from all the numbers to their plan, unless a guard fails


def _outline(items: tuple[Any, ...], numbers: list[int]) -> Hashable:
    """The items without the numbers that may vary, which are appended to `numbers`."""
    outline = list(items)
    for at, item in enumerate(items):
        if type(item) is int:
            if item >= LEAST_VARYING:
                outline[at] = _VARIES
                numbers.append(item)
        elif isinstance(item, tuple):
            outline[at] = _outline(item, numbers)
        elif type(item) in _LOOKALIKES:
            outline[at] = (type(item), repr(item))
    return tuple(outline)


def _filled(item: Any, numbers: Iterator[Any]) -> Any:
    if isinstance(item, tuple):
        return getattr(type(item), "_make", tuple)([_filled(part, numbers) for part in item])
    return next(numbers) if type(item) is int and item >= LEAST_VARYING else item


def _maker(recording: Recording, given: Sequence[Any], result: Any) -> Maker:
    """The recording as straight-line code: the numbers with their guards, and then all that is made from them."""
    source, names = Source(f"n{at}" for at in range(len(given))), dict[int, str]()

    def text(item: Any) -> str:
        return names[item.order] if isinstance(item, Term) else repr(item) if type(item) is int else source.refer(item)

    def expression(term: Term) -> str:
        operands = list(map(text, term.operands))
        if term.function in _EXPRESSIONS:
            return _EXPRESSIONS[term.function].format(*operands)
        return listed(operands) if term.function is as_tuple else source.call(term.function, *operands)

    for at, number in enumerate(given):
        if isinstance(number, Term) and number.order not in names:
            names[number.order] = f"n{at}"
        else:
            source.add(f"if n{at} != {text(number)}: return")
    outcomes = {test.order: outcome for test, outcome in recording.guards.values()}
    for term in [*needed_terms(test for test, _ in recording.guards.values()), *needed_terms([result])]:
        if term.order in outcomes:
            source.add(f"if {'not ' * outcomes[term.order]}{expression(term)}: return")
        elif term.order not in names:
            source.add(f"{names.setdefault(term.order, f'v{len(names)}')} = {expression(term)}")
    source.add(f"return {text(result)},")
    return source.build(cached=False)


def _recorded(plan: Callable[..., Any], arguments: Any, numbers: Sequence[int], roles: Sequence[Hashable]) -> Maker:
    """Numbers with the same role vary as one, and those whose role is None stay as they are."""
    outer, recording = current.recording, Recording()
    try:
        current.recording = recording
        inputs = {role: number for role, number in zip(roles, numbers) if role is not None}
        varying = {role: recording.input(number, LEAST_VARYING) for role, number in inputs.items()}
        given = [varying.get(role, number) for role, number in zip(roles, numbers)]
        result = lifted(plan(*_filled(arguments, iter(given))))
        if recording.is_spoiled:
            raise UnrepeatableError("planning went on after it was refused a size")
    finally:
        current.recording = outer
    return _maker(recording, given, result)


class _Kind:
    """The calls that differ only in numbers that may vary."""

    def __init__(self) -> None:
        self.makers: list[Maker] = []  # the one that served last comes first
        self.seen: collections.deque[Sequence[int]] = collections.deque(maxlen=_REMEMBERED)
        self.credit: float = _FIRST_CREDIT

    def made(self, numbers: Sequence[int]) -> tuple[Any] | None:
        for maker in (makers := self.makers):
            try:
                found = maker(*numbers)
            except (UnrepeatableError, ArithmeticError):
                continue
            if found:
                self.credit = min(self.credit + _PER_HIT, _MOST_CREDIT)
                if maker is not makers[0]:
                    self.makers = [maker, *(other for other in makers if other is not maker)]
                return found
        return None

    def changing(self, numbers: Sequence[int]) -> list[Hashable] | None:
        """The role of each number, if at least two earlier calls differed from this one in just the same places."""
        alike = collections.defaultdict(set)
        for earlier in list(self.seen):
            alike[tuple(map(operator.ne, earlier, numbers))].add(tuple(earlier))
        places = max(alike, key=lambda places: (len(alike[places]), -sum(places)), default=())
        if len(alike[places]) < 2:
            return None
        return [column if differs else None for column, differs in zip(zip(numbers, *alike[places]), places)]


class Family(Settled):
    """Stands in for one planning function. With `all_vary`, it does not wait to see which numbers change."""

    def __init__(self, all_vary: bool = False) -> None:
        self._kinds: dict[Hashable, _Kind] = {}
        self._all_vary = all_vary

    def clear(self) -> None:
        self._kinds.clear()

    def planned(self, plan: Callable[..., Any], key: Hashable, *arguments: Any) -> Any:
        """What `plan(*arguments)` gives. Integers in their tuples may vary, and `key` is all else that counts."""
        numbers: list[int] = []
        key = key, _outline(arguments, numbers)
        if not numbers or is_observed():
            return plan(*arguments)
        if (kind := self._kinds.get(key)) is None:
            if len(self._kinds) >= _MOST_KINDS:
                self.clear()
            kind = self._kinds[key] = _Kind()
        found = kind.made(numbers) or self._by_recording(kind, plan, arguments, numbers) or [plan(*arguments)]
        kind.seen.append(numbers)
        return found[0]

    def _by_recording(self, kind: _Kind, plan: Any, arguments: Any, numbers: Sequence[int]) -> tuple[Any] | None:
        kind.credit += _PER_MISS
        if kind.credit < 1 or not (roles := range(len(numbers)) if self._all_vary else kind.changing(numbers)):
            return None
        kind.credit -= 1
        try:
            found = (maker := _recorded(plan, arguments, numbers, roles))(*numbers)
        except Exception:  # planning with plain sizes will either do better, or say what is wrong with them
            kind.credit -= _PER_FAILURE
            return None
        kind.makers = [maker, *kind.makers[: _MOST_RECORDINGS - 1]]
        return found


def later(plan: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """Like `functools.partial`, for planning that must wait for more arguments. It has recordings of its own."""
    if not isinstance(term := lifted(arguments), Term):
        return functools.partial(plan, *arguments)
    pattern = Pattern(term)

    def resumed(inputs: Sequence[int], *more: Any) -> Any:
        return plan(*pattern.filled(inputs), *more)

    planned = functools.partial(Family(all_vary=True).planned, resumed, None)
    return Deferred(functools.partial, (planned, lifted(tuple(current.recording.inputs))))
