"""What a plan makes from its sizes: arrays, tables, closures and graphs. In a recording, these are terms too."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from yuloh.engine.forking import lazy_property
from yuloh.engine.graph import Function, Graph, Node, Primitive, Value
from yuloh.engine.varying import Term, Varying, current, example, identity, refuse


class Settled:
    """A base for objects that never hold a varying number."""


_ATOMS = (
    *(int, float, complex, bytes, range, type, enum.Enum, types.NoneType, types.EllipsisType, types.ModuleType),
    *(types.BuiltinFunctionType, types.MethodDescriptorType, types.CodeType, operator.attrgetter),
    *(np.dtype, np.generic, np.ufunc, type(np.where), Primitive, Settled),
)


class Deferred(Term):
    """A call that waits for the sizes, since its function needs plain numbers."""

    __slots__ = ()
    __call__ = Term._refuse


def as_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _as_list(*items: Any) -> list[Any]:
    return list(items)


def _as_dict(keys: Iterable[Hashable], *values: Any) -> dict[Hashable, Any]:
    return dict(zip(keys, values))


def _as_text(*pieces: Any) -> str:
    return "".join(map(str, pieces))


def _as_partial(function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    return functools.partial(function, *arguments, **keywords)


def _as_closure(code: types.CodeType, module: Any, defaults: Any, keywords: Any, *contents: Any) -> Any:
    function = types.FunctionType(code, module.__globals__, None, defaults, tuple(map(types.CellType, contents)))
    function.__kwdefaults__ = keywords
    return function


def _as_graph(like: Graph, inputs: Sequence[Any], *nodes: Any) -> Graph:
    remaining = iter(nodes)

    def rewrite(node: Node, operands: list[Value]) -> list[Value]:
        return Node(node.primitive, operands, *next(remaining)).outputs

    values = list(map(Value, inputs))
    return Graph(values, like(*values, rewrite=rewrite))


def _parts(item: Any) -> tuple[Callable[..., Any], Sequence[Any], Sequence[Any]]:
    """What would make the item again, its first arguments, which stay as they are, and the others."""
    match item:
        case tuple():
            return as_tuple if type(item) is tuple else type(item), (), item
        case list():
            return _as_list, (), item
        case dict():
            return _as_dict, [tuple(item)], list(item.values())
        case str():
            pieces = enumerate(item.split("\0"))
            return _as_text, (), [current.recording.printed[piece] if at % 2 else piece for at, piece in pieces]
        case slice():
            return slice, (), (item.start, item.stop, item.step)
        case functools.partial():
            return _as_partial, (), (item.func, item.args, item.keywords)
        case operator.itemgetter() | operator.methodcaller():
            recipe: Any = item.__reduce__()
            return (type(item), (), recipe[1]) if recipe[0] is type(item) else refuse("a call has keywords")
        case types.MethodType():
            return types.MethodType, [item.__func__], [item.__self__]
        case types.FunctionType():
            contents = [cell.cell_contents for cell in item.__closure__ or ()]
            return _as_closure, (item.__code__, item), (item.__defaults__, item.__kwdefaults__, *contents)
        case _ if dataclasses.is_dataclass(item) and type(item).__hash__ not in (None, object.__hash__):
            return type(item), (), [getattr(item, field.name) for field in dataclasses.fields(item)]
        case Graph():
            nodes = [(node.params, tuple([value.type for value in node.outputs])) for node in item.nodes]
            return _as_graph, [item], (tuple([value.type for value in item.inputs]), *nodes)
    refuse(f"{type(item).__name__} may hide a size")


def _is_atom(item: Any) -> bool:
    if type(item) is str:
        return "\0" not in item
    return isinstance(item, _ATOMS) or type(item) is object or (isinstance(item, np.ndarray) and item.dtype != object)


def _lifted(item: Any) -> Any:
    if type(item) is int or isinstance(item, Term) or _is_atom(item):
        return item
    function, fixed, parts = _parts(item)
    parts = list(map(_lifted, parts))
    if not any(isinstance(part, Term) for part in parts):
        return item
    key = (function, *map(identity, (*fixed, *parts)))
    if (term := current.recording.terms.get(key)) is None:
        term = current.recording.terms[key] = Term(function, (*fixed, *parts))
    return term


def lifted(item: Any) -> Any:
    """The item itself or, if there are varying numbers anywhere in it, the term that makes it from them."""
    return _lifted(item) if current.recording else item


def deferred(function: Callable[..., Any], *arguments: Any) -> Any:
    """The call's result or, if the arguments vary, a term that stands for it. The function itself holds no sizes."""
    if current.recording:
        operands = list(map(_lifted, arguments))
        if any(isinstance(operand, Term) for operand in operands):
            return Deferred(function, operands)
    return function(*arguments)


def _examples(item: Any) -> Any:
    return getattr(type(item), "_make", tuple)(map(_examples, item)) if isinstance(item, tuple) else example(item)


def in_one_step(function: Function) -> Function:
    """For a pure function from numbers, or tuples of them, to a tuple whose length does not vary.

    A recording calls it anew for each size, and so need not follow the branches in it. A result that is no integer
    must be `pinned`, or only choose a kernel.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not current.recording or not isinstance(given := _lifted(arguments), Term):
            return function(*arguments)
        terms = current.recording.terms
        if (key := (call, given.name)) not in terms:
            whole, results = Term(call, given.operands), enumerate(function(*_examples(arguments)))
            terms[key] = tuple(Varying(operator.getitem, (whole, at), result) for at, result in results)
        return terms[key]

    return call  # type: ignore[return-value]


def needed_terms(roots: Iterable[Any]) -> list[Term]:
    """Those among the roots and all that they are made from, in the order of their making."""
    found: dict[int, Term] = {}
    pending = list(roots)
    while pending:
        if isinstance(term := pending.pop(), Term) and term.order not in found:
            found[term.order] = term
            pending += term.operands
    return [found[order] for order in sorted(found)]


class Pattern(Settled):
    """Something that a recording made, to be made again from other inputs. Those may be of another recording."""

    def __init__(self, term: Term) -> None:
        self._term, self._names = term, [given.name for given in current.recording.inputs]

    @lazy_property
    def _steps(self) -> list[Term]:
        return [term for term in needed_terms([self._term]) if term.function]

    def filled(self, inputs: Sequence[int]) -> Any:
        made = dict(zip(self._names, inputs))
        for term in self._steps:
            operands = [made[item.name] if isinstance(item, Term) else item for item in term.operands]
            made[term.name] = deferred(term.function, *operands) if type(term) is Deferred else term.function(*operands)
        return made[self._term.name]


def postponed(item: Any) -> Callable[[], Any]:
    """What gives the item when called. It suits what is seldom needed, since making it for new sizes waits too."""
    if isinstance(term := lifted(item), Term):
        return deferred(functools.partial, Pattern(term).filled, tuple(current.recording.inputs))
    return lambda: item


class _Listed:
    """Like a dictionary, for keys with varying numbers in them. It compares those that differ only in numbers."""

    def __init__(self) -> None:
        self._lists: dict[Hashable, list[tuple[Any, Any]]] = {}

    def _outline(self, key: Any) -> Hashable:
        if isinstance(key, tuple):
            return tuple(map(self._outline, key))
        return None if isinstance(key, int | float) else key

    def get(self, key: Any) -> Any:
        return next((item for other, item in self._lists.get(self._outline(key), ()) if other == key), None)

    def __setitem__(self, key: Any, item: Any) -> None:
        self._lists.setdefault(self._outline(key), []).append((key, item))


def keyed_by_sizes() -> Any:
    """An empty dictionary whose keys may hold sizes."""
    return _Listed() if current.recording else {}
