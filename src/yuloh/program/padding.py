"""Padding fed sequences to a few sizes, where nothing can tell.

Every batch of ids has another total length, and every new length would need a new plan. But ids are mostly looked up
and then pooled, and pooling leaves out the rows after the last sequence. Those get a zero gradient, and they repeat a
real row, so they touch no other row of the table.
"""

from __future__ import annotations

from typing import Any

from yuloh import engine as E
from yuloh.core.selected_rows import SteadySize
from yuloh.core.tensor import Tensor, wrap
from yuloh.program.execution import CompiledBlock
from yuloh.program.gradient import Gradient
from yuloh.program.ir import OpDesc, Role

_LOOKUPS = {"lookup_table", "lookup_table_v2", "lookup_table_sparse"}
_RESHAPES = {"squeeze", "squeeze2", "unsqueeze", "unsqueeze2", "reshape", "reshape2", "flatten_contiguous_range"}


def _keeps_rows_apart(op: OpDesc) -> bool:
    result = op.block._var_recursive(op.outputs["Out"][0]) if op.output("Out") else None
    if result is None or not result.lod_level or result.sizes[0] != -1 or -1 in result.sizes[1:] or op.references:
        return False
    return op.type in _RESHAPES or (op.type in _LOOKUPS and not op.attrs.get("scale_grad_by_freq"))


def _hides_spare_rows(runnable: CompiledBlock, name: str) -> bool:
    """Whether more rows at the end of a fed variable would change nothing that is fetched or stored."""
    longer = {name}
    for op in runnable.needed:
        if longer.isdisjoint(op.reads):
            continue
        if op.type == "sum" and op.role is Role.Backward and longer.issuperset(op.reads):
            longer.update(op.output("Out"))
            continue
        forward = op.definition.forward if isinstance(op.definition, Gradient) else op
        slot = "Ids" if forward.type in _LOOKUPS else "X"
        pools = forward.type == "sequence_pool"
        if not (pools or _keeps_rows_apart(forward)) or longer.isdisjoint(op.input(slot)):
            return False
        longer.update(op.output(f"{slot}@GRAD") if forward is not op else () if pools else op.output("Out"))
    kept = {name for name, last in runnable.last_read.items() if last == len(runnable.ops)}
    return longer.isdisjoint(kept) and longer.isdisjoint(var.name for var in runnable.stored)


class Padding:
    """Pads the feeds of one compiled block."""

    def __init__(self, runnable: CompiledBlock) -> None:
        fed = (var for var in runnable.block.vars.values() if var.is_data and var.lod_level and var.sizes[:1] == (-1,))
        self._sizes = {
            var.name: SteadySize()
            for var in fed
            if E.is_integer(var._spec.dtype)
            and var.name in runnable.last_read
            and _hides_spare_rows(runnable, var.name)
        }

    def apply(self, values: dict[str, Any]) -> None:
        for name, rounded in self._sizes.items():
            if name in values and (rows := len(values[name])):
                values[name] = _lengthened(values[name], rounded(rows))


def _lengthened(tensor: Tensor, size: int) -> Tensor:
    array = tensor._data
    if len(array) == size:
        return tensor
    longer = tensor._spec.device.empty((size, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, array[-1:]
    return wrap(longer, tensor._spec.device)


def pad_feeds(runnable: CompiledBlock, values: dict[str, Any]) -> None:
    cache, key = runnable.block.program.compiled, (Padding, runnable)
    if key not in cache:
        cache[key] = Padding(runnable)
    cache[key].apply(values)
