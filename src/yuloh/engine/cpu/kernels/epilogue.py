"""Fusing a loop nest into a product: each task goes on to the second kernel while its block is still in the cache.

The two stay separate pieces of code, so any formula can follow any product and nothing new is compiled.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.language import Kernel
from yuloh.engine.cpu.schedule import MAX_POINTERS, Blocks, Command, Launch
from yuloh.engine.dtypes import INT64
from yuloh.engine.layout import View

_HEADER = ("first", "second", "integers", "pointers")


@kernel
def _one_after_another(k: Kernel) -> None:
    first, second, integer_count, pointer_count = map(k.integer, _HEADER)
    integers, pointers = k.arguments[0].as_pointer(INT64) + len(_HEADER), k.arguments[1].as_pointer(INT64)
    k.call(first, integers, pointers, k.task)
    k.call(second, integers + integer_count, pointers + pointer_count, k.task)


def _chained(first: Launch, second: Launch) -> Launch:
    parts = list(enumerate((first, second)))
    header = (first.kernel.address, second.kernel.address, len(first.kernel.integers), len(first.kernel.pointers))
    integers: dict[Hashable, int] = dict(zip(_HEADER, header))
    integers |= {(i, name): part.integers[name] for i, part in parts for name in part.kernel.integers}
    pointers: dict[Hashable, View] = {
        (i, name): part.pointers[name] for i, part in parts for name in part.kernel.pointers
    }
    both = _one_after_another()._replace(integers=tuple(integers), pointers=tuple(pointers))
    return Launch(both, first.tasks, pointers, integers, f"{first.label} then {second.label}")


def with_epilogue(product: Launch, epilogue: Launch, results: Sequence[View]) -> Launch:
    """One launch for two that are cut into the same blocks. `results` are what the epilogue stores."""
    assert product.blocks is not None
    launch, busy = (
        _chained(product, epilogue),
        {view.buffer for view in product.views()} - {product.blocks.result.buffer},
    )
    launch.reuses = [(new, old) for new, old in epilogue.reuses if old not in busy]  # other tasks still read those
    if len(results) == 1 and _lies_like(results[0], epilogue, product.blocks):
        launch.blocks = product.blocks._replace(result=results[0])
    return launch


def _lies_like(view: View, epilogue: Launch, blocks: Blocks) -> bool:
    (operand,) = (name for name, other in epilogue.pointers.items() if other is view)
    strides = epilogue.integers["stride", operand, 0], epilogue.integers["stride", operand, 1]
    return view.size == blocks.result.size and strides == (blocks.shape[1], 1)


def chain_products(commands: Sequence[Command]) -> list[Command]:
    """Let a product follow on in the tasks that wrote its rows, as the second half of attention does."""
    chained: list[Command] = []
    for command in commands:
        before = chained[-1] if chained else None
        if isinstance(before, Launch) and isinstance(command, Launch) and _feeds(before, command):
            chained[-1] = _chained(before, command)
            chained[-1].reuses = before.reuses
        else:
            chained.append(command)
    return chained


def _feeds(first: Launch, second: Launch) -> bool:
    made, needed = first.blocks, second.needs
    if not (
        made and needed and first.tasks == second.tasks and len(first.pointers) + len(second.pointers) <= MAX_POINTERS
    ):
        return False
    shared = {view.buffer for view in first.views()}
    alone = [view for view in second.views() if view.buffer in shared] == [needed.result]
    same = (made.result.buffer, made.result.offset, made.shape, made.block[0]) == (
        needed.result.buffer,
        needed.result.offset,
        needed.shape,
        needed.block[0],
    )
    return alone and same and made.block[1] >= made.shape[1]
