"""Sequence offsets in programs.

Each level is an int64 variable of its own, which `Variable.offsets` names and sequence operators take as an ordinary
input. No other operator knows of them: a result that has its input's rows simply goes by the same names.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from yuloh import engine as E
from yuloh.core.dense_tensor import DenseTensor
from yuloh.core.lod import fault
from yuloh.core.tensor import Tensor, wrap
from yuloh.program.variable import EXAMPLE_SIZES, Example, Variable

if TYPE_CHECKING:
    from yuloh.program.ir import Block, OpDesc

# The first axis of their results may be as long as an input's, and yet mean other rows.
_REARRANGING = {"gather", "gather_nd", "index_select", "masked_select", "where_index", "unique", "shuffle_batch"}
_BY_AXIS = {"transpose": "perm", "transpose2": "axis"}


def declared(block: Block, name: str) -> str:
    """Make sure that there is a variable for a level. One that is fed has none until an operator reads it."""
    if block._find_var_recursive(name) is None:
        # One more than an unknown size, so that there are as many sequences as a batch has labels.
        block = block.program.global_block()
        var = Variable(block, name, E.INT64, [Example((size + 1,)) for size in EXAMPLE_SIZES])
        var.is_faithful = False
        block.declare(var)
    return name


def _heights(var: Variable) -> list[tuple[int, ...]]:
    return [example.shape[:1] for example in var.examples]


def pass_to_same_rows(op: OpDesc) -> None:
    """Give each result the offsets of the first input that has any, and as many rows."""
    find = op.block._find_var_recursive
    sources = [var for var in map(find, op.input_arg_names) if var is not None and var.lod_level]
    if not sources or op.type in _REARRANGING:
        return
    if op.type in _BY_AXIS and tuple(op.attrs.get(_BY_AXIS[op.type], ()))[:1] != (0,):
        return
    for result in map(op.block._var_recursive, op.output_arg_names):
        source = next((var for var in sources if _heights(var) == _heights(result)), None)
        # Offsets that a branch or a loop's body has computed end with it.
        if source is not None and not result.is_stored:
            is_lost = result.block is not op.block and any(name in op.block.vars for name in source.offsets)
            result.offsets = () if is_lost else source.offsets


def fed_offsets(block: Block, feed: Mapping[str, Any]) -> dict[str, Tensor]:
    """The offsets that come with a feed, checked, by the names that they have in the block."""
    found: dict[str, Tensor] = {}
    for name, data in feed.items():
        if (
            isinstance(data, DenseTensor)
            and data.offsets
            and name in block.vars
            and (names := block.vars[name].offsets)
        ):
            if len(data.offsets) != len(names):
                raise ValueError(
                    f"(InvalidArgument) {name} is declared with lod_level={len(names)}, "
                    f"but was fed {len(data.offsets)} levels of offsets"
                )
            found.update(zip(names, map(wrap, data.checked_offsets(name))))
    return found


def with_offsets(fetched: Any, var: Variable, values: Mapping[str, Any]) -> Any:
    """What was fetched, with the variable's offsets if the run has them and they describe its rows."""
    if isinstance(fetched, DenseTensor) and all(name in values for name in var.offsets):
        lod = tuple(values[name].numpy() for name in var.offsets)
        fetched.offsets = () if fault(lod, fetched._rows, 0) else lod
    return fetched
