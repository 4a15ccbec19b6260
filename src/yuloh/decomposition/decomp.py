"""Choosing which operators of a program to rewrite as primitives."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from yuloh.decomposition.switches import BACKWARD, FORWARD, Switch
from yuloh.program.ir import Block, OpDesc, Program, Role
from yuloh.program.passes.primitives import decompose_block
from yuloh.program.variable import Variable


def _is_among(op: OpDesc, names: Collection[str]) -> bool:
    """By its type or its function's name, with or without the prefix that Paddle 3 gives it."""
    own = {op.type, getattr(getattr(op.definition, "operator", None), "name", None)}
    return any(name.removeprefix("pd_op.") in own for name in names)


def _switch(op: OpDesc) -> Switch:
    return BACKWARD if op.role is Role.Backward else FORWARD


def decompose(
    program: Program,
    src_vars: Sequence[Variable],
    blacklist: Collection[str] = frozenset(),
    whitelist: Collection[str] = frozenset(),
    start_index: int = 0,
    end_index: int = -1,
) -> list[Variable]:
    """Rewrite a program's operators as primitives, in place, and give back `src_vars`, which are still valid.

    Only the operators from `start_index` up to `end_index` (-1 for the end) are taken, if they are not in `blacklist`
    and, if there is a `whitelist`, are in that.
    """
    if not isinstance(program, Program):
        raise TypeError(f"decompose takes a Program, got {type(program).__name__}")
    if isinstance(blacklist, str) or isinstance(whitelist, str):
        raise TypeError("blacklist and whitelist are sets of names, not strings")
    results = [program.global_block().var(var.name) for var in src_vars]
    span = set(program.global_block().ops[start_index : None if end_index == -1 else end_index])

    def chosen(op: OpDesc) -> bool:
        allowed = not _is_among(op, {*blacklist, *_switch(op).blacklist}) and (
            not whitelist or _is_among(op, whitelist)
        )
        return allowed and (op in span or op.block.idx > 0)

    for block in program.blocks if (start_index, end_index) == (0, -1) else program.blocks[:1]:
        decompose_block(block, chosen)
    return results


def decompose_as_switched(block: Block, role: Role | None = None) -> None:
    """Decompose those of a block's operators, or of those with one role, whose switch is on."""
    if FORWARD.is_on or BACKWARD.is_on:
        decompose_block(
            block, lambda op: role in (None, op.role) and _switch(op).is_on and not _is_among(op, _switch(op).blacklist)
        )
