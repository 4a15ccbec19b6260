"""What every pass must leave true of a program."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from yuloh.program.definitions import Formula
from yuloh.program.gradient import Gradient
from yuloh.program.ir import Block, OpDesc, Program
from yuloh.program.passes.dataflow import open_blocks, sub_blocks


def unwritten_inputs(program: Program) -> set[str]:
    """The variables that the global block reads before it writes them."""
    written, found = set[str](), set[str]()
    for op in program.global_block().ops:
        found.update(name for name in op.reads if name not in written)
        written.update(op.output_arg_names)
    return found


def _operator_faults(op: OpDesc, block: Block) -> Iterator[str]:
    blocks = block.program.blocks
    if op.block is not block:
        yield "belongs to another block"
    for name in (*op.reads, *op.output_arg_names):
        if block._find_var_recursive(name) is None:
            yield f"uses {name}, which is not declared"
    if any(inner not in blocks or inner is block for inner in sub_blocks(op)):
        yield "runs its own block, or one of another program"
    if isinstance(definition := op.definition, Gradient) and definition.on_host:
        if definition.forward not in definition.forward.block.ops:
            yield "needs the history of its forward operator, which is gone"
    elif type(definition) is Formula:
        try:
            definition.check(op)
        except ValueError as error:
            yield f"is malformed: {error}"


def _block_faults(block: Block, fed: Collection[str]) -> Iterator[str]:
    unset = {name for name, var in block.vars.items() if not (var.is_stored or var.is_data or name in fed)}
    unset = {name for name in unset if not block.vars[name].kind.name.endswith("ARRAY")}  # an array begins empty
    for index, op in enumerate(block.ops):
        faults = list(_operator_faults(op, block))
        if not (op.definition.takes_unset and op.definition.on_host):
            faults += [f"reads {name} before anything writes it" for name in op.reads if name in unset]
        yield from (f"operator {index} ({op.type}) of block {block.idx} {fault}" for fault in faults)
        unset.difference_update(op.output_arg_names)


def check(program: Program, fetched: Collection[str] = (), fed: Collection[str] = ()) -> None:
    """Raise a ValueError that lists all that is wrong with a program.

    `fed` names the variables that will be fed although they were not declared as data.
    """
    faults = [fault for block in open_blocks(program) for fault in _block_faults(block, fed)]
    block = program.global_block()
    written = {name for op in block.ops for name in op.output_arg_names}.union(fed)
    for name in fetched:
        if (var := block.vars.get(name)) is None or not (name in written or var.is_stored or var.is_data):
            faults.append(f"{name} is fetched, but nothing writes it")
    if faults:
        raise ValueError("(InvalidArgument) the program is malformed:\n  " + "\n  ".join(faults))
