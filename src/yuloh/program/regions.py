"""The operators that run other blocks. Those blocks read and write the variables around them by name."""

from __future__ import annotations

from typing import Any

from yuloh.program.definitions import Definition, define
from yuloh.program.execution import Frame, compiled
from yuloh.program.ir import Block, OpDesc, Slots


def outer_names(block: Block) -> tuple[list[str], list[str]]:
    """The variables of enclosing blocks that a block reads or writes, and those that it writes."""
    written = [name for op in block.ops for name in op.output_arg_names if name not in block.vars]
    read = [name for op in block.ops for name in op.reads if name not in block.vars]
    return list(dict.fromkeys(read + written)), list(dict.fromkeys(written))


class _Region(Definition):
    on_host = takes_unset = True

    def infer(self, op: OpDesc) -> None:
        """The operators of the block have described what they write."""

    def has_effects(self, op: OpDesc) -> bool:
        return any(inner.definition.has_effects(inner) for inner in op.attrs["sub_block"].ops)

    def check(self, op: OpDesc) -> None:
        if not isinstance(op.attrs.get("sub_block"), Block):
            raise ValueError("attribute sub_block must be a block")

    def entered(self, op: OpDesc, inputs: Slots) -> dict[str, Any]:
        pairs = (pair for slot, names in op.inputs.items() for pair in zip(names, inputs[slot]))
        return {name: value for name, value in pairs if value is not None}


@define("conditional_block")
class ConditionalBlock(_Region):
    """Runs `sub_block` if `Cond` holds. `Input` and `Out` are what `outer_names` gives."""

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        values = self.entered(op, inputs)
        if values[op.inputs["Cond"][0]]:
            compiled(attrs["sub_block"], op.outputs["Out"]).run(Frame(values))
        return {"Out": list(map(values.get, op.outputs["Out"]))}


@define("while")
class While(_Region):
    """Runs `sub_block`, which must write `Condition` anew, while that holds. `X` and `Out` are its `outer_names`."""

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        values, (condition,) = self.entered(op, inputs), op.inputs["Condition"]
        body = compiled(attrs["sub_block"], [*op.outputs["Out"], *op.input_arg_names])
        while values[condition]:
            body.run(Frame(values))
        return {"Out": list(map(values.get, op.outputs["Out"]))}


@define("select_input")
class SelectInput(Definition):
    """The one of `X` that `Mask` numbers. The others need not have been written."""

    on_host = takes_unset = True

    def infer(self, op: OpDesc) -> None:
        choices = [op.block._var_recursive(name) for name in op.inputs["X"]]
        op.block._var_recursive(op.outputs["Out"][0]).describe_as_any_of(choices)

    def run(self, op: OpDesc, inputs: Slots, attrs: dict[str, Any], frame: Frame) -> Slots:
        return {"Out": [inputs["X"][int(inputs["Mask"][0])]]}
