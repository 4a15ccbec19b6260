"""One launch for several, in which each task goes on to the next kernel while its data is in its core's cache."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from yuloh.engine.cpu.jit import kernel
from yuloh.engine.cpu.language import Kernel
from yuloh.engine.cpu.schedule import Launch
from yuloh.engine.dtypes import INT64
from yuloh.engine.layout import View

_HEADER = ("kernel", "integers", "pointers", "per_seat")


@kernel
def _one_after_another(k: Kernel) -> None:
    """Each part's header and integers follow the number of parts."""
    words, addresses = (argument.as_pointer(INT64) for argument in k.arguments[:2])
    integers, pointers = k.variable(1), k.variable(0)
    for _ in k.loop(0, k.integer("parts")):
        header = words + integers.value
        code, integer_count, pointer_count, per_seat = (header[field] for field in range(len(_HEADER)))
        first = (per_seat > 0).select(k.seat * per_seat, k.task)
        for task in k.loop(first, first + per_seat.at_least(1)):
            k.call(code, header + len(_HEADER), addresses + pointers.value, task, k.seat)
        integers.value += integer_count + len(_HEADER)
        pointers.value += pointer_count


def chained(parts: Sequence[Launch], per_seat: Sequence[int] = ()) -> Launch:
    """A task runs its namesake in each part.

    A part that works on each thread's own memory has a number in `per_seat`, and runs so many tasks of that thread's.
    """
    integers: dict[Hashable, int] = {"parts": len(parts)}
    pointers: dict[Hashable, View] = {}
    for index, (part, count) in enumerate(zip(parts, per_seat or [0] * len(parts))):
        code = part.kernel
        header = code.address, len(code.integers), len(code.pointers), count
        integers |= {(index, "header", name): number for name, number in zip(_HEADER, header)}
        integers |= {(index, name): part.integers[name] for name in code.integers}
        pointers |= {(index, name): part.pointers[name] for name in code.pointers}
    whole = _one_after_another()._replace(integers=tuple(integers), pointers=tuple(pointers))
    return Launch(whole, parts[0].tasks, pointers, integers, " then ".join(part.label for part in parts))
