"""The operators that read or make sequence offsets. Paddle keeps those inside the tensors; here they get slots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yuloh import engine as E
from yuloh.core.lod import lengths_from
from yuloh.core.tensor import Tensor
from yuloh.engine import Value
from yuloh.engine.device import on_host
from yuloh.ops import sequences as S
from yuloh.ops.sequences.reducing import POOL_TYPES
from yuloh.ops.sequences.rows import windows
from yuloh.program.definitions import DEFINITIONS
from yuloh.program.ir import OpDesc
from yuloh.program.offsets import declared
from yuloh.program.variable import Variable
from yuloh.program.vocabulary.attributes import attribute
from yuloh.program.vocabulary.entry import Entry, only

Levels = Callable[[OpDesc], Sequence[str]]  # picks offset variables for an operator


class SequenceEntry(Entry):
    """`finds` fills the input slots for offsets, which callers leave out.

    The first result has the levels that `keeps` gives, and then any that the operator writes to `OutOffsets`.
    """

    def __init__(self, slots: str, formula: Any, finds: dict[str, Levels], keeps: Levels, **attributes: Any) -> None:
        operator = getattr(formula, "operator", None)
        host = attributes.pop("host", formula if operator and operator.run else None)
        super().__init__(slots, formula, attributes, host)
        self.finds, self.keeps = finds, keeps

    def check(self, op: OpDesc) -> None:
        for slot, find in self.finds.items():
            op.inputs[slot] = [declared(op.block, name) for name in find(op)]
        if self.outputs[-1].name == "OutOffsets" and not op.output("OutOffsets") and op.output("Out"):
            name = op.block.program.unused_name(f"{op.output('Out')[0]}@LOD")
            op.outputs["OutOffsets"] = [op.block.declare(Variable(op.block, name, E.INT64)).name]
        super().check(op)

    def pass_offsets(self, op: OpDesc) -> None:
        for name in op.output(self.outputs[0].name):
            op.block._var_recursive(name).offsets = [*self.keeps(op), *op.output("OutOffsets")]


def _all(slot: str = "X") -> Levels:
    return lambda op: [name for var in map(op.block._var_recursive, op.input(slot)[:1]) for name in var.offsets]


def _outer(op: OpDesc) -> Sequence[str]:
    return _all()(op)[:-1]


def _none(op: OpDesc) -> Sequence[str]:
    return ()


def _level(var: Variable, level: int = -1) -> str:
    if not var.lod_level:
        raise ValueError(f"{var.name} has no sequence offsets. Declare the data that it comes from with a lod_level")
    if not -1 <= level < var.lod_level:
        raise ValueError(f"{var.name} has {var.lod_level} levels of offsets, and so no level {level}")
    return var.offsets[level]


def _inner(slot: str = "X") -> Levels:
    return lambda op: [_level(op.block._var_recursive(name)) for name in op.input(slot)]


def _looking_ahead(x: Value, offsets: Value, filter: Value) -> Value:
    return E.reduce_sum(windows(x, offsets, 0, filter.shape[0], 0) * filter, (1,))


def _sequence(type: str, slots: str, keeps: Levels, source: str = "X", **attributes: Any) -> None:
    """An operator of the registry, which works on the innermost level of `source`."""
    DEFINITIONS[type] = SequenceEntry(slots, getattr(S, type), {"Offsets": _inner(source)}, keeps, **attributes)


_sequence(
    "sequence_pool",
    "X Offsets? -> Out MaxIndex",
    _outer,
    pooltype=attribute("AVERAGE", among=POOL_TYPES, to="pool_type"),
    pad_value=0.0,
)
_sequence("sequence_softmax", "X Offsets? -> Out", _all())
_sequence(
    "sequence_conv",
    "X Offsets? Filter -> Out",
    _all(),
    contextStart=attribute(0, to="start"),
    contextLength=attribute(int, to="length"),
    contextStride=only(1),
    paddingTrainable=only(False),
)
DEFINITIONS["sequence_row_conv"] = SequenceEntry(
    "X Offsets? Filter -> Out", _looking_ahead, {"Offsets": _inner()}, _all()
)
_sequence("sequence_reverse", "X Offsets? -> Y", _all())
_sequence("sequence_enumerate", "X Offsets? -> Out", _all(), win_size=int, pad_value=0)
_sequence("sequence_expand_as", "X Y Offsets? -> Out", _all("Y"), "Y")
_sequence("sequence_scatter", "X Ids Updates Offsets? -> Out", _none, "Ids")
_sequence("sequence_concat", "X* Offsets?* -> Out OutOffsets", _outer)
_sequence("sequence_reshape", "X Offsets? -> Out OutOffsets", _outer, new_dim=int)
_sequence("sequence_slice", "X Offsets? Offset Length -> Out OutOffsets", _outer)
_sequence("sequence_erase", "X Offsets? -> Out OutOffsets", _outer, tokens=list[int])
DEFINITIONS["sequence_unpad"] = SequenceEntry("X Length -> Out OutOffsets", S.sequence_unpad, {}, _none)


def _reset(x: Value, y: Value | None, offsets: Value | None, target_lod: Sequence[int]) -> tuple[Value, Value]:
    if y is None and not target_lod:
        raise ValueError("give the new offsets as Y or as target_lod")
    given = offsets if offsets is not None else y if y is not None else E.constant(np.array(target_lod, np.int64))
    return S.lod_reset(x, given)


DEFINITIONS["lod_reset"] = SequenceEntry(
    "X Y? Offsets? -> Out OutOffsets",
    _reset,
    {"Offsets": lambda op: _all("Y")(op)[-1:]},
    lambda op: _all("Y")(op)[:-1] if op.input("Offsets") or not op.attrs["append"] else _all()(op),
    target_lod=(),
    append=attribute(False, to=""),
)


def _pad_to_longest(x: Tensor, offsets: Tensor, pad_value: Tensor, maxlen: int) -> Any:
    return S.sequence_pad(x, offsets, pad_value, int(lengths_from(on_host(offsets._data)).max(initial=0)))


def _padded_to_longest(x: Value, offsets: Value, pad_value: Value, maxlen: int) -> tuple[Value, Value]:
    padded, lengths = S.sequence_pad(x, offsets, pad_value, 1)
    return Value(E.Type((padded.shape[0], E.DATA_DEPENDENT, *padded.shape[2:]), x.dtype)), lengths


def _define_pad() -> None:
    slots, finds = "X Offsets? PadValue -> Out Length", {"Offsets": _inner()}
    length = attribute(-1, to="maxlen")
    DEFINITIONS["sequence_pad"] = fixed = SequenceEntry(slots, S.sequence_pad, finds, _outer, padded_length=length)
    longest = SequenceEntry(slots, _padded_to_longest, finds, _outer, padded_length=length, host=_pad_to_longest)
    fixed.variants.append((lambda op: op.attrs["padded_length"] == -1, longest))


_define_pad()


class _Expand(SequenceEntry):
    def pass_offsets(self, op: OpDesc) -> None:
        """Repeated rows are not sequences."""
        if op.input("Offsets"):
            super().pass_offsets(op)


def _expand(x: Any, offsets: Any, y: Any, reference: Any) -> Any:
    return S.sequence_expand(x, offsets, reference)


DEFINITIONS["sequence_expand"] = _Expand(
    "X Offsets? Y Reference? -> Out OutOffsets",
    _expand,
    {
        "Offsets": _all(),
        "Reference": lambda op: [
            _level(op.block._var_recursive(name), op.attrs.get("ref_level", -1)) for name in op.input("Y")
        ],
    },
    _none,
    host=_expand,
    ref_level=attribute(-1, to=""),
)
