"""A program's persistable variables in Paddle's binary records: a file for each, or one for all."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from yuloh.engine.device import on_host
from yuloh.formats import pdiparams
from yuloh.formats.files import replacing
from yuloh.program.defaults import default_main_program
from yuloh.program.state import persistables, restore, value_of
from yuloh.program.variable import Kind, Variable

__all__ = ["is_persistable", "save_persistables", "load_persistables"]


def is_persistable(var: Variable) -> bool:
    """Whether the variable has elements that outlive a run."""
    return var.persistable and var.kind is Kind.DENSE_TENSOR


def _files(dirname: str | os.PathLike[str], program: Any, filename: str | None) -> dict[Path, list[Variable]]:
    variables = persistables(program or default_main_program())
    if filename:
        return {Path(dirname, filename): variables}
    if strays := [var.name for var in variables if os.path.isabs(var.name) or os.pardir in Path(var.name).parts]:
        raise ValueError(f"(InvalidArgument) a variable named {strays[0]!r} cannot have a file of its own")
    return {Path(dirname, var.name): [var] for var in variables}


def save_persistables(
    executor: Any, dirname: str | os.PathLike[str], main_program: Any = None, filename: str | None = None
) -> None:
    """Write what this process holds. For tables on parameter servers, use `fleet.save_persistables`."""
    files = _files(dirname, main_program, filename)
    for path, arrays in {
        path: {v.name: on_host(value_of(v)._data) for v in some} for path, some in files.items()
    }.items():
        with replacing(path) as stream:
            pdiparams.write(stream, arrays)


def load_persistables(
    executor: Any, dirname: str | os.PathLike[str], main_program: Any = None, filename: str | None = None
) -> None:
    """Read what `save_persistables` wrote. Nothing changes unless all is there and fits."""
    variables, arrays = [], dict[str, Any]()
    for path, some in _files(dirname, main_program, filename).items():
        with path.open("rb") as stream:
            arrays |= pdiparams.read(stream, [var.name for var in some])
        variables += some
    restore(variables, arrays)
