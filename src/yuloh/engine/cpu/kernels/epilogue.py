"""Fusing a loop nest into a product, which may also be a depthwise convolution or a pooling.

A short formula is applied in registers, by a variant of the product's kernel. Any other stays a separate piece of
code, to which each task goes on while its block is still in the cache.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from yuloh.engine.cpu.kernels.arithmetic import LONG
from yuloh.engine.cpu.kernels.chaining import chained
from yuloh.engine.cpu.kernels.finish import Finish, Role
from yuloh.engine.cpu.schedule import MAX_POINTERS, Blocks, Command, Launch
from yuloh.engine.layout import View

_SHORT = 8  # operations; they are unrolled for each register of a tile


def fit_together(first: Launch, second: Launch) -> bool:
    return len(first.pointers) + len(second.pointers) <= MAX_POINTERS


def _role(epilogue: Launch, operand: Hashable, sums: Blocks) -> Role | None:
    view, strides = epilogue.pointers[operand], _strides(epilogue, operand)
    if view.buffer is sums.result.buffer:
        return "sums"
    if strides == (0, 0):
        return "number" if view.is_constant and not np.isnan(view.of_constant().flat[0]) else "scalar"
    return "columns" if strides == (0, 1) else "alike" if strides == (sums.shape[1], 1) else None


def finished(product: Launch, epilogue: Launch) -> Launch | None:
    """The product, writing the epilogue's result instead of its own, if the formula is short and plain enough."""
    assert product.blocks is not None
    sums, formula = product.blocks.result, epilogue.formula
    (last, output), *other_stores = formula.stores
    operations = [step.operation for step in formula.steps if step.operation != "load"]
    result = epilogue.pointers[output]
    plain = all(isinstance(name, str) and name not in LONG for name in operations) and len(operations) <= _SHORT
    if not (callable(product.code) and plain and not other_stores and last == len(formula.steps) - 1):
        return None
    roles = [_role(epilogue, operand, product.blocks) for operand in epilogue.pointers if operand != output]
    if None in roles or result.dtype != sums.dtype or not _lies_like(result, epilogue, product.blocks):
        return None
    pointers: dict[Hashable, View] = {
        ("finish", i): epilogue.pointers[i] for i, role in enumerate(roles) if role != "sums"
    }
    for name, view in product.pointers.items():
        moved = replace(view, buffer=result.buffer, offset=view.offset - sums.offset + result.offset, step=result.step)
        pointers[name] = moved if view.buffer is sums.buffer else view
    code = product.code(Finish(formula.steps, tuple(roles)))  # type: ignore[arg-type]
    blocks, label = product.blocks._replace(result=result), f"{product.label} with {epilogue.label}"
    return replace(product, code=code, pointers=pointers, label=label, blocks=blocks)


def with_epilogue(product: Launch, epilogue: Launch, results: Sequence[View]) -> Launch:
    """One launch for two that are cut into the same blocks. `results` are what the epilogue stores."""
    assert product.blocks is not None
    launch = chained([product, epilogue])
    busy = {view.buffer for view in product.views()} - {product.blocks.result.buffer}
    launch.reuses = [(new, old) for new, old in epilogue.reuses if old not in busy]  # other tasks still read those
    if len(results) == 1 and _lies_like(results[0], epilogue, product.blocks):
        launch.blocks = product.blocks._replace(result=results[0])
    return launch


def _strides(epilogue: Launch, operand: Hashable) -> tuple[int, int]:
    return epilogue.integers["stride", operand, 0], epilogue.integers["stride", operand, 1]


def _lies_like(view: View, epilogue: Launch, blocks: Blocks) -> bool:
    (operand,) = (name for name, other in epilogue.pointers.items() if other is view)
    return view.size == blocks.result.size and _strides(epilogue, operand) == (blocks.shape[1], 1)


def chain_products(commands: Sequence[Command]) -> list[Command]:
    """Let a product follow on in the tasks that wrote its rows, as the second half of attention does."""
    result: list[Command] = []
    for command in commands:
        before = result[-1] if result else None
        if isinstance(before, Launch) and isinstance(command, Launch) and _feeds(before, command):
            result[-1] = replace(chained([before, command]), reuses=before.reuses)
        else:
            result.append(command)
    return result


def _feeds(first: Launch, second: Launch) -> bool:
    """Whether each task of the second needs nothing of the first but the whole rows that its namesake wrote."""
    made, needed = first.blocks, second.needs
    if not (made and needed) or first.tasks != second.tasks or not fit_together(first, second):
        return False

    def rows(blocks: Blocks) -> Hashable:
        return blocks.result.buffer, blocks.result.offset, blocks.shape, blocks.block[0]

    shared = {view.buffer for view in first.views() if not view.is_constant}
    alone = [view for view in second.views() if view.buffer in shared] == [needed.result]
    return alone and rows(made) == rows(needed) and made.block[1] >= made.shape[1]
