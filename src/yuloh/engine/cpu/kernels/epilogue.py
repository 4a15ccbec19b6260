"""Fusing a loop nest into a product: each task goes on to the second kernel while its block is still in the cache.

The two stay separate pieces of code, so any formula can follow any product and nothing new is compiled.
"""

from __future__ import annotations

from collections.abc import Hashable

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.language import Kernel
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.dtypes import INT64

_HEADER = ("first", "second", "integers", "pointers")


@kernel
def _one_after_another(k: Kernel) -> None:
    first, second, integer_count, pointer_count = map(k.integer, _HEADER)
    integers, pointers = k.arguments[0].as_pointer(INT64) + len(_HEADER), k.arguments[1].as_pointer(INT64)
    k.call(first, integers, pointers, k.task)
    k.call(second, integers + integer_count, pointers + pointer_count, k.task)


def with_epilogue(product: Launch, epilogue: Launch) -> Launch:
    """One launch for two that are cut into the same blocks."""
    first, parts = product.kernel, list(enumerate((product, epilogue)))
    header = (first.address, epilogue.kernel.address, len(first.integers), len(first.pointers))
    integers: dict[Hashable, int] = dict(zip(_HEADER, header))
    integers |= {(i, name): part.integers[name] for i, part in parts for name in part.kernel.integers}
    pointers = {(i, name): part.pointers[name] for i, part in parts for name in part.kernel.pointers}
    both = _one_after_another()._replace(integers=tuple(integers), pointers=tuple(pointers))
    # Other tasks are still reading the product's operands.
    assert product.blocks is not None
    busy = {view.buffer for view in product.views()} - {product.blocks.result.buffer}
    reuses = [(new, old) for new, old in epilogue.reuses if old not in busy]
    return Launch(both, product.tasks, pointers, integers, f"{product.label} then {epilogue.label}", reuses)  # type: ignore[arg-type]
