"""The neutral language between our primitives and the files: operations that take their sizes as tensors.

They are nodes like any other, so formulas can mix them with primitives and get their types for free.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.engine import Type, Value
from yuloh.engine.graph import Node
from yuloh.engine.primitives.elementwise import CONSTANT
from yuloh.engine.sizes import is_static


def _no_meaning(*_: Any, **params: Any) -> Any:
    raise NotImplementedError(f"{params['kind']} exists only to be written to a file")


NEUTRAL = E.Primitive("neutral", _no_meaning, _no_meaning)


def neutrals(kind: str, types: Iterable[Type], /, *inputs: Value, **attrs: Any) -> list[Value]:
    return Node(NEUTRAL, inputs, {"kind": kind, **attrs}, types).outputs


def neutral(kind: str, like: Value | Type, /, *inputs: Value, **attrs: Any) -> Value:
    return neutrals(kind, [Type(like.shape, like.dtype)], *inputs, **attrs)[0]


def kind_of(node: Node) -> str:
    return node.params["kind"] if node.primitive is NEUTRAL else node.primitive.name


def now() -> int:
    """A mark that divides the nodes made so far from those to come."""
    return Node(NEUTRAL, (), {}, ()).order


@dataclass
class Region:
    """A branch, or the body of a loop, which then yields its condition first. Nodes before `start` lie outside it."""

    start: int
    results: list[Value] = field(default_factory=list)
    parameters: list[Value] = field(default_factory=list)


class Stored(NamedTuple):
    name: str
    array: np.ndarray
    is_parameter: bool = False
    is_trainable: bool = False


def declared(shape: E.Shape) -> tuple[int, ...]:
    return tuple(int(size) if is_static(size) else -1 for size in shape)


def vector_type(length: int) -> Type:
    return Type((length,), E.INT64)


def vector(sizes: Iterable[Any]) -> Value:
    """Sizes as an int64 tensor."""
    parts = []
    for static, run in itertools.groupby(sizes, is_static):
        if static:
            parts.append(E.constant(np.array(list(run), np.int64)))
        else:
            parts += [neutral("size", vector_type(1), size=size) for size in run]
    return E.concat(parts) if parts else E.constant(np.zeros(0, np.int64))


def fixed(value: Value) -> Any:
    """The elements of a constant as Python numbers, or else None."""
    node = value.made_by(CONSTANT)
    return np.asarray(node.params["value"]).tolist() if node and is_static(node.params["value"]) else None


def size_along(x: Value, axis: int) -> Value:
    return E.narrow(neutral("shape", vector_type(x.ndim), x), 0, axis, 1)


def along(values: Sequence[Any], axis: int, item: Any) -> tuple[Any, ...]:
    return (*values[:axis], item, *values[axis + 1 :])
