"""The variables that a run is fed."""

from __future__ import annotations

from collections.abc import Sequence

from yuloh.core.dtype import DTypeLike
from yuloh.core.mode import current_mode
from yuloh.program.defaults import default_main_program
from yuloh.program.variable import Variable


def data(name: str, shape: Sequence[int | None], dtype: DTypeLike = None, lod_level: int = 0) -> Variable:
    """An input of the default main program. A size of None or -1 may differ from run to run."""
    if current_mode().recorder is None:
        raise AssertionError("paddle.static.data belongs to static mode; call paddle.enable_static() first")
    if not isinstance(name, str) or not isinstance(shape, list | tuple):
        raise TypeError(f"data takes a name and a list of sizes, got {name!r} and {shape!r}")
    block = default_main_program().global_block()
    return block.create_var(name, shape, dtype, lod_level, stop_gradient=True, is_data=True)
