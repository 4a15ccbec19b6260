"""Slices that move from turn to turn of a loop. With their positions as inputs, one plan serves all the turns."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from yuloh import engine as E
from yuloh.core.tensor import wrap
from yuloh.engine.device import on_host
from yuloh.program.definitions import Definition
from yuloh.program.ir import Block, OpDesc, Reference, Slots
from yuloh.program.variable import Variable

_END = 2**31 - 1


class _Element(NamedTuple):
    """One number of a variable."""

    name: str
    position: int = 0


class _Move(NamedTuple):
    """What is taken from an axis. Without a `stop` it is one position, which must exist."""

    axis: int
    start: Any
    stop: Any = None


class _Locate(Definition):
    """The positions in a window. The axis may cut it short, which then shows in their number."""

    on_host = True

    def __init__(self, move: _Move) -> None:
        self.move = move

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Any) -> Slots:
        axis, start, stop = self.move
        first, last = (
            int(on_host(tensor._data).flat[at.position]) for tensor, at in zip(inputs["Bounds"], (start, stop))
        )
        (x,) = inputs["X"]
        return {"Out": [wrap(np.arange(*slice(first, last).indices(x._spec.shape[axis])), x._spec.device)]}


class _Moving(Definition):
    """Gathers the part that moves, applies the operator to that, and puts it back if the operator writes."""

    def __init__(self, still: OpDesc, moves: list[_Move], slot: str) -> None:
        self.still, self.moves, self.slot = still, moves, slot

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        (part,), wholes = inputs[self.slot], []
        for move, index in zip(self.moves, inputs["Positions"]):
            if move.stop is None:
                index = E.narrow(E.reshape(E.cast(index, E.INT64), [index.size]), 0, move.start.position, 1)
            wholes.append((part, index, move.axis))
            part = E.gather(part, [index], move.axis)
        given = {slot: inputs[slot] for slot in self.still.inputs} | {self.slot: [part]}
        (part,) = self.still.definition.trace(self.still, given, attrs, tracer)["Out"]
        for whole, index, axis in reversed(wholes) if op.type == "set_value" else ():
            part = E.scatter(whole, [index], part, axis)
        return {"Out": [part]}


def _moves(op: OpDesc, item: Any) -> bool:
    """A bound that follows from shapes alone is better known to the compiler."""
    if not isinstance(item, Reference | _Element):
        return False
    examples = op.block._var_recursive(item.name).examples
    return not examples or examples[0].value is None


def _is_forward(step: Any) -> bool:
    return step is None or (type(step) is int and step > 0)


def _in_key(op: OpDesc, rank: int) -> tuple[list[_Move], dict[str, Any]]:
    """What moves in a subscript, and the attributes for the part that has been gathered."""
    key, moves, axis = list(op.attrs["key"]), [], 0
    for at, item in enumerate(key):
        if _moves(op, item):
            moves.append(_Move(axis, _Element(item.name)))
            key[at] = 0
        elif isinstance(item, tuple) and _moves(op, item[0]) and _moves(op, item[1]) and _is_forward(item[2]):
            moves.append(_Move(axis, _Element(item[0].name), _Element(item[1].name)))
            key[at] = (None, None, item[2])
        axis += rank - sum(other not in (None, ...) for other in key) if item is ... else item is not None
    return moves, {"key": tuple(key)}


def _in_bounds(op: OpDesc, rank: int) -> tuple[list[_Move], dict[str, Any]]:
    """The same for an operator with `starts` and `ends`, each of which may be one variable for all the axes."""
    axes, steps = op.attrs["axes"], op.attrs.get("strides") or op.attrs.get("steps")
    if not isinstance(axes, tuple) or not all(type(axis) is int and -rank <= axis < rank for axis in axes):
        return [], {}

    def listed(bounds: Any) -> list[Any]:
        if isinstance(bounds, Reference):
            fits = op.block._var_recursive(bounds.name).sizes in [(len(axes),), *[()] * (len(axes) == 1)]
            return [_Element(bounds.name, position) for position in range(len(axes))] if fits else []
        return [_Element(item.name) if _moves(op, item) else item for item in bounds]

    starts, ends, steps = listed(op.attrs["starts"]), listed(op.attrs["ends"]), listed(steps or [1] * len(axes))
    dropped, moves = op.attrs.get("decrease_axis") or op.attrs.get("decrease_axes") or (), []
    if not len(axes) == len(starts) == len(ends) == len(steps) == len({axis % rank for axis in axes}):
        return [], {}
    for at, (axis, start, stop, step) in enumerate(zip(axes, starts, ends, steps)):
        if _is_forward(step) and _moves(op, start) and (axis in dropped or _moves(op, stop)):
            moves.append(_Move(axis % rank, start, None if axis in dropped else stop))
            starts[at], ends[at] = 0, 1 if axis in dropped else _END
        elif _Element in (type(start), type(stop)):
            return [], {}
    return moves, {"starts": tuple(starts), "ends": tuple(ends)}


def with_moving_slices(block: Block, ops: list[OpDesc], spared: Collection[OpDesc]) -> tuple[Block, list[OpDesc]]:
    """Operators with the same effect, and a copy of the block that also has the variables which they need."""
    extended, found = copy.copy(block), []
    extended.vars = dict(block.vars)
    for op in ops:
        moves: list[_Move] = []
        if op.type in ("subscript", "slice", "strided_slice", "set_value") and op.references and op not in spared:
            slot = "Input" if "Input" in op.inputs else "X"
            if (source := block._var_recursive(op.inputs[slot][0])).examples and not op.definition.on_host:
                moves, attrs = (_in_key if "key" in op.attrs else _in_bounds)(op, source.ndim)
        if not moves or any(move.axis >= source.ndim for move in moves):
            found.append(op)
            continue
        positions = []
        for move in moves:
            positions.append(name := move.start.name if move.stop is None else f"@POSITIONS_{len(extended.vars)}")
            if move.stop is not None:
                extended.vars[name] = Variable(extended, name, E.INT64, ())
                inputs = {"X": [source.name], "Bounds": [move.start.name, move.stop.name]}
                found.append(OpDesc(extended, op.type, _Locate(move), inputs, {"Out": [name]}, {}, origin=op.origin))
        changes: Any = {"inputs": op.inputs | {"Positions": positions}, "attrs": op.attrs | attrs}
        found.append(dataclasses.replace(op, block=extended, definition=_Moving(op, moves, slot), **changes))
    return extended, found
