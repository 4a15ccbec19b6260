"""Symbolic sizes: integers that remember how they were computed, for graphs that must serve every size.

Code that checks or branches on a size needs no special case, since the size's `Symbols` answer for it.
A formula that says `larger`, `smaller` or `from_start` instead of branching asks them nothing.
"""

from __future__ import annotations

import abc
import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from yuloh.engine import varying
from yuloh.engine.graph import Primitive

Bindings: TypeAlias = Mapping[str, Any]  # to integers, to arrays of them, or to other sizes
Binary: TypeAlias = Callable[[Any, Any], Any]


class Symbols(abc.ABC):
    """The unknown sizes of one graph, and what is known about them."""

    def symbol(self, name: str) -> Size:
        return Size(self, {(Factor(name),): 1})

    @abc.abstractmethod
    def decide(self, test: Binary, size: Size, other: Any) -> bool: ...

    @abc.abstractmethod
    def pin(self, size: Size) -> int: ...

    @abc.abstractmethod
    def is_nonnegative(self, size: Size) -> bool:
        """Whether that is certain without a new assumption."""


@dataclass(frozen=True, order=True)
class Factor:
    """A symbol or, with operands, what is no polynomial: the result of the elementwise primitive named `function`."""

    text: str
    function: str = field(default="", compare=False)
    operands: tuple[Any, ...] = field(default=(), compare=False)


Terms: TypeAlias = dict[tuple[Factor, ...], int]  # the coefficient of each product; the empty product is 1


def _terms(size: int | Size) -> Terms:
    return size.terms if isinstance(size, Size) else {(): int(size)}


def _polynomial(symbols: Symbols, terms: Terms) -> Any:
    terms = {product: count for product, count in terms.items() if count}
    return Size(symbols, terms) if any(terms) else terms.get((), 0)


def _opaque(symbols: Symbols, function: str, a: Any, b: Any) -> Size:
    return Size(symbols, {(Factor(f"{function}({a}, {b})", function, (a, b)),): 1})


def _add(symbols: Symbols, a: Any, b: Any, sign: int = 1) -> Any:
    terms = dict(_terms(a))
    for product, count in _terms(b).items():
        terms[product] = terms.get(product, 0) + sign * count
    return _polynomial(symbols, terms)


def _multiply(symbols: Symbols, a: Any, b: Any) -> Any:
    terms: Terms = Counter()
    for left, m in _terms(a).items():
        for right, n in _terms(b).items():
            terms[tuple(sorted(left + right))] += m * n
    return _polynomial(symbols, terms)


def _divided(symbols: Symbols, a: Any, b: Any) -> tuple[Any, Any]:
    """A polynomial quotient, and what it leaves of `a`."""

    def leading(size: Any) -> tuple[tuple[Factor, ...], int]:
        return max(_terms(size).items(), key=lambda term: (len(term[0]), term[0]))

    (divisor, step), quotient, left = leading(b), 0, 0
    while isinstance(a, Size) or a:
        product, count = leading(a)
        factors = Counter(product)
        factors.subtract(divisor)
        if count % step or min(factors.values(), default=0) < 0:
            term = _polynomial(symbols, {product: count})
            a, left = a - term, left + term
        else:
            term = _polynomial(symbols, {tuple(sorted(factors.elements())): count // step})
            a, quotient = a - term * b, quotient + term
    return quotient, left


def _floor_divide(symbols: Symbols, a: Any, b: Any) -> Any:
    quotient, left = _divided(symbols, a, b)
    if not isinstance(left, Size) and not (left and isinstance(b, Size)):
        return quotient + (left and left // b)
    if isinstance(b, Size):
        return _opaque(symbols, "floor_divide", a, b)
    offset = left.terms.get((), 0)
    if b > 0 and (inner := (left - offset).factor) and inner.function == "floor_divide":
        above, below = inner.operands
        if not isinstance(below, Size) and below > 0:  # halvings in a row are one division
            return quotient + (above + offset * below) // (below * b)
    return quotient + offset // b + _opaque(symbols, "floor_divide", left - offset // b * b, b)


def _remainder(symbols: Symbols, a: Any, b: Any) -> Any:
    left = _divided(symbols, a, b)[1]
    if isinstance(left, Size) or (left and isinstance(b, Size)):
        return _opaque(symbols, "remainder", a, b)
    return left and left % b


def _arithmetic(primitive: str, exact: Callable[..., Any] | None, reflected: bool = False) -> Binary:
    """What is not a whole number is left to the graph, as a weakly typed value."""

    def method(self: Size, other: Any) -> Any:
        a, b = (other, self) if reflected else (self, other)
        if exact and isinstance(other, int | np.integer | Size):
            return exact(self.symbols, a, b)
        return Primitive.named[primitive](a, b) if isinstance(other, int | float | Size) else NotImplemented

    return method


def _comparison(test: Binary) -> Binary:
    def method(self: Size, other: Any) -> Any:
        if isinstance(other, Size) and not isinstance(gap := self - other, Size):
            return test(gap, 0)
        return self.symbols.decide(test, self, other) if isinstance(other, int | float | Size) else NotImplemented

    return method


class Size:
    """An integer that is known only when the graph runs: a polynomial, in one normal form, that is not constant."""

    __slots__ = ("key", "symbols", "terms")

    def __init__(self, symbols: Symbols, terms: Terms) -> None:
        self.symbols, self.terms = symbols, dict(sorted(terms.items(), reverse=True))
        self.key = repr(self)  # unlike the size itself, it can be compared without assuming anything

    @property
    def factor(self) -> Factor | None:
        """The single factor that it consists of, if so."""
        (product, count), *others = self.terms.items()
        return product[0] if len(product) == count == 1 and not others else None

    def fold(self, symbol: Callable[[str], Any], apply: Callable[[str, Any, Any], Any]) -> Any:
        """Compute it from what each symbol stands for, with `apply(name of an elementwise primitive, a, b)`."""

        def factor(item: Factor) -> Any:
            operands = [part.fold(symbol, apply) if isinstance(part, Size) else part for part in item.operands]
            return apply(item.function, *operands) if operands else symbol(item.text)

        products = (
            functools.reduce(functools.partial(apply, "multiply"), [*map(factor, product), *[n] * (n != 1)] or [1])
            for product, n in self.terms.items()
        )
        return functools.reduce(functools.partial(apply, "add"), products)

    def evaluate(self, bindings: Bindings) -> Any:
        return self.fold(bindings.__getitem__, lambda name, a, b: FUNCTIONS[name](a, b))

    @property
    def names(self) -> set[str]:
        found: set[str] = set()
        self.fold(found.add, lambda *_: None)
        return found

    __add__ = __radd__ = _arithmetic("add", _add)
    __mul__ = __rmul__ = _arithmetic("multiply", _multiply)
    __sub__, __rsub__ = (_arithmetic("subtract", functools.partial(_add, sign=-1), flip) for flip in (False, True))
    __floordiv__, __rfloordiv__ = (_arithmetic("floor_divide", _floor_divide, flip) for flip in (False, True))
    __mod__, __rmod__ = (_arithmetic("remainder", _remainder, flip) for flip in (False, True))
    __truediv__, __rtruediv__ = (_arithmetic("divide", None, flip) for flip in (False, True))
    __pow__ = _arithmetic("power", None)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Size:
        return 0 - self

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        """Reading the value pins it."""
        return self.symbols.pin(self)

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        products = ([str(n)] * (n != 1) + [factor.text for factor in product] for product, n in self.terms.items())
        return " + ".join("*".join(parts) or "1" for parts in products).replace("+ -", "- ")


def is_static(*sizes: Any) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def evaluate(size: Any, bindings: Bindings) -> Any:
    return size.evaluate(bindings) if isinstance(size, Size) else size


def estimate(size: Any) -> int:
    """For choosing among equivalent ways to compute, where a guess can cost only time."""
    return evaluate(size, defaultdict(lambda: 64))


def _extreme(function: str, a: Any, b: Any) -> Any:
    if varying.is_varying(a, b):
        return getattr(varying, function)(a, b)
    if isinstance(gap := a - b, np.ndarray):
        return getattr(np, function)(a, b)
    for sign, ordered in ((1, (a, b)), (-1, (b, a))):
        if gap.symbols.is_nonnegative(sign * gap) if isinstance(gap, Size) else sign * gap >= 0:
            return ordered[function == "minimum"]
    return _opaque(gap.symbols, function, a, b)


larger, smaller = functools.partial(_extreme, "maximum"), functools.partial(_extreme, "minimum")


def from_start(position: Any, size: Any) -> Any:
    """A position on an axis, where a negative one counts from the end."""
    return position + size * smaller(larger(-position, 0), 1)


FUNCTIONS: dict[str, Binary] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"floor_divide": operator.floordiv, "remainder": operator.mod, "maximum": larger, "minimum": smaller},
}
