"""Numbers that write down what is done with them, so that the same can be done again with other numbers.

Planning runs on them as it does on plain sizes. Each sum or product becomes a term, and each comparison a guard.
Any use that could not be repeated, such as hashing a number or handing it to NumPy, ends the recording.
"""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

_creation_order = itertools.count()


class UnrepeatableError(Exception):
    """Planning did something with a size that a recording cannot hold."""


class Term:
    """A function of constants and of earlier terms, which stands for its result."""

    __slots__ = ("function", "name", "operands", "order")

    def __init__(self, function: Any, operands: Sequence[Any]) -> None:
        self.function, self.operands, self.order = function, operands, next(_creation_order)
        self.name = f"t{self.order}"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse("its value was read")

    __hash__ = None  # type: ignore[assignment]
    __bool__ = __index__ = __float__ = __complex__ = __array__ = __reduce_ex__ = _refuse


class Recording:
    """The terms and guards of one run of planning."""

    def __init__(self) -> None:
        self.inputs: list[Varying] = []
        self.terms: dict[Hashable, Any] = {}  # by what they compute, so that each is made once
        self.guards: dict[Hashable, tuple[Term, bool]] = {}  # tests, and how they came out
        self.printed: dict[str, Varying] = {}  # the numbers that went into texts, by name
        self.is_spoiled = False  # in case something catches the error

    def input(self, value: int, least: int) -> Varying:
        self.inputs.append(Varying(None, (), value, least))
        return self.inputs[-1]

    def guard(self, test: Callable[[Any, Any], bool], a: Any, b: Any) -> bool:
        if (key := (test, identity(a), identity(b))) not in self.guards:
            self.guards[key] = Term(test, (a, b)), test(example(a), example(b))
        return self.guards[key][1]

    def number(self, key: Hashable, function: Any, a: Any, b: Any, least: float = -math.inf) -> Varying:
        if (found := self.terms.get(key)) is None:
            found = self.terms[key] = Varying(function, (a, b), function(example(a), example(b)), least)
        return found


class _Thread(threading.local):  # and not a context variable, since compiled graphs run in a context of their own
    recording: Any = None


current = _Thread()


def refuse(reason: str) -> NoReturn:
    if current.recording:
        current.recording.is_spoiled = True
    raise UnrepeatableError(f"planning cannot be repeated for other sizes: {reason}")


def identity(item: Any) -> Hashable:
    """What tells an operand from all others, without a look at any varying number."""
    return item if type(item) is int else item.name if isinstance(item, Term) else (id(item),)


def example(item: Any) -> Any:
    """A number as it is in the run that is being recorded."""
    return item.value if type(item) is Varying else item


def is_varying(*items: Any) -> bool:
    return Varying in map(type, items)


def _least(item: Any) -> float:
    return item.least if type(item) is Varying else item


def _is_whole(item: Any) -> bool:
    return type(example(item)) is int


def _applied(function: Any, a: Any, b: Any, least: float = -math.inf) -> Any:
    return current.recording.number((function, identity(a), identity(b)), function, a, b, least)


def _add(a: Any, b: Any) -> Any:
    a, b = (a, b) if type(a) is Varying else (b, a)
    return a if type(b) is int and not b and _is_whole(a) else _applied(operator.add, a, b, a.least + _least(b))


def _subtract(a: Any, b: Any) -> Any:
    if _is_whole(a) and (a is b or (type(b) is int and not b)):
        return 0 if a is b else a
    return _applied(operator.sub, a, b, -math.inf if type(b) is Varying else a.least - b)


def _product(function: Any, a: Any, b: Any, times: int, factors: tuple[str, ...], least: float) -> Any:
    """Products of the same factors are one term, in whatever order they were multiplied."""
    terms = current.recording.terms
    if times == len(factors) == 1:
        return terms[factors[0]]
    if (found := terms.get(key := (times, factors))) is None:
        found = current.recording.number(key, function, a, b, least)
        found.times, found.factors = key
    return found


def _multiply(a: Any, b: Any) -> Any:
    a, b = (a, b) if type(a) is Varying else (b, a)
    if type(b) is int and b == 1:
        return a
    if not (_is_whole(a) and _is_whole(b)):
        return _applied(operator.mul, a, b)
    least = a.least * _least(b) if a.least >= 0 and _least(b) >= 0 else -math.inf
    if type(b) is Varying:
        return _product(operator.mul, a, b, a.times * b.times, tuple(sorted(a.factors + b.factors)), least)
    return b and _product(operator.mul, a, b, a.times * b, a.factors, least)


def _is_multiple(a: Any, b: Any) -> bool:
    return type(b) is int and _is_whole(a) and not a.times % b


def _checked(divisor: Any) -> Any:
    if divisor == 0:  # a guard, even if nothing comes to need the quotient
        raise ZeroDivisionError
    return divisor


def _floor_divide(a: Any, b: Any) -> Any:
    least = _least(a) // b if type(_checked(b)) is int and b > 0 and _least(a) >= 0 else -math.inf
    if _is_multiple(a, b):
        return _product(operator.floordiv, a, b, a.times // b, a.factors, least)
    return _applied(operator.floordiv, a, b, least)


def _remainder(a: Any, b: Any) -> Any:
    return 0 if _is_multiple(a, _checked(b)) else _applied(operator.mod, a, b)


def _power(a: Any, b: Any) -> Any:
    return _applied(operator.pow, a, b) if type(b) is not Varying and a > 0 else refuse("the power's type may vary")


def maximum(*numbers: Any) -> Any:
    """As `max`, but one recording holds whichever is the largest."""
    return functools.reduce(_larger, numbers) if Varying in map(type, numbers) else max(numbers)


def minimum(*numbers: Any) -> Any:
    return functools.reduce(_smaller, numbers) if Varying in map(type, numbers) else min(numbers)


def reaches(count: Any, threshold: int) -> Any:
    """1 if a count is at least the threshold and otherwise 0, to multiply by in place of a branch."""
    return minimum(count // threshold, 1)


def _larger(a: Any, b: Any) -> Any:
    if _is_known_less(b, a, or_equal=True):
        return a
    return b if _is_known_less(a, b, or_equal=True) else _applied(maximum, a, b, max(_least(a), _least(b)))


def _smaller(a: Any, b: Any) -> Any:
    if _is_known_less(a, b, or_equal=True):
        return a
    return b if _is_known_less(b, a, or_equal=True) else _applied(minimum, a, b, min(_least(a), _least(b)))


def _is_known_less(a: Any, b: Any, or_equal: bool = False) -> bool:
    if type(a) is not Varying:
        return a <= _least(b) if or_equal else a < _least(b)
    if type(b) is not Varying or a.factors != b.factors:
        return False
    return (or_equal and a is b) or (0 < a.times < b.times and a.least > 0)


def _less(a: Any, b: Any, or_equal: bool = False) -> bool:
    if (known := _is_known_less(a, b, or_equal)) or _is_known_less(b, a, not or_equal):
        return known
    return current.recording.guard(operator.le if or_equal else operator.lt, a, b)


def _equal(a: Any, b: Any) -> bool:
    if a is b or _is_known_less(b, a) or _is_known_less(a, b):
        return a is b
    return current.recording.guard(operator.eq, a, b)


def _method(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: Varying, other: Any) -> Any:
        if (kind := type(other)) is bool:
            other = int(other)
        elif kind is not int and kind is not Varying and kind is not float:
            if isinstance(other, numbers.Number | np.generic | np.ndarray | Term):
                refuse(f"it met {kind.__name__}")
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _methods(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _method(function), _method(function, reflected=True)


class Varying(Term):
    """An int or a float that may differ the next time. It is `times` the product of `factors`, and at least `least`."""

    __slots__ = ("factors", "least", "times", "value")
    __array_ufunc__ = None

    def __init__(self, function: Any, operands: Sequence[Any], value: Any, least: float = -math.inf) -> None:
        Term.__init__(self, function, operands)
        self.value, self.least, self.times = value, least, 1
        self.factors: tuple[str, ...] = (self.name,)
        current.recording.terms[self.name] = self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    __add__, __radd__ = _methods(_add)
    __sub__, __rsub__ = _methods(_subtract)
    __mul__, __rmul__ = _methods(_multiply)
    __floordiv__, __rfloordiv__ = _methods(_floor_divide)
    __mod__, __rmod__ = _methods(_remainder)
    __pow__, __rpow__ = _methods(_power)
    __truediv__, __rtruediv__ = _methods(lambda a, b: _applied(operator.truediv, a, _checked(b)))
    __divmod__, __rdivmod__ = _methods(lambda a, b: (a // b, a % b))
    __rshift__ = _method(lambda a, b: a // (1 << b))
    __lt__, __gt__ = _methods(_less)
    __le__, __ge__ = _methods(lambda a, b: _less(a, b, or_equal=True))
    __eq__, __ne__ = _method(_equal), _method(lambda a, b: not _equal(a, b))
    __round__ = __trunc__ = __pos__ = __invert__ = Term._refuse
    __and__ = __or__ = __xor__ = __lshift__ = Term._refuse
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = Term._refuse

    def __bool__(self) -> bool:  # type: ignore[override]
        return not _equal(self, 0)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> Any:
        return self if _is_whole(self) else _applied(_rounded, self, math.floor)

    def __ceil__(self) -> Any:
        return self if _is_whole(self) else _applied(_rounded, self, math.ceil)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:  # type: ignore[override]
        if dtype != np.dtype(object):
            self._refuse()
        (array := np.empty((), object)).fill(self)
        return array

    def __repr__(self) -> str:
        """A mark, in whose place a text gets the number when it is made anew."""
        current.recording.printed[self.name] = self
        return f"\0{self.name}\0"


def _rounded(number: Any, how: Callable[[Any], int]) -> int:
    return how(number)


def pinned(item: Any) -> Any:
    """The plain value. The recording then holds only where it comes out the same."""
    if type(item) is Varying:
        current.recording.guard(operator.eq, item, item.value)
    return example(item)
