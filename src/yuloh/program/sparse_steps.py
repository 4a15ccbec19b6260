"""Compiling sparse lookups together with their neighbours.

A graph cannot hold selected rows, so a sparse lookup and its gradient are host operators, and each cuts a block in two.
But where the gradient goes straight to an optimizer, it need never be selected rows: its ids and values will do.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection
from typing import Any

from yuloh import engine as E
from yuloh.core.operator import OPERATORS
from yuloh.core.selected_rows import SelectedRows, SteadySize
from yuloh.program.definitions import Definition, Formula
from yuloh.program.gradient import Gradient
from yuloh.program.ir import OpDesc, Slots


class _RowGradients(Definition):
    """The ids of all the lookups in one table, repeats included, and a row of gradient for each."""

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        formula = OPERATORS["lookup_table_v2_sparse_grad"].body
        parts = [
            formula(ids, gradient, padding, attrs["height"], attrs["dtype"])
            for ids, gradient, padding in zip(inputs["Ids"], inputs["Grad"], attrs["paddings"])
        ]
        rows, values = (E.concat(side) for side in zip(*parts))
        return {"Rows": [rows], "Values": [values]}


class _WholeRows(Definition):
    on_host = True

    def __init__(self) -> None:
        self._rounded = SteadySize()

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Any) -> Slots:
        rows, values = SelectedRows(inputs["Rows"][0], inputs["Values"][0], 0).whole_rows(self._rounded)
        return {"Rows": [rows], "Values": [values]}


class _Descent(Formula):
    """SGD is linear in the gradient, so a row's repeats need not be summed first."""

    def trace(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], tracer: Any) -> Slots:
        given = self.arguments(inputs, attrs)
        change = -E.reshape(E.cast(given["learning_rate"], given["param"].dtype), ()) * given["grad"]
        return {"ParamOut": [E.scatter(given["param"], [given["rows"]], change, combine="add")]}


class _Flow:
    def __init__(self, ops: list[OpDesc], wanted: Collection[str]) -> None:
        self.writers: dict[str, list[OpDesc]] = collections.defaultdict(list)
        self.readers: dict[str, list[Any]] = collections.defaultdict(list, {name: [None] for name in wanted})
        for op in ops:
            for names, table in ((op.output_arg_names, self.writers), (op.reads, self.readers)):
                for name in names:
                    table[name].append(op)

    def sources(self, name: str) -> list[OpDesc] | None:
        """The lookups' gradient operators and the sums that make a gradient, if nothing else sees their results."""
        if len(self.writers[name]) != 1 or len(self.readers[name]) != 1:
            return None
        (op,) = self.writers[name]
        if op.type == "sum":
            parts = list(map(self.sources, op.inputs["X"]))
            return [op, *(found for part in parts for found in part or ())] if all(parts) else None
        if not (op.type == "lookup_table_sparse_grad" and isinstance(op.definition, Gradient)):
            return None
        forward = op.definition.forward
        is_steady = all(len(self.writers[name]) < 2 for name in (*op.input("Ids"), *op.input("Out@GRAD")))
        is_plain = isinstance(forward.definition, Formula) and not op.references
        return [op] if is_steady and is_plain and op.block._var_recursive(op.input("W")[0]).is_stored else None


def with_compiled_lookups(ops: list[OpDesc], wanted: Collection[str]) -> list[OpDesc]:
    """Operators with the same effect. Those given are left as they are."""
    if not (merges := [op for op in ops if op.type == "whole_rows"]):
        return ops
    flow, changes = _Flow(ops, wanted), dict[OpDesc, list[OpDesc]]()
    for merge in merges:
        if (sources := flow.sources(merge.inputs["X"][0])) is None:
            continue
        changes |= {op: [] for op in sources}
        lookups = [op for op in sources if op.type != "sum"]
        for forward in (op.definition.forward for op in lookups):  # type: ignore[attr-defined]
            (traced := Formula(forward.definition.operator)).on_host = False
            changes[forward] = [dataclasses.replace(forward, definition=traced)]

        table = merge.block._var_recursive(lookups[0].inputs["W"][0])
        inputs = {"Ids": [op.inputs["Ids"][0] for op in lookups], "Grad": [op.inputs["Out@GRAD"][0] for op in lookups]}
        attrs = {
            "paddings": [op.attrs["padding_idx"] for op in lookups],
            "height": table.sizes[0],
            "dtype": table.dtype,
        }
        changes[merge] = [dataclasses.replace(merge, definition=_RowGradients(), inputs=inputs, attrs=attrs)]
        update, *others = {reader for name in merge.output_arg_names for reader in flow.readers[name]}
        if not others and _is_plain_sgd(update) and table._spec.dtype not in E.HALVES:
            changes[update] = [dataclasses.replace(update, definition=_Descent(update.definition.operator))]
        else:
            changes[merge].append(dataclasses.replace(merge, definition=_WholeRows(), inputs=merge.outputs))
    return [new for op in ops for new in changes.get(op, [op])]


def _is_plain_sgd(op: OpDesc | None) -> bool:
    if op is None or op.type != "sgd" or type(op.definition) is not Formula:
        return False
    return not (op.input("Decay") or op.input("MasterParam")) and op.attrs.get("decay") is None
