"""Copies of a program that do less: without training, or without what some variables do not need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any

from yuloh.core.operator import OPERATORS
from yuloh.program.definitions import Formula
from yuloh.program.execution import needed_ops
from yuloh.program.ir import Block, OpDesc, Program, Role, mapped
from yuloh.program.variable import StaticParameter


def _become(op: OpDesc, type: str, **attrs: Any) -> None:
    """Turn into another operator, which takes the inputs and attributes that it has a use for."""
    operator = OPERATORS[type]
    op.type, op.definition = type, Formula(operator)
    op.inputs = {slot: names for slot, names in op.inputs.items() if slot in operator.inputs.values()}
    op.attrs = {key: item for key, item in op.attrs.items() if key in operator.parameters} | attrs


def _dropout(op: OpDesc) -> None:
    if op.attrs["upscale"]:
        return _become(op, "assign")
    op.inputs["P"] = op.inputs.get("dropout_prob", [])
    _become(op, "dropout_expectation")


def _batch_norm(op: OpDesc) -> None:
    op.attrs["training"] = False
    if op.attrs.get("use_global_stats") is not False:
        op.outputs = {"Y": op.outputs["Y"]}


def _unseeded(op: OpDesc) -> None:
    op.inputs.pop("Seed", None)
    op.attrs["seed"] = None


# How the registry's operators change for inference. Those of Paddle's files have an attribute `is_test` instead.
INFERENCE_FORMS: dict[str, Callable[[OpDesc], None]] = {
    "dropout": _dropout,
    "alpha_dropout": lambda op: _become(op, "assign"),
    "rrelu": lambda op: _become(op, "leaky_relu", alpha=(op.attrs["lower"] + op.attrs["upper"]) / 2),
    "batch_norm": _batch_norm,
    **dict.fromkeys(["scaled_dot_product_attention", "multi_head_attention"], _unseeded),
    **dict.fromkeys(["flashmask_attention", "flash_attn_unpadded"], _unseeded),
}


def _reachable(block: Block) -> list[Block]:
    inner: list[Block] = []
    mapped([item for op in block.ops for item in op.attrs.values()], Block, inner.append)
    return [block, *(found for child in inner for found in _reachable(child))]


def _tidied(program: Program, spared: Collection[str]) -> Program:
    """Drop the blocks and the variables that the remaining operators do not use."""
    reached = _reachable(program.global_block())
    program.blocks = [block for block in program.blocks if block in reached]
    positions = {block.idx: position for position, block in enumerate(program.blocks)}
    ops = [op for block in program.blocks for op in block.ops]
    writers = {name: op for op in ops for name in op.output_arg_names}
    used = {*spared, *writers, *(name for op in ops for name in op.reads)}
    for block in program.blocks:
        block.idx, block.parent_idx = positions[block.idx], positions.get(block.parent_idx, -1)
        block.vars = {name: var for name, var in block.vars.items() if name in used}
        for name, var in block.vars.items():
            var.op = writers.get(name)
    program.current_block_idx = 0
    program.changed()
    return program


def for_inference(program: Program) -> Program:
    """A copy with only the forward operators, in their inference forms."""
    twin = program.copy()
    for block in twin.blocks:
        block.ops = [op for op in block.ops if op.role == Role.Forward and not op.training_only]
        for op in block.ops:
            if "is_test" in op.attrs:
                op.attrs["is_test"] = True
            elif isinstance(op.definition, Formula) and op.type in INFERENCE_FORMS:
                INFERENCE_FORMS[op.type](op)
    return _tidied(twin, [var.name for var in twin.list_vars() if var.is_data or isinstance(var, StaticParameter)])


def pruned(program: Program, targets: Iterable[Any], fed: Collection[str] = ()) -> Program:
    """A copy with only what the targets need, given the variables in `fed`. A target may also be an operator."""
    twin, wanted = program.copy(), []
    block = twin.global_block()
    for target in targets:
        if isinstance(target, OpDesc):
            wanted += target.output_arg_names
        elif isinstance(name := getattr(target, "name", target), str):
            wanted.append(block.var(name).name)
        else:
            raise ValueError(f"a target is a variable, its name or an operator, got {type(target).__name__}")
    block.ops = [op for op in block.ops if not set(fed).intersection(op.output_arg_names).difference(op.reads)]
    block.ops = needed_ops(block, wanted, effects=False)
    return _tidied(twin, [*wanted, *fed])
