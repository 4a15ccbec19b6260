"""Symbolic sizes: integers that remember how they were computed and what was asked of them.

A size carries an example value, so code that checks or branches on it needs no special case. Each answer
it gives is logged as an assumption, and a graph is reused for other sizes only if all of them still hold.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

Bindings = Mapping[str, int]
Binary = Callable[[Any, Any], Any]


class BrokenAssumptionError(ValueError):
    """A graph was traced under an assumption that the given sizes do not meet."""


class Symbols:
    """The unknown sizes of one graph, with everything that tracing assumed about them."""

    def __init__(self) -> None:
        self._assumptions: list[tuple[Binary, Size, Any, bool]] = []

    def new(self, name: str, example: int) -> Size:
        return Size(self, example, name, lambda bindings: bindings[name])

    def decide(self, test: Binary, size: Size, other: Any) -> bool:
        answer = bool(test(size.example, other.example if isinstance(other, Size) else other))
        self._assumptions.append((test, size, other, answer))
        return answer

    def check(self, bindings: Bindings) -> None:
        for test, size, other, answer in self._assumptions:
            if test(size.evaluate(bindings), _evaluate(other, bindings)) != answer:
                raise BrokenAssumptionError(
                    f"tracing found {test.__name__}({size}, {other}) to be {answer}, unlike for {dict(bindings)}"
                )


def _arithmetic(function: Binary, sign: str, reflected: bool = False) -> Binary:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, int | Size):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        example = function(*(side.example if isinstance(side, Size) else side for side in (a, b)))
        return Size(self.symbols, example, f"({a} {sign} {b})", lambda at: function(_evaluate(a, at), _evaluate(b, at)))

    return method


def _comparison(test: Binary) -> Binary:
    def method(self: Size, other: Any) -> Any:
        return self.symbols.decide(test, self, other) if isinstance(other, int | float | Size) else NotImplemented

    return method


class Size:
    """An integer that is known only when the graph runs."""

    __slots__ = ("evaluate", "example", "symbols", "text")

    def __init__(self, symbols: Symbols, example: int, text: str, evaluate: Callable[[Bindings], int]) -> None:
        self.symbols, self.example, self.text, self.evaluate = symbols, example, text, evaluate

    __add__ = __radd__ = _arithmetic(operator.add, "+")
    __mul__ = __rmul__ = _arithmetic(operator.mul, "*")
    __sub__, __rsub__ = _arithmetic(operator.sub, "-"), _arithmetic(operator.sub, "-", True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, "//"), _arithmetic(operator.floordiv, "//", True)
    __mod__, __rmod__ = _arithmetic(operator.mod, "%"), _arithmetic(operator.mod, "%", True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Size:
        return 0 - self

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        """Reading the value pins it."""
        self.symbols.decide(operator.eq, self, self.example)
        return self.example

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __pow__(self, other: Any) -> Any:
        return int(self) ** other

    def __hash__(self) -> int:
        return hash(self.example)

    def __repr__(self) -> str:
        return self.text


def _evaluate(size: Any, bindings: Bindings) -> Any:
    return size.evaluate(bindings) if isinstance(size, Size) else size
